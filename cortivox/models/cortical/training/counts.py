"""New layers from expected counts: exactly for gated layers, and by a heuristic for synchronous ones."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from cortivox.models.cortical.inference.gated import GatedRecursion
from cortivox.models.cortical.inference.recursion import Filtered
from cortivox.models.cortical.inference.synchronous import SynchronousRecursion, parent_given_child
from cortivox.models.cortical.layer import Layer
from cortivox.models.cortical.matrices import pooled, ratio, shares, sparse_matrix

_BLOCK_PAIRS = 1 << 18  # of parent and child, counted at once
_UNSEEN_PAIR = 1e-12  # of its old weight: an unseen parent or child must keep its place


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
        self._links = [parent_given_child(layer.link).tocoo() for layer in recursion.layers[:-1]]
        self._pairs = [np.zeros(link.nnz) for link in self._links]

    def add(self, span: slice, filtered: Filtered, smoothed: np.ndarray) -> None:
        """Count what the smoother, which adds to `arcs`, does not."""
        split = self._recursion.split
        self._stays += smoothed.sum(axis=0)
        if span.start == 0:
            self._starts += smoothed[0]
        diagnoses = split(filtered.plain("priors") * filtered.plain("innovations"))
        for depth, parents in enumerate(split(smoothed)[:-1]):
            self._pairs[depth] += _pair_counts(self._links[depth], parents, diagnoses[depth + 1])

    def layers(self) -> list[Layer]:
        """Return the layers whose tables are the normalised counts."""
        recursion, layers = self._recursion, []
        all_moves = np.split(self.arcs, recursion.cascade.moves.bounds[1:-1])
        parts = recursion.layers, recursion.split(self._starts), recursion.split(self._stays), all_moves
        for layer, starts, stays, moves in zip(*parts, strict=True):
            moved_on = np.bincount(layer.transitions.tocoo().row, moves, len(layer))
            ends = np.maximum(stays[0] - moved_on, 0)
            layers.append(_reestimated(layer, starts[0], moves, ends if layer.end is None else ends * (layer.end > 0)))
        for depth, (link, pairs) in enumerate(zip(self._links, self._pairs, strict=True)):
            kept = pairs + _UNSEEN_PAIR * link.data
            layers[depth] = replace(layers[depth], link=sparse_matrix(link.shape, (link.row, link.col, kept)))
        return layers


def _pair_counts(link: sparse.coo_array, parents: np.ndarray, children: np.ndarray) -> np.ndarray:
    """Share each frame's belief in a parent among its children, by their diagnoses, and sum it for each link entry."""
    counts, size = np.zeros(link.nnz), max(_BLOCK_PAIRS // link.nnz, 1)
    for first in range(0, len(parents), size):
        joint = link.data * children[first : first + size, link.col]
        totals = pooled(joint, link.row, link.shape[0])
        counts += (parents[first : first + size, link.row] * ratio(joint, totals[:, link.row])).sum(axis=0)
    return counts


def _entries(matrix: sparse.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return matrix[rows, columns] if len(rows) else np.zeros(0)


def _reestimated(layer: Layer, starts: np.ndarray, moves: np.ndarray, ends: np.ndarray) -> Layer:
    """Normalise starts by parent, and moves with ends by row. What has no counts keeps its values."""
    arcs, states = layer.transitions.tocoo(), np.arange(len(layer))
    if layer.end is None:
        ends = np.zeros(len(layer))
    families = np.zeros_like(states) if layer.parents is None else layer.parents
    if layer.ties is not None:
        # Junctions are never tied. Two moves are the same if they leave tied states and go equally far.
        ties = np.concatenate([layer.ties, -1 - np.arange(arcs.shape[0] - len(layer))])
        moves, ends = _tied(moves, ties[arcs.row], arcs.col - arcs.row), _tied(ends, layer.ties)
    old = np.concatenate([arcs.data, np.zeros(len(layer)) if layer.end is None else layer.end])
    new = _shares_or_old(np.concatenate([moves, ends * (old[arcs.nnz :] > 0)]), np.concatenate([arcs.row, states]), old)
    return replace(
        layer,
        initial=_shares_or_old(starts, families, layer.initial),
        transitions=sparse_matrix(arcs.shape, (arcs.row, arcs.col, new[: arcs.nnz])),
        end=None if layer.end is None else new[arcs.nnz :],
    )


def _tied(counts: np.ndarray, *keys: np.ndarray) -> np.ndarray:
    """Give each count the sum of all that have the same keys."""
    groups = np.unique(np.column_stack(keys), axis=0, return_inverse=True)[1].ravel()
    return np.bincount(groups, counts)[groups]


def _shares_or_old(counts: np.ndarray, groups: np.ndarray, old: np.ndarray) -> np.ndarray:
    return np.where(np.bincount(groups, counts)[groups] > 0, shares(counts, groups), old)
