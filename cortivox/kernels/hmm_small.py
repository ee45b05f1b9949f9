"""Scaled recursions for a handful of states, whose beliefs never leave the registers.

`initial` is a tuple, so the number of states is known at compile time and every loop over states unrolls.
Sequence k covers the frames `bounds[k]:bounds[k + 1]`. The guard against underflow is explained in `hmm_dense`.

Each frame waits for the one before, so smoothing runs two chains side by side. The second half of a sequence is treated
as a sequence of its own, in which time runs backwards; each half ends with the prediction that the other makes for it.
"""

import math
from typing import NamedTuple

import numpy as np

from cortivox.kernels.hmm_dense import TRUSTED_64
from cortivox.kernels.hmm_squares import Square, add_outer, as_terms, load_square, times
from cortivox.kernels.hmm_vectors import FLUSH_BELOW_64, as_vector, exp, filled, load_part, store_part
from cortivox.kernels.jit import kernel, step
from cortivox.kernels.vectors import (
    Vector,
    convert,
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
_RESCALE_BELOW, _RESCALE_ABOVE = 1e-50, 2.0

States = tuple[float, ...]


class _Front(NamedTuple):
    """How far a forward pass has come."""

    joint: Vector  # the forward variables of its last frame
    predicted: Vector  # for the next one
    log_scale: float  # what has been divided out
    trusted: bool


class _Return(NamedTuple):
    """How far a backward pass has come."""

    joint: Vector
    backward: Vector
    pairs: Square  # times the transitions, these are the expected moves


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
def count_symbols(states: States, symbols: np.ndarray, posteriors: np.ndarray, counts: np.ndarray) -> None:
    """Add each row of `posteriors` to its symbol's row of `counts`."""
    for frame in range(len(symbols)):
        symbol = symbols[frame]
        store(counts, (symbol, 0), _row(counts, symbol, states) + _row(posteriors, frame, states))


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
def _setting_out(predicted: Vector) -> _Front:
    return _Front(splat_like(predicted, 1), predicted, 0.0, True)


@step
def _advance(front: _Front, arcs: Square, least: float, emissions: np.ndarray, frame: int, states: States) -> _Front:
    """Take in a frame. The variables are brought back into range only once they leave it, by scaling its emissions."""
    observed, log_scale = _row(emissions, frame, states), front.log_scale
    if not mask_bits(front.joint > _RESCALE_BELOW) or mask_bits(front.joint > _RESCALE_ABOVE):
        mass = _sum(front.joint, states)
        observed, log_scale = observed * (1 / mass), log_scale + math.log(mass)
        store(emissions, (frame, 0), observed)
    joint = front.predicted * observed
    predicted = times(joint, arcs)
    if mask_bits(predicted < TRUSTED_64):
        possible = (front.predicted > 0) & (observed > 0)
        return _Front(joint, predicted, log_scale, not mask_bits(possible & (joint < least)))
    return _Front(joint, predicted, log_scale, True)


@step
def _filter(
    initial: States, arcs: Square, end: Vector, least: float, beliefs: np.ndarray, start: int, stop: int
) -> float:
    """Write the filtered beliefs and return the log-likelihood, or NaN."""
    front = _setting_out(as_vector(initial))
    for frame in range(start, stop):
        front = _advance(front, arcs, least, beliefs, frame, initial)
        if not front.trusted:
            return np.nan
        store(beliefs, (frame, 0), front.joint * (1 / _sum(front.joint, initial)))
    return front.log_scale + _trusted_log(_sum(front.joint * end, initial))


@step
def _trusted_log(mass: float) -> float:
    return math.log(mass) if mass >= TRUSTED_64 else np.nan


@step
def _meet(
    initial: States,
    end: Vector,
    arcs: tuple[Square, Square],
    least: float,
    emissions: np.ndarray,
    beliefs: np.ndarray,
    start: int,
    stop: int,
) -> tuple[_Front, _Front]:
    """Write the forward variables of both halves. The first half takes the middle frame, if there is one."""
    early, late = _setting_out(as_vector(initial)), _setting_out(end)
    first, last = start, stop - 1
    while first <= last and early.trusted and late.trusted:
        early = _advance(early, arcs[0], least, emissions, first, initial)
        store(beliefs, (first, 0), early.joint)
        if first < last:
            late = _advance(late, arcs[1], least, emissions, last, initial)
            store(beliefs, (last, 0), late.joint)
        first, last = first + 1, last - 1
    return early, late


@step
def _retreat(
    back: _Return,
    reverse: Square,
    emissions: np.ndarray,
    beliefs: np.ndarray,
    frame: int,
    next_frame: int,
    states: States,
) -> _Return:
    """Replace a frame's forward variables by its posteriors, and count the moves from it to `next_frame`."""
    # An unreachable state is left out, because nothing bounds its backward value.
    arriving = where(back.joint > 0, _row(emissions, next_frame, states), 0.0) * back.backward
    joint, backward = _row(beliefs, frame, states), times(arriving, reverse)
    pairs = add_outer(back.pairs, joint, arriving)
    store(beliefs, (frame, 0), joint * backward)
    return _Return(joint, backward, pairs)


@step
def _part(
    early: _Return,
    late: _Return,
    arcs: tuple[Square, Square],
    emissions: np.ndarray,
    beliefs: np.ndarray,
    start: int,
    stop: int,
    states: States,
) -> tuple[Square, Square]:
    """Write the posteriors of both halves, from the middle outwards, and return their pairs."""
    middle = (start + stop + 1) // 2
    store(beliefs, (middle - 1, 0), early.joint * early.backward)
    if middle < stop:
        store(beliefs, (middle, 0), late.joint * late.backward)
    for distance in range(1, middle - start):
        early = _retreat(early, arcs[1], emissions, beliefs, middle - 1 - distance, middle - distance, states)
        if middle + distance < stop:
            late = _retreat(late, arcs[0], emissions, beliefs, middle + distance, middle + distance - 1, states)
    return early.pairs, late.pairs


@kernel
def filter_paths(
    initial: States,
    transitions: np.ndarray,
    end: np.ndarray,
    weakest_arc: float,
    bounds: np.ndarray,
    beliefs: np.ndarray,
    log_likelihoods: np.ndarray,
) -> None:
    """Turn emissions of at most 1 into filtered `beliefs`. `log_likelihoods` comes in holding what was divided out."""
    arcs, ends = as_terms(load_square(transitions, initial)), load_lanes(end, 0, len(initial))
    for sequence in range(len(log_likelihoods)):
        start, stop = bounds[sequence], bounds[sequence + 1]
        log_likelihoods[sequence] += _filter(initial, arcs, ends, TRUSTED_64 / weakest_arc, beliefs, start, stop)


@kernel
def smooth_paths(
    initial: States,
    transitions: np.ndarray,
    reverse: np.ndarray,
    end: np.ndarray,
    weakest_arc: float,
    emissions: np.ndarray,
    bounds: np.ndarray,
    beliefs: np.ndarray,
    counts: np.ndarray,
    log_likelihoods: np.ndarray,
) -> None:
    """Like `filter_paths`, but write posteriors, and the expected moves into `counts`, which comes in as zeros."""
    arcs = as_terms(load_square(transitions, initial)), as_terms(load_square(reverse, initial))
    ends, least = load_lanes(end, 0, len(initial)), TRUSTED_64 / weakest_arc
    early_pairs = late_pairs = load_square(counts, initial)
    for sequence in range(len(log_likelihoods)):
        start, stop = bounds[sequence], bounds[sequence + 1]
        early, late = _meet(initial, ends, arcs, least, emissions, beliefs, start, stop)
        mass = _sum(early.joint * late.predicted, initial) if early.trusted and late.trusted else 0.0
        log_likelihoods[sequence] += early.log_scale + late.log_scale + _trusted_log(mass)
        if math.isnan(log_likelihoods[sequence]):
            continue
        if stop - start > 1:
            early_pairs = add_outer(early_pairs, early.joint, late.joint / mass)
        to_start = _Return(early.joint, late.predicted / mass, early_pairs)
        to_stop = _Return(late.joint, early.predicted / mass, late_pairs)
        early_pairs, late_pairs = _part(to_start, to_stop, arcs, emissions, beliefs, start, stop, initial)
    for source in range(len(counts)):
        for target in range(len(counts)):
            pairs = lane(early_pairs[source], target) + lane(late_pairs[target], source)
            counts[source, target] = pairs * transitions[source, target]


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
