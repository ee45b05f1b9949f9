"""Best routes through a circuit, for a whole sequence or while its frames arrive."""

from typing import NamedTuple

import numpy as np

from cortivox.kernels.cbhmm import paths as kernels
from cortivox.kernels.cbhmm.paths import FOOTPRINT, N_BINS, NO_RECORD, PROGRESS, RECORD, Routes, Tokens
from cortivox.models.cortical.circuit import Circuit
from cortivox.models.toolkit.trellis import safe_log

_FEWEST_ENTRIES = 1 << 14  # of the records and the trail
_MOST_FOOTPRINTS = 1 << 22  # a longer trail is dropped, and laid again from a checkpoint when it is needed


class Route(NamedTuple):
    """The marked nodes that the best token passed, the frame that each led into, and its score there."""

    nodes: np.ndarray
    frames: np.ndarray
    scores: np.ndarray
    last_score: float  # after the last frame and, unless partial, the last leaf's own end
    log_probability: float  # with the end
    partial: bool  # it does not reach the end


class _Stretch(NamedTuple):
    """The tokens before some frames, and the emissions of those frames: enough to lay their trail again."""

    leaves: np.ndarray
    scores: np.ndarray
    masses: np.ndarray
    threshold: float
    blocks: list[np.ndarray]


class RouteMap:
    """A circuit prepared for searching, shared by any number of searches.

    A route records the nodes among `marks` that it passes. Log weights are multiplied by `scale`.
    """

    def __init__(self, circuit: Circuit, marks: np.ndarray, scale: float = 1.0) -> None:
        marked = np.zeros(circuit.n_nodes, bool)
        marked[marks] = True
        sizes, arcs = np.bincount(circuit.stages) + 1, circuit.weights
        self.routes = Routes(
            first_arcs=arcs.indptr.astype(np.uint32),
            targets=arcs.indices.astype(np.uint32),
            weights=arcs.data,
            log_weights=scale * safe_log(arcs.data),
            scale=float(scale),
            stages=circuit.stages,
            first_places=np.cumsum(sizes) - sizes,
            marked=marked,
            columns=circuit.columns,
        )
        self.leaf_ends = circuit.layers[-1].end
        self.start, self.n_marks = circuit.start, len(marks)
        self.log_ends = np.zeros(circuit.n_leaves) if circuit.layers[0].end is None else scale * _log_ends(circuit)


