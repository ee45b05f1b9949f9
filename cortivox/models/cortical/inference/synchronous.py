"""Filtering and smoothing of synchronous layers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cortivox.kernels.cbhmm import synchronous as kernels
from cortivox.kernels.cbhmm.synchronous import BELIEF, INNOVATION, PREDICTION, PRIOR, Cascade, Table
from cortivox.models.cortical.circuit import Circuit
from cortivox.models.cortical.inference.recursion import NO_BELIEF, Ending, Filtered, filtered_blocks, scaled_emissions
from cortivox.models.cortical.layer import Layer
from cortivox.models.cortical.matrices import ratio, row_sums, scale_rows
from cortivox.models.toolkit.trellis import safe_log

_KERNEL_MODES = {"fused": kernels.FUSED, "bottom_up": kernels.BOTTOM_UP, "literal": kernels.LITERAL}
_SMALLEST_PLAIN_PRODUCT = 1e-200
_LEAST_LOG_INNOVATION = np.log(1e-30)  # no single frame may forbid a path


@dataclass(frozen=True)
class Coupling:
    """How synchronous layers inform each other; `CBHMM` explains the fields."""

    mode: str = "fused"
    floor: float = 1e-12
    feedback: float = 1.0
    up: bool = False


def child_given_parent(link: Any) -> Any:
    """Return P(child | parent): the link with rows that sum to one."""
    return scale_rows(link, 1 / row_sums(link))


def parent_given_child(link: Any) -> Any:
    """Return P(parent | child), with parents still in the rows."""
    return child_given_parent(link.T).T


class SynchronousRecursion:
    """The Recursion whose rows are the beliefs of all layers, end to end."""

    def __init__(self, layers: Sequence[Layer], coupling: Coupling) -> None:
        self.layers, self.coupling = layers, coupling
        self.bounds = np.cumsum([0, *map(len, layers)])
        self.width, self.n_counts = int(self.bounds[-1]), sum(layer.transitions.nnz for layer in layers)
        # The floor bounds every belief from below. Without one, only logs keep an unlikely state alive.
        self.logs = (coupling.floor / self.width) ** (len(layers) + 1) < _SMALLEST_PLAIN_PRODUCT
        self.cascade = self._cascade()

    def filter(self, log_emissions: np.ndarray, before: Filtered | None, detailed: bool = False) -> Filtered:
        trace, likelihoods = np.empty((len(log_emissions), 4, self.width)), np.empty(len(log_emissions))
        emissions, offsets = scaled_emissions(log_emissions[:, self.layers[-1].numbers("columns")], self.logs)
        previous = NO_BELIEF if before is None else before.beliefs[-1]
        work = np.empty((2, self.width))
        kernels.filter_frames(self.cascade, emissions, previous, work, trace, likelihoods)
        details = (trace[:, plane] for plane in (PREDICTION, PRIOR, INNOVATION) if detailed)
        log_likelihoods = offsets + (likelihoods if self.logs else safe_log(likelihoods))
        return Filtered(trace[:, BELIEF].copy(), self.logs, log_likelihoods, *details)

    def end(self, filtered: Filtered, counts: np.ndarray) -> Ending:
        beliefs, partial = [], False
        for layer, belief in zip(self.layers, self.split(filtered.last().held_as(logs=True)), strict=True):
            ended = belief[0] if layer.end is None else belief[0] + safe_log(layer.end)
            if ended.max() == -np.inf:
                ended, partial = belief[0], True
            log_probability = np.logaddexp.reduce(ended)
            beliefs.append(np.exp(ended - log_probability))
        return Ending(np.concatenate(beliefs), float(log_probability), partial)

    def smooth(self, beliefs: np.ndarray, logs: bool, later: np.ndarray, counts: np.ndarray) -> np.ndarray:
        smoothed = np.empty(beliefs.shape)
        kernels.smooth_frames(self.cascade, beliefs, later, np.empty(self.width), smoothed, counts)
        return smoothed

    def split(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(np.split(rows, self.bounds[1:-1], axis=1))

    def layer_circuit(self, depth: int) -> Circuit:
        """Return one layer as a plain HMM, for its best path."""
        layer = self.layers[depth]
        return Circuit([Layer(self._first_prior(layer), layer.transitions, layer.end)])

    def log_innovations(self, filtered: Filtered, depth: int) -> np.ndarray:
        """Return a layer's evidence from each frame alone, as emissions for its best path."""
        assert filtered.innovations is not None
        evidence = self.split(filtered.innovations)[depth]
        scaled, _ = scaled_emissions(evidence if self.logs else safe_log(evidence), logs=True)
        return np.maximum(scaled, _LEAST_LOG_INNOVATION)

    def mirror(self, log_emissions: np.ndarray) -> np.ndarray:
        """Return rows smoothed by joining the filter's beliefs with the predictions of one that runs backwards."""
        visits = [Circuit([layer]).visits() for layer in self.layers]
        backwards = SynchronousRecursion(list(map(_reversed, self.layers, visits)), self.coupling)
        rows = np.empty((len(log_emissions), self.width))
        for span, future in filtered_blocks(backwards, log_emissions[::-1], detailed=True):
            assert future.predictions is not None
            rows[::-1][span] = future.predictions if self.logs else safe_log(future.predictions)
        rows += safe_log(ratio(1.0, np.concatenate(visits)))  # both filters hold the prior, so divide it out once
        for span, past in filtered_blocks(self, log_emissions):
            for joined, beliefs in zip(self.split(rows[span]), self.split(past.held_as(logs=True)), strict=True):
                scaled, _ = scaled_emissions(joined + beliefs, logs=False)
                joined[:] = ratio(scaled, scaled.sum(axis=1, keepdims=True))
        return rows

    def _first_prior(self, layer: Layer) -> np.ndarray:
        """Return a layer's prediction of the first frame. As published (6.1), `initial` is the belief before it."""
        moved = layer.initial @ layer.transitions
        return moved / moved.sum() if self.coupling.mode == "literal" and moved.any() else layer.initial

    def _cascade(self) -> Cascade:
        mode, links = self.coupling.mode, [layer.link for layer in self.layers[:-1]]
        downward = map(parent_given_child if mode == "fused" else child_given_parent, links)
        upward = map(parent_given_child if mode == "fused" or self.coupling.up else child_given_parent, links)
        first_prior = np.concatenate([self._first_prior(layer) for layer in self.layers])
        return Cascade(
            bounds=self.bounds,
            first_prior=safe_log(first_prior) if self.logs else first_prior,
            moves=self._table([layer.transitions for layer in self.layers], 0, 0),
            downward=self._table(list(downward), 0, 1),
            upward=self._table([link.T for link in upward], 1, 0),
            mode=_KERNEL_MODES[mode],
            floor=float(self.coupling.floor),
            feedback=float(self.coupling.feedback),
            logs=bool(self.logs),
        )

    def _table(self, matrices: Sequence[Any], row_layer: int, column_layer: int) -> Table:
        """Join matrices, the first of which leads from `row_layer` to `column_layer`."""
        rows, columns, values = [np.zeros(0)], [np.zeros(0)], [np.zeros(0)]
        for depth, matrix in enumerate(matrices):
            entries = matrix.tocoo()
            rows.append(entries.row + self.bounds[depth + row_layer])
            columns.append(entries.col + self.bounds[depth + column_layer])
            values.append(safe_log(entries.data) if self.logs else entries.data)
        all_rows, all_columns = (np.concatenate(part).astype(np.uint32) for part in (rows, columns))
        return Table(all_rows, all_columns, np.concatenate(values), np.cumsum([len(part) for part in values]))


def _reversed(layer: Layer, visits: np.ndarray) -> Layer:
    """Return the layer that gives the same sequences back to front."""
    flows = scale_rows(layer.transitions, visits)
    ends = visits * layer.end
    return replace(layer, initial=ends / ends.sum(), transitions=scale_rows(flows.T, ratio(1.0, visits)), end=None)
