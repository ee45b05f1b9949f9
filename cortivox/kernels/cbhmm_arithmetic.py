"""Arithmetic on probabilities that are held either as they are or, where `logs` is true, as their logarithms."""

import math

import numpy as np

from cortivox.kernels.jit import kernel, routine, step

_NEGLIGIBLE_NATS = 40.0  # a term this far below another does not change their float64 sum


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
    return high + math.log1p(math.exp(low - high)) if low > high - _NEGLIGIBLE_NATS else high


@routine
def normalise(values: np.ndarray, logs: bool) -> float:
    """Scale `values` to sum to one, unless all are zero, and return their former sum."""
    total = nothing(logs)
    for value in values:
        total = plus(total, value, logs)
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
def add_by_group(rows: np.ndarray, groups: np.ndarray, sums: np.ndarray) -> None:
    """Add column `i` of `rows` to column `groups[i]` of `sums`."""
    for frame in range(len(rows)):
        for column in range(len(groups)):
            sums[frame, groups[column]] += rows[frame, column]
