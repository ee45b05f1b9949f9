"""Reductions over a part of a row."""

import numpy as np

from cortivox.kernels.jit import step
from cortivox.kernels.simd.vectors import LANES, lane_numbers, largest, load, maximum, splat, where

_LOWEST = np.float32(-np.inf)


@step
def largest_in_range(rows: np.ndarray, row: int, first: int, stop: int) -> np.float32:
    """Return the largest of a row's float32 columns from `first` to `stop`. Rows are padded to whole vectors."""
    best, lanes = splat(_LOWEST), lane_numbers(splat(np.int32(0)))
    for start in range(first & -LANES, stop, LANES):
        values = where(lanes >= first - start, load(rows, (row, start)), _LOWEST)
        best = maximum(best, where(lanes < stop - start, values, _LOWEST))
    return largest(best)
