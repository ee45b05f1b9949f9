"""Small sums and products of probability tables, dense or sparse."""

from typing import Any

import numpy as np
from scipy import sparse

from cortivox.kernels.cbhmm.arithmetic import add_by_group


def sparse_matrix(shape: tuple[int, ...], *entries: tuple[Any, Any, Any]) -> sparse.csr_array:
    """Return the sum of groups of (rows, columns, values), without zeros. A group may have one value for all."""
    rows, columns, values = zip(*(np.broadcast_arrays(*group) for group in entries), strict=True)
    places = np.concatenate(rows, dtype=np.int32), np.concatenate(columns, dtype=np.int32)
    matrix = sparse.csr_array((np.concatenate(values), places), shape=shape)
    matrix.eliminate_zeros()
    return matrix


def row_sums(matrix: Any) -> np.ndarray:
    """Return the sum of each row of a sparse matrix."""
    return matrix @ np.ones(matrix.shape[1])


def scale_rows(matrix: Any, factors: np.ndarray) -> sparse.csr_array:
    """Return a sparse matrix with each row multiplied by its factor."""
    return sparse.csr_array(sparse.diags_array(factors) @ matrix)


def ratio(numerators: Any, denominators: np.ndarray) -> np.ndarray:
    """Divide, with x / 0 = 0."""
    shape = np.broadcast_shapes(np.shape(numerators), denominators.shape)
    return np.divide(numerators, denominators, out=np.zeros(shape), where=denominators > 0)


def shares(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Scale the values of each group to sum to one, unless all are zero."""
    return ratio(values, np.bincount(groups, values)[groups])


def pooled(rows: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Add up the columns of (T, N) rows by their (N,) groups, which must be below `n_groups`: (T, n_groups)."""
    sums = np.zeros((len(rows), n_groups))
    add_by_group(np.ascontiguousarray(rows), groups.astype(np.uint32), sums)
    return sums
