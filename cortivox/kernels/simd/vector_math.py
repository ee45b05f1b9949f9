"""Exponentials and logarithms of vectors: exponent bits and a short polynomial."""

import math
from typing import Any

import numpy as np
from numba.extending import overload

from cortivox.kernels.jit import step
from cortivox.kernels.simd.vectors import (
    Vector,
    convert,
    fma,
    maximum,
    minimum,
    nearest,
    reinterpret,
    splat_like,
    where,
)

# `exp` gives zero below these, which keeps denormals out of the recursions.
FLUSH_BELOW_64, FLUSH_BELOW_32 = -600.0, -69.0

_MANTISSA_BITS_32 = 23
_ROOT_HALF_BITS_32 = int(np.float32(math.sqrt(0.5)).view(np.int32))
_ROUNDER_32 = 1.5 * 2**_MANTISSA_BITS_32  # adding it leaves the nearest whole number in the low bits
_MANTISSA_BITS_64 = 52
_ROUNDER_64 = 2.0**52 + 1023  # adding it leaves a rounded, biased exponent in the low bits
_LOG_2_HIGH, _LOG_2_LOW = 0.693145751953125, 1.4286068203094173e-06
_ROOT_HALF_BITS_64 = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_LOG_SERIES = tuple(2 / power for power in range(19, 0, -2))
_LOG_2 = math.log(2)


@step
def exp32(values: Vector) -> Vector:
    """Return e to the power of values below 88. The result is at least exp(-87), so never denormal."""
    values = maximum(values, -87.0)
    octaves = nearest(values * (1 / _LOG_2))
    rest = fma(octaves, -_LOG_2, values)
    series = fma(fma(fma(rest, 1 / 720, 1 / 120), rest, 1 / 24), rest, 1 / 6)
    series = fma(fma(fma(series, rest, 1 / 2), rest, 1.0), rest, 1.0)
    return reinterpret(reinterpret(series, np.int32) + (convert(octaves, np.int32) << _MANTISSA_BITS_32), np.float32)


@step
def rough_exp2(values: Vector) -> Vector:
    """Return 2 to the power of values between -126 and 127, to one part in 10,000."""
    rounded = values + _ROUNDER_32
    rest = values - (rounded - _ROUNDER_32)
    series = fma(fma(fma(rest, 0.05517166, 0.24261113), rest, 0.69326099), rest, 0.99992807)
    octaves = reinterpret(rounded, np.int32) << _MANTISSA_BITS_32
    return reinterpret(reinterpret(series, np.int32) + octaves, np.float32)


@step
def times_sigmoid(values: Vector, gates: Vector) -> Vector:
    """Return each value times the logistic function of its gate, to one part in 10,000."""
    return values / (rough_exp2(minimum(maximum(gates * (-1 / _LOG_2), -100.0), 100.0)) + 1.0)


@step
def log32(values: Vector) -> Vector:
    """Return the logarithm of positive, normal values. Zero and NaN give finite nonsense: floor them first."""
    bits = reinterpret(values, np.int32)
    octaves = (bits - _ROOT_HALF_BITS_32) >> _MANTISSA_BITS_32
    mantissa = reinterpret(bits - (octaves << _MANTISSA_BITS_32), np.float32)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    series = fma(fma(fma(square, 2 / 7, 2 / 5), square, 2 / 3), square, 2.0)
    return fma(convert(octaves, np.float32), _LOG_2, series * ratio)


@step
def _polynomial(coefficients: tuple[float, ...], values: Vector) -> Vector:
    """Evaluate an even number of coefficients, highest power first, as two chains that run side by side."""
    squares, odd, even = values * values, splat_like(values, coefficients[0]), splat_like(values, coefficients[1])
    for place in range(2, len(coefficients), 2):
        odd, even = fma(odd, squares, coefficients[place]), fma(even, squares, coefficients[place + 1])
    return fma(odd, values, even)


@step
def _exp64(values: Vector) -> Vector:
    rounded = fma(values, 1 / _LOG_2, _ROUNDER_64)
    octaves = rounded - _ROUNDER_64
    rest = fma(octaves, -_LOG_2_LOW, fma(octaves, -_LOG_2_HIGH, values))
    return _polynomial(_EXP_SERIES, rest) * reinterpret(reinterpret(rounded, np.int64) << _MANTISSA_BITS_64, np.float64)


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
    octaves = (bits - _ROOT_HALF_BITS_64) >> _MANTISSA_BITS_64
    mantissa = reinterpret(bits - (octaves << _MANTISSA_BITS_64), np.float64)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return fma(convert(octaves, np.float64), _LOG_2, _polynomial(_LOG_SERIES, ratio * ratio) * ratio)
