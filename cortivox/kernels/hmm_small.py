"""Scaled recursions for a handful of states, whose beliefs never leave the registers.

`initial` is a tuple, so the number of states is known at compile time and every loop over states unrolls.
Sequence k covers the frames `bounds[k]:bounds[k + 1]`. The guard against underflow is explained in `hmm_dense`.
"""

import math

import numpy as np

from cortivox.kernels.hmm_dense import TRUSTED_64
from cortivox.kernels.hmm_vectors import FLUSH_BELOW_64, as_vector, exp, filled, load_part, store_part
from cortivox.kernels.jit import kernel, step
from cortivox.kernels.vectors import (
    Vector,
    convert,
    fma,
    lane,
    lanes_of,
    load,
    load_lanes,
    mask_bits,
    maximum,
    splat_like,
    store,
    where,
)

MOST_STATES = 16
_RESCALE_BELOW, _RESCALE_ABOVE = 1e-30, 2.0

States = tuple[float, ...]


@step
def _row(array: np.ndarray, row: int, states: States) -> Vector:
    return load_lanes(array, (row, 0), len(states))


@step
def _sum(vector: Vector, states: States) -> float:
    result = lane(vector, 0)
    for state in range(1, len(states)):
        result += lane(vector, state)
    return result


@step
def _argmax(vector: Vector, states: States) -> int:
    best = 0
    for state in range(1, len(states)):
        if lane(vector, state) > lane(vector, best):
            best = state
    return best


@step
def _two_rows(vector: Vector, matrix: np.ndarray, state: int, states: States) -> Vector:
    result = _row(matrix, state, states) * lane(vector, state)
    return fma(_row(matrix, state + 1, states), lane(vector, state + 1), result) if state + 1 < len(states) else result


@step
def _times(vector: Vector, matrix: np.ndarray, states: States) -> Vector:
    """Return `vector` times `matrix`, by pairs of rows, which shortens the wait from one frame to the next."""
    result = _two_rows(vector, matrix, 0, states)
    for state in range(2, len(states), 2):
        result += _two_rows(vector, matrix, state, states)
    return result


@step
def _subtract_peaks(log_emissions: np.ndarray, start: int, stop: int, shifted: np.ndarray, states: States) -> float:
    offset = 0.0
    for frame in range(start, stop):
        peak = log_emissions[frame, 0]
        for state in range(1, len(states)):
            peak = log_emissions[frame, state] if log_emissions[frame, state] > peak else peak
        store(shifted, (frame, 0), _row(log_emissions, frame, states) - peak)
        offset += peak
    return offset


@step
def _floored_exp(values: Vector) -> Vector:
    """Give 0 for -inf alone, so that an emission still shows whether it is possible."""
    return exp(where(values > -np.inf, maximum(values, FLUSH_BELOW_64), values))


@step
def _exponentiate(array: np.ndarray) -> None:
    """Take exp of a one-row array in place, in whole registers however few states a frame has."""
    whole = array.size - array.size % lanes_of(array)
    for place in range(0, whole, lanes_of(array)):
        store(array, (0, place), _floored_exp(load(array, (0, place))))
    if whole < array.size:
        store_part(array, 0, whole, _floored_exp(load_part(array, 0, whole, filled(array, 0))))


@kernel
def look_up_emissions(states: States, table: np.ndarray, rows: np.ndarray, emissions: np.ndarray) -> None:
    """Give each frame its row of `table`."""
    for frame in range(len(rows)):
        store(emissions, (frame, 0), _row(table, rows[frame], states))


@kernel
def scale_emissions(
    states: States,
    log_emissions: np.ndarray,
    bounds: np.ndarray,
    emissions: np.ndarray,
    emissions_as_row: np.ndarray,
    log_offsets: np.ndarray,
) -> None:
    """Write likelihoods whose largest in each frame is 1, and for each sequence the logarithm divided out."""
    for sequence in range(len(log_offsets)):
        start, stop = bounds[sequence], bounds[sequence + 1]
        log_offsets[sequence] = _subtract_peaks(log_emissions, start, stop, emissions, states)
    _exponentiate(emissions_as_row)


