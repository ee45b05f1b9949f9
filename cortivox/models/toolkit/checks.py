"""Conversions and checks of what users pass in. An error gives the place, the value found and the value expected."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cortivox.errors import InputError
from cortivox.kernels.hmm.emissions import are_within

TOLERANCE = 1e-4  # how far from 1 probabilities may sum: single precision and printed tables pass
MOST_TABLE_ENTRIES = 1 << 27  # of a table that training has to create
MISSING_SYMBOL = -1
_LARGEST_VALUE = 1e100  # beyond this, sums of squares overflow
_GAPS_HINT = "; with missing='ignore', NaN marks a missing value"


def as_floats(name: str, values: Any, dtype: DTypeLike = np.float64) -> np.ndarray:
    """Return real numbers in the one array flavour that kernels are compiled for, copying only if needed."""
    try:
        array = np.asarray(values)
        if array.dtype == object:  # as from a data frame with columns of several types
            array = np.array(array.tolist())
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not a rectangular array of numbers: {error}") from error
    if array is not values and hasattr(values, "recordmask") and np.ma.is_masked(values):
        raise InputError(f"{name} has {np.ma.count_masked(values)} masked values, expected none")
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name} holds values of type {array.dtype}, expected real numbers")
    return array if array.dtype == dtype and array.flags.carray else np.array(array, dtype, order="C")


def check_shape(name: str, array: Any, shape: tuple[int, ...]) -> Any:
    """Return `array` if it has this shape."""
    if array.shape != shape:
        raise InputError(f"{name} has shape {array.shape}, expected {shape}")
    return array


def refuse_first(name: str, values: np.ndarray, wrong: np.ndarray, expected: str, verb: str = "is") -> None:
    """Raise an error that shows the first of `values` marked as wrong, if there is one."""
    if wrong.any():
        index = np.unravel_index(wrong.argmax(), wrong.shape)
        place = f"[{', '.join(map(str, index))}]" if index else ""
        raise InputError(f"{name}{place} {verb} {values[index]:.8g}, expected {expected}")


def check_distributions(name: str, values: np.ndarray) -> None:
    """Require probabilities that sum to 1 along the last axis."""
    refuse_first(name, values, ~(values >= 0), "a probability from 0 to 1")
    sums = values.sum(axis=-1)
    refuse_first(name, sums, ~(abs(sums - 1) <= TOLERANCE), "1", verb="sums to")


def check_count(name: str, value: Any, least: int = 1) -> int:
    """Return `value` if it is a whole number of at least `least`."""
    if not isinstance(value, int | Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}, expected a whole number of at least {least}")
    return int(value)


def check_choice(name: str, value: Any, choices: tuple[str, ...], others: str = "") -> str:
    """Return `value` if it is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is {value!r:.60}, expected one of {', '.join(map(repr, choices))}{others}")
    return value


def check_finite(name: str, values: np.ndarray, gaps: bool = False, hint: str = "") -> None:
    """Require numbers that can be squared and summed or, with `gaps`, NaN."""
    if are_within(values.ravel(), _LARGEST_VALUE):
        return
    wrong = abs(values) >= _LARGEST_VALUE if gaps else ~(abs(values) < _LARGEST_VALUE)
    refuse_first(name, values, wrong, f"a finite number within ±{_LARGEST_VALUE:g}{hint}")


def as_frames(values: Any, n_features: int | None, gaps: bool) -> np.ndarray:
    """Return finite observations (T, D) in float64. With `gaps` they may hold NaN."""
    frames = as_floats("X", values)
    if frames.ndim != 2 or not frames.size or n_features not in (None, frames.shape[1]):
        expected = f"(n_frames, {n_features or 'n_features'})"
        hint = "; for a single feature, use X.reshape(-1, 1)" if frames.ndim == 1 and frames.size else ""
        raise InputError(f"X has shape {frames.shape}, expected {expected} with at least one frame{hint}")
    check_finite("X", frames, gaps, "" if gaps else _GAPS_HINT)
    return frames


def as_symbols(values: Any, n_symbols: int, gaps: bool = False) -> np.ndarray:
    """Return observations (T,) or (T, 1) as int64 (T,), each below `n_symbols`. With `gaps`, NaN is MISSING_SYMBOL."""
    integral = isinstance(values, np.ndarray) and np.can_cast(values.dtype, np.int64)
    symbols = as_floats("X", values, np.int64 if integral else np.float64)
    if not symbols.size or symbols.ndim == 0 or symbols.shape[1:] not in ((), (1,)):
        raise InputError(f"X has shape {symbols.shape}, expected (n_frames,) or (n_frames, 1) with at least one frame")
    if not integral or symbols.min() < 0 or symbols.max() >= n_symbols:
        missing = np.isnan(symbols) & gaps
        wrong = ~((symbols >= 0) & (symbols < n_symbols) & (symbols == np.floor(symbols)) | missing)
        refuse_first("X", symbols, wrong, f"a whole number from 0 to {n_symbols - 1}")
        symbols = np.where(missing, MISSING_SYMBOL, symbols)
    return symbols.astype(np.int64, copy=False).ravel()
