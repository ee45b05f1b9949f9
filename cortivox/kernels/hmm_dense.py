"""Scaled recursions over a dense transition matrix, in float32 or float64.

Matrices and state vectors are padded to whole registers. Sequence k covers the frames `bounds[k]:bounds[k + 1]`.

Scaling loses the states that fall too far behind a frame's best one, and such a state may be the only way into
another. The loss adds at most exp(FLUSH_BELOW) of error to any entry of the next prediction. So if every entry of every
prediction, and the mass that ends, exceeds that bound divided by the rounding error, nothing that matters was lost.
Otherwise the sequence's log-likelihood is NaN, and the caller repeats it in logarithms.
"""

import math
from typing import NamedTuple

import numpy as np

from cortivox.kernels.hmm_vectors import (
    FLUSH_BELOW_32,
    FLUSH_BELOW_64,
    exp,
    filled,
    load_part,
    row_peak,
    store_part,
)
from cortivox.kernels.jit import kernel, routine, step
from cortivox.kernels.vectors import (
    Vector,
    fma,
    lane_numbers,
    lanes_of,
    largest,
    load,
    mask_bits,
    maximum,
    smallest,
    store,
    total,
    where,
)

TRUSTED_64 = math.exp(FLUSH_BELOW_64) / float(np.finfo(np.float64).eps)
TRUSTED_32 = math.exp(FLUSH_BELOW_32) / float(np.finfo(np.float32).eps)

BLOCK_FRAMES = 32  # transition counts grow by a matrix product over this many frames
N_VECTORS = 3  # rows of the workspace `vectors`:
_JOINT, _PRODUCT, _EMISSIONS = range(N_VECTORS)


class Smoothing(NamedTuple):
    """The workspace of the backward pass; P is the padded number of states."""

    reverse: np.ndarray  # (P, P): the transitions, transposed
    gains: np.ndarray  # (longest sequence, P): emissions over each frame's mass; no rows to skip the backward pass
    leaving: np.ndarray  # (P, BLOCK_FRAMES): filtered beliefs
    arriving: np.ndarray  # (BLOCK_FRAMES, P): gains times backward values, one frame later
    pairs: np.ndarray  # (N, N) float64: times the transitions, these are the expected counts


@step
def _extend(so_far: Vector, row: Vector, factor: float, best: bool) -> Vector:
    return maximum(so_far, row + factor) if best else fma(row, factor, so_far)


@step
def _merge(left: Vector, right: Vector, best: bool) -> Vector:
    return maximum(left, right) if best else left + right


@step
def _multiply(vectors: np.ndarray, source: int, depth: int, matrix: np.ndarray, out: np.ndarray, best: bool) -> None:
    """Set `out[_PRODUCT]` to `vectors[source]` times `matrix`; with `best`, by max and plus. Padding must be neutral."""
    lanes, nothing = lanes_of(matrix), filled(matrix, -np.inf if best else 0.0)
    wide = matrix.shape[1] - matrix.shape[1] % (4 * lanes)
    for column in range(0, wide, 4 * lanes):
        a = b = c = d = nothing
        for row in range(depth):
            factor = vectors[np.uint64(source), np.uint64(row)]
            a = _extend(a, load(matrix, (row, column)), factor, best)
            b = _extend(b, load(matrix, (row, column + lanes)), factor, best)
            c = _extend(c, load(matrix, (row, column + 2 * lanes)), factor, best)
            d = _extend(d, load(matrix, (row, column + 3 * lanes)), factor, best)
        for place, part in enumerate((a, b, c, d)):
            store(out, (_PRODUCT, column + place * lanes), part)
    for column in range(wide, matrix.shape[1], lanes):
        a = b = c = d = nothing
        for row in range(0, depth, 4):
            a = _extend(a, load(matrix, (row, column)), vectors[np.uint64(source), np.uint64(row)], best)
            b = _extend(b, load(matrix, (row + 1, column)), vectors[np.uint64(source), np.uint64(row + 1)], best)
            c = _extend(c, load(matrix, (row + 2, column)), vectors[np.uint64(source), np.uint64(row + 2)], best)
            d = _extend(d, load(matrix, (row + 3, column)), vectors[np.uint64(source), np.uint64(row + 3)], best)
        store(out, (_PRODUCT, column), _merge(_merge(a, b, best), _merge(c, d, best), best))