@step
def _forward(
    initial: States,
    transitions: np.ndarray,
    end: Vector,
    least: float,
    emissions: np.ndarray,
    beliefs: np.ndarray,
    start: int,
    stop: int,
    normalise: bool,
) -> float:
    """Write the forward variables and return the log-likelihood, or NaN.

    They are brought back into range only when they leave it, by scaling the next frame's emissions in place.
    """
    predicted, log_scale = as_vector(initial), 0.0
    for frame in range(start, stop):
        observed = _row(emissions, frame, initial)
        joint, possible = predicted * observed, (predicted > 0) & (observed > 0)
        store(beliefs, (frame, 0), joint * (1 / _sum(joint, initial)) if normalise else joint)
        if frame == stop - 1:
            ending = _sum(joint * end, initial)
            return log_scale + math.log(ending) if ending >= TRUSTED_64 else np.nan
        predicted = _times(joint, transitions, initial)
        if mask_bits(predicted < TRUSTED_64) and mask_bits(possible & (joint < least)):
            break
        if not mask_bits(joint > _RESCALE_BELOW) or mask_bits(joint > _RESCALE_ABOVE):
            mass = _sum(joint, initial)
            store(emissions, (frame + 1, 0), _row(emissions, frame + 1, initial) * (1 / mass))
            log_scale += math.log(mass)
    return np.nan


@step
def _smooth(
    states: States,
    reverse: np.ndarray,
    end: Vector,
    emissions: np.ndarray,
    beliefs: np.ndarray,
    start: int,
    stop: int,
    pairs: np.ndarray,
) -> None:
    """Replace forward variables by posteriors; `pairs` times the transitions are the expected counts."""
    joint = _row(beliefs, stop - 1, states)
    backward = end / _sum(joint * end, states)
    store(beliefs, (stop - 1, 0), joint * backward)
    for frame in range(stop - 2, start - 1, -1):
        # An unreachable state is left out, because nothing bounds its backward value.
        arriving = where(joint > 0, _row(emissions, frame + 1, states), 0.0) * backward
        backward, joint = _times(arriving, reverse, states), _row(beliefs, frame, states)
        for state in range(len(states)):
            store(pairs, (state, 0), fma(arriving, beliefs[frame, state], _row(pairs, state, states)))
        store(beliefs, (frame, 0), joint * backward)


@kernel
def sum_paths(
    initial: States,
    transitions: np.ndarray,
    reverse: np.ndarray,
    end: np.ndarray,
    weakest_arc: float,
    emissions: np.ndarray,
    bounds: np.ndarray,
    smooth: bool,
    beliefs: np.ndarray,
    pairs: np.ndarray,
    log_likelihoods: np.ndarray,
) -> None:
    """Run the forward pass and, with `smooth`, the backward pass; without it, `beliefs` may be `emissions`.

    Emissions are at most 1, and `log_likelihoods` comes in holding what was divided out of them.
    """
    ends, least = load_lanes(end, 0, len(initial)), TRUSTED_64 / weakest_arc
    for sequence in range(len(log_likelihoods)):
        start, stop = bounds[sequence], bounds[sequence + 1]
        log_likelihoods[sequence] += _forward(
            initial, transitions, ends, least, emissions, beliefs, start, stop, not smooth
        )
        if smooth and not math.isnan(log_likelihoods[sequence]):
            _smooth(initial, reverse, ends, emissions, beliefs, start, stop, pairs)


@step
def _best_arrivals(scores: Vector, log_transitions: np.ndarray, states: States) -> tuple[Vector, Vector]:
    best = _row(log_transitions, 0, states) + lane(scores, 0)
    sources = splat_like(convert(scores, np.int64), 0)
    for state in range(1, len(states)):
        candidates = _row(log_transitions, state, states) + lane(scores, state)
        sources = where(candidates > best, state, sources)
        best = maximum(candidates, best)
    return best, convert(sources, np.uint8)


@kernel
def best_paths(
    log_initial: States,
    log_transitions: np.ndarray,
    log_end: np.ndarray,
    log_emissions: np.ndarray,
    bounds: np.ndarray,
    sources: np.ndarray,
    path: np.ndarray,
    log_probabilities: np.ndarray,
) -> None:
    """Run Viterbi on each sequence. Its probability is NaN if an emission is NaN or +inf."""
    states = log_initial
    for sequence in range(len(log_probabilities)):
        start, stop = bounds[sequence], bounds[sequence + 1]
        scores = as_vector(log_initial) + _row(log_emissions, start, states)
        checksum = maximum(0.0, _row(log_emissions, start, states))
        for frame in range(start + 1, stop):
            best, best_sources = _best_arrivals(scores, log_transitions, states)
            emissions = _row(log_emissions, frame, states)
            scores = best + emissions
            checksum += maximum(0.0, emissions)
            store(sources, (frame - start, 0), best_sources)
        scores += load_lanes(log_end, 0, len(states))
        state = np.uint64(_argmax(scores, states))
        log_probabilities[sequence] = lane(scores, state) + 0 * _sum(checksum, states)
        for frame in range(stop - 1, start, -1):
            path[np.uint64(frame)] = state
            state = np.uint64(sources[np.uint64(frame - start), state])
        path[start] = state
