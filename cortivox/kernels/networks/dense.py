"""Dense layers in integers: weights of at most 8 bits times rows of 7-bit codes, each row with its own range.

A row's result depends neither on the other rows nor on the instruction set. `tiles` has the layout of the weights and
the innermost loops; `cortivox.models.int8` makes `Layers` and `Rows`.
"""

from typing import NamedTuple

import numpy as np

from cortivox.kernels.jit import kernel, routine, step
from cortivox.kernels.networks import tiles
from cortivox.kernels.networks.tiles import PAIRS_WORDS, PANEL, PREFETCHES, RUN, TILE_COLUMNS, TILE_ROWS
from cortivox.kernels.simd.vectors import (
    LANES,
    WIDEST,
    Vector,
    convert,
    filled,
    fma,
    largest,
    load,
    load_lanes,
    maximum,
    minimum,
    smallest,
    splat_like,
    store,
    total,
)

NORM_FLOOR = 1e-5  # added to a mean square before dividing by its root
TOP_CODE = 127

Matrix = tuple[int, int, int, int]  # a row of `Layers.table`, or whole panels of one


class Layers(NamedTuple):
    """Dense layers, end to end. The arrays are read-only, so that mapped ones need no other machine code."""

    table: np.ndarray  # (n_layers, 4) int64: first word of weights, first column, inputs, outputs
    weights: np.ndarray  # (n_words,) int32 panels
    scales: np.ndarray  # (n_columns,) float32 value of one unit of each output's weights
    sums: np.ndarray  # (n_columns,) float32 sum of each output's weights, scaled
    biases: np.ndarray  # (n_columns,) float32
    narrow: bool  # do all weights suit the faster methods for 7 bits? The rest depends on the processor
    starts: np.ndarray  # (n_columns,) int32 that take away what the method adds to each output
    fits: np.ndarray  # (n_groups,) bool: may the group be added in 16 bits?
    offsets: np.ndarray  # (n_groups, PANEL) int32, each two int16 that centre a group's sums on zero


class Rows(NamedTuple):
    """Quantised inputs of a layer, and the room to multiply them. A value is `lowest + unit * code`."""

    codes: np.ndarray  # (n_rows, width) uint8; the rows fill whole tiles
    words: np.ndarray  # the same memory as int32
    ranges: np.ndarray  # (n_rows, 2) float32 lowest and unit
    paired: np.ndarray  # like `words`, for Winograd's method
    row_terms: np.ndarray  # (n_rows,) int32, likewise
    dots: np.ndarray  # (TILE_ROWS, TILE_COLUMNS) int32


@step
def load_wide(array: np.ndarray, index: object) -> Vector:
    """Load as many lanes as the widest register has, so that sums across lanes agree between processors."""
    return load_lanes(array, index, WIDEST)


@step
def set_range(rows: Rows, row: int, low: Vector, high: Vector) -> tuple[float, float]:
    """Make a row's codes span all lanes of two vectors, and return its lowest value and unit."""
    lowest = smallest(low)
    unit = max(largest(high) - lowest, np.float32(1e-12)) / np.float32(TOP_CODE)
    rows.ranges[np.uint64(row), 0], rows.ranges[np.uint64(row), 1] = lowest, unit
    return lowest, unit


@step
def store_codes(rows: Rows, row: int, place: int, values: Vector, lowest: float, unit: float) -> None:
    """Round values to the nearest codes of the range that `set_range` gave."""
    store(rows.codes, (row, place), convert(convert(fma(values - lowest, 1 / unit, 0.5), np.int32), np.uint8))


@routine
def quantise_row(source: np.ndarray, first: int, patch: tuple[int, int, int], rows: Rows, row: int) -> float:
    """Quantise a patch of `source` that starts at row `first`, and return its mean square.

    `patch` is the number of runs, the rows from one run to the next, and the values in a run.
    """
    n_runs, stride, length = patch
    low = high = load_wide(source, (first, 0))
    squares = splat_like(low, 0.0)
    for run in range(n_runs):
        for place in range(0, length, WIDEST):
            values = load_wide(source, (first + run * stride, place))
            low, high, squares = minimum(low, values), maximum(high, values), fma(values, values, squares)
    lowest, unit = set_range(rows, row, low, high)
    for run in range(n_runs):
        for place in range(0, length, WIDEST):
            store_codes(rows, row, run * length + place, load_wide(source, (first + run * stride, place)), lowest, unit)
    return total(squares) / (n_runs * length)