@step
def _all_at_least(vectors: np.ndarray, n_states: int, limit: float) -> bool:
    failures = 0
    for column in range(0, n_states, lanes_of(vectors)):
        values = load(vectors, (_PRODUCT, column))
        failures |= mask_bits(values < limit) & mask_bits(lane_numbers(values) < n_states - column)
    return failures == 0


@step
def _scale_emissions(log_emissions: np.ndarray, frame: int, vectors: np.ndarray) -> float:
    peak = row_peak(log_emissions, frame)
    for column in range(0, log_emissions.shape[1], lanes_of(vectors)):
        logs = load_part(log_emissions, frame, column, filled(vectors, -np.inf))
        store(vectors, (_EMISSIONS, column), exp(logs - peak))
    return peak


@step
def _observe(vectors: np.ndarray, scale: float) -> float:
    """Multiply the prediction by the emissions and return the mass."""
    mass = filled(vectors, 0)
    for column in range(0, vectors.shape[1], lanes_of(vectors)):
        joint = load(vectors, (_PRODUCT, column)) * scale * load(vectors, (_EMISSIONS, column))
        store(vectors, (_JOINT, column), joint)
        mass += joint
    return total(mass)


@routine
def _filter(
    initial: np.ndarray,
    transitions: np.ndarray,
    end: np.ndarray,
    log_emissions: np.ndarray,
    start: int,
    stop: int,
    vectors: np.ndarray,
    beliefs: np.ndarray,
    gains: np.ndarray,
) -> float:
    """Write filtered beliefs and return the log-likelihood, or NaN."""
    n_states, trusted = len(initial), TRUSTED_64 if vectors.itemsize == 8 else TRUSTED_32
    for state in range(vectors.shape[1]):
        vectors[_PRODUCT, state] = initial[state] if state < n_states else 0
    scale, likelihood, log_scale = 1.0, 1.0, 0.0
    for frame in range(start, stop):
        log_scale += _scale_emissions(log_emissions, frame, vectors)
        if frame > start:
            _multiply(vectors, _JOINT, n_states, transitions, vectors, False)
            if not _all_at_least(vectors, n_states, trusted):
                return np.nan
        mass = _observe(vectors, scale)
        scale = 1 / mass
        for column in range(0, n_states, lanes_of(vectors)):
            store_part(beliefs, frame, column, load(vectors, (_JOINT, column)) * scale)
            if len(gains):
                store(gains, (frame - start, column), load(vectors, (_EMISSIONS, column)) * scale)
        likelihood *= mass
        if likelihood < 1e-50:  # a logarithm only now and then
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
        posteriors = load_part(beliefs, frame, column, zeros) * load(vectors, (_PRODUCT, column))
        store(vectors, (_JOINT, column), posteriors)
        mass += posteriors
    scale = 1 / total(mass)
    for column in range(0, beliefs.shape[1], lanes_of(vectors)):
        store_part(beliefs, frame, column, load(vectors, (_JOINT, column)) * scale)
    return scale


@routine
def _count_pairs(work: Smoothing, n_frames: int, vectors: np.ndarray) -> None:
    for state in range(len(work.pairs)):
        for frame in range(n_frames, BLOCK_FRAMES):
            work.leaving[state, frame] = 0
        _multiply(work.leaving, state, n_frames, work.arriving, vectors, False)
        for target in range(len(work.pairs)):
            work.pairs[state, target] += vectors[_PRODUCT, target]


@routine
def _smooth(end: np.ndarray, start: int, stop: int, vectors: np.ndarray, beliefs: np.ndarray, work: Smoothing) -> None:
    """Replace filtered beliefs by posteriors, and add to the pair counts."""
    n_states = len(end)
    for state in range(n_states):
        vectors[_PRODUCT, state] = end[state]
    scale = _weigh_beliefs(beliefs, stop - 1, vectors)
    for block in range(stop - 2, start - 1, -BLOCK_FRAMES):
        n_frames = min(BLOCK_FRAMES, block - start + 1)
        for slot in range(n_frames):
            frame = block - slot
            for column in range(0, n_states, lanes_of(vectors)):
                backward = load(vectors, (_PRODUCT, column)) * scale
                store(work.arriving, (slot, column), load(work.gains, (frame + 1 - start, column)) * backward)
            for state in range(n_states):
                work.leaving[np.uint64(state), np.uint64(slot)] = beliefs[np.uint64(frame), np.uint64(state)]
            _multiply(work.arriving, slot, n_states, work.reverse, vectors, False)
            scale = _weigh_beliefs(beliefs, frame, vectors)
        _copy_row(vectors, _PRODUCT, _EMISSIONS)
        _count_pairs(work, n_frames, vectors)
        _copy_row(vectors, _EMISSIONS, _PRODUCT)


