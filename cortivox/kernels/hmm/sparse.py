"""Recursions in float64 logarithms over a list of arcs: exact at any range, at a cost that follows the arcs.

Sequence k covers the frames `bounds[k]:bounds[k + 1]`. State vectors are padded to whole registers with -inf.
`log_ends` (2, N) holds the logarithms of starting and of stopping in each state.
"""

import math
from typing import NamedTuple

import numpy as np

from cortivox.kernels.jit import kernel, routine, step
from cortivox.kernels.simd.row_parts import load_part, store_part
from cortivox.kernels.simd.softmax import softmax_row
from cortivox.kernels.simd.vector_math import exp, log64
from cortivox.kernels.simd.vectors import (
    DOUBLE_LANES,
    Vector,
    fma,
    largest,
    load,
    mask_bits,
    maximum,
    splat,
    store,
    with_lane,
)

N_VECTORS = 4  # rows of the workspace `vectors`:
_SCORES, _PREDICTED, _MASSES, _SPARE = range(N_VECTORS)
_START, _END = range(2)  # rows of `log_ends`
_LOWEST = float(np.finfo(np.float64).min)


class Arcs(NamedTuple):
    """Each state's arcs in one direction, laid out so that a lane is a state.

    Group g holds the states from g * DOUBLE_LANES on and owns the rows `starts[g]:starts[g + 1]`. A state's arcs run
    down its lane, followed by arcs of weight -inf up to the depth of the group's busiest state.
    """

    starts: np.ndarray  # (groups + 1,)
    neighbours: np.ndarray  # (rows, DOUBLE_LANES): the state at the other end
    log_weights: np.ndarray  # (rows, DOUBLE_LANES)
    terms: np.ndarray  # (rows, DOUBLE_LANES): workspace
    places: np.ndarray  # (arcs,): where each of the given arcs went, as a flat index


