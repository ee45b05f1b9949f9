"""A label sequence for each layer of a CBHMM."""

from collections.abc import Sequence

import numpy as np

from cortivox.models.cortical.circuit import Circuit
from cortivox.models.cortical.inference.gated import GatedRecursion
from cortivox.models.cortical.inference.recursion import Recursion, block_spans, filtered_blocks
from cortivox.models.cortical.inference.routes import Route, RouteMap, RouteSearch
from cortivox.models.cortical.inference.smoothing import Smoother
from cortivox.models.cortical.inference.synchronous import SynchronousRecursion
from cortivox.models.cortical.layer import Layer
from cortivox.models.cortical.results import Decoded, Segment
from cortivox.models.toolkit.checks import as_floats


def decode_gated(recursion: GatedRecursion, log_emissions: np.ndarray) -> Decoded:
    """Follow the best route through all layers at once."""
    circuit, n_frames = recursion.circuit, len(log_emissions)
    search = _new_search(circuit)
    for span in block_spans(recursion, n_frames):
        search.advance(as_floats("log_emissions", log_emissions[span]))
    route = search.best()
    if not len(route.nodes):
        return _no_path(len(circuit.layers), n_frames)
    paths = [_leaf_path(circuit, route)]
    for layer in circuit.layers[:0:-1]:
        paths.insert(0, layer.parents[paths[0]].astype(np.intp))
    begins, cuts = np.zeros(n_frames, bool), []
    for path, nodes in zip(paths, circuit.nodes, strict=True):
        begins = begins | _changes(path)  # what begins above begins here too
        if path is not paths[-1]:  # a leaf that moves to itself merely stays
            begins[route.frames[np.isin(route.nodes, nodes.starts)]] = True
        cuts.append(begins)
    beliefs = _beliefs_along(recursion, log_emissions, paths)
    segments = tuple(map(_segments, circuit.layers, paths, cuts, beliefs))
    return Decoded(tuple(paths), segments, route.log_probability, route.partial)


def decode_synchronous(recursion: SynchronousRecursion, log_emissions: np.ndarray) -> Decoded:
    """Find each layer's best path through its own innovations."""
    layers = recursion.layers
    circuits = [recursion.layer_circuit(depth) for depth in range(len(layers))]
    searches = [_new_search(circuit) for circuit in circuits]
    offset = 0.0  # the log of what the bottom layer's innovations were divided by
    for span, filtered in filtered_blocks(recursion, log_emissions, detailed=True):
        for depth, search in enumerate(searches):
            search.advance(recursion.log_innovations(filtered, depth))
        peaks = log_emissions[span, layers[-1].numbers("columns")].max(axis=1)
        offset += float(peaks.sum(dtype=np.float64, where=peaks > -np.inf))
    routes = [search.best() for search in searches]
    if not all(len(route.nodes) for route in routes):
        return _no_path(len(layers), len(log_emissions))
    paths = tuple(map(_leaf_path, circuits, routes))
    beliefs = _beliefs_along(recursion, log_emissions, paths)
    segments = tuple(map(_segments, layers, paths, map(_changes, paths), beliefs))
    return Decoded(paths, segments, routes[-1].log_probability + offset, any(route.partial for route in routes))


def _new_search(circuit: Circuit) -> RouteSearch:
    return RouteSearch(RouteMap(circuit, marks=np.concatenate([nodes.starts for nodes in circuit.nodes])))


def _leaf_path(circuit: Circuit, route: Route) -> np.ndarray:
    first_start = circuit.end + 1
    return (route.nodes[route.nodes >= first_start] - first_start).astype(np.intp)


def _changes(path: np.ndarray) -> np.ndarray:
    return np.diff(path, prepend=-1) != 0


def _no_path(n_layers: int, n_frames: int) -> Decoded:
    return Decoded((np.full(n_frames, -1),) * n_layers, ((),) * n_layers, -np.inf, partial=True)


def _beliefs_along(recursion: Recursion, log_emissions: np.ndarray, paths: Sequence[np.ndarray]) -> np.ndarray:
    """Return each layer's smoothed belief in the label of its path's state: (n_layers, T)."""
    beliefs = np.empty((len(paths), len(log_emissions)))
    for span, _, smoothed in Smoother(recursion, log_emissions).blocks():
        for depth, rows in enumerate(recursion.split(smoothed)):
            labels = recursion.layers[depth].numbers("labels")
            on_path = labels[paths[depth][span]]
            beliefs[depth, span] = rows.sum(axis=1, where=labels == on_path[:, None])
    return beliefs


def _segments(layer: Layer, path: np.ndarray, begins: np.ndarray, beliefs: np.ndarray) -> tuple[Segment, ...]:
    starts = np.flatnonzero(begins)
    ends, states = np.append(starts[1:], len(path)), path[starts]
    names = map(layer.name_of, layer.numbers("labels")[states].tolist())
    means = np.add.reduceat(beliefs, starts) / (ends - starts)
    return tuple(map(Segment, states.tolist(), names, starts.tolist(), ends.tolist(), means.tolist()))
