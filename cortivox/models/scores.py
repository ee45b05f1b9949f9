"""Rows of scores that come from outside."""

from typing import Any

import numpy as np

from cortivox.errors import InputError


def as_array(scores: Any) -> np.ndarray:
    """Return anything that converts to an array of real numbers as one, a PyTorch tensor of any kind included."""
    if hasattr(scores, "detach"):
        scores = scores.detach().cpu()
        scores = scores if scores.element_size() >= 4 else scores.float()
    try:
        array = np.asarray(scores)
    except (TypeError, ValueError):
        array = np.asarray(None)
    if array.dtype.kind not in "fiu":
        raise InputError(f"expected scores as an array of numbers, (frames, columns); found a {type(scores).__name__}")
    return array


def as_rows(scores: Any, width: int) -> np.ndarray:
    """Return scores as (T, width), without copying them. A batch of one will do."""
    rows = as_array(scores)
    if rows.ndim == 3 and len(rows) == 1:
        rows = rows[0]
    if rows.shape == (0,):
        return rows.reshape(0, width)
    if rows.ndim != 2 or rows.shape[1] != width:
        hint = "; transpose them" if rows.ndim == 2 and len(rows) == width else ""
        raise InputError(f"the scores have shape {rows.shape}, but the model's width needs (frames, {width}){hint}")
    return rows


def checked_scores(scores: Any, width: int, dtype: type = np.float32, first_frame: int = 0) -> np.ndarray:
    """Return logits, log-probabilities or probabilities as C-contiguous logs, (T, width), each row with a finite best.

    >>> checked_scores([[0.0, 1.0]], 2).tolist()
    [[-inf, 0.0]]
    """
    with np.errstate(over="ignore", divide="ignore"):
        rows: np.ndarray = np.ascontiguousarray(as_rows(scores, width), dtype)
        least, most = rows.min(initial=np.inf), rows.max(initial=-np.inf)
        if not -np.inf < least <= most < np.inf:
            _refuse_undefined(rows, first_frame)
        are_probabilities = 0 <= least <= most <= 1 and np.allclose(rows.sum(axis=1), 1, atol=0.01)
        return np.log(rows) if are_probabilities else rows


def _refuse_undefined(rows: np.ndarray, first_frame: int) -> None:
    best = rows.max(axis=1)
    for frame in np.flatnonzero(~np.isfinite(best))[:1]:
        fault = "NaN" if np.isnan(best[frame]) else "+inf" if best[frame] > 0 else "nothing but -inf"
        raise InputError(f"the scores hold {fault} in frame {first_frame + frame}")
