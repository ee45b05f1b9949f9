"""Dense layers in integers: 8-bit weights times rows of 7-bit activations, each row with its own range.

With seven bits no pair of products overflows 16 bits, so every instruction set gives the same sums. A layer's weights
lie in panels of `PANEL` outputs. Within a panel, one 32-bit word holds an output's weights for four adjacent inputs:

    [panel][input // 4][output in panel][input % 4]

Without a dot-product instruction, widening to 32 bits costs as much as multiplying, so a group of four words is added
in 16 bits first. A sum of codes times weights lies within 64 * sum(|weights|) of 64 * sum(weights): started from minus
the latter, it cannot overflow if the former fits. The few groups with larger weights are widened word by word.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from cortivox.kernels.jit import kernel, routine, step, target_features
from cortivox.kernels.simd.vectors import (
    LANES,
    WIDEST,
    Vector,
    aligned_copy,
    aligned_zeros,
    convert,
    fma,
    largest,
    load,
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
_WIDE = "avx512bw" in _FEATURES
_HAS_DOTS = ("avx512vnni" if _WIDE else "avxvnni") in _FEATURES
_REGISTER = 16 if _WIDE else 8  # 32-bit lanes in one dot-product instruction
PANEL = 64 if _WIDE else 16 if _HAS_DOTS else 8  # a tile's sums and the weights in use fit the registers
TILE_ROWS = 4
NORM_FLOOR = 1e-5  # added to a mean square before dividing by its root

_TOP_CODE = np.float32(127)
_MIDDLE_CODE = 64
_GROUP = 4  # words of weights whose products are added in 16 bits
_BYTE, _SHORT, _WORD = ir.IntType(8), ir.IntType(16), ir.IntType(32)


class Layers(NamedTuple):
    """Every dense layer of a network, end to end."""

    table: np.ndarray  # (n_layers, 4) int64: first word of weights, first column, inputs, outputs
    weights: np.ndarray  # (n_words,) int32 panels
    scales: np.ndarray  # (n_columns,) float32 value of one unit of each output's weights
    sums: np.ndarray  # (n_columns,) float32 sum of each output's weights, scaled
    biases: np.ndarray  # (n_columns,) float32
    fits: np.ndarray  # (n_groups,) bool: may the group be added in 16 bits? These three come from `plan_groups`
    offsets: np.ndarray  # (n_groups, PANEL) int32, each two int16 that centre a group's sums on zero
    starts: np.ndarray  # (n_columns,) int32 that take each output's offsets away again


class Rows(NamedTuple):
    """Quantised inputs of a layer: a value is `lowest + unit * code`."""

    codes: np.ndarray  # (n_rows, width) uint8; the rows fill whole tiles
    words: np.ndarray  # the same memory as int32
    ranges: np.ndarray  # (n_rows, 2) float32 lowest and unit
    dots: np.ndarray  # (n_rows, PANEL) int32 workspace


def plan_groups(table: np.ndarray, weights: np.ndarray, n_columns: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the `fits`, `offsets` and `starts` of `Layers`. With a dot-product instruction there are no groups."""
    groups = weights.view(np.int8).reshape(-1, _GROUP, 4 * PANEL)[: 0 if _HAS_DOTS else None]
    sums, sizes = groups.sum(1, np.int16), np.abs(groups).view(np.uint8).sum(1, np.int16)
    fits = (sizes[:, ::2] + sizes[:, 1::2]).max(1) <= np.iinfo(np.int16).max // _MIDDLE_CODE
    offsets = (sums[:, ::2] + sums[:, 1::2]) * fits[:, None] * np.int16(-_MIDDLE_CODE)
    starts = aligned_zeros(n_columns, np.int32)
    if len(groups):
        panel_sizes = np.repeat(table[:, 2] // (4 * _GROUP), -(-table[:, 3] // PANEL))
        halves = np.add.reduceat(offsets, np.cumsum(panel_sizes) - panel_sizes, dtype=np.int32).ravel()
        starts -= halves[::2] + halves[1::2]
    return fits, aligned_copy(offsets.view(np.int32), np.int32), starts


def _call_x86(builder: Any, name: str, result: Any, *values: Any) -> Any:
    prototype = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, f"llvm.x86.{name}"), values)


def _emit_pairs(builder: Any, pairs: Any, codes: Any, weights: Any) -> Any:
    shorts = ir.VectorType(_SHORT, 2 * _REGISTER)

    def halves(words: Any) -> tuple[Any, Any]:
        """The low and the high byte of each 16-bit lane, with their signs."""
        both, eight = builder.bitcast(words, shorts), shorts([8] * shorts.count)
        return builder.ashr(builder.shl(both, eight), eight), builder.ashr(both, eight)

    if "avx2" in _FEATURES:
        operands = (builder.bitcast(words, ir.VectorType(_BYTE, 4 * _REGISTER)) for words in (codes, weights))
        products = _call_x86(builder, "avx512.pmaddubs.w.512" if _WIDE else "avx2.pmadd.ub.sw", shorts, *operands)
    else:
        products = builder.add(*map(builder.mul, halves(codes), halves(weights)))
    return builder.bitcast(builder.add(builder.bitcast(pairs, shorts), products), pairs.type)


def _emit_halves(builder: Any, sums: Any, pairs: Any) -> Any:
    if "avx2" in _FEATURES:
        shorts, name = ir.VectorType(_SHORT, 2 * _REGISTER), "avx512.pmaddw.d.512" if _WIDE else "avx2.pmadd.wd"
        ones = shorts([1] * shorts.count)
        return builder.add(sums, _call_x86(builder, name, sums.type, builder.bitcast(pairs, shorts), ones))
    sixteen = sums.type([16] * _REGISTER)
    low, high = builder.ashr(builder.shl(pairs, sixteen), sixteen), builder.ashr(pairs, sixteen)
    return builder.add(sums, builder.add(low, high))


