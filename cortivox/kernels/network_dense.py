"""Dense layers in integers: 8-bit weights times rows of 7-bit activations, each row with its own range.

With seven bits no pair of products overflows 16 bits, so every instruction set gives the same sums. A layer's weights
lie in panels of `PANEL` outputs. Within a panel, one 32-bit word holds an output's weights for four adjacent inputs:

    [panel][input // 4][output in panel][input % 4]
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from cortivox.kernels.jit import kernel, routine, step, target_features
from cortivox.kernels.vectors import (
    WIDEST,
    Vector,
    convert,
    fma,
    largest,
    load_lanes,
    maximum,
    minimum,
    operation,
    shuffle,
    smallest,
    splat_like,
    store,
    total,
)

_FEATURES = target_features()
_REGISTER = 16 if "avx512bw" in _FEATURES else 8  # 32-bit lanes in one dot-product instruction
PANEL = 64 if "avx512bw" in _FEATURES else 16  # a tile's sums take half of the registers
TILE_ROWS = 4
NORM_FLOOR = 1e-5  # added to a mean square before dividing by its root

_TOP_CODE = np.float32(127)
_BYTE, _SHORT, _WORD = ir.IntType(8), ir.IntType(16), ir.IntType(32)


class Layers(NamedTuple):
    """Every dense layer of a network, end to end."""

    table: np.ndarray  # (n_layers, 4) int64: first word of weights, first column, inputs, outputs
    weights: np.ndarray  # (n_words,) int32 panels
    scales: np.ndarray  # (n_columns,) float32 value of one unit of each output's weights
    sums: np.ndarray  # (n_columns,) float32 sum of each output's weights, scaled
    biases: np.ndarray  # (n_columns,) float32


class Rows(NamedTuple):
    """Quantised inputs of a layer: a value is `lowest + unit * code`."""

    codes: np.ndarray  # (n_rows, width) uint8; the rows fill whole tiles
    words: np.ndarray  # the same memory as int32
    ranges: np.ndarray  # (n_rows, 2) float32 lowest and unit
    tile: np.ndarray  # (TILE_ROWS, PANEL) int32 workspace


def _call_x86(builder: Any, name: str, result: Any, *values: Any) -> Any:
    prototype = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, f"llvm.x86.{name}"), values)


def _emit_register_dots(builder: Any, sums: Any, codes: Any, weights: Any) -> Any:
    wide = _REGISTER == 16
    if ("avx512vnni" if wide else "avxvnni") in _FEATURES:
        return _call_x86(builder, f"avx512.vpdpbusd.{32 * _REGISTER}", sums.type, sums, codes, weights)
    codes, weights = (builder.bitcast(words, ir.VectorType(_BYTE, 4 * _REGISTER)) for words in (codes, weights))
    shorts = ir.VectorType(_SHORT, 2 * _REGISTER)
    if "avx2" in _FEATURES:
        pairs = _call_x86(builder, "avx512.pmaddubs.w.512" if wide else "avx2.pmadd.ub.sw", shorts, codes, weights)
        name = "avx512.pmaddw.d.512" if wide else "avx2.pmadd.wd"
        return builder.add(sums, _call_x86(builder, name, sums.type, pairs, shorts([1] * shorts.count)))

    def halves(words: Any) -> tuple[Any, Any]:
        """The low and the high byte of each 16-bit lane, with their signs."""
        both, eight = builder.bitcast(words, shorts), shorts([8] * shorts.count)
        return builder.ashr(builder.shl(both, eight), eight), builder.ashr(both, eight)

    pairs = builder.bitcast(builder.add(*map(builder.mul, halves(codes), halves(weights))), sums.type)
    sixteen = sums.type([16] * _REGISTER)
    low, high = builder.ashr(builder.shl(pairs, sixteen), sixteen), builder.ashr(pairs, sixteen)
    return builder.add(sums, builder.add(low, high))


@intrinsic
def _add_dots(_: Any, sums: Any, codes: Any, weights: Any) -> Any:
    """Add to each lane of `sums` the dot product of the four bytes of `codes` with that lane's four weights."""

    def emit(builder: Any, *vectors: Any) -> Any:
        parts = []
        for first in range(0, PANEL, _REGISTER):
            registers = (shuffle(builder, vector, vector, range(first, first + _REGISTER)) for vector in vectors)
            parts.append(_emit_register_dots(builder, *registers))
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [shuffle(builder, low, high, range(2 * low.type.count)) for low, high in pairs]
        return parts[0]

    return operation(sums, (sums, codes, weights), emit, like=sums)


