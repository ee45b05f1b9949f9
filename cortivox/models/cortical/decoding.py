"""A label sequence for each layer of a CBHMM."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cortivox.models.cortical.circuit import Circuit
from cortivox.models.cortical.gated import GatedRecursion
from cortivox.models.cortical.layer import Layer
from cortivox.models.cortical.paths import Route, RouteMap, RouteSearch
from cortivox.models.cortical.recursion import Recursion, Smoother
from cortivox.models.cortical.synchronous import SynchronousRecursion


class Segment(NamedTuple):
    """One stay in a state, over the frames `start:end`. Its confidence is the mean smoothed belief in its label."""

    state: int
    label: str | int
    start: int
    end: int
    confidence: float


@dataclass(frozen=True, eq=False)
class Decoded:
    """The best path of each layer. Gated layers share one route; synchronous layers may disagree.

    Attributes:
        paths: for each layer, the (T,) state at each frame; -1 throughout if there is no path.
        segments: for each layer, its stays in order. A gated layer tells a repeated state from a long one.
        log_probability: of the route and the frames; in synchronous modes, the bottom layer's.
        partial: whether no path could end, so that the best unfinished one is given.
    """

    paths: tuple[np.ndarray, ...]
    segments: tuple[tuple[Segment, ...], ...]
    log_probability: float
    partial: bool

    @property
    def labels(self) -> tuple[list[str | int], ...]:
        """The label sequence of each layer."""
        return tuple([segment.label for segment in segments] for segments in self.segments)

    @property
    def has_path(self) -> bool:
        """Whether any path, finished or not, fits the frames."""
        return self.log_probability > -np.inf


def decode_gated(recursion: GatedRecursion, log_emissions: np.ndarray) -> Decoded:
    """Follow the best route through all layers at once."""
    circuit, n_frames = recursion.circuit, len(log_emissions)
    route = _best_route(circuit, log_emissions)
    if not len(route.nodes):
        return _no_path(len(circuit.layers), n_frames)
    paths = [_leaf_path(circuit, route)]
    for layer in circuit.layers[:0:-1]:
        paths.insert(0, layer.parents[paths[0]].astype(np.intp))
    begins, cuts = np.zeros(n_frames, bool), []
    for path, nodes in zip(paths, circuit.nodes, strict=True):
        begins = begins | _changes(path)
        if path is not paths[-1]:  # a leaf that moves to itself merely stays
            begins[route.frames[np.isin(route.nodes, nodes.starts)]] = True
        cuts.append(begins)
    segments = _segments(recursion, circuit.layers, log_emissions, paths, cuts)
    return Decoded(tuple(paths), segments, route.log_probability, route.partial)


def decode_synchronous(recursion: SynchronousRecursion, log_emissions: np.ndarray) -> Decoded:
    """Find each layer's best path through its own innovations."""
    filtered, layers = recursion.filter(log_emissions, None, detailed=True), recursion.layers
    paths, routes = [], []
    for depth in range(len(layers)):
        circuit = recursion.layer_circuit(depth)
        routes.append(_best_route(circuit, recursion.log_innovations(filtered, depth)))
        if not len(routes[-1].nodes):
            return _no_path(len(layers), len(log_emissions))
        paths.append(_leaf_path(circuit, routes[-1]))
    segments = _segments(recursion, layers, log_emissions, paths, [_changes(path) for path in paths])
    offset = log_emissions[:, layers[-1].numbers("columns")].max(axis=1)
    log_probability = routes[-1].log_probability + float(offset[offset > -np.inf].sum())
    return Decoded(tuple(paths), segments, log_probability, any(route.partial for route in routes))


def _best_route(circuit: Circuit, log_emissions: np.ndarray) -> Route:
    search = RouteSearch(RouteMap(circuit, marks=np.concatenate([nodes.starts for nodes in circuit.nodes])))
    search.advance(log_emissions)
    return search.best()


def _leaf_path(circuit: Circuit, route: Route) -> np.ndarray:
    return (route.nodes[route.nodes > circuit.end] - circuit.end - 1).astype(np.intp)


def _changes(path: np.ndarray) -> np.ndarray:
    return np.diff(path, prepend=-1) != 0


def _no_path(n_layers: int, n_frames: int) -> Decoded:
    return Decoded((np.full(n_frames, -1),) * n_layers, ((),) * n_layers, -np.inf, partial=True)


def _segments(
    recursion: Recursion,
    layers: Sequence[Layer],
    log_emissions: np.ndarray,
    paths: Sequence[np.ndarray],
    cuts: Sequence[np.ndarray],
) -> tuple[tuple[Segment, ...], ...]:
    beliefs = np.empty((len(layers), len(log_emissions)))
    labels = [layer.numbers("labels") for layer in layers]
    for span, _, smoothed in Smoother(recursion, log_emissions).blocks():
        for depth, rows in enumerate(recursion.split(smoothed)):
            beliefs[depth, span] = rows.sum(axis=1, where=labels[depth] == labels[depth][paths[depth][span], None])
    return tuple(
        tuple(
            Segment(int(path[start]), layer.name_of(label[path[start]]), start, end, float(belief[start:end].mean()))
            for start, end in pairwise([*np.flatnonzero(begins).tolist(), len(path)])
        )
        for layer, label, path, begins, belief in zip(layers, labels, paths, cuts, beliefs, strict=True)
    )
