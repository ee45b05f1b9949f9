"""The CBHMM modes in which every layer steps at every frame. Numbers in brackets are Römer and Herbig's equations.

The states of all layers lie end to end, top layer first, and every vector here spans them all.
"""

from typing import NamedTuple

import numpy as np

from cortivox.kernels.cbhmm.arithmetic import copy, fill, held, normalise, nothing, over, plain, plus, times
from cortivox.kernels.jit import kernel, routine, step

FUSED, BOTTOM_UP, LITERAL = range(3)
BELIEF, PRIOR, PREDICTION, INNOVATION = range(4)  # the planes of a trace: gamma, p, beta and u


class Table(NamedTuple):
    """A sparse matrix for each layer."""

    rows: np.ndarray  # (n_entries,) uint32
    columns: np.ndarray  # (n_entries,) uint32
    values: np.ndarray  # (n_entries,) float64
    bounds: np.ndarray  # (n_layers + 1,) int64 range of each layer's entries


class Cascade(NamedTuple):
    """A synchronous model. Its probabilities are held as logs if `logs` is true; `floor` and `feedback` never are."""

    bounds: np.ndarray  # (n_layers + 1,) int64 range of each layer's states
    first_prior: np.ndarray
    moves: Table  # from a state to the next
    downward: Table  # from parent to child, for predictions
    upward: Table  # from child to parent, for evidence
    mode: int
    floor: float
    feedback: float
    logs: bool


@step
def _states(cascade: Cascade, layer: int) -> slice:
    return slice(cascade.bounds[layer], cascade.bounds[layer + 1])


@routine
def _multiply(table: Table, layer: int, vector: np.ndarray, product: np.ndarray, logs: bool) -> None:
    """Add a row vector times the layer's matrix to `product`."""
    for entry in range(np.uint64(table.bounds[layer]), np.uint64(table.bounds[layer + 1])):
        term = times(vector[table.rows[entry]], table.values[entry], logs)
        product[table.columns[entry]] = plus(product[table.columns[entry]], term, logs)


@routine
def _merge(cascade: Cascade, layer: int, left: np.ndarray, right: np.ndarray, product: np.ndarray) -> float:
    """Write a layer's normalised elementwise product and return its former sum. If that is zero, write `left`."""
    for state in range(cascade.bounds[layer], cascade.bounds[layer + 1]):
        product[state] = times(left[state], right[state], cascade.logs)
    total = normalise(product[_states(cascade, layer)], cascade.logs)
    if total == nothing(cascade.logs):
        copy(left[_states(cascade, layer)], product[_states(cascade, layer)])
    return total


@routine
def _step_in_time(cascade: Cascade, layer: int, belief: np.ndarray, prior: np.ndarray) -> float:
    """Predict a layer from its own last belief (5.5, 5.9), or from nothing; return the mass that moved on."""
    logs, part, moved = cascade.logs, prior[_states(cascade, layer)], held(1.0, cascade.logs)
    if len(belief):
        fill(part, nothing(logs))
        _multiply(cascade.moves, layer, belief, prior, logs)
        moved = normalise(part, logs)
        if moved == nothing(logs):
            copy(belief[_states(cascade, layer)], part)
    else:
        copy(cascade.first_prior[_states(cascade, layer)], part)
    kept, spread = held(1 - cascade.floor, logs), held(cascade.floor / len(part), logs)
    for state in range(len(part)):
        part[state] = plus(times(part[state], kept, logs), spread, logs)
    return moved


@routine
def _fuse(cascade: Cascade, now: np.ndarray, expected: np.ndarray, work: np.ndarray) -> float:
    """Meet predictions from above (5.12) and evidence from below (5.6, 5.7), each over what was `expected` (5.14)."""
    belief, prior, prediction, innovation = now[BELIEF], now[PRIOR], now[PREDICTION], now[INNOVATION]
    bounds, logs, bottom = cascade.bounds, cascade.logs, len(cascade.bounds) - 2
    own, fed_back = held(1 - cascade.feedback, logs), held(cascade.feedback, logs)
    for layer in range(bottom):
        _multiply(cascade.upward, layer, prior, expected, logs)
        for state in range(bounds[layer], bounds[layer + 1]):
            work[state] = over(prediction[state], expected[state], logs)
        _multiply(cascade.downward, layer, work, prediction, logs)
        for state in range(bounds[layer + 1], bounds[layer + 2]):
            prediction[state] = times(prior[state], plus(own, times(fed_back, prediction[state], logs), logs), logs)
    for layer in range(bottom - 1, -1, -1):
        for state in range(bounds[layer + 1], bounds[layer + 2]):
            work[state] = times(prior[state], innovation[state], logs)
        _multiply(cascade.upward, layer, work, innovation, logs)
        for state in range(bounds[layer], bounds[layer + 1]):
            innovation[state] = over(innovation[state], expected[state], logs)
        _merge(cascade, layer, prediction, innovation, belief)
    return _merge(cascade, bottom, prediction, innovation, belief)


