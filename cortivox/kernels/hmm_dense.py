"""Scaled recursions over a dense transition matrix, in float32 or float64.

State vectors are padded to whole registers. A matrix is stored as panels of columns, each `PANEL_VECTORS` registers
wide, so that a product reads it in one sweep. Sequence k covers the frames `bounds[k]:bounds[k + 1]`.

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
from numba.cpython.unsafe.numbers import trailing_zeros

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
    store,
    total,
    where,
)

TRUSTED_64 = math.exp(FLUSH_BELOW_64) / float(np.finfo(np.float64).eps)
TRUSTED_32 = math.exp(FLUSH_BELOW_32) / float(np.finfo(np.float32).eps)

PANEL_VECTORS = 4
BLOCK_FRAMES = 32  # transition counts grow by a matrix product over this many frames
N_VECTORS = 4  # rows of the workspace `vectors`:
_JOINT, _PRODUCT, _EMISSIONS, _PREDICTED = range(N_VECTORS)


class Smoothing(NamedTuple):
    """The workspace of the backward pass; P is the padded number of states."""

    reverse: np.ndarray  # panels of the transitions, transposed
    gains: np.ndarray  # (longest sequence, P): emissions over each frame's mass; no rows to skip the backward pass
    leaving: np.ndarray  # (N, BLOCK_FRAMES): filtered beliefs
    arriving: np.ndarray  # panels of (BLOCK_FRAMES, P): gains times backward values, one frame later
    pairs: np.ndarray  # (N, N) float64: times the transitions, these are the expected counts


@step
def _extend(so_far: Vector, row: Vector, factor: float, best: bool) -> Vector:
    return maximum(so_far, row + factor) if best else fma(row, factor, so_far)


@step
def _merge(left: Vector, right: Vector, best: bool) -> Vector:
    return maximum(left, right) if best else left + right


@step
def _extend_four(
    so_far: tuple[Vector, ...], matrix: np.ndarray, panel: int, row: int, factor: float, best: bool
) -> tuple[Vector, ...]:
    lanes = lanes_of(matrix)
    return (
        _extend(so_far[0], load(matrix, (panel, row, 0)), factor, best),
        _extend(so_far[1], load(matrix, (panel, row, lanes)), factor, best),
        _extend(so_far[2], load(matrix, (panel, row, 2 * lanes)), factor, best),
        _extend(so_far[3], load(matrix, (panel, row, 3 * lanes)), factor, best),
    )


@step
def _multiply(
    factors: np.ndarray, source: int, depth: int, matrix: np.ndarray, vectors: np.ndarray, best: bool, turn: int
) -> None:
    """Set the product to `factors[source, :depth]` times `matrix`; with `best`, by max and plus.

    Padding must be neutral. Odd turns take the panels backwards, so that the ones still in the cache come first.
    """
    lanes, nothing = lanes_of(matrix), filled(matrix, -np.inf if best else 0.0)
    width, line = PANEL_VECTORS * lanes, np.uint64(source)
    for place in range(len(matrix)):
        panel = len(matrix) - 1 - place if turn & 1 else place
        if vectors.shape[1] - panel * width > 2 * lanes:
            even = odd = (nothing, nothing, nothing, nothing)
            for row in range(0, depth, 2):
                even = _extend_four(even, matrix, panel, row, factors[line, np.uint64(row)], best)
                odd = _extend_four(odd, matrix, panel, row + 1, factors[line, np.uint64(row + 1)], best)
            for part in range(PANEL_VECTORS):
                if panel * width + part * lanes < vectors.shape[1]:
                    store(vectors, (_PRODUCT, panel * width + part * lanes), _merge(even[part], odd[part], best))
            continue
        for column in range(0, vectors.shape[1] - panel * width, lanes):
            a = b = c = d = nothing
            for row in range(0, depth, 4):
                a = _extend(a, load(matrix, (panel, row, column)), factors[line, np.uint64(row)], best)
                b = _extend(b, load(matrix, (panel, row + 1, column)), factors[line, np.uint64(row + 1)], best)
                c = _extend(c, load(matrix, (panel, row + 2, column)), factors[line, np.uint64(row + 2)], best)
                d = _extend(d, load(matrix, (panel, row + 3, column)), factors[line, np.uint64(row + 3)], best)
            store(vectors, (_PRODUCT, panel * width + column), _merge(_merge(a, b, best), _merge(c, d, best), best))


@step
def _all_at_least(vectors: np.ndarray, n_states: int, limit: float) -> bool:
    failures = 0
    for column in range(0, n_states, lanes_of(vectors)):
        values = load(vectors, (_PRODUCT, column))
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
        predicted, emissions = load(vectors, (_PRODUCT, column)), load(vectors, (_EMISSIONS, column))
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
        vectors[_PRODUCT, state] = max(initial[state], tiny) if state < n_states and initial[state] > 0 else 0
    scale, likelihood, log_scale, peak = 1.0, 1.0, 0.0, row_peak(log_emissions, start)
    for frame in range(start, stop):
        log_scale += peak
        _scale_emissions(log_emissions, frame, peak, vectors)
        peak = row_peak(log_emissions, min(frame + 1, stop - 1))  # a frame ahead, so that nothing waits for it
        if frame > start:
            _multiply(vectors, _JOINT, n_states, transitions, vectors, False, frame)
            if not _all_at_least(vectors, n_states, trusted) and _lost_any(log_emissions, frame - 1, vectors, least):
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
        _multiply(work.leaving, state, n_frames, work.arriving, vectors, False, state)
        for target in range(len(work.pairs)):
            work.pairs[np.uint64(state), target] += vectors[_PRODUCT, target]


@routine
def _smooth(end: np.ndarray, start: int, stop: int, vectors: np.ndarray, beliefs: np.ndarray, work: Smoothing) -> None:
    """Replace filtered beliefs by posteriors, and add to the pair counts."""
    n_states, width = len(end), PANEL_VECTORS * lanes_of(vectors)
    for state in range(n_states):
        vectors[_PRODUCT, state] = end[state]
    scale = _weigh_beliefs(beliefs, stop - 1, vectors)
    for block in range(stop - 2, start - 1, -BLOCK_FRAMES):
        n_frames = min(BLOCK_FRAMES, block - start + 1)
        for slot in range(n_frames):
            frame = block - slot
            for column in range(0, n_states, lanes_of(vectors)):
                arriving = load(vectors, (_PRODUCT, column)) * scale * load(work.gains, (frame + 1 - start, column))
                store(vectors, (_JOINT, column), arriving)
                store(work.arriving, (column // width, slot, column % width), arriving)
            for state in range(n_states):
                work.leaving[np.uint64(state), np.uint64(slot)] = beliefs[np.uint64(frame), np.uint64(state)]
            _multiply(vectors, _JOINT, n_states, work.reverse, vectors, False, frame)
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


@step
def _best_source(scores: np.ndarray, frame: int, log_weights: np.ndarray, row: int) -> tuple[int, float]:
    """Return the first state that maximises `scores[frame] + log_weights[row]`, and that sum."""
    best, lanes = filled(scores, -np.inf), lanes_of(scores)
    for column in range(0, scores.shape[1], lanes):
        best = maximum(best, load(scores, (frame, column)) + load(log_weights, (row, column)))
    peak, source = largest(best), 0
    for column in range(scores.shape[1] - lanes, -1, -lanes):
        winners = mask_bits(load(scores, (frame, column)) + load(log_weights, (row, column)) == peak)
        source = column + trailing_zeros(winners) if winners else source
    return source, peak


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
            _multiply(scores, frame - start - 1, n_states, log_transitions, vectors, True, frame)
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
    log_emissions: np.ndarray,
    bounds: np.ndarray,
    vectors: np.ndarray,
    scores: np.ndarray,
    path: np.ndarray,
    log_probabilities: np.ndarray,
) -> None:
    """Run Viterbi without back-pointers: finding each step again along the winning path alone is cheaper.

    `log_reverse` has a plain row for the arcs into each state, and a last one for stopping.
    """
    for sequence in range(len(log_probabilities)):
        start, stop = bounds[sequence], bounds[sequence + 1]
        offset = _score_paths(log_initial, log_transitions, log_emissions, start, stop, vectors, scores)
        state, score = _best_source(scores, stop - start - 1, log_reverse, len(log_initial))
        log_probabilities[sequence] = offset + score
        path[stop - 1] = state
        for frame in range(stop - 2, start - 1, -1):
            state, _ = _best_source(scores, frame - start, log_reverse, state)
            path[frame] = state


@kernel
def count_arcs(
    initial: np.ndarray, transitions: np.ndarray, end: np.ndarray, leaks: bool, tolerance: float
) -> tuple[int, float]:
    """Return how many transitions are above zero, or -1 if any array is improper, and the least of them."""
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
    return n_arcs if proper and weakest > 0 and abs(initial_mass - 1) <= tolerance else -1, weakest
