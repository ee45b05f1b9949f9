"""The emissions of a handful of states as plain likelihoods for `small`, and the counts of their symbols."""

import numpy as np

from cortivox.kernels.hmm.squares import States, largest_lane, load_row, store_row
from cortivox.kernels.jit import kernel, step
from cortivox.kernels.simd.row_parts import load_part, store_part
from cortivox.kernels.simd.vector_math import FLUSH_BELOW_64, exp
from cortivox.kernels.simd.vectors import Vector, filled, lanes_of, load, maximum, store, where


@step
def _subtract_peaks(log_emissions: np.ndarray, start: int, stop: int, shifted: np.ndarray, states: States) -> float:
    offset = 0.0
    for frame in range(start, stop):
        row = load_row(log_emissions, frame, states)
        peak = largest_lane(row, states)
        store_row(shifted, frame, row - peak, states)
        offset += peak
    return offset


@step
def _floored_exp(values: Vector) -> Vector:
    """Give 0 for -inf alone, so that an emission still shows whether it is possible."""
    return exp(where(values > -np.inf, maximum(values, FLUSH_BELOW_64), values))


@step
def _exponentiate(array: np.ndarray) -> None:
    """Take exp of a one-row array in place, in whole registers however few states a frame has."""
    whole = array.size - array.size % lanes_of(array)
    for place in range(0, whole, lanes_of(array)):
        store(array, (0, place), _floored_exp(load(array, (0, place))))
    if whole < array.size:
        store_part(array, 0, whole, _floored_exp(load_part(array, 0, whole, filled(array, 0))))


@kernel
def look_up_emissions(states: States, table: np.ndarray, rows: np.ndarray, emissions: np.ndarray) -> None:
    """Give each frame its row of `table`."""
    for frame in range(len(rows)):
        store_row(emissions, frame, load_row(table, rows[frame], states), states)


@kernel
def count_symbols(states: States, symbols: np.ndarray, posteriors: np.ndarray, counts: np.ndarray) -> None:
    """Add each row of `posteriors` to its symbol's row of `counts`."""
    for frame in range(len(symbols)):
        symbol = symbols[frame]
        store_row(counts, symbol, load_row(counts, symbol, states) + load_row(posteriors, frame, states), states)


@kernel
def scale_emissions(
    states: States,
    log_emissions: np.ndarray,
    bounds: np.ndarray,
    emissions: np.ndarray,
    emissions_as_row: np.ndarray,
    log_offsets: np.ndarray,
) -> None:
    """Write likelihoods whose largest in each frame is 1, and for each sequence the logarithm divided out.

    `emissions_as_row` is a view of `emissions` with one row. A frame that is impossible in every state gives NaN.
    """
    for sequence in range(len(log_offsets)):
        start, stop = bounds[sequence], bounds[sequence + 1]
        log_offsets[sequence] = _subtract_peaks(log_emissions, start, stop, emissions, states)
    _exponentiate(emissions_as_row)
