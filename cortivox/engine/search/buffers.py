"""The beam search's memory. It starts small and grows with what is heard, so that many streams can be open at once."""

from collections.abc import Hashable
from weakref import WeakKeyDictionary

import numpy as np

from cortivox.engine.search.settings import SearchSettings
from cortivox.kernels.search import layout
from cortivox.kernels.search.layout import HMM_LANES, LEAVE, MOVE, SKIP, STAY
from cortivox.kernels.simd.vectors import LANES, WIDEST, aligned_zeros, padded
from cortivox.models.word_graph import WordGraph

_RING_BYTES = 1 << 20  # rows of scores should still be in the processor's cache when they are searched
_MAX_RING_ROWS = 1024
_LASTING_ARCS, _PASSING_ARCS, _LISTS = 1 << 19, 1 << 17, 1 << 17
_FIRST_SLOTS, _FIRST_RECORDS = 1024, 8192
_TOKENS_PER_SLOT = 2
_MOST_BUCKETS = 1 << 20
_HISTOGRAM_BINS = 128

_idle_arcs: WeakKeyDictionary[WordGraph, dict[Hashable, list[layout.Arcs]]] = WeakKeyDictionary()


class ArcCaches:
    """The caches of a graph's arcs, shared by all searches with the same weights.

    A search holds one only while its kernel runs, so there are as many as threads, however many streams are open.
    """

    def __init__(self, graph: WordGraph, acoustics: layout.Acoustics, weights: layout.Weights) -> None:
        self._graph = graph
        key = acoustics.phones.tobytes(), weights.language_weight, weights.word_penalty, weights.language_lookahead
        self._idle = _idle_arcs.setdefault(graph, {}).setdefault(key, [])

    def take(self) -> layout.Arcs:
        """Return a cache that is the caller's until it is given back."""
        try:
            return self._idle.pop()
        except IndexError:
            return _new_arcs(self._graph)

    def give_back(self, arcs: layout.Arcs) -> None:
        """Offer a cache to the next search."""
        self._idle.append(arcs)