def pack_arcs(owners: np.ndarray, neighbours: np.ndarray, weights: np.ndarray, n_states: int) -> Arcs:
    """Group arcs by their owner, keeping their order."""
    degrees = np.bincount(owners, minlength=-(-n_states // DOUBLE_LANES) * DOUBLE_LANES)
    starts = np.concatenate(([0], degrees.reshape(-1, DOUBLE_LANES).max(axis=1).cumsum()))
    shape = (starts[-1], DOUBLE_LANES)
    arcs = Arcs(starts, np.zeros(shape, np.uint32), np.full(shape, -np.inf), np.empty(shape), np.empty_like(owners))
    _place_arcs(owners, neighbours, weights, np.zeros_like(degrees), arcs)
    return arcs


@kernel
def _place_arcs(owners: np.ndarray, others: np.ndarray, weights: np.ndarray, used: np.ndarray, arcs: Arcs) -> None:
    for arc in range(len(owners)):
        group, column = divmod(owners[arc], DOUBLE_LANES)
        row = arcs.starts[group] + used[owners[arc]]
        used[owners[arc]] += 1
        arcs.neighbours[row, column], arcs.log_weights[row, column] = others[arc], math.log(weights[arc])
        arcs.places[arc] = row * DOUBLE_LANES + column


@step
def _best_terms(arcs: Arcs, group: int, scores: np.ndarray, source: int) -> Vector:
    """Keep the score that each arc of a group brings from `scores[source]`, and return each state's best."""
    best = terms = splat(-np.inf)
    for row in range(arcs.starts[group], arcs.starts[group + 1]):
        for column in range(DOUBLE_LANES):
            terms = with_lane(terms, column, scores[np.uint64(source), arcs.neighbours[np.uint64(row), column]])
        terms += load(arcs.log_weights, (row, 0))
        store(arcs.terms, (row, 0), terms)
        best = maximum(best, terms)
    return best


@routine
def _propagate(arcs: Arcs, vectors: np.ndarray) -> None:
    """Predict from the scores. An arc's share in its state's prediction is left as its term over that state's mass."""
    n_groups = len(arcs.starts) - 1  # three short loops overlap better in the processor than one long one
    for group in range(n_groups):
        store(vectors, (_PREDICTED, group * DOUBLE_LANES), _best_terms(arcs, group, vectors, _SCORES))
    for group in range(n_groups):
        mass = splat(0.0)
        shift = maximum(load(vectors, (_PREDICTED, group * DOUBLE_LANES)), _LOWEST)  # -inf less -inf would be NaN
        for row in range(arcs.starts[group], arcs.starts[group + 1]):
            terms = exp(load(arcs.terms, (row, 0)) - shift)
            store(arcs.terms, (row, 0), terms)
            mass += terms
        store(vectors, (_MASSES, group * DOUBLE_LANES), mass)
    for column in range(0, n_groups * DOUBLE_LANES, DOUBLE_LANES):
        log_masses = log64(load(vectors, (_MASSES, column)))
        store(vectors, (_PREDICTED, column), load(vectors, (_PREDICTED, column)) + log_masses)


@step
def _add_rows(first: np.ndarray, row: int, second: np.ndarray, other_row: int, out: np.ndarray, target: int) -> None:
    impossible = splat(-np.inf)
    for column in range(0, out.shape[1], DOUBLE_LANES):
        sums = load_part(first, row, column, impossible) + load_part(second, other_row, column, impossible)
        store_part(out, target, column, sums)


@step
def _copy_row(array: np.ndarray, row: int, out: np.ndarray, target: int, shift: float = 0.0) -> None:
    for column in range(0, out.shape[1], DOUBLE_LANES):
        store_part(out, target, column, load_part(array, row, column, splat(-np.inf)) - shift)


@routine
def _observe(log_emissions: np.ndarray, frame: int, vectors: np.ndarray) -> float:
    """Add the emissions to the prediction, and take out and return the best score."""
    best = impossible = splat(-np.inf)
    for column in range(0, log_emissions.shape[1], DOUBLE_LANES):
        scores = load(vectors, (_PREDICTED, column)) + load_part(log_emissions, frame, column, impossible)
        store(vectors, (_SCORES, column), scores)
        best = maximum(best, scores)
    peak = largest(best)
    if peak > -np.inf:
        for column in range(0, log_emissions.shape[1], DOUBLE_LANES):
            store(vectors, (_SCORES, column), load(vectors, (_SCORES, column)) - peak)
    return peak


@routine
def _softmax(array: np.ndarray, row: int) -> float:
    """Compiled once here, not at each of its callers."""
    return softmax_row(array, row)


@step
def _count_moves(outgoing: Arcs, posteriors: np.ndarray, frame: int, vectors: np.ndarray, counts: np.ndarray) -> None:
    """Share each state's posterior among its arcs, by the terms that `_propagate` has just left."""
    for group in range(len(outgoing.starts) - 1):
        occupancy = load_part(posteriors, frame, group * DOUBLE_LANES, splat(0.0))
        if mask_bits(occupancy > 0):
            occupancy /= maximum(load(vectors, (_MASSES, group * DOUBLE_LANES)), 1.0)
            for row in range(outgoing.starts[group], outgoing.starts[group + 1]):
                store(counts, (row, 0), fma(load(outgoing.terms, (row, 0)), occupancy, load(counts, (row, 0))))


@step
def _smooth(
    outgoing: Arcs,
    log_emissions: np.ndarray,
    start: int,
    stop: int,
    vectors: np.ndarray,
    beliefs: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Replace forward scores by posteriors. The backward pass is the forward pass on reversed arcs and frames."""
    for frame in range(stop - 1, start - 1, -1):
        if frame < stop - 1:
            _observe(log_emissions, frame + 1, vectors)
            _propagate(outgoing, vectors)
        _add_rows(beliefs, frame, vectors, _PREDICTED, beliefs, frame)
        _softmax(beliefs, frame)
        if frame < stop - 1:
            _count_moves(outgoing, beliefs, frame, vectors, counts)


@kernel
def sum_paths(
    log_ends: np.ndarray,
    incoming: Arcs,
    outgoing: Arcs,
    log_emissions: np.ndarray,
    bounds: np.ndarray,
    smooth: bool,
    vectors: np.ndarray,
    beliefs: np.ndarray,
    counts: np.ndarray,
    log_likelihoods: np.ndarray,
) -> None:
    """Filter or smooth the sequences whose log-likelihood is still NaN."""
    for sequence in range(len(log_likelihoods)):
        if not math.isnan(log_likelihoods[sequence]):
            continue
        start, stop, offset = bounds[sequence], bounds[sequence + 1], 0.0
        _copy_row(log_ends, _START, vectors, _PREDICTED)
        for frame in range(start, stop):
            if frame > start:
                _propagate(incoming, vectors)
            offset += _observe(log_emissions, frame, vectors)
            _copy_row(vectors, _SCORES, beliefs, frame)
            if not smooth:
                _softmax(beliefs, frame)
        _add_rows(vectors, _SCORES, log_ends, _END, vectors, _SPARE)
        log_likelihoods[sequence] = offset + _softmax(vectors, _SPARE)
        if smooth:
            _copy_row(log_ends, _END, vectors, _PREDICTED)
            _smooth(outgoing, log_emissions, start, stop, vectors, beliefs, counts)


@kernel
def predict_and_update(
    log_ends: np.ndarray,
    incoming: Arcs,
    log_emissions: np.ndarray,
    bounds: np.ndarray,
    closed_loop: bool,
    vectors: np.ndarray,
    log_predictions: np.ndarray,
    log_beliefs: np.ndarray,
    log_evidence: np.ndarray,
) -> None:
    """Run the one-layer cortical filter. A frame that contradicts its prediction keeps that as its belief."""
    for sequence in range(len(bounds) - 1):
        _copy_row(log_ends, _START, vectors, _PREDICTED)
        for frame in range(bounds[sequence], bounds[sequence + 1]):
            _copy_row(vectors, _PREDICTED, log_predictions, frame)
            peak = _observe(log_emissions, frame, vectors)
            source = _SCORES if peak > -np.inf else _PREDICTED
            _copy_row(vectors, source, vectors, _SPARE)
            log_mass = _softmax(vectors, _SPARE)
            log_evidence[frame] = peak + log_mass
            _copy_row(vectors, source, log_beliefs, frame, log_mass if log_mass > -np.inf else 0.0)
            _copy_row(log_beliefs if closed_loop else log_predictions, frame, vectors, _SCORES)
            _propagate(incoming, vectors)


@step
def _best_source(incoming: Arcs, state: int, scores: np.ndarray, frame: int) -> int:
    group, column = divmod(state, DOUBLE_LANES)
    best, source = -np.inf, 0
    for row in range(incoming.starts[group], incoming.starts[group + 1]):
        neighbour = int(np.int64(incoming.neighbours[row, column]))
        score = scores[frame, neighbour] + incoming.log_weights[row, column]
        if score > best:
            best, source = score, neighbour
    return source


@step
def _best_ending(log_ends: np.ndarray, scores: np.ndarray, frame: int) -> tuple[int, float]:
    best, last = -np.inf, 0
    for state in range(log_ends.shape[1]):
        score = scores[frame, state] + log_ends[_END, state]
        if score > best:
            best, last = score, state
    return last, best


@kernel
def best_paths(
    log_ends: np.ndarray,
    incoming: Arcs,
    log_emissions: np.ndarray,
    bounds: np.ndarray,
    scores: np.ndarray,
    path: np.ndarray,
    log_probabilities: np.ndarray,
) -> None:
    """Run Viterbi on each sequence, finding each step again along the winning path instead of storing pointers."""
    for sequence in range(len(log_probabilities)):
        start, n_frames = bounds[sequence], bounds[sequence + 1] - bounds[sequence]
        _add_rows(log_ends, _START, log_emissions, start, scores, 0)
        for frame in range(1, n_frames):
            for group in range(len(incoming.starts) - 1):
                emissions = load_part(log_emissions, start + frame, group * DOUBLE_LANES, splat(-np.inf))
                arrivals = _best_terms(incoming, group, scores, frame - 1)
                store(scores, (frame, group * DOUBLE_LANES), arrivals + emissions)
        state, log_probabilities[sequence] = _best_ending(log_ends, scores, n_frames - 1)
        path[start + n_frames - 1] = state
        for frame in range(n_frames - 2, -1, -1):
            state = path[start + frame] = _best_source(incoming, state, scores, frame)