@step
def _copy_row(vectors: np.ndarray, source: int, target: int) -> None:
    for column in range(0, vectors.shape[1], lanes_of(vectors)):
        store(vectors, (target, column), load(vectors, (source, column)))


@kernel
def sum_paths(
    initial: np.ndarray,
    transitions: np.ndarray,
    end: np.ndarray,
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
        log_likelihood = _filter(initial, transitions, end, log_emissions, start, stop, vectors, beliefs, work.gains)
        log_likelihoods[sequence] = log_likelihood
        if len(work.gains) and not math.isnan(log_likelihood):
            _smooth(end, start, stop, vectors, beliefs, work)


@step
def _best_source(scores: np.ndarray, frame: int, log_weights: np.ndarray, row: int) -> tuple[int, float]:
    """Return the first state that maximises `scores[frame] + log_weights[row]`, and that sum."""
    best, sources = filled(scores, -np.inf), filled(scores, 0)
    for column in range(0, scores.shape[1], lanes_of(scores)):
        candidates = load(scores, (frame, column)) + load(log_weights, (row, column))
        sources = where(candidates > best, lane_numbers(best) + column, sources)
        best = maximum(candidates, best)
    peak = largest(best)
    return int(smallest(where(best == peak, sources, np.inf))), peak


@routine
def _score_paths(
    log_initial: np.ndarray,
    log_transitions: np.ndarray,
    log_emissions: np.ndarray,
    start: int,
    stop: int,
    vectors: np.ndarray,
    scores: np.ndarray,
) -> float:
    """Write each state's best score, kept near 0, and return what was subtracted: NaN after a NaN or +inf."""
    n_states, impossible = len(log_initial), filled(scores, -np.inf)
    for state in range(vectors.shape[1]):
        vectors[_PRODUCT, state] = log_initial[state] if state < n_states else -np.inf
    checksum, peak, offset = filled(scores, 0), 0.0, 0.0
    for frame in range(start, stop):
        if frame > start:
            _multiply(scores, frame - start - 1, n_states, log_transitions, vectors, True)
        shift = peak if peak > -np.inf else 0.0
        best = impossible
        for column in range(0, n_states, lanes_of(scores)):
            emissions = load_part(log_emissions, frame, column, impossible)
            arrivals = load(vectors, (_PRODUCT, column)) - shift + emissions
            store(scores, (frame - start, column), arrivals)
            best, checksum = maximum(best, arrivals), checksum + maximum(0.0, emissions)
        peak, offset = largest(best), offset + shift
    return offset + 0 * total(checksum)


@kernel
def best_paths(
    log_initial: np.ndarray,
    log_transitions: np.ndarray,
    log_reverse: np.ndarray,
    log_end: np.ndarray,
    log_emissions: np.ndarray,
    bounds: np.ndarray,
    vectors: np.ndarray,
    scores: np.ndarray,
    path: np.ndarray,
    log_probabilities: np.ndarray,
) -> None:
    """Run Viterbi without back-pointers: finding each step again along the winning path alone is cheaper."""
    for sequence in range(len(log_probabilities)):
        start, stop = bounds[sequence], bounds[sequence + 1]
        offset = _score_paths(log_initial, log_transitions, log_emissions, start, stop, vectors, scores)
        state, score = _best_source(scores, stop - start - 1, log_end, 0)
        log_probabilities[sequence] = offset + score
        path[stop - 1] = state
        for frame in range(stop - 2, start - 1, -1):
            state, _ = _best_source(scores, frame - start, log_reverse, state)
            path[frame] = state


@kernel
def count_arcs(initial: np.ndarray, transitions: np.ndarray, end: np.ndarray, leaks: bool, tolerance: float) -> int:
    """Return how many transitions are above zero, or -1 unless all three arrays are proper probabilities."""
    n_arcs, initial_mass, proper = 0, 0.0, True
    for state in range(len(initial)):
        mass = 0.0
        for target in range(len(initial)):
            mass += transitions[state, target]
            proper &= transitions[state, target] >= 0
            n_arcs += transitions[state, target] > 0
        initial_mass += initial[state]
        proper &= initial[state] >= 0 and 0 <= end[state] <= 1 + tolerance
        proper &= abs(mass - 1) <= tolerance or (leaks and abs(mass + end[state] - 1) <= tolerance)
    return n_arcs if proper and abs(initial_mass - 1) <= tolerance else -1