@step
def load_wide(array: np.ndarray, index: Any) -> Vector:
    """Load as many lanes as the widest register has, so that sums across lanes agree between processors."""
    return load_lanes(array, index, WIDEST)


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
    lowest = smallest(low)
    unit = max(largest(high) - lowest, np.float32(1e-12)) / _TOP_CODE
    for run in range(n_runs):
        for place in range(0, length, WIDEST):
            codes = fma(load_wide(source, (first + run * stride, place)) - lowest, 1 / unit, 0.5)
            store(rows.codes, (row, run * length + place), convert(convert(codes, np.int32), np.uint8))
    rows.ranges[row, 0], rows.ranges[row, 1] = lowest, unit
    return total(squares) / (n_runs * length)


@step
def _multiply_tile(weights: np.ndarray, first_word: int, n_words: int, rows: Rows, row: int) -> None:
    first = second = third = fourth = splat_like(load_lanes(weights, first_word, PANEL), 0)
    for word in range(np.uint64(n_words)):
        panel = load_lanes(weights, first_word + np.int64(word) * PANEL, PANEL)
        first = _add_dots(first, rows.words[np.uint64(row), word], panel)
        second = _add_dots(second, rows.words[np.uint64(row + 1), word], panel)
        third = _add_dots(third, rows.words[np.uint64(row + 2), word], panel)
        fourth = _add_dots(fourth, rows.words[np.uint64(row + 3), word], panel)
    store(rows.tile, (0, 0), first)
    store(rows.tile, (1, 0), second)
    store(rows.tile, (2, 0), third)
    store(rows.tile, (3, 0), fourth)


@routine
def multiply(
    layers: Layers, layer: int, rows: Rows, n_rows: int, out: np.ndarray, first_out: int, weight: float, add: bool
) -> None:
    """Write `weight` times a layer's outputs for the first `n_rows` rows to `out[first_out:]`, or add them to it."""
    first_word, first_column = layers.table[layer, 0], layers.table[layer, 1]
    n_words, n_outputs = layers.table[layer, 2] // 4, layers.table[layer, 3]
    for panel in range(0, n_outputs, PANEL):
        for top in range(0, n_rows, TILE_ROWS):
            _multiply_tile(layers.weights, first_word + panel * n_words, n_words, rows, top)
            for row in range(top, min(top + TILE_ROWS, n_rows)):
                lowest, unit = rows.ranges[row, 0], rows.ranges[row, 1]
                for output in range(panel, min(panel + PANEL, n_outputs), WIDEST):
                    column = first_column + output
                    dots = convert(load_wide(rows.tile, (row - top, output - panel)), np.float32)
                    values = fma(load_wide(layers.sums, column), lowest, load_wide(layers.biases, column))
                    values = fma(dots * unit, load_wide(layers.scales, column), values) * weight
                    if add:
                        values += load_wide(out, (first_out + row, output))
                    store(out, (first_out + row, output), values)


@kernel
def apply_last_layer(layers: Layers, inputs: np.ndarray, rows: Rows, out: np.ndarray, weight: float, add: bool) -> None:
    """Write `weight` times the last layer's outputs for each row of `inputs` to `out`, or add them to it."""
    capacity = len(rows.codes)
    for first in range(0, len(inputs), capacity):
        n_rows = min(capacity, len(inputs) - first)
        for row in range(n_rows):
            quantise_row(inputs, first + row, (1, 0, inputs.shape[1]), rows, row)
        multiply(layers, len(layers.table) - 1, rows, n_rows, out, first, weight, add)
