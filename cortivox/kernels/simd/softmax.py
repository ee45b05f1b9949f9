"""Rows of logarithms as shares of their total."""

import math

import numpy as np

from cortivox.kernels.jit import kernel, step
from cortivox.kernels.simd.row_parts import load_part, store_part
from cortivox.kernels.simd.vector_math import exp, log64
from cortivox.kernels.simd.vectors import (
    DOUBLE_LANES,
    Vector,
    filled,
    lane,
    lanes_of,
    largest,
    maximum,
    store,
    total,
    where,
    with_lane,
)


@step
def row_peak(array: np.ndarray, row: int) -> float:
    """Return the largest value of a row."""
    peak = lowest = filled(array, -np.inf)
    for column in range(0, array.shape[1], lanes_of(array)):
        peak = maximum(peak, load_part(array, row, column, lowest))
    return largest(peak)


@step
def softmax_row(array: np.ndarray, row: int) -> float:
    """Turn a row of logarithms into shares of their total, whose logarithm is returned. No mass gives zeros."""
    peak = row_peak(array, row)
    mass, lowest = filled(array, 0), filled(array, -np.inf)
    if peak == -np.inf:
        for column in range(array.shape[1]):
            array[row, column] = 0
        return -np.inf
    for column in range(0, array.shape[1], lanes_of(array)):
        part = exp(load_part(array, row, column, lowest) - peak)
        store_part(array, row, column, part)
        mass += part
    scale = 1 / total(mass)
    for column in range(0, array.shape[1], lanes_of(array)):
        store_part(array, row, column, load_part(array, row, column, lowest) * scale)
    return peak - math.log(scale)


@step
def _column(array: np.ndarray, first: int, column: int) -> Vector:
    values = filled(array, 0)
    for place in range(DOUBLE_LANES):
        values = with_lane(values, place, array[np.uint64(first + place), np.uint64(column)])
    return values


@step
def _softmax_narrow_rows(array: np.ndarray, first: int, log_totals: np.ndarray) -> None:
    """Give each lane a row, since one row would leave most lanes empty."""
    peaks, masses = filled(array, -np.inf), filled(array, 0)
    for column in range(array.shape[1]):
        peaks = maximum(peaks, _column(array, first, column))
    shifts = where(peaks == -np.inf, 0.0, peaks)
    for column in range(array.shape[1]):
        masses += exp(_column(array, first, column) - shifts)
    scales = 1 / maximum(1.0, masses)  # a peak counts as one, so only a row without mass has less
    for column in range(array.shape[1]):
        shares = exp(_column(array, first, column) - shifts) * scales
        for place in range(DOUBLE_LANES):
            array[np.uint64(first + place), np.uint64(column)] = lane(shares, place)
    store(log_totals, first, where(masses > 0.0, peaks + log64(masses), masses + peaks))


@kernel
def softmax_rows(array: np.ndarray, log_totals: np.ndarray) -> None:
    """Apply `softmax_row` to every row of a float64 array."""
    n_together = len(array) // DOUBLE_LANES * DOUBLE_LANES if array.shape[1] < DOUBLE_LANES else 0
    for first in range(0, n_together, DOUBLE_LANES):
        _softmax_narrow_rows(array, first, log_totals)
    for row in range(n_together, len(array)):
        log_totals[row] = softmax_row(array, row)
