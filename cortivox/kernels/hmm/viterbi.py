"""Viterbi over a dense matrix of logarithms: in registers for a handful of states, and in panels for more.

Sequence k covers the frames `bounds[k]:bounds[k + 1]`. Taking maxima can hide a NaN or +inf among the emissions, so
their positive parts are summed in passing, and zero times that `checksum` is added to the log-probability. The path of
a sequence whose log-probability is not finite means nothing.
"""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from cortivox.kernels.hmm.panels import PRODUCT, multiply
from cortivox.kernels.hmm.squares import States, as_row, load_row, load_states, store_row, sum_lanes
from cortivox.kernels.jit import kernel, routine, step
from cortivox.kernels.simd.row_parts import load_part
from cortivox.kernels.simd.vectors import (
    Vector,
    as_vector,
    convert,
    filled,
    lane,
    lanes_of,
    largest,
    load,
    mask_bits,
    maximum,
    splat_like,
    store,
    total,
    where,
)


@step
def _argmax(vector: Vector, states: States) -> int:
    best = 0
    for state in range(1, len(states)):
        if lane(vector, state) > lane(vector, best):
            best = state
    return best


@step
def _best_arrivals(scores: Vector, log_transitions: np.ndarray, states: States) -> tuple[Vector, Vector]:
    """Return the best score that reaches each state, and the first state that it can come from."""
    best = load_row(log_transitions, 0, states) + lane(scores, 0)
    sources = splat_like(convert(scores, np.int64), 0)
    for state in range(1, len(states)):
        candidates = load_row(log_transitions, state, states) + lane(scores, state)
        sources = where(candidates > best, state, sources)
        best = maximum(candidates, best)
    return best, convert(sources, np.uint8)


@kernel
def best_paths_in_registers(
    log_initial: States,
    log_transitions: np.ndarray,
    log_end: np.ndarray,
    log_emissions: np.ndarray,
    bounds: np.ndarray,
    sources: np.ndarray,
    path: np.ndarray,
    log_probabilities: np.ndarray,
) -> None:
    """Run Viterbi on each sequence. `sources` (longest sequence, N) is workspace for the back-pointers."""
    states = log_initial
    for sequence in range(len(log_probabilities)):
        start, stop = bounds[sequence], bounds[sequence + 1]
        scores = as_row(as_vector(log_initial)) + load_row(log_emissions, start, states)
        checksum = maximum(0.0, load_row(log_emissions, start, states))
        for frame in range(start + 1, stop):
            best, best_sources = _best_arrivals(scores, log_transitions, states)
            emissions = load_row(log_emissions, frame, states)
            scores = best + emissions
            checksum += maximum(0.0, emissions)
            store_row(sources, frame - start, best_sources, states)
        scores += load_states(log_end, 0, states)
        state = np.uint64(_argmax(scores, states))
        log_probabilities[sequence] = lane(scores, state) + 0 * sum_lanes(checksum, states)
        for frame in range(stop - 1, start, -1):
            path[np.uint64(frame)] = state
            state = np.uint64(sources[np.uint64(frame - start), state])
        path[start] = state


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
        vectors[PRODUCT, state] = log_initial[state] if state < n_states else -np.inf
    checksum, peak, offset = filled(scores, 0), 0.0, 0.0
    for frame in range(start, stop):
        if frame > start:
            multiply(scores, frame - start - 1, n_states, log_transitions, vectors, True, frame)
        shift = peak if peak > -np.inf else 0.0
        best = impossible
        for column in range(0, n_states, lanes_of(scores)):
            emissions = load_part(log_emissions, frame, column, impossible)
            arrivals = load(vectors, (PRODUCT, column)) - shift + emissions
            store(scores, (frame - start, column), arrivals)
            best, checksum = maximum(best, arrivals), checksum + maximum(0.0, emissions)
        peak, offset = largest(best), offset + shift
    return offset + 0 * total(checksum)


@kernel
def best_paths_in_panels(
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

    `log_reverse` has a plain row for the arcs into each state, and a last one for stopping. `scores` (longest
    sequence, padded states) is workspace, but any whole registers of padding must hold -inf.
    """
    for sequence in range(len(log_probabilities)):
        start, stop = bounds[sequence], bounds[sequence + 1]
        offset = _score_paths(log_initial, log_transitions, log_emissions, start, stop, vectors, scores)
        state, score = _best_source(scores, stop - start - 1, log_reverse, len(log_initial))
        log_probabilities[sequence] = offset + score
        if not math.isfinite(offset + score):  # the winner might be a lane of padding
            continue
        path[stop - 1] = state
        for frame in range(stop - 2, start - 1, -1):
            state, _ = _best_source(scores, frame - start, log_reverse, state)
            path[frame] = state
