"""Dense layers in integers: weights of at most 8 bits times rows of 7-bit codes, each row with its own range.

A row's result depends neither on the other rows nor on the instruction set. `tiles` has the layout of the weights and
the innermost loops; `cortivox.models.int8` makes `Layers` and `Rows`.
"""

from typing import NamedTuple

import numpy as np

from cortivox.kernels.jit import kernel, outline, routine, step
from cortivox.kernels.networks import tiles
from cortivox.kernels.networks.tiles import (
    HAS_DOTS,
    NARROW_TILE_ROWS,
    PAIRS_WORDS,
    PANEL,
    TILE_COLUMNS,
    TILE_ROWS,
)
from cortivox.kernels.simd.prefetch import prefetch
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
STRIP_ROWS = 12 * TILE_ROWS  # whose sums become floats together
_NARROW_STRIP_ROWS = NARROW_TILE_ROWS * (2 if HAS_DOTS else 8)  # few enough to be stored behind the next tile

Target = tuple[np.ndarray, int, int, bool]  # an array, its first row and column, and whether to add to it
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
    offsets: np.ndarray  # (n_groups, TILE_COLUMNS) int32, each two int16 that centre a group's sums on zero


class Rows(NamedTuple):
    """Quantised inputs of a layer, and the room to multiply them. A value is `lowest + unit * code`."""

    codes: np.ndarray  # (n_rows, width) uint8; the rows fill whole tiles
    words: np.ndarray  # the same memory as int32
    ranges: np.ndarray  # (n_rows, 2) float32 lowest and unit
    paired: np.ndarray  # like `words`, for Winograd's method
    row_terms: np.ndarray  # (n_rows,) int32, likewise
    dots: np.ndarray  # (STRIP_ROWS, TILE_COLUMNS) int32


@step
def load_wide(array: np.ndarray, index: object) -> Vector:
    """Load as many lanes as the widest register has, so that sums across lanes agree between processors."""
    return load_lanes(array, index, WIDEST)


@step
def set_range(rows: Rows, row: int, low: Vector, high: Vector) -> tuple[np.float32, np.float32]:
    """Make a row's codes span all lanes of two vectors, and return its lowest value and unit."""
    lowest = smallest(low)
    unit = max(largest(high) - lowest, np.float32(1e-12)) / np.float32(TOP_CODE)
    rows.ranges[np.uint64(row), 0], rows.ranges[np.uint64(row), 1] = lowest, unit
    return lowest, unit


@step
def store_codes(rows: Rows, row: int, place: int, values: Vector, lowest: np.float32, unit: np.float32) -> None:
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
def prepare_row(layers: Layers, rows: Rows, row: int, n_inputs: int) -> None:
    """Make a quantised row ready for `multiply_matrix`."""
    if PAIRS_WORDS and layers.narrow:
        terms = filled(rows.paired, 0)
        for word in range(0, n_inputs // 4, LANES):
            paired = tiles.pair_up(load(rows.words, (row, word)))
            store(rows.paired, (row, word), paired)
            terms = tiles.add_row_terms(terms, paired)
        rows.row_terms[np.uint64(row)] = total(terms)


@step
def _multiply_tile(
    layers: Layers, place: tuple[int, int, int], rows: Rows, tops: tuple[int, int], n_left: int, ahead: tuple[int, int]
) -> None:
    weights, starts, offsets, fits = layers.weights, layers.starts, layers.offsets, layers.fits
    words, terms, dots = rows.paired if PAIRS_WORDS and layers.narrow else rows.words, rows.row_terms, rows.dots
    if layers.narrow and n_left > 1:
        tiles.narrow_full_tile(weights, starts, offsets, fits, words, terms, dots, place, tops, ahead)
    elif layers.narrow:
        tiles.narrow_single_row(weights, starts, offsets, fits, words, terms, dots, place, tops, ahead)
    elif n_left > 1:
        tiles.full_tile(weights, starts, offsets, fits, words, terms, dots, place, tops, ahead)
    else:
        tiles.single_row(weights, starts, offsets, fits, words, terms, dots, place, tops, ahead)


@step
def _prefetch_outputs(out: np.ndarray, top: int, left: int) -> None:
    for row in range(NARROW_TILE_ROWS):
        for output in range(0, TILE_COLUMNS, WIDEST):
            prefetch(out, (top + row) * out.shape[1] + left + output)


@step
def _store_strip(
    layers: Layers, column: int, n_columns: int, rows: Rows, strip: tuple[int, int], target: Target, weight: float
) -> None:
    out, first_out, left, add = target
    for output in range(0, n_columns, LANES):
        at = column + output
        scales, sums, biases = load(layers.scales, at), load(layers.sums, at), load(layers.biases, at)
        for row in range(np.uint64(strip[0]), np.uint64(strip[1])):
            lowest, unit, place = rows.ranges[row, 0], rows.ranges[row, 1], (first_out + np.int64(row), left + output)
            dots = convert(load(rows.dots, (np.int64(row) - strip[0], output)), np.float32)
            values = fma(dots * unit, scales, fma(sums, lowest, biases)) * weight
            store(out, place, values + load(out, place) if add else values)


@routine
def multiply_matrix(
    layers: Layers, matrix: Matrix, rows: Rows, n_rows: int, out: np.ndarray, first_out: int, weight: float, add: bool
) -> None:
    """Do what `multiply` does, with prepared rows and any whole panels of a layer."""
    first_word, first_column, n_inputs, n_outputs = matrix
    n_words, tile_rows = n_inputs // 4, NARROW_TILE_ROWS if layers.narrow else TILE_ROWS
    strip_rows = _NARROW_STRIP_ROWS if layers.narrow else STRIP_ROWS
    # While the rows pass over these weights, each tile fetches its share of the next ones, a line at a time at most.
    pace = min(TILE_COLUMNS * tile_rows // max(n_rows, 1) + 1, PANEL)
    for left in range(0, n_outputs, TILE_COLUMNS):
        place, ahead = (first_word + left * n_words, first_column + left, n_words), TILE_COLUMNS * n_words
        top = strip_top = 0
        while top < n_rows:
            if layers.narrow:
                _prefetch_outputs(out, first_out + top, left)
            _multiply_tile(layers, place, rows, (top, top - strip_top), n_rows - top, (ahead, pace))
            top, ahead = min(top + tile_rows, n_rows), ahead + pace * n_words
            if top == n_rows or top - strip_top == strip_rows:
                n_columns, target = min(TILE_COLUMNS, n_outputs - left), (out, first_out, left, add)
                _store_strip(layers, first_column + left, n_columns, rows, (strip_top, top), target, weight)
                strip_top = top


@step
def matrix_of(layers: Layers, layer: int) -> Matrix:
    """Return where a layer lies, and its size."""
    return layers.table[layer, 0], layers.table[layer, 1], layers.table[layer, 2], layers.table[layer, 3]


@outline
def multiply(
    layers: Layers, layer: int, rows: Rows, n_rows: int, out: np.ndarray, first_out: int, weight: float, add: bool
) -> None:
    """Write `weight` times a layer's outputs for the first `n_rows` rows to `out[first_out:]`, or add them to it."""
    matrix = matrix_of(layers, layer)
    for row in range(n_rows):
        prepare_row(layers, rows, row, matrix[2])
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
