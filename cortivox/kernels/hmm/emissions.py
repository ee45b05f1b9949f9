"""Scores, counts and samples of the HMM's emissions, in float64.

For Gaussians a lane is a frame, so that few states waste no lanes: frames come as `blocks` of shape (blocks, features,
BLOCK_FRAMES). A covariance has one *term* for each pair of features (d, e) with e <= d if it is full, and e = d if it
is diagonal, in that order. Unless `gaps` is None, diagonal Gaussians skip the values that are NaN.
"""

import math

import numpy as np

from cortivox.kernels.jit import kernel, step
from cortivox.kernels.simd.row_parts import load_part, store_part
from cortivox.kernels.simd.vectors import DOUBLE_LANES, Vector, fma, lane, load, splat, store, total, where, with_lane

BLOCK_FRAMES = 4 * DOUBLE_LANES
_RUN_BLOCKS = 8  # one Gaussian counts this many blocks before the next takes them from the cache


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


@kernel
def are_within(values: np.ndarray, limit: float) -> bool:
    """Return whether all values are numbers of less than this size. BLAS would wake its threads, which takes longer."""
    n_within = 0
    for place in range(len(values)):
        n_within += abs(values[place]) < limit
    return n_within == len(values)


@kernel
def are_counts(values: np.ndarray, largest: float) -> bool:
    """Return whether all values but NaN are whole numbers from 0 to `largest`."""
    n_wrong = 0
    for place in range(len(values)):
        n_wrong += (values[place] < 0) | (values[place] > largest) | (np.floor(values[place]) < values[place])
    return n_wrong == 0


@kernel
def add_log_factorials(counts: np.ndarray, table: np.ndarray, sums: np.ndarray) -> None:
    """Add log(count!) to the sum of its column; `table` has it for the first counts."""
    for row in range(len(counts)):
        for column in range(len(sums)):
            count = counts[row, column]
            sums[column] += table[np.uint64(count)] if 0 <= count < len(table) else math.lgamma(count + 1)


@kernel
def fill_blocks(frames: np.ndarray, blocks: np.ndarray) -> None:
    """Transpose `frames` into `blocks`, repeating the last frame to the end."""
    for block in range(len(blocks)):
        for place in range(BLOCK_FRAMES):
            frame = np.uint64(min(block * BLOCK_FRAMES + place, len(frames) - 1))
            for feature in range(frames.shape[1]):
                blocks[block, feature, place] = frames[frame, feature]


@step
def _feature(blocks: np.ndarray, block: int, feature: int, mean: float) -> tuple[Vector, ...]:
    """Return a block's values of one feature, less its mean."""
    return (
        load(blocks, (block, feature, 0)) - mean,
        load(blocks, (block, feature, DOUBLE_LANES)) - mean,
        load(blocks, (block, feature, 2 * DOUBLE_LANES)) - mean,
        load(blocks, (block, feature, 3 * DOUBLE_LANES)) - mean,
    )


@step
def _present(values: tuple[Vector, ...], gaps: bool | None) -> tuple[Vector, ...]:
    """Return a block's values with 0 for NaN."""
    if gaps is None:
        return values
    a, b, c, d = values
    return where(a == a, a, 0.0), where(b == b, b, 0.0), where(c == c, c, 0.0), where(d == d, d, 0.0)


@step
def _distances(
    blocks: np.ndarray, block: int, whiteners: np.ndarray, biases: np.ndarray, gaussian: int, gaps: bool | None
) -> tuple[Vector, ...]:
    """Return a block's squared distances from a Gaussian: `u` is one whitened feature in each of four registers."""
    full, term = whiteners.shape[1] > biases.shape[1], np.uint64(0)
    a = b = c = d = splat(0.0)
    for feature in range(biases.shape[1]):
        u0 = u1 = u2 = u3 = splat(biases[gaussian, feature])
        for other in range(0 if full else feature, feature + 1):
            weight, (x0, x1, x2, x3) = whiteners[gaussian, term], _feature(blocks, block, other, 0.0)
            u0, u1, u2, u3 = fma(x0, weight, u0), fma(x1, weight, u1), fma(x2, weight, u2), fma(x3, weight, u3)
            term += np.uint64(1)
        u0, u1, u2, u3 = _present((u0, u1, u2, u3), gaps)
        a, b, c, d = fma(u0, u0, a), fma(u1, u1, b), fma(u2, u2, c), fma(u3, u3, d)
    return a, b, c, d


