"""The gated CBHMM's filter and smoother, as sweeps over the arcs of one frame's circuit.

The nodes of a circuit are numbered so (models/cortical/circuit.py draws it):

    | leaves that finish | START | upper layers and junctions | END | leaves that start |
"""

from typing import NamedTuple

import numpy as np

from cortivox.kernels.cbhmm.arithmetic import (
    NEGLIGIBLE_NATS,
    copy,
    fill,
    held,
    normalise,
    nothing,
    over,
    plain,
    plus,
    times,
)
from cortivox.kernels.jit import kernel, routine, step
from cortivox.kernels.simd.vector_math import exp, log64
from cortivox.kernels.simd.vectors import Vector, lanes_of, load, mask_bits, maximum, minimum, splat, store

SCATTERED, FAN, DIAGONAL = range(3)  # a run of any arcs; from one node to adjacent nodes; between two ranges of nodes
_LOWEST = -1e300  # stands in for -inf, whose difference from itself is NaN
_NEGLIGIBLE_SHARE = 1e-40  # of a smoothed belief; passing it back can never make it larger


class Wiring(NamedTuple):
    """A circuit's arcs, ordered so that every arc into a node comes before any arc out of it."""

    sources: np.ndarray  # (n_arcs,) uint32
    targets: np.ndarray  # (n_arcs,) uint32
    weights: np.ndarray  # (n_arcs,) float64 probabilities
    log_weights: np.ndarray
    runs: np.ndarray  # (n_runs, 3) int64 kind, first arc and end
    columns: np.ndarray  # (n_leaves,) uint32 emission of each leaf
    smallest: float  # a plain belief below this could vanish on its way through the circuit


@step
def _add_fan(value: float, weights: np.ndarray, targets: np.ndarray) -> None:
    for arc in range(len(weights)):
        targets[arc] += value * weights[arc]


@step
def _add_diagonal(sources: np.ndarray, weights: np.ndarray, targets: np.ndarray) -> None:
    for arc in range(len(weights)):
        targets[arc] += sources[arc] * weights[arc]


@routine
def _sweep_plain(wiring: Wiring, values: np.ndarray) -> None:
    for run in range(len(wiring.runs)):
        kind, first, end = wiring.runs[run, 0], wiring.runs[run, 1], wiring.runs[run, 2]
        sources, targets, weights = wiring.sources[first:end], wiring.targets[first:end], wiring.weights[first:end]
        if kind == FAN:
            _add_fan(values[sources[0]], weights, values[targets[0] :])
        elif kind == DIAGONAL:
            _add_diagonal(values[sources[0] :], weights, values[targets[0] :])
        else:
            for arc in range(len(weights)):
                values[targets[arc]] += values[sources[arc]] * weights[arc]


@step
def _add_logs(left: Vector, right: Vector) -> Vector:
    high = maximum(left, right)
    gap = minimum(left, right) - maximum(high, _LOWEST)
    return high + log64(1.0 + exp(gap)) if mask_bits(gap > -NEGLIGIBLE_NATS) else high


@routine
def _sweep_logs(wiring: Wiring, values: np.ndarray) -> None:
    sources, targets, weights, lanes = wiring.sources, wiring.targets, wiring.log_weights, lanes_of(values)
    for run in range(len(wiring.runs)):
        kind, first, end = wiring.runs[run, 0], wiring.runs[run, 1], wiring.runs[run, 2]
        while kind != SCATTERED and first + lanes <= end:
            before = splat(values[sources[first]]) if kind == FAN else load(values, sources[first])
            store(values, targets[first], _add_logs(load(values, targets[first]), before + load(weights, first)))
            first += lanes
        for arc in range(np.uint64(first), np.uint64(end)):
            values[targets[arc]] = plus(values[targets[arc]], values[sources[arc]] + weights[arc], True)


