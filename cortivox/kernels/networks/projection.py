"""The dense layers of large networks, whose inputs are rotated before they are quantised.

A few channels of such networks are far larger than the rest, and would take up the whole range of the codes. A
Walsh-Hadamard transform spreads them over all channels, and the weights hold its inverse, so no calibration is needed
(Ashkboos and others, "QuaRot", 2024).

    row -> norm or swish -> gain and shift of each input -> rotation -> 7-bit codes -> integer product
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from cortivox.kernels.jit import kernel, routine, step
from cortivox.kernels.networks.dense import (
    NORM_FLOOR,
    Layers,
    Rows,
    load_wide,
    matrix_of,
    multiply_matrix,
    prepare_row,
    set_range,
    store_codes,
)
from cortivox.kernels.simd.prefetch import prefetch
from cortivox.kernels.simd.vector_math import times_sigmoid
from cortivox.kernels.simd.vectors import (
    LANES,
    WIDEST,
    Vector,
    call_llvm,
    fma,
    load,
    maximum,
    minimum,
    operation,
    shuffle,
    splat_like,
    store,
    total,
)

AS_IS, NORMALISED, SWISHED = range(3)  # what a layer does to its input first
LONGEST_ROTATION = 1024  # longer rows are rotated in parts, as are those whose length is no power of two


class Projections(NamedTuple):
    """Dense layers with what happens to their inputs. All arrays are read-only."""

    layers: Layers
    inputs: np.ndarray  # (n_layers, 2) int64: the treatment, and the first row of `gains`
    gains: np.ndarray  # (n_inputs / WIDEST, 2, WIDEST) float32: the gains of some inputs, and then their shifts


class Room(NamedTuple):
    """What one thread needs to apply them."""

    rows: Rows
    rotated: np.ndarray  # (n_inputs,) float32


def rotation_length(n_inputs: int) -> int:
    """Return how many adjacent inputs are rotated together. The rotation multiplies squared lengths by as much."""
    return math.gcd(n_inputs, LONGEST_ROTATION)


@intrinsic
def _rotate_lanes(_: Any, vector: Any) -> Any:
    """Apply the stages of the transform that lie within one register."""

    def emit(builder: Any, value: Any) -> Any:
        for span in (1 << stage for stage in range(vector.count.bit_length() - 1)):
            signs = value.type([-1.0 if place & span else 1.0 for place in range(vector.count)])
            partners = shuffle(builder, value, value, (place ^ span for place in range(vector.count)))
            value = call_llvm(builder, "fmuladd", value, signs, partners)
        return value

    return operation(vector, (vector,), emit)


@step
def _rotated_four(values: np.ndarray, first: int, span: int) -> tuple[Vector, Vector, Vector, Vector]:
    a, b = load(values, first), load(values, first + span)
    c, d = load(values, first + 2 * span), load(values, first + 3 * span)
    a, b, c, d = a + b, a - b, c + d, c - d
    return a + c, b + d, a - c, b - d


@step
def _store_sum_and_difference(values: np.ndarray, first: int, span: int, a: Vector, b: Vector) -> tuple[Vector, Vector]:
    """Store one butterfly, and return the smaller and the larger of its results."""
    a, b = a + b, a - b
    store(values, first, a)
    store(values, first + span, b)
    return minimum(a, b), maximum(a, b)


@step
def _three_stages(values: np.ndarray, n_values: int, span: int) -> tuple[Vector, Vector]:
    low = high = splat_like(load(values, 0), 0.0)
    for group in range(n_values // (8 * span)):
        for first in range(8 * span * group, 8 * span * group + span, LANES):
            near, far = _rotated_four(values, first, span), _rotated_four(values, first + 4 * span, span)
            a = _store_sum_and_difference(values, first, 4 * span, near[0], far[0])
            b = _store_sum_and_difference(values, first + span, 4 * span, near[1], far[1])
            c = _store_sum_and_difference(values, first + 2 * span, 4 * span, near[2], far[2])
            d = _store_sum_and_difference(values, first + 3 * span, 4 * span, near[3], far[3])
            low = minimum(low, minimum(minimum(a[0], b[0]), minimum(c[0], d[0])))
            high = maximum(high, maximum(maximum(a[1], b[1]), maximum(c[1], d[1])))
    return low, high


@step
def _rotate_registers(values: np.ndarray, n_values: int) -> tuple[Vector, Vector]:
    """Apply the stages between registers, and return bounds of the results that include zero."""
    span, length = LANES, min(n_values & -n_values, LONGEST_ROTATION)
    low = high = zero = splat_like(load(values, 0), 0.0)
    while (length // span) & 0o1111 == 0:  # until a power of eight is left
        low = high = zero
        for group in range(n_values // (2 * span)):
            for first in range(2 * span * group, 2 * span * group + span, LANES):
                pair = _store_sum_and_difference(values, first, span, load(values, first), load(values, first + span))
                low, high = minimum(low, pair[0]), maximum(high, pair[1])
        span *= 2
    while 8 * span < length:
        _three_stages(values, n_values, span)  # without its bounds, which the compiler then leaves out
        span *= 8
    return _three_stages(values, n_values, span) if span < length else (low, high)


@kernel
def rotate_rows(matrix: np.ndarray) -> None:
    """Rotate each row in place, as the inputs of a layer are. Its length is a multiple of 64."""
    for row in range(len(matrix)):
        for place in range(0, matrix.shape[1], LANES):
            store(matrix, (row, place), _rotate_lanes(load(matrix, (row, place))))
        _rotate_registers(matrix[row], matrix.shape[1])


@step
def standardiser(source: np.ndarray, row: int, width: int) -> tuple[np.float32, np.float32]:
    """Return the factor and the addend that give a row a mean of zero and a variance of one."""
    sums = other_sums = squares = other_squares = splat_like(load_wide(source, (row, 0)), 0.0)
    for place in range(0, width, 2 * WIDEST):
        values, others = load_wide(source, (row, place)), load_wide(source, (row, place + WIDEST))
        sums, other_sums = sums + values, other_sums + others
        squares, other_squares = fma(values, values, squares), fma(others, others, other_squares)
    mean = total(sums + other_sums) / width
    factor = 1 / np.sqrt(max(total(squares + other_squares) / width - mean * mean, 0.0) + NORM_FLOOR)
    return np.float32(factor), np.float32(-mean * factor)


@step
def _quantise_input(network: Projections, layer: int, source: np.ndarray, first: int, room: Room, row: int) -> None:
    treatment, first_gain, n_inputs = network.inputs[layer, 0], network.inputs[layer, 1], network.layers.table[layer, 2]
    factor, addend = np.float32(1), np.float32(0)
    if treatment == NORMALISED:
        factor, addend = standardiser(source, first, n_inputs)
    for place in range(0, n_inputs, WIDEST):
        prefetch(source, (first + 1) * source.shape[1] + place)
        for part in range(0, WIDEST, LANES):
            values = load(source, (first, place + part))
            values = times_sigmoid(values, values) if treatment == SWISHED else fma(values, factor, addend)
            gains = load(network.gains, (first_gain, 0, 2 * place + part))
            shifts = load(network.gains, (first_gain, 1, 2 * place + part))
            store(room.rotated, place + part, _rotate_lanes(fma(values, gains, shifts)))
    low, high = _rotate_registers(room.rotated, n_inputs)
    lowest, unit = set_range(room.rows, row, low, high)
    for place in range(0, n_inputs, WIDEST):
        store_codes(room.rows, row, place, load_wide(room.rotated, place), lowest, unit)
    prepare_row(network.layers, room.rows, row, n_inputs)


Block = tuple[np.ndarray, int]  # an array, and its first row to use


@routine
def project(network: Projections, layer: int, source: Block, target: Block, n_rows: int, room: Room, add: bool) -> None:
    """Write a layer's outputs for some rows, no more than the room holds, to `target`, or add them to it."""
    for row in range(n_rows):
        _quantise_input(network, layer, source[0], source[1] + row, room, row)
    multiply_matrix(network.layers, matrix_of(network.layers, layer), room.rows, n_rows, target[0], target[1], 1.0, add)


@kernel
def project_all(network: Projections, layer: int, source: np.ndarray, target: np.ndarray, room: Room) -> None:
    """Write a layer's outputs for any number of rows."""
    capacity = len(room.rows.codes)
    for first in range(0, len(source), capacity):
        n_rows = min(capacity, len(source) - first)
        project(network, layer, (source, first), (target, first), n_rows, room, np.bool_(False))
