"""One frame of a gated CBHMM as a weighted graph without cycles, which every gated algorithm walks.

Each state has a node where it finishes and one where it starts. Leaves finish every frame; the rest follows the arcs:

             END                                START
          end ^                                   | initial
    word finishes ---- transitions ------>   word starts
          end ^       (through junctions)         | initial
    slot finishes ---- transitions ------>   slot starts
          end ^                                   | initial
    leaf finishes ---- transitions ------>   leaf starts, is scored, and finishes in the next frame
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from cortivox.errors import InputError
from cortivox.models.cortical.layer import Layer
from cortivox.models.cortical.matrices import sparse_matrix

MAX_JUNCTION_DEPTH = 64
MAX_FLAT_ROUTES = 20_000_000


class Nodes(NamedTuple):
    """The nodes of one layer."""

    finishes: np.ndarray
    starts: np.ndarray
    junctions: np.ndarray
    exits: np.ndarray  # where each state's `end` leads
    entries: np.ndarray  # where each state's `initial` comes from

    @property
    def rows(self) -> np.ndarray:
        """The node of each row of the layer's transitions."""
        return np.concatenate([self.finishes, self.junctions])

    @property
    def columns(self) -> np.ndarray:
        """The node of each column of the layer's transitions."""
        return np.concatenate([self.starts, self.junctions])


class FlatHMM(NamedTuple):
    """The plain HMM over the leaves that equals a gated CBHMM."""

    initial: np.ndarray
    transitions: sparse.csr_array
    end: np.ndarray | None
    columns: np.ndarray  # of the emissions, for each state


class Circuit:
    """The graph of gated layers, whose weights need not be normalised.

    Its nodes are numbered: leaves that finish, `start`, upper layers and junctions, `end`, leaves that start.
    """

    def __init__(self, layers: Sequence[Layer]) -> None:
        self.layers = layers
        self.n_leaves = self.start = len(layers[-1])
        self.n_nodes = 2 + sum(len(layer) + layer.transitions.shape[0] for layer in layers)
        self.end = self.n_nodes - self.n_leaves - 1
        self.columns = layers[-1].numbers("columns").astype(np.uint32)
        self.nodes = self._number_nodes()
        self.weights = self._join_nodes()
        self.stages = self._stage_nodes()

    def flatten(self) -> FlatHMM:
        """Add up all routes from leaf to leaf."""
        n_routes = self._count_routes()
        if n_routes > MAX_FLAT_ROUTES:
            raise InputError(
                f"flattening would join {n_routes:,.0f} pairs of leaves, expected at most {MAX_FLAT_ROUTES:,}"
            )
        reached = self.weights[: self.start + 1]
        arrived = reached[:, self.end :]
        while reached.nnz:
            reached = reached @ self.weights
            arrived = arrived + reached[:, self.end :]
        end = None if self.layers[0].end is None else arrived[:-1, [0]].toarray().ravel()
        return FlatHMM(arrived[[-1], 1:].toarray().ravel(), arrived[:-1, 1:], end, self.columns.astype(np.intp))

    def visits(self) -> np.ndarray:
        """Return how many frames of a sequence each leaf is expected to take."""
        arcs = self.weights.tocoo()
        targets = np.where(arcs.col > self.end, arcs.col - self.end - 1, arcs.col)
        loop = sparse.csr_array((arcs.data, (arcs.row, targets)), shape=(self.end + 1,) * 2)
        reachable = csgraph.breadth_first_order(loop, self.start, return_predecessors=False)
        if not np.isin(reachable, csgraph.breadth_first_order(loop.T, self.end, return_predecessors=False)).all():
            raise InputError(
                "some states never lead to the end, so their durations are unknown; give every layer an end"
            )
        system = sparse.eye_array(len(reachable)) - loop[reachable][:, reachable]
        visits = np.zeros(self.end + 1)
        with suppress(RuntimeError):  # a singular system, which leaves no visits
            visits[reachable] = linalg.splu(system.T.tocsc()).solve((reachable == self.start).astype(np.float64))
        if not (np.isfinite(visits).all() and visits[self.end] > 0):
            raise InputError("the end is too unlikely for durations to be known; let each row and its end sum to 1")
        return np.maximum(visits[: self.n_leaves], 0)

    def _number_nodes(self) -> list[Nodes]:
        numbered: list[Nodes] = []
        free = self.start + 1
        for depth, layer in enumerate(self.layers):
            states = np.arange(len(layer), dtype=np.int32)
            if depth == len(self.layers) - 1:
                finishes, starts = states, self.end + 1 + states
            else:
                finishes, starts = free + states, free + len(layer) + states
                free += 2 * len(layer)
            junctions = np.arange(free, free + layer.transitions.shape[0] - len(layer), dtype=np.int32)
            free += len(junctions)
            if numbered:
                exits, entries = numbered[-1].finishes[layer.parents], numbered[-1].starts[layer.parents]
            else:
                exits, entries = np.full_like(states, self.end), np.full_like(states, self.start)
            numbered.append(Nodes(finishes, starts, junctions, exits, entries))
        return numbered

    def _join_nodes(self) -> sparse.csr_array:
        """Return the weight of the arc from each node to each other."""
        arcs = []
        for layer, nodes in zip(self.layers, self.nodes, strict=True):
            moves = layer.transitions.tocoo()
            arcs.append((nodes.rows[moves.row], nodes.columns[moves.col], moves.data))
            entered = np.flatnonzero(layer.initial)
            arcs.append((nodes.entries[entered], nodes.starts[entered], layer.initial[entered]))
            if layer.end is not None:
                left = np.flatnonzero(layer.end)
                arcs.append((nodes.finishes[left], nodes.exits[left], layer.end[left]))
        return sparse_matrix((self.n_nodes, self.n_nodes), *arcs)

    def _stage_nodes(self) -> np.ndarray:
        """Number the nodes so that every arc leads to a higher stage, and the last stage is the leaves' starts."""
        depths = [_junction_depths(layer) for layer in self.layers]
        first_junction = len(self.layers) + 1
        first_start = first_junction + max(int(found.max(initial=0)) for found in depths) + 1
        stages = np.zeros(self.n_nodes, np.uint8)
        stages[self.end] = len(self.layers)
        for depth, nodes in enumerate(self.nodes):
            stages[nodes.finishes] = len(self.layers) - 1 - depth
            stages[nodes.junctions] = first_junction + depths[depth]
            stages[nodes.starts] = first_start + depth
        return stages

    def _count_routes(self) -> float:
        """Return the number of routes from a leaf that finishes to one that starts."""
        arcs, n_routes = self.weights.sign(), 0.0
        routes = (np.arange(self.n_nodes) > self.end).astype(np.float64)
        while routes.any():
            routes = arcs @ routes
            n_routes += routes[: self.n_leaves].sum()
        return n_routes


def _junction_depths(layer: Layer) -> np.ndarray:
    """Return the length of the longest chain of junctions before each junction."""
    arcs = layer.transitions[len(layer) :, len(layer) :].T
    depths, reached = np.zeros(arcs.shape[0], np.uint8), np.ones(arcs.shape[0], bool)
    for _ in range(MAX_JUNCTION_DEPTH):
        reached = arcs @ reached > 0
        if not reached.any():
            return depths
        depths += reached
    raise InputError(f"junctions form a cycle or too long a chain, expected at most {MAX_JUNCTION_DEPTH} in a row")
