"""Exponentials and logarithms of float32 vectors: exponent bits and a short polynomial."""

import math

import numpy as np

from cortivox.kernels.jit import step
from cortivox.kernels.vectors import Vector, convert, fma, maximum, nearest, reinterpret

_MANTISSA_BITS = 23
_ROOT_HALF_BITS = int(np.float32(math.sqrt(0.5)).view(np.int32))
_ROUNDER = 1.5 * 2**_MANTISSA_BITS  # adding it leaves the nearest whole number in the low bits
_LOG_2 = math.log(2)


@step
def exp32(values: Vector) -> Vector:
    """Return e to the power of values below 88. The result is at least exp(-87), so never denormal."""
    values = maximum(values, -87.0)
    octaves = nearest(values * (1 / _LOG_2))
    rest = fma(octaves, -_LOG_2, values)
    series = fma(fma(fma(rest, 1 / 720, 1 / 120), rest, 1 / 24), rest, 1 / 6)
    series = fma(fma(fma(series, rest, 1 / 2), rest, 1.0), rest, 1.0)
    return reinterpret(reinterpret(series, np.int32) + (convert(octaves, np.int32) << _MANTISSA_BITS), np.float32)


@step
def rough_exp2(values: Vector) -> Vector:
    """Return 2 to the power of values between -126 and 127, to one part in 10,000."""
    rounded = values + _ROUNDER
    rest = values - (rounded - _ROUNDER)
    series = fma(fma(fma(rest, 0.05517166, 0.24261113), rest, 0.69326099), rest, 0.99992807)
    return reinterpret(reinterpret(series, np.int32) + (reinterpret(rounded, np.int32) << _MANTISSA_BITS), np.float32)


@step
def log32(values: Vector) -> Vector:
    """Return the logarithm of positive, normal values. Zero and NaN give finite nonsense: floor them first."""
    bits = reinterpret(values, np.int32)
    octaves = (bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = reinterpret(bits - (octaves << _MANTISSA_BITS), np.float32)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    series = fma(fma(fma(square, 2 / 7, 2 / 5), square, 2 / 3), square, 2.0)
    return fma(convert(octaves, np.float32), _LOG_2, series * ratio)
