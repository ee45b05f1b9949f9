"""New layers from expected counts: exactly for gated layers, and by a heuristic for synchronous ones."""

import logging
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cortivox.models.cortical.gated import GatedRecursion, pooled
from cortivox.models.cortical.layer import Layer, ratio, sparse_matrix
from cortivox.models.cortical.recursion import Filtered, Smoother
from cortivox.models.cortical.synchronous import SynchronousRecursion, up

_log = logging.getLogger(__name__)


class GatedCounts:
    """How often each arc of the circuit is taken."""

    def __init__(self, recursion: GatedRecursion) -> None:
        self._recursion = recursion
        self.arcs = np.zeros(recursion.n_counts)

    def add(self, span: slice, filtered: Filtered, smoothed: np.ndarray) -> None:
        """Count what the smoother, which adds to `arcs`, does not."""
        if span.start == 0:
            self._recursion.count_start(smoothed[0], self.arcs)

    def layers(self) -> list[Layer]:
        """Return the layers that make the counts most likely."""
        circuit, counts = self._recursion.circuit, self._recursion.count_matrix(self.arcs)
        layers = []
        for layer, nodes in zip(circuit.layers, circuit.nodes, strict=True):
            arcs = layer.transitions.tocoo()
            moves = _entries(counts, nodes.rows[arcs.row], nodes.columns[arcs.col])
            ends, starts = _entries(counts, nodes.finishes, nodes.exits), _entries(counts, nodes.entries, nodes.starts)
            layers.append(_reestimated(layer, starts, moves, ends))
        return layers


class SynchronousCounts:
    """How often each move is made, each state starts and ends, and each parent occurs with each child."""

    def __init__(self, recursion: SynchronousRecursion) -> None:
        self._recursion = recursion
        self.arcs = np.zeros(recursion.n_counts)
        self._starts, self._stays = np.zeros((2, 1, recursion.width))
        self._links = [up(layer.link).tocoo() for layer in recursion.layers[:-1]]
        self._pairs = [np.zeros(link.nnz) for link in self._links]

    def add(self, span: slice, filtered: Filtered, smoothed: np.ndarray) -> None:
        """Count what the smoother, which adds to `arcs`, does not."""
        split = self._recursion.split
        self._stays += smoothed.sum(axis=0)
        if span.start == 0:
            self._starts += smoothed[0]
        diagnoses = split(filtered.plain("priors") * filtered.plain("innovations"))
        for link, pairs, parents, children in zip(
            self._links, self._pairs, split(smoothed), diagnoses[1:], strict=False
        ):
            for parent, child in zip(parents, children, strict=True):
                joint = link.data * child[link.col]
                pairs += parent[link.row] * ratio(joint, np.bincount(link.row, joint)[link.row])

    def layers(self) -> list[Layer]:
        """Return the layers whose tables are the normalised counts."""
        recursion, layers = self._recursion, []
        all_moves = np.split(self.arcs, recursion.cascade.moves.bounds[1:-1])
        parts = recursion.layers, recursion.split(self._starts), recursion.split(self._stays), all_moves
        for layer, starts, stays, moves in zip(*parts, strict=True):
            ends = np.maximum(stays[0] - np.bincount(layer.transitions.tocoo().row, moves, len(layer)), 0)
            layers.append(_reestimated(layer, starts[0], moves, ends if layer.end is None else ends * (layer.end > 0)))
        for depth, (link, pairs) in enumerate(zip(self._links, self._pairs, strict=True)):
            kept = pairs + 1e-12 * link.data  # an unseen parent or child must keep its place
            layers[depth] = replace(layers[depth], link=sparse_matrix(link.shape, (link.row, link.col, kept)))
        return layers


class Expectation(NamedTuple):
    """What one pass over the training sequences finds."""

    log_likelihood: float
    layers: Callable[[], list[Layer]]  # re-estimates them
    posteriors: np.ndarray  # (T, V) the smoothed belief in each column of emissions


def expect(
    recursion: GatedRecursion | SynchronousRecursion, log_emissions: np.ndarray, bounds: np.ndarray
) -> Expectation:
    """Smooth each sequence that has a path, and count."""
    counts = GatedCounts(recursion) if isinstance(recursion, GatedRecursion) else SynchronousCounts(recursion)
    columns = recursion.layers[-1].numbers("columns")
    log_likelihoods, posteriors = [], np.zeros(log_emissions.shape)
    for first, end in pairwise(bounds):
        smoother = Smoother(recursion, log_emissions[first:end], detailed=isinstance(counts, SynchronousCounts))
        if smoother.log_likelihood == -np.inf or smoother.ending.partial:
            continue
        log_likelihoods.append(smoother.log_likelihood)
        for span, filtered, smoothed in smoother.blocks(counts.arcs):
            counts.add(span, filtered, smoothed)
            posteriors[first:end][span] = pooled(smoothed[:, -len(columns) :], columns, len(posteriors.T))
    if n_skipped := len(bounds) - 1 - len(log_likelihoods):
        _log.warning("No path fits %d of %d sequences, which are skipped.", n_skipped, len(bounds) - 1)
    return Expectation(sum(log_likelihoods) if log_likelihoods else -np.inf, counts.layers, posteriors)


def _entries(matrix: sparse.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return matrix[rows, columns] if len(rows) else np.zeros(0)


def _reestimated(layer: Layer, starts: np.ndarray, moves: np.ndarray, ends: np.ndarray) -> Layer:
    """Normalise starts by parent, and moves with ends by row. What has no counts keeps its values."""
    arcs, states = layer.transitions.tocoo(), np.arange(len(layer))
    if layer.end is None:
        ends = np.zeros(len(layer))
    families = np.zeros_like(states) if layer.parents is None else layer.parents
    if layer.ties is not None:
        ties = np.concatenate([layer.ties, -1 - np.arange(arcs.shape[0] - len(layer))])
        moves, ends = _pooled(moves, ties[arcs.row], arcs.col - arcs.row), _pooled(ends, layer.ties)
    old = np.concatenate([arcs.data, np.zeros(len(layer)) if layer.end is None else layer.end])
    new = _shares(np.concatenate([moves, ends * (old[arcs.nnz :] > 0)]), np.concatenate([arcs.row, states]), old)
    return replace(
        layer,
        initial=_shares(starts, families, layer.initial),
        transitions=sparse_matrix(arcs.shape, (arcs.row, arcs.col, new[: arcs.nnz])),
        end=None if layer.end is None else new[arcs.nnz :],
    )


def _pooled(counts: np.ndarray, *keys: np.ndarray) -> np.ndarray:
    """Give each count the sum of all that have the same keys."""
    groups = np.unique(np.column_stack(keys), axis=0, return_inverse=True)[1].ravel()
    return np.bincount(groups, counts)[groups]


def _shares(counts: np.ndarray, groups: np.ndarray, previous: np.ndarray) -> np.ndarray:
    totals = np.bincount(groups, counts)[groups]
    return np.where(totals > 0, ratio(counts, totals), previous)
