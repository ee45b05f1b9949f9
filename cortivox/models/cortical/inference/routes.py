"""Best routes through a circuit, for a whole sequence or while its frames arrive."""

from typing import NamedTuple

import numpy as np

from cortivox.kernels.cbhmm import paths as kernels
from cortivox.kernels.cbhmm.paths import N_BINS, NO_RECORD, PROGRESS, RECORD, Routes, Tokens
from cortivox.models.cortical.circuit import Circuit
from cortivox.models.toolkit.trellis import safe_log

_FEWEST_RECORDS = 1 << 14


class Route(NamedTuple):
    """The marked nodes that the best token passed, the frame that each led into, and its score there."""

    nodes: np.ndarray
    frames: np.ndarray
    scores: np.ndarray
    last_score: float  # after the last frame and, unless partial, the last leaf's own end
    log_probability: float  # with the end
    partial: bool  # it does not reach the end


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
            log_weights=scale * safe_log(arcs.data),
            stages=circuit.stages,
            first_places=np.cumsum(sizes) - sizes,
            marked=marked,
            columns=circuit.columns,
        )
        self.scale, self.leaf_ends = scale, circuit.layers[-1].end
        self.start, self.n_marks = circuit.start, len(marks)
        self.log_ends = np.zeros(circuit.n_leaves) if circuit.layers[0].end is None else scale * _log_ends(circuit)


class RouteSearch:
    """One search. It drops the leaves more than `beam` below the best, and those beyond about the best `most`."""

    def __init__(self, route_map: RouteMap, beam: float = np.inf, most: int = np.iinfo(np.int64).max) -> None:
        self._map, self._beam, self._most = route_map, float(beam), most
        n_nodes = len(route_map.routes.stages)
        self._tokens = Tokens(
            scores=np.full(n_nodes, -np.inf),
            histories=np.empty(n_nodes, np.int32),
            queue=np.empty(n_nodes + len(route_map.routes.first_places), np.uint32),
            queue_ends=route_map.routes.first_places.copy(),
            records=np.empty(2 * route_map.n_marks + _FEWEST_RECORDS, RECORD),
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
        tokens, start = self._tokens, self._map.start
        tokens.scores[self._active()] = -np.inf
        tokens.scores[start], tokens.histories[start] = 0, NO_RECORD
        tokens.queue[0], tokens.queue_ends[0] = start, 1
        tokens.progress[0] = (-np.inf, 0, 0)

    def advance(self, log_emissions: np.ndarray) -> None:
        """Take C-contiguous rows that hold every column of the circuit."""
        limits = self._beam, self._most, self._map.n_marks
        while len(log_emissions):
            log_emissions = log_emissions[
                kernels.advance_tokens(self._map.routes, self._tokens, log_emissions, *limits) :
            ]
            if len(log_emissions):
                self._make_room()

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
            last_score += self._map.scale * float(safe_log(self._map.leaf_ends[leaf]))
        return Route(found["node"], found["frame"], found["score"], last_score, float(totals.max()), partial)

    def _records_of(self, leaf: int) -> np.ndarray:
        """Return the records of the route to a leaf, first to last."""
        chain, record, earlier = [], self._tokens.histories[leaf], self._tokens.records["earlier"]
        while record != NO_RECORD:
            chain.append(record)
            record = earlier.item(record)
        return self._tokens.records[chain[::-1]]

    def _active(self) -> np.ndarray:
        return self._tokens.queue[: self._tokens.queue_ends[0]]

    def _make_room(self) -> None:
        tokens, progress = self._tokens, self._tokens.progress[0]
        kernels.drop_dead_records(tokens, np.zeros(progress["n_records"], np.int32))
        n_used = int(progress["n_records"])
        if (needed := 2 * n_used + self._map.n_marks) > len(tokens.records):
            self._tokens = tokens._replace(records=np.empty(2 * needed, RECORD))
            self._tokens.records[:n_used] = tokens.records[:n_used]


def _log_ends(circuit: Circuit) -> np.ndarray:
    """Return the log weight of ending the sequence from each leaf."""
    log_ends = np.zeros(1)
    for layer in circuit.layers:
        above = log_ends if layer.parents is None else log_ends[layer.parents]
        log_ends = above + safe_log(np.zeros(len(layer)) if layer.end is None else layer.end)
    return log_ends
