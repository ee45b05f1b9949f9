"""Scaled forward and backward passes for a handful of states, whose beliefs never leave the registers.

`initial` is a tuple, which tells the compiler the number of states. The emissions come from `small_emissions`.
Sequence k covers the frames `bounds[k]:bounds[k + 1]`. The guard against underflow is explained in `dense`.

Each frame waits for the one before, so smoothing runs two chains side by side. The second half of a sequence is treated
as a sequence of its own, in which time runs backwards; each half ends with the prediction that the other makes for it.
"""

import math
from typing import NamedTuple

import numpy as np

from cortivox.kernels.hmm.dense import TRUSTED_64
from cortivox.kernels.hmm.squares import (
    Square,
    States,
    add_outer,
    as_row,
    as_terms,
    load_row,
    load_square,
    load_states,
    state_bits,
    store_row,
    sum_lanes,
    times,
)
from cortivox.kernels.jit import kernel, step
from cortivox.kernels.simd.vectors import (
    Vector,
    as_vector,
    lane,
    mask_bits,
    splat_like,
    where,
)

MOST_STATES = 16
_RESCALE_BELOW, _RESCALE_ABOVE = 1e-50, 2.0


class _Forward(NamedTuple):
    """How far a forward pass has come."""

    joint: Vector  # the forward variables of its last frame
    predicted: Vector  # for the next one
    log_scale: float  # what has been divided out
    trusted: bool  # whether nothing that matters was lost


class _Backward(NamedTuple):
    """How far a backward pass has come."""

    joint: Vector  # the forward variables of its last frame
    backward: Vector  # times those, these are the posteriors
    pairs: Square  # times the transitions, these are the expected moves


@step
def _setting_out(predicted: Vector) -> _Forward:
    return _Forward(splat_like(predicted, 1), predicted, 0.0, True)


@step
def _advance(
    front: _Forward, arcs: Square, least: float, emissions: np.ndarray, frame: int, states: States
) -> _Forward:
    """Take in a frame. The variables are brought back into range only once they leave it, by scaling its emissions."""
    observed, log_scale = load_row(emissions, frame, states), front.log_scale
    if not mask_bits(front.joint > _RESCALE_BELOW) or mask_bits(front.joint > _RESCALE_ABOVE):
        mass = sum_lanes(front.joint, states)
        observed, log_scale = observed * (1 / mass), log_scale + math.log(mass)
        store_row(emissions, frame, observed, states)
    joint = front.predicted * observed
    predicted = times(joint, arcs)
    if state_bits(predicted < TRUSTED_64, states):
        possible = (front.predicted > 0) & (observed > 0)
        return _Forward(joint, predicted, log_scale, not mask_bits(possible & (joint < least)))
    return _Forward(joint, predicted, log_scale, True)


@step
def _trusted_log(mass: float) -> float:
    return math.log(mass) if mass >= TRUSTED_64 else np.nan


@step
def _filter(
    initial: States, arcs: Square, end: Vector, least: float, beliefs: np.ndarray, start: int, stop: int
) -> float:
    """Write the filtered beliefs and return the log-likelihood, or NaN."""
    front = _setting_out(as_row(as_vector(initial)))
    for frame in range(start, stop):
        front = _advance(front, arcs, least, beliefs, frame, initial)
        if not front.trusted:
            return np.nan
        store_row(beliefs, frame, front.joint * (1 / sum_lanes(front.joint, initial)), initial)
    return front.log_scale + _trusted_log(sum_lanes(front.joint * end, initial))


@step
def _filter_inwards(
    initial: States,
    end: Vector,
    arcs: Square,
    reverse: Square,
    least: float,
    emissions: np.ndarray,
    beliefs: np.ndarray,
    start: int,
    stop: int,
) -> tuple[_Forward, _Forward]:
    """Write the forward variables of both halves. The first half takes the middle frame, if there is one."""
    early, late = _setting_out(as_row(as_vector(initial))), _setting_out(end)
    first, last = start, stop - 1
    while first <= last and early.trusted and late.trusted:
        early = _advance(early, arcs, least, emissions, first, initial)
        store_row(beliefs, first, early.joint, initial)
        if first < last:
            late = _advance(late, reverse, least, emissions, last, initial)
            store_row(beliefs, last, late.joint, initial)
        first, last = first + 1, last - 1
    return early, late