@routine
def _pass_up(cascade: Cascade, now: np.ndarray, diagnosis: np.ndarray) -> float:
    """Give each layer the posterior of the one below as its evidence (5.11, 6.3)."""
    bottom = len(cascade.bounds) - 2
    likelihood = _merge(cascade, bottom, now[PRIOR], now[INNOVATION], diagnosis)
    for layer in range(bottom - 1, -1, -1):
        _multiply(cascade.upward, layer, diagnosis, now[INNOVATION], cascade.logs)
        _merge(cascade, layer, now[PRIOR], now[INNOVATION], diagnosis)
    return likelihood


@routine
def _pass_down_and_join(cascade: Cascade, now: np.ndarray, diagnosis: np.ndarray, context: np.ndarray) -> None:
    """Predict each layer from the one above (6.2) and multiply the two directions (6.4)."""
    for layer in range(len(cascade.bounds) - 1):
        if layer > 0:
            _multiply(cascade.downward, layer - 1, now[PREDICTION], context, cascade.logs)
            _merge(cascade, layer, now[PRIOR], context, now[PREDICTION])
        _merge(cascade, layer, diagnosis, now[PREDICTION], now[BELIEF])


@kernel
def filter_frames(
    cascade: Cascade,
    emissions: np.ndarray,
    previous: np.ndarray,
    work: np.ndarray,
    trace: np.ndarray,
    likelihoods: np.ndarray,
) -> None:
    """Fill `trace`, (n_frames, 4, n_states), from the belief `previous`, which is empty before the first frame."""
    n_layers = len(cascade.bounds) - 1
    for frame in range(len(emissions)):
        now = trace[frame]
        fill(now[PREDICTION], nothing(cascade.logs))
        fill(now[INNOVATION], nothing(cascade.logs))
        fill(work[0], nothing(cascade.logs))
        for layer in range(n_layers):
            moved = _step_in_time(cascade, layer, previous, now[PRIOR])
        copy(now[PRIOR][_states(cascade, 0)], now[PREDICTION])
        copy(emissions[frame], now[INNOVATION][_states(cascade, n_layers - 1)])
        if cascade.mode == FUSED:
            likelihoods[frame] = _fuse(cascade, now, work[0], work[1])
        elif cascade.mode == BOTTOM_UP:
            likelihoods[frame] = _pass_up(cascade, now, now[BELIEF])
            copy(now[PRIOR], now[PREDICTION])
        else:
            likelihoods[frame] = _pass_up(cascade, now, work[1])
            _pass_down_and_join(cascade, now, work[1], work[0])
        likelihoods[frame] = times(likelihoods[frame], moved, cascade.logs)  # the bottom layer might have ended
        previous = now[BELIEF]


@routine
def _smooth_layer(
    cascade: Cascade,
    layer: int,
    belief: np.ndarray,
    later: np.ndarray,
    prior: np.ndarray,
    smoothed: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Divide the `later` belief in each state among the moves, and the floor, that predicted it."""
    logs, moves, first, end = cascade.logs, cascade.moves, cascade.bounds[layer], cascade.bounds[layer + 1]
    kept = over(held(1 - cascade.floor, logs), _step_in_time(cascade, layer, belief, prior), logs)
    spread, jumped = held(cascade.floor / (end - first), logs), 0.0
    for state in range(first, end):
        jumped += later[state] * plain(over(spread, prior[state], logs), logs)
    for state in range(first, end):
        smoothed[state] = jumped * plain(belief[state], logs)
    for move in range(moves.bounds[layer], moves.bounds[layer + 1]):
        source, target = moves.rows[move], moves.columns[move]
        brought = times(times(belief[source], moves.values[move], logs), kept, logs)
        share = later[target] * plain(over(brought, prior[target], logs), logs)
        smoothed[source] += share
        if len(counts):
            counts[move] += share
    if normalise(smoothed[first:end], False) == 0:  # the filter stood still here
        copy(later[first:end], smoothed[first:end])


@kernel
def smooth_frames(
    cascade: Cascade, beliefs: np.ndarray, later: np.ndarray, work: np.ndarray, smoothed: np.ndarray, counts: np.ndarray
) -> None:
    """Smooth `beliefs`, last row first. `later` is the smoothed belief of the frame after them, never as logs."""
    for frame in range(len(beliefs) - 1, -1, -1):
        for layer in range(len(cascade.bounds) - 1):
            _smooth_layer(cascade, layer, beliefs[frame], later, work, smoothed[frame], counts)
        later = smoothed[frame]
