"""Vectors with a lane for each of a few states, and square matrices of them, which stay in registers if they fit.

`states` is any tuple with an entry for each state. Its length is known at compile time, so loops over it unroll.
LLVM breaks the vectors of a loop into scalars unless they fit a register or have a power of two of lanes, so the vector
of a larger row is padded with zeros.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from cortivox.kernels.jit import step
from cortivox.kernels.simd.vectors import (
    DOUBLE_LANES,
    Vector,
    VectorType,
    call_llvm,
    load_lanes,
    mask_bits,
    operation,
    shuffle,
    store,
)

States = tuple[float, ...]
Square = tuple[Vector, ...]


def _width(n_states: int) -> int:
    return n_states if n_states <= DOUBLE_LANES else 1 << (n_states - 1).bit_length()


def _resized(builder: Any, vector: Any, kept: int, width: int) -> Any:
    """Emit the first `kept` lanes of a vector, followed by zeros up to `width`."""
    order = (place if place < kept else vector.type.count for place in range(width))
    return shuffle(builder, vector, ir.Constant(vector.type, None), order)


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


@intrinsic
def as_row(_: Any, vector: Any) -> Any:
    """Pad a vector that has exactly a lane for each state."""
    row = VectorType(vector.dtype, _width(vector.count))
    return operation(row, (vector,), lambda builder, value: _resized(builder, value, vector.count, row.count))


@intrinsic
def _unpadded(_: Any, row: Any, states: Any) -> Any:
    size = states.count
    return operation(VectorType(row.dtype, size), (row, states), lambda b, value, _: _resized(b, value, size, size))


@step
def load_states(array: np.ndarray, index: Any, states: States) -> Vector:
    """Load an element for each state, from `index` on."""
    return as_row(load_lanes(array, index, len(states)))


@step
def load_row(array: np.ndarray, row: int, states: States) -> Vector:
    """Load a row of an array that has a column for each state."""
    return load_states(array, (row, 0), states)


@step
def store_row(array: np.ndarray, row: int, vector: Vector, states: States) -> None:
    """Store a row of such an array."""
    store(array, (row, 0), _unpadded(vector, states))


@step
def state_bits(mask: Vector, states: States) -> int:
    """Return the outcome of a comparison as a bit for each state."""
    return mask_bits(mask) & ((1 << len(states)) - 1)


def _over_states(row: Any, states: Any, combine: Callable[..., Any], padding: Callable[[int], int]) -> Any:
    """Define a reduction by halves. `padding(place)` is the lane that stands in a place past the last state."""

    def emit(builder: Any, value: Any, _: Any) -> Any:
        order = (
            place if place < states.count else padding(place) for place in range(1 << (row.count - 1).bit_length())
        )
        value = shuffle(builder, value, ir.Constant(value.type, None), order)
        while (half := value.type.count // 2) > 0:
            value = combine(builder, *(shuffle(builder, value, value, range(at, at + half)) for at in (0, half)))
        return builder.extract_element(value, ir.IntType(32)(0))

    return operation(row.dtype, (row, states), emit)


@intrinsic
def sum_lanes(_: Any, row: Any, states: Any) -> Any:
    """Return the sum over states; unlike `total`, for any number of lanes."""
    return _over_states(row, states, ir.IRBuilder.fadd, lambda _: row.count)


@intrinsic
def largest_lane(_: Any, row: Any, states: Any) -> Any:
    """Return the largest value of a state."""
    return _over_states(row, states, _larger, lambda _: states.count - 1)


def _sources(term: int, n_states: int) -> list[int]:
    """Return, for each state, the state whose value one term of `times` carries to it.

    Within one register the terms are diagonals, because a rotation is a single shuffle. Beyond that they are rows.
    """
    return [(state + term) % n_states if n_states <= DOUBLE_LANES else term for state in range(_width(n_states))]


@intrinsic
def load_square(_: Any, matrix: Any, states: Any) -> Any:
    """Load the rows of an (N, N) array, where N is the length of the tuple `states`."""
    size = states.count
    square = types.UniTuple(VectorType(matrix.dtype, _width(size)), size)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data = context.make_array(matrix)(context, builder, values[0]).data
        pointer = context.get_value_type(VectorType(matrix.dtype, size)).as_pointer()
        starts = (cgutils.gep(builder, data, state * size) for state in range(size))
        rows = (builder.load(builder.bitcast(start, pointer), align=1) for start in starts)
        return cgutils.pack_array(builder, [_resized(builder, row, size, _width(size)) for row in rows])

    return (square(matrix, states), generate) if matrix.layout == "C" else None


@intrinsic
def as_terms(_: Any, square: Any) -> Any:
    """Arrange the rows of a matrix as `times` takes them."""
    size = square.count

    def emit(builder: Any, packed: Any) -> Any:
        rows, terms = cgutils.unpack_tuple(builder, packed), []
        for term in range(size):
            entries, sources = rows[0], _sources(term, size)
            for row in set(sources):
                order = [state + len(sources) * (source == row) for state, source in enumerate(sources)]
                entries = shuffle(builder, entries, rows[row], order)
            terms.append(entries)
        return cgutils.pack_array(builder, terms)

    return operation(square, (square,), emit)


@intrinsic
def times(_: Any, vector: Any, terms: Any) -> Any:
    """Return `vector` times a matrix. Summing the terms as a tree shortens the wait from one frame to the next."""
    size = terms.count

    def emit(builder: Any, values: Any, packed: Any) -> Any:
        sums: list[Any] = []
        for term, entries in enumerate(cgutils.unpack_tuple(builder, packed)):
            factors = shuffle(builder, values, values, _sources(term, size))
            if term % 2:
                sums[-1] = call_llvm(builder, "fmuladd", entries, factors, sums[-1])
            else:
                sums.append(builder.fmul(entries, factors))
        while len(sums) > 1:
            sums = [*sums[2:], builder.fadd(*sums[:2])]
        return sums[0]

    return operation(vector, (vector, terms), emit)


@intrinsic
def add_outer(_: Any, square: Any, left: Any, right: Any) -> Any:
    """Return the rows of `square` plus the outer product of two vectors."""

    def emit(builder: Any, packed: Any, column: Any, row: Any) -> Any:
        sums = [
            call_llvm(builder, "fmuladd", shuffle(builder, column, column, [state] * square.dtype.count), row, old)
            for state, old in enumerate(cgutils.unpack_tuple(builder, packed))
        ]
        return cgutils.pack_array(builder, sums)

    return operation(square, (square, left, right), emit)