def _emit_dots(builder: Any, sums: Any, codes: Any, weights: Any) -> Any:
    if _HAS_DOTS:
        return _call_x86(builder, f"avx512.vpdpbusd.{32 * _REGISTER}", sums.type, sums, codes, weights)
    return _emit_halves(builder, sums, _emit_pairs(builder, sums.type(None), codes, weights))


def _on_panel(emit_register: Callable[..., Any], *arguments: Any) -> Any:
    """Define an intrinsic on `PANEL` lanes, one register at a time."""

    def emit(builder: Any, *vectors: Any) -> Any:
        parts = []
        for first in range(0, PANEL, _REGISTER):
            registers = (shuffle(builder, vector, vector, range(first, first + _REGISTER)) for vector in vectors)
            parts.append(emit_register(builder, *registers))
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [shuffle(builder, low, high, range(2 * low.type.count)) for low, high in pairs]
        return parts[0]

    return operation(arguments[0], arguments, emit, like=arguments[0])


@intrinsic
def _add_dots(_: Any, sums: Any, codes: Any, weights: Any) -> Any:
    """Add to each lane of `sums` the dot product of the four bytes of `codes` with that lane's four weights."""
    return _on_panel(_emit_dots, sums, codes, weights)


@intrinsic
def _add_pairs(_: Any, pairs: Any, codes: Any, weights: Any) -> Any:
    """Add two of those four products to each 16-bit half of a lane, wrapping around."""
    return _on_panel(_emit_pairs, pairs, codes, weights)


@intrinsic
def _add_halves(_: Any, sums: Any, pairs: Any) -> Any:
    """Add both signed halves of each lane of `pairs` to `sums`."""
    return _on_panel(_emit_halves, sums, pairs)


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
def _add_group(sums: Vector, layers: Layers, group: int, rows: Rows, row: int, word: int) -> Vector:
    pairs = load_lanes(layers.offsets, (group, 0), PANEL)
    for place in range(_GROUP):
        panel = load_lanes(layers.weights, (group * _GROUP + place) * PANEL, PANEL)
        pairs = _add_pairs(pairs, rows.words[np.uint64(row), np.uint64(word + place)], panel)
    return _add_halves(sums, pairs)


@step
def _multiply_tile(layers: Layers, first_word: int, n_words: int, column: int, rows: Rows, row: int) -> None:
    first = second = third = fourth = load_lanes(layers.starts, column, PANEL)
    span = n_words if _HAS_DOTS else _GROUP
    for start in range(0, n_words, span):
        group = (first_word // PANEL + start) // _GROUP
        if not _HAS_DOTS and layers.fits[np.uint64(group)]:
            first = _add_group(first, layers, group, rows, row, start)
            second = _add_group(second, layers, group, rows, row + 1, start)
            third = _add_group(third, layers, group, rows, row + 2, start)
            fourth = _add_group(fourth, layers, group, rows, row + 3, start)
            continue
        for word in range(np.uint64(start), np.uint64(start + span)):
            panel = load_lanes(layers.weights, first_word + np.int64(word) * PANEL, PANEL)
            first = _add_dots(first, rows.words[np.uint64(row), word], panel)
            second = _add_dots(second, rows.words[np.uint64(row + 1), word], panel)
            third = _add_dots(third, rows.words[np.uint64(row + 2), word], panel)
            fourth = _add_dots(fourth, rows.words[np.uint64(row + 3), word], panel)
    store(rows.dots, (row, 0), first)
    store(rows.dots, (row + 1, 0), second)
    store(rows.dots, (row + 2, 0), third)
    store(rows.dots, (row + 3, 0), fourth)


@routine
def multiply(
    layers: Layers, layer: int, rows: Rows, n_rows: int, out: np.ndarray, first_out: int, weight: float, add: bool
) -> None:
    """Write `weight` times a layer's outputs for the first `n_rows` rows to `out[first_out:]`, or add them to it."""
    first_word, first_column = layers.table[layer, 0], layers.table[layer, 1]
    n_words, n_outputs = layers.table[layer, 2] // 4, layers.table[layer, 3]
    for panel in range(0, n_outputs, PANEL):
        for top in range(0, n_rows, TILE_ROWS):
            _multiply_tile(layers, first_word + panel * n_words, n_words, first_column + panel, rows, top)
        for output in range(panel, min(panel + PANEL, n_outputs), LANES):
            column = first_column + output
            scales, sums, biases = load(layers.scales, column), load(layers.sums, column), load(layers.biases, column)
            for row in range(np.uint64(n_rows)):
                lowest, unit, place = rows.ranges[row, 0], rows.ranges[row, 1], (first_out + np.int64(row), output)
                dots = convert(load(rows.dots, (row, output - panel)), np.float32)
                values = fma(dots * unit, scales, fma(sums, lowest, biases)) * weight
                store(out, place, values + load(out, place) if add else values)


@kernel
def apply_last_layer(layers: Layers, inputs: np.ndarray, rows: Rows, out: np.ndarray, weight: float, add: bool) -> None:
    """Write `weight` times the last layer's outputs for each row of `inputs` to `out`, or add them to it."""
    capacity = len(rows.codes)
    for first in range(0, len(inputs), capacity):
        n_rows = min(capacity, len(inputs) - first)
        for row in range(n_rows):
            quantise_row(inputs, first + row, (1, 0, inputs.shape[1]), rows, row)
        multiply(layers, len(layers.table) - 1, rows, n_rows, out, first, weight, add)