def new_score_ring(acoustics: layout.Acoustics, settings: SearchSettings) -> layout.Scores:
    """Return a ring that holds at least two blocks of rows and their look-ahead."""
    n_columns = padded(int(acoustics.senone_ranges.max())) + WIDEST
    needed = 2 * settings.block_steps + settings.lookahead_steps + 1
    n_rows = padded(max(needed, min(_RING_BYTES // (4 * n_columns), _MAX_RING_ROWS)))
    return layout.Scores(
        rows=aligned_zeros((n_rows, n_columns)),
        best=aligned_zeros(n_rows),
        states=aligned_zeros((n_rows, len(acoustics.phones), HMM_LANES)),
    )


def new_lookahead(acoustics: layout.Acoustics, block: int) -> layout.Lookahead:
    """Return the acoustic look-ahead of `block` boundaries."""
    n_phones, n_states = acoustics.senone_ranges.shape[:2]
    n_columns = padded(acoustics.triphones.shape[3] + 1)
    return layout.Lookahead(
        states=aligned_zeros((block, n_phones, HMM_LANES)),
        entries=aligned_zeros((block, n_phones, n_columns)),
        starts=aligned_zeros((block, n_columns)),
        moves=_state_moves(acoustics.moves[acoustics.matrices[:n_phones]], n_states),
        backward=aligned_zeros((n_columns // LANES, n_phones * n_states + 2, LANES)),
    )


def _state_moves(moves: np.ndarray, n_states: int) -> np.ndarray:
    """Turn each phone's moves, which are indexed by the lane that they reach, into those from each of its states."""
    table, lanes = np.zeros((len(moves), n_states), layout.STATE_MOVES), np.arange(1, n_states + 1)
    table["place"] = HMM_LANES * np.arange(len(moves))[:, None] + lanes
    table["enter"] = moves[:, [MOVE, SKIP], [1, 2]].take(np.minimum(lanes - 1, 1), axis=1)
    for field, kind, distance in ("stay", STAY, 0), ("move", MOVE, 1), ("skip", SKIP, 2), ("leave", LEAVE, 0):
        table[field] = moves[:, kind, lanes + distance]
    return table.ravel()


def new_active(max_active: int) -> layout.Active:
    """Return an empty set of HMMs."""
    return layout.Active(
        hmms=np.empty(_FIRST_SLOTS, layout.HMM),
        scores=aligned_zeros((_FIRST_SLOTS, HMM_LANES)),
        backpointers=aligned_zeros((_FIRST_SLOTS, HMM_LANES), np.int32),
        slots=np.arange(_FIRST_SLOTS, dtype=np.uint32),
        buckets=aligned_zeros(min(1 << (8 * max_active + _FIRST_SLOTS).bit_length(), _MOST_BUCKETS), np.int32),
        histogram=aligned_zeros(_HISTOGRAM_BINS, np.int32),
    )


def new_paths() -> layout.Paths:
    """Return room for the paths outside HMMs."""
    return layout.Paths(
        tokens=np.empty(_TOKENS_PER_SLOT * _FIRST_SLOTS, layout.TOKEN),
        offers=np.empty(_FIRST_SLOTS, layout.OFFER),
        records=np.empty(_FIRST_RECORDS, layout.RECORD),
        progress=np.zeros(1, layout.PROGRESS),
        counts=np.zeros(2, np.int64),
    )


def new_trellis(n_cells: int) -> layout.Trellis:
    """Return room for so many cells at first; with none, the search records no trellis."""
    return layout.Trellis(
        cells=np.zeros(n_cells, layout.CELL),
        lanes=aligned_zeros((n_cells, HMM_LANES)),
        entrances=np.empty(n_cells, layout.ENTRANCE),
        pending=np.empty((_FIRST_SLOTS, 2), np.int32),
        stops=np.zeros(2, np.int32),
    )


def with_more_room(
    active: layout.Active, paths: layout.Paths, trellis: layout.Trellis
) -> tuple[layout.Active, layout.Paths, layout.Trellis]:
    """Double the buffers that made the kernel stop."""
    progress = paths.progress[0]
    if not progress["is_expanding"]:
        if progress["n_records"] + progress["n_active"] > len(paths.records):
            return active, paths._replace(records=doubled(paths.records)), trellis
        return active, paths, trellis._replace(cells=doubled(trellis.cells), lanes=doubled(trellis.lanes))
    n_slots = len(active.slots)
    room = min(n_slots - progress["n_active"], len(paths.tokens) - progress["n_tokens"])
    if len(trellis.cells) and len(trellis.entrances) - progress["n_entrances"] < room:
        return active, paths, trellis._replace(entrances=doubled(trellis.entrances))
    active = active._replace(
        hmms=doubled(active.hmms),
        scores=doubled(active.scores),
        backpointers=doubled(active.backpointers),
        slots=np.append(active.slots, np.arange(n_slots, 2 * n_slots, dtype=np.uint32)),
    )
    paths = paths._replace(tokens=doubled(paths.tokens), offers=doubled(paths.offers))
    return active, paths, trellis._replace(pending=doubled(trellis.pending))


def doubled(array: np.ndarray) -> np.ndarray:
    """Return an aligned array of twice as many rows, which begins with these."""
    longer = aligned_zeros((2 * len(array), *array.shape[1:]), array.dtype)
    longer[: len(array)].view(np.uint8)[:] = array.view(np.uint8)  # as bytes, since records are copied field by field
    return longer


def _new_arcs(graph: WordGraph) -> layout.Arcs:
    longest_arcs = (graph.deepest_backoff + 1) * graph.longest_list + 1
    reserve = (graph.deepest_backoff + 1) * longest_arcs
    most = 1 << (32 * len(graph.kernel.targets)).bit_length()
    lasting, passing = min(_LASTING_ARCS, most), min(_PASSING_ARCS, most)
    second = lasting + reserve + 1
    parts = np.array([(0, 0, lasting), (second, second, second + passing)], layout.POOL_PART)
    lists = np.full(min(_LISTS, most // 4) * layout.ARC_LIST.itemsize, -1, np.int8).view(layout.ARC_LIST)
    return layout.Arcs(np.empty(second + passing + reserve, layout.ARC), lists, parts)