@kernel
def score_gaussians(
    blocks: np.ndarray,
    whiteners: np.ndarray,
    biases: np.ndarray,
    constants: np.ndarray,
    gaps: bool | None,
    out: np.ndarray,
) -> None:
    """Write `constant - |whitener x + bias|^2` for every frame x and Gaussian. `out` has whole blocks of rows."""
    for block in range(len(blocks)):
        for gaussian in range(len(constants)):
            distances = _distances(blocks, block, whiteners, biases, gaussian, gaps)
            for part in range(4):
                scores = constants[gaussian] - distances[part]
                for place in range(DOUBLE_LANES):
                    out[np.uint64(block * BLOCK_FRAMES + part * DOUBLE_LANES + place), gaussian] = lane(scores, place)


@step
def _column(weights: np.ndarray, first: int, gaussian: int) -> Vector:
    """Return a Gaussian's weights from frame `first` on, with zeros past the end."""
    column = splat(0.0)
    if first + DOUBLE_LANES <= len(weights):
        for place in range(DOUBLE_LANES):
            column = with_lane(column, place, weights[np.uint64(first + place), gaussian])
    else:
        for place in range(len(weights) - first):
            column = with_lane(column, place, weights[first + place, gaussian])
    return column


@step
def _add(sums: np.ndarray, row: int, values: Vector) -> None:
    store(sums, (row, 0), load(sums, (row, 0)) + values)


@step
def _count_block(
    blocks: np.ndarray,
    block: int,
    weights: np.ndarray,
    means: np.ndarray,
    gaussian: int,
    gaps: bool | None,
    sums: np.ndarray,
) -> None:
    """Add a block to the `sums` of a Gaussian: `w` are its weights, `x` and `y` two centred features."""
    n_features, first = means.shape[1], block * BLOCK_FRAMES
    full, term = len(sums) > 1 + 2 * n_features, 1 + n_features
    w0, w1 = _column(weights, first, gaussian), _column(weights, first + DOUBLE_LANES, gaussian)
    w2, w3 = _column(weights, first + 2 * DOUBLE_LANES, gaussian), _column(weights, first + 3 * DOUBLE_LANES, gaussian)
    _add(sums, 0, (w0 + w1) + (w2 + w3))
    for feature in range(n_features):
        x0, x1, x2, x3 = _present(_feature(blocks, block, feature, means[gaussian, feature]), gaps)
        a, b, c, d = w0 * x0, w1 * x1, w2 * x2, w3 * x3
        _add(sums, 1 + feature, (a + b) + (c + d))
        for other in range(feature if full else 0):
            y0, y1, y2, y3 = _feature(blocks, block, other, means[gaussian, other])
            _add(sums, term, fma(a, y0, fma(b, y1, fma(c, y2, d * y3))))
            term += 1
        _add(sums, term, fma(a, x0, fma(b, x1, fma(c, x2, d * x3))))
        term += 1


@kernel
def count_moments(
    blocks: np.ndarray, weights: np.ndarray, means: np.ndarray, gaps: bool | None, sums: np.ndarray, moments: np.ndarray
) -> None:
    """Add to each Gaussian's weighted moments about its mean: the weight, then each feature, then each term.

    `sums` is workspace, one register for each moment.
    """
    for first in range(0, len(blocks), _RUN_BLOCKS):
        for gaussian in range(len(means)):
            for moment in range(len(sums)):
                store(sums, (moment, 0), splat(0.0))
            for block in range(first, min(first + _RUN_BLOCKS, len(blocks))):
                _count_block(blocks, block, weights, means, gaussian, gaps, sums)
            for moment in range(len(sums)):
                moments[gaussian, moment] += total(load(sums, (moment, 0)))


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