class RouteSearch:
    """One search. It drops the leaves more than `beam` below the best, and those beyond about the best `most`.

    With `smoothing` it keeps the others of every frame for `beliefs_in`; no emission may then be above zero.
    """

    def __init__(
        self, route_map: RouteMap, beam: float = np.inf, most: int = np.iinfo(np.int64).max, smoothing: bool = False
    ) -> None:
        self._map, self._beam, self._most = route_map, float(beam), most
        n_nodes, n_leaves = len(route_map.routes.stages), len(route_map.routes.columns)
        self._futures = np.zeros(n_nodes if smoothing else 0)
        # Keeping a frame's emissions, to lay its trail again, pays only if they are much smaller than that trail.
        row_bytes, trail_bytes = 4 * int(route_map.routes.columns.max()), min(most, n_leaves) * FOOTPRINT.itemsize
        self._replays = smoothing and trail_bytes > 2 * row_bytes
        self._tokens = Tokens(
            scores=np.full(n_nodes, -np.inf),
            histories=np.empty(n_nodes, np.int32),
            masses=np.zeros(n_nodes),
            queue=np.empty(n_nodes + len(route_map.routes.first_places), np.uint32),
            queue_ends=route_map.routes.first_places.copy(),
            records=np.empty(2 * route_map.n_marks + _FEWEST_ENTRIES, RECORD),
            trail=np.empty(2 * n_leaves + _FEWEST_ENTRIES if smoothing else 0, FOOTPRINT),
            progress=np.zeros(1, PROGRESS),
            bins=np.zeros(N_BINS, np.int64),
        )
        self.start()

    @property
    def n_frames(self) -> int:
        """The frames taken since the start."""
        return int(self._tokens.progress["n_frames"][0])

    def start(self) -> None:
        """Forget the frames so far."""
        self._stretches = [_Stretch(np.array([self._map.start]), np.zeros(1), np.ones(1), -np.inf, [])]
        self._return_to(self._stretches[0])

    def advance(self, log_emissions: np.ndarray) -> None:
        """Take C-contiguous rows that hold every column of the circuit."""
        if self._replays and len(log_emissions):
            if self._tokens.progress["n_prints"][0] > _MOST_FOOTPRINTS:
                self._begin_stretch(log_emissions[:1].copy())
            self._stretches[-1].blocks.append(log_emissions.copy())
        self._pass_tokens(log_emissions)

    def best(self, ended: bool = True) -> Route:
        """Return the best route: one that ends here, if `ended` is true and there is one."""
        tokens, leaves = self._tokens, self._active()
        if self.n_frames == 0 or len(leaves) == 0:
            return Route(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0), -np.inf, -np.inf, partial=True)
        partial = not ended or bool((self._map.log_ends[leaves] == -np.inf).all())
        totals = tokens.scores[leaves] + (0 if partial else self._map.log_ends[leaves])
        leaf = leaves[totals == totals.max()].min()
        found = self._records_of(leaf)
        last_score = float(tokens.scores[leaf])
        if not partial and self._map.leaf_ends is not None:
            last_score += self._map.routes.scale * float(safe_log(self._map.leaf_ends[leaf]))
        return Route(found["node"], found["frame"], found["score"], last_score, float(totals.max()), partial)

    def beliefs_in(self, wanted: np.ndarray, labels: np.ndarray, beam: float = np.inf) -> np.ndarray:
        """End the search, and return each frame's smoothed belief in the leaves whose `labels` are its `wanted` one.

        Rivals count as long as they stay within `beam` of those leaves.
        """
        assert len(wanted) == self.n_frames
        last = self._tokens.trail["leaf"][slice(*self._trail_bounds[-2:])]
        ends = np.exp(self._map.log_ends[last] / self._map.routes.scale)
        self._futures[last] = ends if ends.any() else 1.0
        beliefs = np.zeros(len(wanted))
        first = self._smooth_trail(labels, wanted, float(beam), beliefs)
        for stretch in reversed(self._stretches[:-1]):
            self._return_to(stretch)
            for block in stretch.blocks:
                self._pass_tokens(block)
            first = self._smooth_trail(labels, wanted[: first + 1], float(beam), beliefs[: first + 1])
        self._futures[self._tokens.trail["leaf"][: self._trail_bounds[1]]] = 0
        self.start()
        return beliefs

    def _records_of(self, leaf: int) -> np.ndarray:
        """Return the records of the route to a leaf, first to last."""
        chain, record, earlier = [], self._tokens.histories[leaf], self._tokens.records["earlier"]
        while record != NO_RECORD:
            chain.append(record)
            record = earlier.item(record)
        return self._tokens.records[chain[::-1]]

    def _pass_tokens(self, log_emissions: np.ndarray) -> None:
        while len(log_emissions):
            ends = np.empty(len(log_emissions), np.int64)
            n_taken = kernels.advance_tokens(
                self._map.routes, self._tokens, log_emissions, self._beam, self._most, self._map.n_marks, ends
            )
            self._trail_bounds += ends[:n_taken].tolist()
            log_emissions = log_emissions[n_taken:]
            if len(log_emissions):
                self._make_room()

    def _smooth_trail(self, labels: np.ndarray, wanted: np.ndarray, beam: float, beliefs: np.ndarray) -> int:
        """Fill in as many of the last beliefs as the trail has frames, and return the first of those."""
        tokens, bounds = self._tokens, np.array(self._trail_bounds, np.int64)
        first = len(wanted) - (len(bounds) - 1)
        tokens.scores[self._active()] = -np.inf
        routes, futures = self._map.routes, self._futures
        kernels.smooth_trail(routes, tokens, bounds, futures, labels, wanted[first:], beam, beliefs[first:])
        return first

    def _begin_stretch(self, next_row: np.ndarray) -> None:
        """Drop the trail. Neighbouring stretches share a frame, at which smoothing passes from one to the other."""
        tokens, leaves, progress = self._tokens, self._active().copy(), self._tokens.progress[0]
        self._stretches[-1].blocks.append(next_row)
        self._stretches.append(
            _Stretch(leaves, tokens.scores[leaves], tokens.masses[leaves], progress["threshold"], [])
        )
        progress["n_prints"], self._trail_bounds = 0, [0]

    def _return_to(self, stretch: _Stretch) -> None:
        tokens, leaves = self._tokens, stretch.leaves
        tokens.scores[self._active()] = -np.inf
        tokens.scores[leaves], tokens.masses[leaves] = stretch.scores, stretch.masses
        tokens.histories[leaves] = NO_RECORD
        tokens.queue[: len(leaves)], tokens.queue_ends[0] = leaves, len(leaves)
        tokens.progress[0] = (stretch.threshold, 0, 0, 0)
        self._trail_bounds = [0]  # of each frame's footprints

    def _active(self) -> np.ndarray:
        return self._tokens.queue[: self._tokens.queue_ends[0]]

    def _make_room(self) -> None:
        tokens, progress = self._tokens, self._tokens.progress[0]
        kernels.drop_dead_records(tokens, np.zeros(progress["n_records"], np.int32))
        n_leaves = len(self._map.routes.columns)
        records = _grown(tokens.records, progress["n_records"], self._map.n_marks + progress["n_records"])
        trail = _grown(tokens.trail, progress["n_prints"], n_leaves) if len(tokens.trail) else tokens.trail
        self._tokens = tokens._replace(records=records, trail=trail)


def _grown(entries: np.ndarray, n_used: int, n_spare: int) -> np.ndarray:
    """Return `entries`, or a longer array that begins with the used ones, so that `n_spare` are free."""
    if n_used + n_spare <= len(entries):
        return entries
    grown = np.empty(2 * (n_used + n_spare), entries.dtype)
    grown[:n_used] = entries[:n_used]
    return grown


def _log_ends(circuit: Circuit) -> np.ndarray:
    """Return the log weight of ending the sequence from each leaf."""
    log_ends = np.zeros(1)
    for layer in circuit.layers:
        above = log_ends if layer.parents is None else log_ends[layer.parents]
        log_ends = above + safe_log(np.zeros(len(layer)) if layer.end is None else layer.end)
    return log_ends
