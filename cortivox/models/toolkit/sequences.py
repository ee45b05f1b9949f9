"""A user's data as one array: sequences are laid end to end, and the columns of data frames are noted by name."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cortivox.errors import InputError
from cortivox.models.toolkit.checks import as_floats

Columns = tuple[str, ...]


class Sequences(NamedTuple):
    """Frames that are still to be checked."""

    values: Any
    lengths: ArrayLike | None
    columns: Columns | None


def join_sequences(X: Any, lengths: ArrayLike | None, symbolic: bool, gaps: bool = False) -> Sequences:
    """Read an array, a data frame, or a list of either. A `symbolic` frame is a lone number; `gaps` allows masks."""
    if not _is_several(X, symbolic):
        return Sequences(_unmasked(X, gaps), lengths, _columns(X))
    if lengths is not None:
        raise InputError("lengths is given, expected none: X is already a list of sequences")
    parts, columns = [], None
    for number, sequence in enumerate(X):
        check_columns(f"X[{number}]", _columns(sequence), columns)
        columns = columns or _columns(sequence)
        part = as_floats(f"X[{number}]", _unmasked(sequence, gaps))
        parts.append(part[:, None] if symbolic and part.ndim == 1 else part)
        if not part.size or parts[-1].ndim != 2 or parts[-1].shape[1] != parts[0].shape[1]:
            raise InputError(f"X[{number}] has shape {part.shape}, expected a frame or more, as wide as those of X[0]")
    return Sequences(np.concatenate(parts), [len(part) for part in parts], columns)


def check_columns(name: str, found: Columns | None, expected: Columns | None) -> None:
    """Refuse columns with other names, or in another order. Data without names go by position."""
    if found is not None and expected is not None and found != expected:
        raise InputError(f"{name} has the columns {list(found)!r:.200}, expected {list(expected)!r:.200} in that order")


def _is_several(X: Any, symbolic: bool) -> bool:
    if isinstance(X, np.ndarray):
        return X.ndim == 3 and len(X) > 0
    if not isinstance(X, list | tuple) or not X or not _is_sized(X[0]):
        return False
    if symbolic:  # [[0], [1]] is a column of symbols
        return any(_is_sized(item) and len(item) != 1 for item in X) or _is_table(X[0])
    return _is_table(X[0])


def _is_sized(item: Any) -> bool:
    return isinstance(item, list | tuple) or getattr(item, "ndim", 0) > 0 or hasattr(item, "columns")


def _is_table(item: Any) -> bool:
    return bool(item) and _is_sized(item[0]) if isinstance(item, list | tuple) else len(np.shape(item)) > 1


def _columns(X: Any) -> Columns | None:
    return tuple(map(str, X.columns)) if hasattr(X, "columns") else None


def _unmasked(X: Any, gaps: bool) -> Any:
    """Turn NumPy's masks and pandas's NA into NaN."""
    if gaps and hasattr(X, "recordmask"):
        return np.where(np.ma.getmaskarray(X), np.nan, X.data)
    return np.where(X.isna(), np.nan, X.fillna(0)) if gaps and hasattr(X, "isna") else X