@step
def _retreat(
    back: _Backward,
    reverse: Square,
    emissions: np.ndarray,
    beliefs: np.ndarray,
    frame: int,
    next_frame: int,
    states: States,
) -> _Backward:
    """Replace a frame's forward variables by its posteriors, and count the moves from it to `next_frame`."""
    # An unreachable state is left out, because nothing bounds its backward value.
    arriving = where(back.joint > 0, load_row(emissions, next_frame, states), 0.0) * back.backward
    joint, backward = load_row(beliefs, frame, states), times(arriving, reverse)
    pairs = add_outer(back.pairs, joint, arriving)
    store_row(beliefs, frame, joint * backward, states)
    return _Backward(joint, backward, pairs)


@step
def _smooth_outwards(
    early: _Backward,
    late: _Backward,
    arcs: Square,
    reverse: Square,
    emissions: np.ndarray,
    beliefs: np.ndarray,
    start: int,
    stop: int,
    states: States,
) -> tuple[Square, Square]:
    """Write the posteriors of both halves, from the middle outwards, and return their pairs."""
    middle = (start + stop + 1) // 2
    store_row(beliefs, middle - 1, early.joint * early.backward, states)
    if middle < stop:
        store_row(beliefs, middle, late.joint * late.backward, states)
    for distance in range(1, middle - start):
        early = _retreat(early, reverse, emissions, beliefs, middle - 1 - distance, middle - distance, states)
        if middle + distance < stop:
            late = _retreat(late, arcs, emissions, beliefs, middle + distance, middle + distance - 1, states)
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
    arcs, ends = as_terms(load_square(transitions, initial)), load_states(end, 0, initial)
    for sequence in range(len(log_likelihoods)):
        start, stop = bounds[sequence], bounds[sequence + 1]
        log_likelihoods[sequence] += _filter(initial, arcs, ends, TRUSTED_64 / weakest_arc, beliefs, start, stop)


@kernel
def smooth_paths(
    initial: States,
    transitions: np.ndarray,
    transposed: np.ndarray,
    end: np.ndarray,
    weakest_arc: float,
    emissions: np.ndarray,
    bounds: np.ndarray,
    beliefs: np.ndarray,
    counts: np.ndarray,
    log_likelihoods: np.ndarray,
) -> None:
    """Like `filter_paths`, but write posteriors, and the expected moves into `counts`, which comes in as zeros."""
    arcs, reverse = as_terms(load_square(transitions, initial)), as_terms(load_square(transposed, initial))
    ends, least = load_states(end, 0, initial), TRUSTED_64 / weakest_arc
    early_pairs = late_pairs = load_square(counts, initial)
    for sequence in range(len(log_likelihoods)):
        start, stop = bounds[sequence], bounds[sequence + 1]
        early, late = _filter_inwards(initial, ends, arcs, reverse, least, emissions, beliefs, start, stop)
        mass = sum_lanes(early.joint * late.predicted, initial) if early.trusted and late.trusted else 0.0
        log_likelihoods[sequence] += early.log_scale + late.log_scale + _trusted_log(mass)
        if math.isnan(log_likelihoods[sequence]):
            continue
        if stop - start > 1:  # the move from one half into the other
            early_pairs = add_outer(early_pairs, early.joint, late.joint / mass)
        to_start = _Backward(early.joint, late.predicted / mass, early_pairs)
        to_stop = _Backward(late.joint, early.predicted / mass, late_pairs)
        early_pairs, late_pairs = _smooth_outwards(
            to_start, to_stop, arcs, reverse, emissions, beliefs, start, stop, initial
        )
    for source in range(len(counts)):
        for target in range(len(counts)):
            pairs = lane(early_pairs[source], target) + lane(late_pairs[target], source)  # late moves run backwards
            counts[source, target] = pairs * transitions[source, target]
