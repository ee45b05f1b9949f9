"""The beam search: Python owns its buffers and feeds it rows of scores; the kernels do the rest."""

import functools
from bisect import bisect_left

import numpy as np

from cortivox.engine.scoring.scorer import Scorer
from cortivox.engine.search.paths import Path, Span
from cortivox.engine.search.settings import SearchSettings
from cortivox.engine.search.word_lattice import WordLattice, trace_back
from cortivox.kernels.search import layout
from cortivox.kernels.search.beam import search
from cortivox.kernels.search.layout import HMM_LANES, NO_RECORD, NO_WORD, PAUSE, ROOT
from cortivox.kernels.search.phone_loop import summarise
from cortivox.kernels.simd.vectors import WIDEST, aligned_zeros, padded
from cortivox.models.word_graph import WordGraph

_RING_BYTES = 1 << 20  # rows of scores should still be in the processor's cache when they are searched
_MAX_RING_ROWS = 1024
_POOL_ARCS = 1 << 19
_SLOTS_PER_ACTIVE = 6  # room for the HMMs that are entered between two prunings
_MOST_PHONE_PAIRS = 8192
_HISTOGRAM_BINS = 128
_ALTERNATIVES_BEAM = 4  # times the lattice beam: clear speech has no close rivals


class BeamSearch:
    """One thread's search. Reuse it: it remembers the parts of the language model that it has expanded."""

    def __init__(self, graph: WordGraph, acoustics: layout.Acoustics, settings: SearchSettings) -> None:
        self._acoustics, self._settings = acoustics, settings
        self._weights = _weights(settings)
        self._scores = _score_ring(acoustics, settings)
        self._outlook = _outlook(acoustics, settings.block_steps)
        phone_pairs = min(len(acoustics.phones) ** 2 // 2, _MOST_PHONE_PAIRS)  # all may be entered after a pause
        self._active = _active_hmms(_SLOTS_PER_ACTIVE * settings.max_active + phone_pairs)
        self.use(graph)

    def use(self, graph: WordGraph) -> None:
        """Search another graph from now on, and begin an utterance."""
        self._graph, n_slots = graph, len(self._active.slots)
        longest_arcs = (graph.deepest_backoff + 1) * graph.longest_list + 1
        self._arcs = _arc_cache(len(graph.kernel.targets), (graph.deepest_backoff + 1) * longest_arcs)
        self._paths = layout.Paths(
            tokens=np.empty(4 * n_slots + 2 * longest_arcs, layout.TOKEN),
            records=np.empty(2 * self._settings.block_steps * n_slots, layout.RECORD),
            progress=np.zeros(1, layout.PROGRESS),
        )
        self.start()

    def start(self, history: int | None = None) -> None:
        """Begin an utterance, after a pause, in the given history or the graph's own start."""
        history = self._graph.start if history is None else history
        silence = self._acoustics.fillers[0]
        self._n_rows = 0
        self._paths.progress[0] = (0, 0, 1, 1, 0)
        self._paths.records[0] = (layout.FILLER, NO_RECORD, 0, history, ROOT, silence, 0)
        self._paths.tokens[0] = (0, history, ROOT, silence, 0, NO_WORD, 0)

    def advance(self, scorer: Scorer) -> None:
        """Take every row that the scorer has ready."""
        rows = self._scores.rows
        while ready := scorer.ready:
            oldest_needed = max(0, int(self._paths.progress["boundary"][0]) - 1)
            first = self._n_rows % len(rows)
            count = min(ready, len(rows) - first, len(rows) - (self._n_rows - oldest_needed))
            scorer.fill(rows[first : first + count], 1.0, False)
            summarise(self._acoustics, self._scores, first, first + count, self._weights.garbage_cost)
            self._n_rows += count
            self._search(final=False)

    def partial(self) -> list[Span]:
        """Return the finished words of the best path so far."""
        return trace_back(self._graph, self._acoustics, self._records(), self._leading_record())

    def finish(self, n_best: int = 1) -> list[Path]:
        """End the utterance. Return at least one path and at most `n_best`, with different words, best first."""
        self._search(final=True)
        records = self._records()
        last = records[bisect_left(records["boundary"], self._n_rows) :]
        finals = self._weights.language_weight * self._graph.kernel.histories["final"][last["history"]]
        endings = np.where(last["node"] <= PAUSE, finals, layout.IMPOSSIBLE)
        complete = bool(np.isfinite(last["score"] + endings).any())
        if not complete:  # the sound stops inside a word, or where the grammar cannot
            records = records[: self._leading_record() + 1]
            endings = np.zeros(1, np.float32)
        lattice = functools.partial(WordLattice, self._graph, self._acoustics, self._weights, records, endings)
        paths = [lattice(self._settings.lattice_beam).best_path(complete)]
        if n_best > 1:  # from a lattice of their own, so that asking for them changes no confidence
            paths += lattice(_ALTERNATIVES_BEAM * self._settings.lattice_beam).other_paths(n_best - 1, complete)
        return paths

    def _search(self, final: bool) -> None:
        known = (self._graph.kernel, self._acoustics, self._weights)
        buffers = (self._scores, self._outlook, self._arcs, self._active)
        while not search(*known, *buffers, self._paths, self._n_rows, self._settings.lookahead_steps, final):
            grown = np.empty(2 * len(self._paths.records), layout.RECORD)
            grown[: len(self._records())] = self._records()
            self._paths = self._paths._replace(records=grown)

    def _records(self) -> np.ndarray:
        return self._paths.records[: self._paths.progress["n_records"][0]]

    def _leading_record(self) -> int:
        slots = self._active.slots[: self._paths.progress["n_active"][0]]
        scores = self._active.scores[slots, 1:] + self._active.hmms["ahead"][slots, None]
        return int(self._active.backs[slots, 1:].flat[scores.argmax()]) if np.isfinite(scores).any() else 0


def _weights(settings: SearchSettings) -> layout.Weights:
    return layout.Weights(
        language_weight=np.float32(settings.language_weight),
        word_penalty=np.float32(settings.word_penalty),
        language_lookahead=np.float32(settings.language_lookahead),
        garbage_cost=np.float32(settings.garbage_cost),
        beam=np.float32(settings.beam),
        word_beam=np.float32(settings.word_beam),
        min_active=min(settings.min_active, settings.max_active),
        max_active=settings.max_active,
    )


def _score_ring(acoustics: layout.Acoustics, settings: SearchSettings) -> layout.Scores:
    n_columns = padded(int(acoustics.senone_ranges.max())) + WIDEST
    needed = 2 * settings.block_steps + settings.lookahead_steps + 1
    n_rows = padded(max(needed, min(_RING_BYTES // (4 * n_columns), _MAX_RING_ROWS)))
    return layout.Scores(
        rows=aligned_zeros((n_rows, n_columns)),
        best=aligned_zeros(n_rows),
        states=aligned_zeros((n_rows, len(acoustics.phones), HMM_LANES)),
    )


def _outlook(acoustics: layout.Acoustics, block: int) -> layout.Outlook:
    n_phones, n_states = acoustics.senone_ranges.shape[:2]
    n_columns = padded(acoustics.triphones.shape[3] + 1)
    message = aligned_zeros((n_phones, n_states + 2, n_columns))
    message[:] = layout.IMPOSSIBLE
    return layout.Outlook(
        states=aligned_zeros((block, n_phones, HMM_LANES)),
        entries=aligned_zeros((block, n_phones, n_columns)),
        starts=aligned_zeros((block, n_columns)),
        message=message,
    )


def _active_hmms(n_slots: int) -> layout.Active:
    return layout.Active(
        hmms=np.empty(n_slots, layout.HMM),
        scores=aligned_zeros((n_slots, HMM_LANES)),
        backs=aligned_zeros((n_slots, HMM_LANES), np.int32),
        slots=np.arange(n_slots, dtype=np.uint32),
        buckets=aligned_zeros(1 << max(8, min(n_slots.bit_length(), 20)), np.int32),
        histogram=aligned_zeros(_HISTOGRAM_BINS, np.int32),
    )


def _arc_cache(n_entries: int, reserve: int) -> layout.Arcs:
    n_arcs = min(_POOL_ARCS, 1 << (32 * n_entries).bit_length())
    lists = np.full(n_arcs // 4 * layout.ARC_LIST.itemsize, -1, np.int8).view(layout.ARC_LIST)
    return layout.Arcs(np.empty(n_arcs + reserve, layout.ARC), lists, np.zeros(1, np.int64), reserve)
