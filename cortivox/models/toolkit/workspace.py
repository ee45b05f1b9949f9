"""Memory for the HMM kernels, and matrices in the layouts that they read."""

import math
from ctypes import addressof, c_char

import numpy as np
from numpy.typing import DTypeLike

from cortivox.kernels.hmm.panels import PANEL_VECTORS, ROWS_AT_ONCE
from cortivox.kernels.simd.vectors import VECTOR_BYTES, padded


class Workspace:
    """Lends large arrays by name, so that each iteration of training works in the memory of the one before.

    Fresh pages from the operating system can cost as much as the arithmetic done in them. One thread at a time.
    """

    def __init__(self) -> None:
        self._buffers: dict[str, np.ndarray] = {}

    def take(self, name: str, shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> np.ndarray:
        """Return an uninitialised, aligned array, which is valid until `name` is taken again."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if name not in self._buffers or len(self._buffers[name]) < size:
            self._buffers[name] = aligned_empty((size,), np.uint8)
        return np.ndarray(shape, dtype, self._buffers[name])


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> np.ndarray:
    """Return an uninitialised array that starts on a cache line."""
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -addressof(c_char.from_buffer(memory.data)) % 64)  # quicker than `.ctypes`


def row_width(n_states: int, dtype: DTypeLike = np.float64) -> int:
    """Return the length of a state vector of whole registers, which the panel kernels can read in fours."""
    return padded(n_states, max(VECTOR_BYTES // np.dtype(dtype).itemsize, ROWS_AT_ONCE))


def padded_rows(matrix: np.ndarray, dtype: DTypeLike = np.float64, filler: float = 0.0) -> np.ndarray:
    """Return an aligned copy of a matrix whose rows are filled up to whole registers."""
    result = aligned_empty((len(matrix), row_width(matrix.shape[1], dtype)), dtype)
    result[:, : matrix.shape[1]], result[:, matrix.shape[1] :] = matrix, filler
    return result


def panels(matrix: np.ndarray, dtype: np.dtype, filler: float) -> np.ndarray:
    """Cut a matrix into the panels of columns that the panel kernels read: (panels, padded rows, panel width)."""
    width = PANEL_VECTORS * VECTOR_BYTES // dtype.itemsize
    starts = range(0, matrix.shape[1], width)
    result = aligned_empty((len(starts), padded(len(matrix), ROWS_AT_ONCE), width), dtype)
    result.fill(filler)
    for panel, start in zip(result, starts, strict=True):
        panel[: len(matrix), : matrix.shape[1] - start] = matrix[:, start : start + width]
    return result
