"""Scaled forward and backward passes over a dense transition matrix, in float32 or float64.

State vectors are padded to whole registers, and matrices are the panels of `panels`. Sequence k covers the frames
`bounds[k]:bounds[k + 1]`.

Scaling loses the states that fall too far behind a frame's best one, and such a state may be the only way into
another. The loss adds at most exp(FLUSH_BELOW) of error to any entry of the next prediction. So if every entry of every
prediction, and the mass that ends, exceeds that bound divided by the rounding error, nothing that matters was lost.
A prediction may also hold true zeros, if the frame before lost nothing: each of its states is either impossible, or
strong enough to send a trusted amount along the weakest arc. When a frame meets neither condition, the sequence's
log-likelihood is NaN, and the caller repeats it in logarithms.
"""

import math
from typing import NamedTuple

import numpy as np

from cortivox.kernels.hmm.panels import PANEL_VECTORS, PRODUCT, multiply
from cortivox.kernels.jit import kernel, routine, step
from cortivox.kernels.simd.row_parts import load_part, store_part
from cortivox.kernels.simd.softmax import row_peak
from cortivox.kernels.simd.vector_math import FLUSH_BELOW_32, FLUSH_BELOW_64, exp
from cortivox.kernels.simd.vectors import (
    filled,
    lane_numbers,
    lanes_of,
    load,
    mask_bits,
    store,
    total,
    where,
)

TRUSTED_64 = math.exp(FLUSH_BELOW_64) / float(np.finfo(np.float64).eps)
TRUSTED_32 = math.exp(FLUSH_BELOW_32) / float(np.finfo(np.float32).eps)

BLOCK_FRAMES = 32  # transition counts grow by a matrix product over this many frames
N_VECTORS = 4  # rows of the workspace `vectors`: PRODUCT, then
_JOINT, _EMISSIONS, _PREDICTED = range(PRODUCT + 1, N_VECTORS)
_LOGARITHM_BELOW = 1e-50  # masses are multiplied up until they get this small, which saves most logarithms


class Smoothing(NamedTuple):
    """The workspace of the backward pass; P is the padded number of states."""

    reverse: np.ndarray  # panels of the transitions, transposed
    gains: np.ndarray  # (longest sequence, P): emissions over each frame's mass; no rows to skip the backward pass
    leaving: np.ndarray  # (N, BLOCK_FRAMES): filtered beliefs
    arriving: np.ndarray  # panels of (BLOCK_FRAMES, P): gains times backward values, one frame later
    pairs: np.ndarray  # (N, N) float64: times the transitions, these are the expected counts


@step
def _all_at_least(vectors: np.ndarray, n_states: int, limit: float) -> bool:
    """Return whether every state of the product reaches `limit`."""
    failures = 0
    for column in range(0, n_states, lanes_of(vectors)):
        values = load(vectors, (PRODUCT, column))
        failures |= mask_bits(values < limit) & mask_bits(lane_numbers(values) < n_states - column)
    return failures == 0


@step
def _scale_emissions(log_emissions: np.ndarray, frame: int, peak: float, vectors: np.ndarray) -> None:
    for column in range(0, log_emissions.shape[1], lanes_of(vectors)):
        logs = load_part(log_emissions, frame, column, filled(vectors, -np.inf))
        store(vectors, (_EMISSIONS, column), exp(logs - peak))


@step
def _observe(vectors: np.ndarray, scale: float) -> float:
    """Multiply the prediction by the emissions and return the mass. Unreachable states lose their emissions."""
    mass = filled(vectors, 0)
    for column in range(0, vectors.shape[1], lanes_of(vectors)):
        predicted, emissions = load(vectors, (PRODUCT, column)), load(vectors, (_EMISSIONS, column))
        joint = predicted * scale * emissions
        store(vectors, (_JOINT, column), joint)
        store(vectors, (_EMISSIONS, column), where(predicted > 0, emissions, 0))
        store(vectors, (_PREDICTED, column), predicted)
        mass += joint
    return total(mass)


@step
def _lost_any(log_emissions: np.ndarray, frame: int, vectors: np.ndarray, least: float) -> bool:
    """Return whether any possible state of the frame just observed is weaker than `least`."""
    lost = 0
    for column in range(0, log_emissions.shape[1], lanes_of(vectors)):
        logs = load_part(log_emissions, frame, column, filled(vectors, -np.inf))
        possible = (load(vectors, (_PREDICTED, column)) > 0) & (logs > -np.inf)
        lost |= mask_bits(possible & (load(vectors, (_JOINT, column)) < least))
    return lost != 0


@routine
def _filter(
    initial: np.ndarray,
    transitions: np.ndarray,
    end: np.ndarray,
    weakest_arc: float,
    log_emissions: np.ndarray,
    start: int,
    stop: int,
    vectors: np.ndarray,
    beliefs: np.ndarray,
    gains: np.ndarray,
) -> float:
    """Write filtered beliefs and return the log-likelihood, or NaN."""
    n_states, trusted = len(initial), TRUSTED_64 if vectors.itemsize == 8 else TRUSTED_32
    least, tiny = trusted / weakest_arc, np.finfo(vectors.dtype).tiny
    for state in range(vectors.shape[1]):  # rounding must not make a start impossible
        vectors[PRODUCT, state] = max(initial[state], tiny) if state < n_states and initial[state] > 0 else 0
    scale, likelihood, log_scale, peak = 1.0, 1.0, 0.0, row_peak(log_emissions, start)
    for frame in range(start, stop):
        log_scale += peak
        _scale_emissions(log_emissions, frame, peak, vectors)
        peak = row_peak(log_emissions, min(frame + 1, stop - 1))  # a frame ahead, so that nothing waits for it
        if frame > start:
            multiply(vectors, _JOINT, n_states, transitions, vectors, False, frame)
            if not _all_at_least(vectors, n_states, trusted) and _lost_any(log_emissions, frame - 1, vectors, least):
                return np.nan
        mass = _observe(vectors, scale)
        scale = 1 / mass
        for column in range(0, n_states, lanes_of(vectors)):
            store_part(beliefs, frame, column, load(vectors, (_JOINT, column)) * scale)
            if len(gains):
                store(gains, (frame - start, column), load(vectors, (_EMISSIONS, column)) * scale)
        likelihood *= mass
        if likelihood < _LOGARITHM_BELOW:
            likelihood, log_scale = 1.0, log_scale + math.log(likelihood)
    ending = 0.0
    for state in range(n_states):
        ending += vectors[_JOINT, state] * end[state]
    return log_scale + math.log(likelihood * ending * scale) if ending >= trusted else np.nan


