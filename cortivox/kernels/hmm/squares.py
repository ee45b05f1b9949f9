"""Vectors with a lane for each of a few states, and square matrices of them, which stay in registers if they fit.

`states` is any tuple with an entry for each state. Its length is known at compile time, so loops over it unroll.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from cortivox.kernels.jit import step
from cortivox.kernels.simd.vectors import (
    DOUBLE_LANES,
    Vector,
    VectorType,
    call_llvm,
    lane,
    load_lanes,
    operation,
    shuffle,
)

States = tuple[float, ...]
Square = tuple[Vector, ...]


@step
def load_row(array: np.ndarray, row: int, states: States) -> Vector:
    """Load a row of an array that has a column for each state."""
    return load_lanes(array, (row, 0), len(states))


@step
def sum_lanes(vector: Vector, states: States) -> float:
    """Return the sum over states; unlike `total`, for any number of lanes."""
    result = lane(vector, 0)
    for state in range(1, len(states)):
        result += lane(vector, state)
    return result


def _width(n_states: int) -> int:
    """Return the lanes of a row. LLVM breaks a loop's vectors into scalars unless they fit a register or fill them."""
    return n_states if n_states <= DOUBLE_LANES else 1 << (n_states - 1).bit_length()


def _resized(builder: Any, vector: Any, width: int) -> Any:
    """Emit the first lanes of a vector, repeating the last one if there are too few."""
    return shuffle(builder, vector, vector, (min(place, vector.type.count - 1) for place in range(width)))


def _sources(term: int, n_states: int) -> list[int]:
    """Return, for each state, the state whose value one term of `times` carries to it.

    Within one register the terms are diagonals, because a rotation is a single shuffle. Beyond that they are rows.
    """
    return [(state + term) % n_states if n_states <= DOUBLE_LANES else term for state in range(_width(n_states))]


@intrinsic
def load_square(_: Any, matrix: Any, states: Any) -> Any:
    """Load the rows of an (N, N) array, where N is the length of the tuple `states`."""
    square = types.UniTuple(VectorType(matrix.dtype, _width(states.count)), states.count)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data = context.make_array(matrix)(context, builder, values[0]).data
        pointer = context.get_value_type(VectorType(matrix.dtype, states.count)).as_pointer()
        starts = (cgutils.gep(builder, data, state * states.count) for state in range(states.count))
        rows = (builder.load(builder.bitcast(start, pointer), align=1) for start in starts)
        return cgutils.pack_array(builder, [_resized(builder, row, square.dtype.count) for row in rows])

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
        return _resized(builder, sums[0], size)

    return operation(vector, (vector, terms), emit)


@intrinsic
def add_outer(_: Any, square: Any, left: Any, right: Any) -> Any:
    """Return the rows of `square` plus the outer product of two vectors."""

    def emit(builder: Any, packed: Any, column: Any, row: Any) -> Any:
        row = _resized(builder, row, square.dtype.count)
        sums = [
            call_llvm(builder, "fmuladd", shuffle(builder, column, column, [state] * square.dtype.count), row, old)
            for state, old in enumerate(cgutils.unpack_tuple(builder, packed))
        ]
        return cgutils.pack_array(builder, sums)

    return operation(square, (square, left, right), emit)
