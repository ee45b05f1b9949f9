"""Vector operations of the HMM kernels: rows of any length, and exp and log in double precision."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from cortivox.kernels.jit import kernel, step
from cortivox.kernels.vector_math import exp32
from cortivox.kernels.vectors import (
    VECTOR_BYTES,
    Vector,
    VectorType,
    convert,
    fma,
    lanes_of,
    largest,
    maximum,
    operation,
    reinterpret,
    shuffle,
    splat,
    splat_like,
    total,
    where,
)

DOUBLE_LANES = VECTOR_BYTES // 8

# `exp` gives zero below these, which keeps denormals out of the recursions.
FLUSH_BELOW_64, FLUSH_BELOW_32 = -600.0, -69.0

_MANTISSA_BITS = 52
_ROUNDER = 2.0**52 + 1023  # adding it leaves a rounded, biased exponent in the low bits
_LOG_2_HIGH, _LOG_2_LOW = 0.693145751953125, 1.4286068203094173e-06
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_LOG_SERIES = tuple(2 / power for power in range(19, 0, -2))
_INT32 = ir.IntType(32)


@intrinsic
def as_vector(_: Any, values: Any) -> Any:
    """Return a tuple's numbers as a vector of exactly that length."""

    def emit(builder: Any, packed: Any) -> Any:
        vector = ir.Constant(ir.VectorType(packed.type.element, values.count), ir.Undefined)
        for place, value in enumerate(cgutils.unpack_tuple(builder, packed)):
            vector = builder.insert_element(vector, value, _INT32(place))
        return vector

    return operation(VectorType(values.dtype, values.count), (values,), emit)


def _row_part(context: Any, builder: Any, call: Any, values: Any, vector: Any) -> tuple[Any, Any]:
    """Emit the address of `array[row, column]` and the mask of the lanes from there that lie within the row."""
    kind, array = call.args[0], context.make_array(call.args[0])(context, builder, values[0])
    row, column = (context.cast(builder, values[axis], call.args[axis], types.intp) for axis in (1, 2))
    address = cgutils.get_item_pointer(context, builder, kind, array, [row, column], boundscheck=config.BOUNDSCHECK)
    places = ir.Constant(ir.VectorType(_INT32, vector.count), list(range(vector.count)))
    left = builder.trunc(builder.sub(builder.extract_value(array.shape, 1), column), _INT32)
    limits = shuffle(builder, builder.insert_element(places, left, _INT32(0)), places, [0] * vector.count)
    pointer = builder.bitcast(address, context.get_value_type(vector).as_pointer())
    return pointer, builder.icmp_signed("<", places, limits)


def _call_masked(builder: Any, action: str, vector: Any, result: Any, *values: Any) -> Any:
    prototype = ir.FunctionType(result, [value.type for value in values])
    name = f"llvm.masked.{action}.v{vector.count}f{vector.dtype.bitwidth}.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), values)


@intrinsic
def load_part(_: Any, array: Any, row: Any, column: Any, filler: Any) -> Any:
    """Load floats from `array[row, column]` on; lanes past the end of the row come from the vector `filler`."""

    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        address, mask = _row_part(context, builder, call, values, filler)
        return _call_masked(builder, "load", filler, values[3].type, address, _INT32(1), mask, values[3])

    return (filler(array, row, column, filler), generate) if filler.dtype == array.dtype else None


@intrinsic
def store_part(_: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    """Store floats from `array[row, column]` on, dropping the lanes past the end of the row."""

    def generate(context: Any, builder: Any, call: Any, values: Any) -> None:
        address, mask = _row_part(context, builder, call, values, vector)
        _call_masked(builder, "store", vector, ir.VoidType(), values[3], address, _INT32(1), mask)

    return (types.none(array, row, column, vector), generate) if vector.dtype == array.dtype else None


@step
def filled(array: np.ndarray, value: float) -> Vector:
    """Return a register of the element type of `array`, filled with `value`."""
    return splat(array.dtype.type(value))


@step
def _polynomial(coefficients: tuple[float, ...], values: Vector) -> Vector:
    """Evaluate an even number of coefficients, highest power first, as two chains that run side by side."""
    squares, odd, even = values * values, splat_like(values, coefficients[0]), splat_like(values, coefficients[1])
    for place in range(2, len(coefficients), 2):
        odd, even = fma(odd, squares, coefficients[place]), fma(even, squares, coefficients[place + 1])
    return fma(odd, values, even)


@step
def _exp64(values: Vector) -> Vector:
    rounded = fma(values, 1 / math.log(2), _ROUNDER)
    octaves = rounded - _ROUNDER
    rest = fma(octaves, -_LOG_2_LOW, fma(octaves, -_LOG_2_HIGH, values))
    return _polynomial(_EXP_SERIES, rest) * reinterpret(reinterpret(rounded, np.int64) << _MANTISSA_BITS, np.float64)


def exp(values: Vector) -> Vector:
    """Return e to the power of values up to 0, in either precision. Very small results are 0, and NaN stays NaN."""
    raise TypeError("vectors exist only in compiled code")


@overload(exp, strict=False, jit_options={"forceinline": True, "fastmath": False, "_nrt": False})
def _choose_exp(values: Any) -> Any:
    power, limit = (_exp64, FLUSH_BELOW_64) if values.dtype.bitwidth == 64 else (exp32, FLUSH_BELOW_32)
    return lambda values: where(values >= limit, power(values), maximum(0.0, values))


@step
def log64(values: Vector) -> Vector:
    """Return the logarithm of positive, normal values. Zero gives a finite number."""
    bits = reinterpret(values, np.int64)
    octaves = (bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = reinterpret(bits - (octaves << _MANTISSA_BITS), np.float64)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return fma(convert(octaves, np.float64), math.log(2), _polynomial(_LOG_SERIES, ratio * ratio) * ratio)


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


@kernel
def softmax_rows(array: np.ndarray, log_totals: np.ndarray) -> None:
    """Apply `softmax_row` to every row."""
    for row in range(len(array)):
        log_totals[row] = softmax_row(array, row)