@step
def _pair_rows(rows: Rows, n_rows: int, n_words: int) -> None:
    for row in range(np.uint64(n_rows)):
        terms = filled(rows.paired, 0)
        for word in range(0, n_words, LANES):
            paired = tiles.pair_up(load(rows.words, (row, word)))
            store(rows.paired, (row, word), paired)
            terms = tiles.add_row_terms(terms, paired)
        rows.row_terms[row] = total(terms)


@step
def _multiply_tile(
    layers: Layers, place: tuple[int, int, int], rows: Rows, top: int, height: int, ahead: tuple[int, int]
) -> None:
    weights, starts, offsets, fits = layers.weights, layers.starts, layers.offsets, layers.fits
    words, terms, dots = rows.paired if PAIRS_WORDS and layers.narrow else rows.words, rows.row_terms, rows.dots
    if layers.narrow and height > 1:
        tiles.narrow_full_tile(weights, starts, offsets, fits, words, terms, dots, place, top, ahead)
    elif layers.narrow:
        tiles.narrow_single_row(weights, starts, offsets, fits, words, terms, dots, place, top, ahead)
    elif height > 1:
        tiles.full_tile(weights, starts, offsets, fits, words, terms, dots, place, top, ahead)
    else:
        tiles.single_row(weights, starts, offsets, fits, words, terms, dots, place, top, ahead)


@routine
def multiply_matrix(
    layers: Layers, matrix: Matrix, rows: Rows, n_rows: int, out: np.ndarray, first_out: int, weight: float, add: bool
) -> None:
    """Do what `multiply` does, with any whole panels of a layer."""
    first_word, first_column, n_inputs, n_outputs = matrix
    n_words, n_tiles = n_inputs // 4, max((n_rows + TILE_ROWS - 1) // TILE_ROWS, 1)
    if PAIRS_WORDS and layers.narrow:
        _pair_rows(rows, n_rows, n_words)
    # While the rows pass over these weights, each tile fetches its share of the next ones, a line at a time at most.
    pace = min((TILE_COLUMNS * RUN // PREFETCHES + n_tiles - 1) // n_tiles, PANEL)
    for left in range(0, n_outputs, TILE_COLUMNS):
        place, ahead = (first_word + left * n_words, first_column + left, n_words), TILE_COLUMNS * n_words
        for top in range(0, n_rows, TILE_ROWS):
            height = min(TILE_ROWS, n_rows - top)
            _multiply_tile(layers, place, rows, top, height, (ahead, pace))
            ahead += pace * PREFETCHES * n_words // RUN
            for output in range(0, min(TILE_COLUMNS, n_outputs - left), LANES):
                at = first_column + left + output
                scales, sums, biases = load(layers.scales, at), load(layers.sums, at), load(layers.biases, at)
                for row in range(TILE_ROWS):
                    if row < height:
                        lowest, unit = rows.ranges[np.uint64(top + row), 0], rows.ranges[np.uint64(top + row), 1]
                        dots, target = load(rows.dots, (row, output)), (first_out + top + row, left + output)
                        values = fma(convert(dots, np.float32) * unit, scales, fma(sums, lowest, biases)) * weight
                        store(out, target, values + load(out, target) if add else values)


@step
def matrix_of(layers: Layers, layer: int) -> Matrix:
    """Return where a layer lies, and its size."""
    return layers.table[layer, 0], layers.table[layer, 1], layers.table[layer, 2], layers.table[layer, 3]


@step
def multiply(
    layers: Layers, layer: int, rows: Rows, n_rows: int, out: np.ndarray, first_out: int, weight: float, add: bool
) -> None:
    """Write `weight` times a layer's outputs for the first `n_rows` rows to `out[first_out:]`, or add them to it."""
    matrix = matrix_of(layers, layer)
    multiply_matrix(layers, matrix, rows, np.int64(n_rows), out, np.int64(first_out), np.float64(weight), np.bool_(add))


@kernel
def apply_last_layer(layers: Layers, inputs: np.ndarray, rows: Rows, out: np.ndarray, weight: float, add: bool) -> None:
    """Write `weight` times the last layer's outputs for each row of `inputs` to `out`, or add them to it."""
    capacity = len(rows.codes)
    for first in range(0, len(inputs), capacity):
        n_rows = min(capacity, len(inputs) - first)
        for row in range(n_rows):
            quantise_row(inputs, first + row, (1, 0, inputs.shape[1]), rows, row)
        multiply(layers, len(layers.table) - 1, rows, n_rows, out, first, weight, add)
