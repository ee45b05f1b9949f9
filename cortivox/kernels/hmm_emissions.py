"""Scores, counts and samples of the HMM's emissions, in float64. A lane is a state or a Gaussian.

A Gaussian's covariance has one *term* for each pair of features (d, e) with e <= d if it is full, and e = d if it is
diagonal, in that order. Parameter tables have a row for each feature or term and are padded to whole registers.
"""

import numpy as np

from cortivox.kernels.hmm_vectors import DOUBLE_LANES, load_part, store_part
from cortivox.kernels.jit import kernel, step
from cortivox.kernels.vectors import Vector, fma, load, splat, store


@kernel
def look_up_rows(table: np.ndarray, symbols: np.ndarray, out: np.ndarray) -> None:
    """Set each row of `out` to its symbol's row of `table`."""
    for frame in range(len(symbols)):
        for column in range(0, out.shape[1], DOUBLE_LANES):
            store_part(out, frame, column, load(table, (symbols[frame], column)))


@kernel
def count_symbols(symbols: np.ndarray, posteriors: np.ndarray, counts: np.ndarray) -> None:
    """Add each row of `posteriors` to its symbol's row of `counts`."""
    for frame in range(len(symbols)):
        for column in range(0, posteriors.shape[1], DOUBLE_LANES):
            place = (symbols[frame], column)
            store(counts, place, load(counts, place) + load_part(posteriors, frame, column, splat(0.0)))


@step
def _four_frames(first: int, n_frames: int) -> tuple[int, ...]:
    """Return the next four frames, which share each load of a parameter; the last one repeats at the end."""
    last = n_frames - 1
    return (
        np.uint64(first),
        np.uint64(min(first + 1, last)),
        np.uint64(min(first + 2, last)),
        np.uint64(min(first + 3, last)),
    )


@kernel
def score_gaussians(
    frames: np.ndarray, whiteners: np.ndarray, biases: np.ndarray, constants: np.ndarray, out: np.ndarray
) -> None:
    """Write `constant - |whitener x + bias|^2` for every frame x and Gaussian."""
    full = len(whiteners) > len(biases)
    for first in range(0, len(frames), 4):
        t0, t1, t2, t3 = _four_frames(first, len(frames))
        for column in range(0, out.shape[1], DOUBLE_LANES):
            a = b = c = d = splat(0.0)
            term = 0
            for feature in range(len(biases)):
                u0 = u1 = u2 = u3 = load(biases, (feature, column))
                for other in range(np.uint64(0 if full else feature), np.uint64(feature + 1)):
                    weight = load(whiteners, (term, column))
                    u0, u1 = fma(weight, frames[t0, other], u0), fma(weight, frames[t1, other], u1)
                    u2, u3 = fma(weight, frames[t2, other], u2), fma(weight, frames[t3, other], u3)
                    term += 1
                a, b, c, d = fma(u0, u0, a), fma(u1, u1, b), fma(u2, u2, c), fma(u3, u3, d)
            constant = load(constants, (0, column))
            store_part(out, t0, column, constant - a)
            store_part(out, t1, column, constant - b)
            store_part(out, t2, column, constant - c)
            store_part(out, t3, column, constant - d)


@step
def _weights_at(weights: np.ndarray, frame: int, column: int) -> Vector:
    return load_part(weights, frame, column, splat(0.0)) if frame < len(weights) else splat(0.0)


@step
def _add(table: np.ndarray, row: int, column: int, values: Vector) -> None:
    store(table, (row, column), load(table, (row, column)) + values)


@kernel
def count_moments(frames: np.ndarray, weights: np.ndarray, means: np.ndarray, moments: np.ndarray) -> None:
    """Add weighted moments about each Gaussian's mean: a row of weights, one for each feature, one for each term."""
    n_features = len(means)
    full = len(moments) > 1 + 2 * n_features
    for first in range(0, len(frames), 4):
        t0, t1, t2, t3 = _four_frames(first, len(frames))
        for column in range(0, weights.shape[1], DOUBLE_LANES):
            w0, w1 = _weights_at(weights, first, column), _weights_at(weights, first + 1, column)
            w2, w3 = _weights_at(weights, first + 2, column), _weights_at(weights, first + 3, column)
            _add(moments, 0, column, (w0 + w1) + (w2 + w3))
            term = 1 + n_features
            for feature in range(n_features):
                mean = load(means, (feature, column))
                a, b = w0 * (frames[t0, feature] - mean), w1 * (frames[t1, feature] - mean)
                c, d = w2 * (frames[t2, feature] - mean), w3 * (frames[t3, feature] - mean)
                _add(moments, 1 + feature, column, (a + b) + (c + d))
                for other in range(np.uint64(0 if full else feature), np.uint64(feature + 1)):
                    mean = load(means, (other, column))
                    products = fma(a, frames[t0, other] - mean, b * (frames[t1, other] - mean))
                    products = fma(c, frames[t2, other] - mean, fma(d, frames[t3, other] - mean, products))
                    _add(moments, term, column, products)
                    term += 1


@step
def _choose(cumulative: np.ndarray, row: int, uniform: float) -> int:
    """Return the first column whose cumulative probability exceeds that share of the row's total."""
    low, high = 0, cumulative.shape[1] - 1
    target = uniform * cumulative[row, high]
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if cumulative[row, middle] > target else (middle + 1, high)
    return low


@kernel
def draw_columns(cumulative: np.ndarray, rows: np.ndarray, uniforms: np.ndarray, out: np.ndarray) -> None:
    """Draw a column for each of `rows`. `out` may be `rows` moved on by one, which walks a Markov chain."""
    for place in range(len(out)):
        out[place] = _choose(cumulative, rows[place], uniforms[place])
