"""Arithmetic on probabilities that are held either as they are or, where `logs` is true, as their logarithms."""

import math

import numpy as np

from cortivox.kernels.jit import kernel, routine, step
from cortivox.kernels.simd.row_parts import load_part, store_part
from cortivox.kernels.simd.vector_math import exp
from cortivox.kernels.simd.vectors import lanes_of, largest, load, maximum, splat

NEGLIGIBLE_NATS = 50.0  # a million terms this far below another do not change their float64 sum


@step
def nothing(logs: bool) -> float:
    """Return the probability 0."""
    return -math.inf if logs else 0.0


@step
def held(probability: float, logs: bool) -> float:
    """Return a plain probability as it is held."""
    return math.log(probability) if logs else probability


@step
def plain(value: float, logs: bool) -> float:
    """Return a held value as a plain probability."""
    return math.exp(value) if logs else value


@step
def times(left: float, right: float, logs: bool) -> float:
    """Multiply."""
    return left + right if logs else left * right


@step
def over(left: float, right: float, logs: bool) -> float:
    """Divide, with x / 0 = 0."""
    if right == nothing(logs):
        return right
    return left - right if logs else left / right


@step
def plus(left: float, right: float, logs: bool) -> float:
    """Add."""
    if not logs:
        return left + right
    high, low = max(left, right), min(left, right)
    return high + math.log1p(math.exp(low - high)) if low > high - NEGLIGIBLE_NATS else high


@step
def _sum_plain(values: np.ndarray) -> float:
    total = 0.0
    for value in values:
        total += value
    return total


@step
def _sum_logs(values: np.ndarray) -> float:
    n_whole, peaks = len(values) - len(values) % lanes_of(values), splat(-math.inf)
    for index in range(0, n_whole, lanes_of(values)):
        peaks = maximum(peaks, load(values, index))
    peak, total = largest(peaks), 0.0
    for value in values[n_whole:]:
        peak = max(peak, value)
    for value in values:
        if value > peak - NEGLIGIBLE_NATS:
            total += math.exp(value - peak)
    return peak + math.log(total) if total else peak


@routine
def normalise(values: np.ndarray, logs: bool) -> float:
    """Scale `values` to sum to one, unless all are zero, and return their former sum."""
    total = _sum_logs(values) if logs else _sum_plain(values)
    for index in range(len(values)):
        values[index] = over(values[index], total, logs)
    return total


@routine
def fill(values: np.ndarray, value: float) -> None:
    """Set every element."""
    for index in range(len(values)):
        values[index] = value


@routine
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """Write `source` over the start of `target`."""
    for index in range(len(source)):
        target[index] = source[index]


@kernel
def exponentiate(rows: np.ndarray) -> None:
    """Turn rows of log probabilities into probabilities, with zero for the vanishingly small."""
    for row in range(len(rows)):
        for column in range(0, rows.shape[1], lanes_of(rows)):
            store_part(rows, row, column, exp(load_part(rows, row, column, splat(0.0))))


@kernel
def add_by_group(rows: np.ndarray, groups: np.ndarray, sums: np.ndarray) -> None:
    """Add column `i` of `rows` to column `groups[i]` of `sums`."""
    for frame in range(len(rows)):
        for column in range(len(groups)):
            sums[frame, groups[column]] += rows[frame, column]
