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
_RESCALE_BELOW = 1e-30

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
def _filter(
    initial: States,
    transitions: np.ndarray,
    end: Vector,
    weakest_arc: float,
    beliefs: np.ndarray,
    gains: np.ndarray,
    start: int,
    stop: int,
) -> tuple[float, float]:
    """Replace emissions by filtered beliefs. Return the log-likelihood, or NaN, and the probability of ending."""
    predicted = emissions = joint = as_vector(initial)
    mass, log_scale, least = 1.0, 0.0, TRUSTED_64 / weakest_arc
    for frame in range(start, stop):
        if frame > start:
            possible, predicted = (predicted > 0) & (emissions > 0), _times(joint, transitions, initial)
            if mask_bits(predicted < TRUSTED_64) and mask_bits(possible & (joint < least)):
                return np.nan, 0.0
            if mass < _RESCALE_BELOW:  # rarely, which keeps the division off the chain from frame to frame
                predicted, log_scale, mass = predicted / mass, log_scale + math.log(mass), 1.0
        emissions = _row(beliefs, frame, initial)
        joint = predicted * emissions
        earlier_mass, mass = mass, _sum(joint, initial)
        scale = 1 / mass
        store(beliefs, (frame, 0), joint * scale)
        if len(gains):
            store(gains, (frame - start, 0), where(predicted > 0, emissions * (earlier_mass * scale), 0.0))
    ending = _sum(joint * end, initial)
    return log_scale + math.log(ending) if ending >= TRUSTED_64 else np.nan, ending / mass


@step
def _smooth(
    states: States,
    reverse: np.ndarray,
    backward: Vector,
    beliefs: np.ndarray,
    gains: np.ndarray,
    start: int,
    stop: int,
    pairs: np.ndarray,
) -> None:
    """Replace filtered beliefs by posteriors; `pairs` times the transitions are the expected counts."""
    store(beliefs, (stop - 1, 0), _row(beliefs, stop - 1, states) * backward)
    for frame in range(stop - 2, start - 1, -1):
        arriving = _row(gains, frame + 1 - start, states) * backward
        backward = _times(arriving, reverse, states)
        for state in range(len(states)):
            store(pairs, (state, 0), fma(arriving, beliefs[frame, state], _row(pairs, state, states)))
        store(beliefs, (frame, 0), _row(beliefs, frame, states) * backward)


@kernel
def sum_paths(
    initial: States,
    transitions: np.ndarray,
    reverse: np.ndarray,
    end: np.ndarray,
    weakest_arc: float,
    bounds: np.ndarray,
    beliefs: np.ndarray,
    gains: np.ndarray,
    pairs: np.ndarray,
    log_likelihoods: np.ndarray,
) -> None:
    """Run the forward pass, and the backward pass too if `gains` has rows.

    `beliefs` comes in holding emissions of at most 1, and `log_likelihoods` what was divided out of them.
    """
    ends = load_lanes(end, 0, len(initial))
    for sequence in range(len(log_likelihoods)):
        start, stop = bounds[sequence], bounds[sequence + 1]
        log_likelihood, ending = _filter(initial, transitions, ends, weakest_arc, beliefs, gains, start, stop)
        log_likelihoods[sequence] += log_likelihood
        if len(gains) and not math.isnan(log_likelihoods[sequence]):
            _smooth(initial, reverse, ends / ending, beliefs, gains, start, stop, pairs)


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