@step
def _weigh_beliefs(beliefs: np.ndarray, frame: int, vectors: np.ndarray) -> float:
    """Multiply a frame's beliefs by the backward values; return the scale that makes them sum to 1."""
    mass = zeros = filled(vectors, 0)
    for column in range(0, beliefs.shape[1], lanes_of(vectors)):
        posteriors = load_part(beliefs, frame, column, zeros) * load(vectors, (PRODUCT, column))
        store(vectors, (_JOINT, column), posteriors)
        mass += posteriors
    scale = 1 / total(mass)
    for column in range(0, beliefs.shape[1], lanes_of(vectors)):
        store_part(beliefs, frame, column, load(vectors, (_JOINT, column)) * scale)
    return scale


@step
def _copy_row(vectors: np.ndarray, source: int, target: int) -> None:
    for column in range(0, vectors.shape[1], lanes_of(vectors)):
        store(vectors, (target, column), load(vectors, (source, column)))


@routine
def _count_pairs(work: Smoothing, n_frames: int, vectors: np.ndarray) -> None:
    """Add a block's `leaving` times its `arriving` to the pairs. The product is put aside and restored."""
    _copy_row(vectors, PRODUCT, _EMISSIONS)
    for state in range(len(work.pairs)):
        for frame in range(n_frames, BLOCK_FRAMES):
            work.leaving[state, frame] = 0
        multiply(work.leaving, state, n_frames, work.arriving, vectors, False, state)
        for target in range(len(work.pairs)):
            work.pairs[np.uint64(state), target] += vectors[PRODUCT, target]
    _copy_row(vectors, _EMISSIONS, PRODUCT)


@routine
def _smooth(end: np.ndarray, start: int, stop: int, vectors: np.ndarray, beliefs: np.ndarray, work: Smoothing) -> None:
    """Replace filtered beliefs by posteriors, and add to the pair counts."""
    n_states, width = len(end), PANEL_VECTORS * lanes_of(vectors)
    for state in range(n_states):
        vectors[PRODUCT, state] = end[state]
    scale = _weigh_beliefs(beliefs, stop - 1, vectors)
    for block in range(stop - 2, start - 1, -BLOCK_FRAMES):
        n_frames = min(BLOCK_FRAMES, block - start + 1)
        for slot in range(n_frames):
            frame = block - slot
            for column in range(0, n_states, lanes_of(vectors)):
                arriving = load(vectors, (PRODUCT, column)) * scale * load(work.gains, (frame + 1 - start, column))
                store(vectors, (_JOINT, column), arriving)
                store(work.arriving, (column // width, slot, column % width), arriving)
            for state in range(n_states):
                work.leaving[np.uint64(state), np.uint64(slot)] = beliefs[np.uint64(frame), np.uint64(state)]
            multiply(vectors, _JOINT, n_states, work.reverse, vectors, False, frame)
            scale = _weigh_beliefs(beliefs, frame, vectors)
        _count_pairs(work, n_frames, vectors)


@kernel
def sum_paths(
    initial: np.ndarray,
    transitions: np.ndarray,
    end: np.ndarray,
    weakest_arc: float,
    log_emissions: np.ndarray,
    bounds: np.ndarray,
    vectors: np.ndarray,
    work: Smoothing,
    beliefs: np.ndarray,
    log_likelihoods: np.ndarray,
) -> None:
    """Run the forward pass on each sequence, and the backward pass too if `work.gains` has rows."""
    for sequence in range(len(log_likelihoods)):
        start, stop = bounds[sequence], bounds[sequence + 1]
        log_likelihood = _filter(
            initial, transitions, end, weakest_arc, log_emissions, start, stop, vectors, beliefs, work.gains
        )
        log_likelihoods[sequence] = log_likelihood
        if len(work.gains) and not math.isnan(log_likelihood):
            _smooth(end, start, stop, vectors, beliefs, work)


@kernel
def count_arcs(
    initial: np.ndarray, transitions: np.ndarray, end: np.ndarray, leaks: bool, tolerance: float
) -> tuple[int, float]:
    """Return how many transitions are above zero, or -1 if any array is improper, and the least of them.

    With `leaks`, a row may sum to 1 together with its `end`.
    """
    n_arcs, weakest, initial_mass, proper = 0, 1.0, 0.0, True
    for state in range(len(initial)):
        mass = 0.0
        for target in range(len(initial)):
            weight = transitions[state, target]
            mass, n_arcs = mass + weight, n_arcs + (weight > 0)
            weakest = min(weakest, weight if weight != 0 else 1.0)
        initial_mass += initial[state]
        proper &= initial[state] >= 0 and 0 <= end[state] <= 1 + tolerance
        proper &= abs(mass - 1) <= tolerance or (leaks and abs(mass + end[state] - 1) <= tolerance)
    proper &= weakest > 0 and abs(initial_mass - 1) <= tolerance
    return (n_arcs if proper else -1), weakest
