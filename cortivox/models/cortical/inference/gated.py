"""Exact filtering and smoothing of gated layers."""

import numpy as np
from scipy import sparse

from cortivox.kernels.cbhmm import gated as kernels
from cortivox.kernels.cbhmm.gated import DIAGONAL, FAN, SCATTERED, Wiring
from cortivox.models.cortical.circuit import Circuit
from cortivox.models.cortical.inference.recursion import NO_BELIEF, Ending, Filtered, scaled_emissions
from cortivox.models.cortical.matrices import pooled
from cortivox.models.toolkit.trellis import safe_log

_SHORTEST_RUN = 16  # arcs that repay a vector loop
_LOG_SMALLEST = -680.0  # of a float64 that still has all its digits, with some room


class GatedRecursion:
    """The Recursion whose rows are beliefs in the leaves. It turns to logs at the first risk of underflow."""

    def __init__(self, circuit: Circuit) -> None:
        self.circuit, self.layers = circuit, circuit.layers
        self._used, columns = np.unique(circuit.columns, return_inverse=True)
        self.wiring = _wire(circuit, columns.astype(np.uint32))
        self.width, self.n_counts = circuit.n_leaves, len(self.wiring.weights)

    def filter(self, log_emissions: np.ndarray, before: Filtered | None, detailed: bool = False) -> Filtered:
        n_frames, values = len(log_emissions), np.empty(self.circuit.n_nodes)
        beliefs, likelihoods = np.empty((n_frames, self.width)), np.empty(n_frames)
        predictions = np.empty((n_frames if detailed else 0, self.width))
        if len(self._used) < log_emissions.shape[1]:
            log_emissions = log_emissions.take(self._used, axis=1)
        needs_logs = self.wiring.smallest == 1 or (before is not None and before.logs)
        for logs in (True,) if needs_logs else (False, True):
            emissions, offsets = scaled_emissions(log_emissions, logs)
            previous = NO_BELIEF if before is None else before.held_as(logs)[-1]
            if kernels.filter_frames(self.wiring, emissions, previous, logs, values, beliefs, predictions, likelihoods):
                break
        return Filtered(beliefs, logs, offsets + (likelihoods if logs else safe_log(likelihoods)), predictions)

    def end(self, filtered: Filtered, counts: np.ndarray) -> Ending:
        values, shares = np.empty(self.circuit.n_nodes), np.zeros(self.circuit.n_nodes)
        kernels.predict(self.wiring, filtered.beliefs[-1], filtered.logs, values)
        log_probability = float(values[self.circuit.end] if filtered.logs else safe_log(values[self.circuit.end]))
        if log_probability == -np.inf:
            return Ending(filtered.last().plain()[0], 0.0, partial=self.layers[0].end is not None)
        shares[self.circuit.end] = 1
        kernels.share_back(self.wiring, values, filtered.logs, shares, counts)
        return Ending(shares[: self.width], log_probability, partial=False)

    def smooth(self, beliefs: np.ndarray, logs: bool, later: np.ndarray, counts: np.ndarray) -> np.ndarray:
        values, shares = np.empty((2, self.circuit.n_nodes))
        smoothed = np.empty(beliefs.shape)
        kernels.smooth_frames(self.wiring, beliefs, later, logs, values, shares, smoothed, counts)
        return smoothed

    def split(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        layers, parts = self.layers, [rows]
        for depth in range(len(layers) - 1, 0, -1):
            parts.insert(0, pooled(parts[0], layers[depth].parents, len(layers[depth - 1])))
        return tuple(parts)

    def count_start(self, first: np.ndarray, counts: np.ndarray) -> None:
        """Count the arcs into the first frame, given its smoothed belief."""
        values, shares = np.empty(self.circuit.n_nodes), np.zeros(self.circuit.n_nodes)
        kernels.predict(self.wiring, NO_BELIEF, True, values)
        shares[-self.width :] = first
        kernels.share_back(self.wiring, values, True, shares, counts)

    def count_matrix(self, counts: np.ndarray) -> sparse.csr_array:
        """Arrange counts like the circuit's weights."""
        return sparse.csr_array((counts, (self.wiring.sources, self.wiring.targets)), self.circuit.weights.shape)


def _wire(circuit: Circuit, columns: np.ndarray) -> Wiring:
    """Order the arcs: the well-filled diagonals of the leaves' transitions, then the rest by stage and source."""
    n_leaves, first_start = circuit.n_leaves, circuit.end + 1
    arcs = circuit.weights.tocoo()
    joins_leaves = (arcs.row < n_leaves) & (arcs.col >= first_start)
    steps = np.where(joins_leaves, arcs.col - first_start - arcs.row, n_leaves)
    found, sizes = np.unique(steps[joins_leaves], return_counts=True)
    diagonals = found[sizes >= max(n_leaves // 4, _SHORTEST_RUN)]

    parts, runs, n_arcs = [], [], 0
    for step in diagonals:
        leaves = np.arange(max(-step, 0), n_leaves - max(step, 0))
        parts.append((leaves, leaves + first_start + step, circuit.weights.diagonal(first_start + step)[leaves]))
        runs.append((DIAGONAL, n_arcs, n_arcs + len(leaves)))
        n_arcs += len(leaves)
    rest = np.flatnonzero(~np.isin(steps, diagonals))
    rest = rest[np.argsort(circuit.stages[arcs.row[rest]], kind="stable")]
    parts.append((arcs.row[rest], arcs.col[rest], arcs.data[rest]))
    runs += [(kind, n_arcs + first, n_arcs + end) for kind, first, end in _find_fans(arcs.row[rest], arcs.col[rest])]

    sources, targets, weights = map(np.concatenate, zip(*parts, strict=True))
    return Wiring(
        sources=sources.astype(np.uint32),
        targets=targets.astype(np.uint32),
        weights=weights,
        log_weights=safe_log(weights),
        runs=np.array(runs, np.int64),
        columns=columns,
        smallest=_smallest_safe_belief(circuit.stages[arcs.row], arcs.data),
    )


def _smallest_safe_belief(stages: np.ndarray, weights: np.ndarray) -> float:
    """Return the least plain belief that survives any route: none is weaker than every stage's weakest arc in a row."""
    weakest = np.ones(stages.max() + 1)
    np.minimum.at(weakest, stages, weights)
    return float(np.exp(min(_LOG_SMALLEST - np.log(weakest).sum(), 0)))


def _find_fans(sources: np.ndarray, targets: np.ndarray) -> list[tuple[int, int, int]]:
    """Cut a list of arcs into the long fans and what lies between them."""
    breaks = np.flatnonzero((np.diff(sources) != 0) | (np.diff(targets) != 1)) + 1
    bounds = np.concatenate([[0], breaks, [len(sources)]])
    runs, done = [], 0
    for fan in np.flatnonzero(np.diff(bounds) >= _SHORTEST_RUN):
        runs += [(SCATTERED, done, bounds[fan]), (FAN, bounds[fan], bounds[fan + 1])]
        done = bounds[fan + 1]
    return [run for run in [*runs, (SCATTERED, done, len(sources))] if run[1] < run[2]]