@kernel
def predict(wiring: Wiring, belief: np.ndarray, logs: bool, values: np.ndarray) -> None:
    """Give every node its probability, from the last frame's belief in the leaves, or from START if that is empty."""
    fill(values[len(belief) :], nothing(logs))
    copy(belief, values)
    if len(belief) == 0:
        values[len(wiring.columns)] = held(1.0, logs)
    if logs:
        _sweep_logs(wiring, values)
    else:
        _sweep_plain(wiring, values)


@routine
def _weigh_plain(wiring: Wiring, prediction: np.ndarray, emissions: np.ndarray, belief: np.ndarray) -> float:
    """Multiply and normalise. Return the frame's likelihood, or NaN if a possible leaf came too close to zero."""
    total, at_risk = 0.0, False
    for leaf in range(len(belief)):
        emission = emissions[wiring.columns[leaf]]
        joint = belief[leaf] = prediction[leaf] * emission
        total += joint
        if joint < wiring.smallest:
            at_risk |= prediction[leaf] > 0 and emission > 0
    scale = over(1.0, total, False)
    for leaf in range(len(belief)):
        belief[leaf] *= scale
    return np.nan if at_risk else total


@routine
def _weigh_logs(wiring: Wiring, prediction: np.ndarray, emissions: np.ndarray, belief: np.ndarray) -> float:
    for leaf in range(len(belief)):
        belief[leaf] = prediction[leaf] + emissions[wiring.columns[leaf]]
    return normalise(belief, True)


@kernel
def filter_frames(
    wiring: Wiring,
    emissions: np.ndarray,
    previous: np.ndarray,
    logs: bool,
    values: np.ndarray,
    beliefs: np.ndarray,
    predictions: np.ndarray,
    likelihoods: np.ndarray,
) -> bool:
    """Fill a row of `beliefs`, and of `predictions` if it has any, per frame. Return False if logs are needed."""
    prediction = values[len(values) - len(wiring.columns) :]
    for frame in range(len(emissions)):
        belief = beliefs[frame]
        predict(wiring, previous, logs, values)
        if logs:
            likelihoods[frame] = _weigh_logs(wiring, prediction, emissions[frame], belief)
        else:
            likelihoods[frame] = _weigh_plain(wiring, prediction, emissions[frame], belief)
        if likelihoods[frame] == nothing(logs):  # nothing explains the frame: keep the prediction, or stand still
            copy(prediction, belief)
            if normalise(belief, logs) == nothing(logs):
                copy(previous, belief)
            if not logs:
                return False  # no emission has vouched for the size of this belief
        if np.isnan(likelihoods[frame]):
            return False
        if len(predictions):
            copy(prediction, predictions[frame])
            normalise(predictions[frame], logs)
        previous = belief
    return True


@kernel
def share_back(wiring: Wiring, values: np.ndarray, logs: bool, shares: np.ndarray, counts: np.ndarray) -> None:
    """Divide each node's smoothed belief among the arcs that brought it its `values`, and count what each carries."""
    weights = wiring.log_weights if logs else wiring.weights
    for arc in range(len(weights) - 1, -1, -1):
        source, target = wiring.sources[arc], wiring.targets[arc]
        if shares[target] > _NEGLIGIBLE_SHARE:
            brought = over(times(values[source], weights[arc], logs), values[target], logs)
            share = shares[target] * plain(brought, logs)
            shares[source] += share
            if len(counts):
                counts[arc] += share


@kernel
def smooth_frames(
    wiring: Wiring,
    beliefs: np.ndarray,
    later: np.ndarray,
    logs: bool,
    values: np.ndarray,
    shares: np.ndarray,
    smoothed: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Smooth `beliefs`, last row first. `later` is the smoothed belief of the frame after them, never as logs."""
    n_leaves = len(later)
    for frame in range(len(beliefs) - 1, -1, -1):
        predict(wiring, beliefs[frame], logs, values)
        fill(shares, 0.0)
        copy(later, shares[len(shares) - n_leaves :])
        share_back(wiring, values, logs, shares, counts)
        copy(shares[:n_leaves], smoothed[frame])
        if normalise(smoothed[frame], False) == 0:  # the filter stood still here
            copy(later, smoothed[frame])
        later = smoothed[frame]
