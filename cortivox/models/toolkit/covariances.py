"""The four types of covariance: their shapes, and the floors that keep them positive definite.

`layout` is the leading axes of the means: (states,), (states, mixture) or (codewords,). Gaussians that differ only
along its last axis share a tied covariance.
"""

import math
from typing import NamedTuple

import numpy as np

from cortivox.kernels.hmm.floors import scale_features
from cortivox.models.toolkit.checks import check_shape, refuse_first
from cortivox.models.toolkit.gaussians import Moments

_WORST_CONDITION = 1e12  # the largest eigenvalue of a covariance over its least


class Covariances(NamedTuple):
    """How the covariances of a set of Gaussians are stored."""

    type: str
    layout: tuple[int, ...]
    n_features: int

    @property
    def are_matrices(self) -> bool:
        return self.type in ("full", "tied")

    @property
    def shape(self) -> tuple[int, ...]:
        own = () if self.type == "spherical" else (self.n_features,) * (1 + self.are_matrices)
        return (*(self.layout[:-1] if self.type == "tied" else self.layout), *own)

    @property
    def n_free(self) -> int:
        size = math.prod(self.shape)
        return size * (self.n_features + 1) // (2 * self.n_features) if self.are_matrices else size

    def for_each(self, stored: np.ndarray) -> np.ndarray:
        """Return variances (K, D) or matrices (K, D, D) for all K Gaussians."""
        if self.type == "spherical":
            return stored.reshape(-1, 1).repeat(self.n_features, axis=1)
        flat = stored.reshape(-1, *(self.n_features,) * (1 + self.are_matrices))
        return flat.repeat(self.layout[-1], axis=0) if self.type == "tied" else flat

    def as_matrices(self, stored: np.ndarray) -> np.ndarray:
        """Return matrices (K, D, D) for all K Gaussians."""
        each = self.for_each(stored)
        return each if self.are_matrices else each[:, None] * np.eye(self.n_features)

    def pooled(self, each: np.ndarray) -> np.ndarray:
        """Return sums in the form of `for_each` in the stored shape: over tied Gaussians, or a mean over features."""
        each = each.reshape(*self.layout, *each.shape[1:])
        if self.type == "tied":
            return each.sum(axis=len(self.layout) - 1)
        return np.add.reduce(each, -1) / self.n_features if self.type == "spherical" else each

    def checked(self, values: np.ndarray) -> np.ndarray:
        """Return a user's covariances in the stored shape. They may also come as a matrix for each Gaussian."""
        refuse_first("covars_", values, ~np.isfinite(values), "a finite number")
        values = check_shape("covars_", self._compact(values), self.shape)
        if self.are_matrices:
            lopsided = abs(values - values.mT) > 1e-6 * abs(values).max(axis=(-2, -1), keepdims=True)
            refuse_first("covars_", values, lopsided, "a symmetric matrix")
        else:
            refuse_first("covars_", values, values < np.finfo(np.float64).tiny, "a variance above 0")
        return values

    def _compact(self, values: np.ndarray) -> np.ndarray:
        size = self.n_features
        if self.type == "spherical" and values.shape == (math.prod(self.layout) * size, size, size):
            values = values[::size].reshape(*self.layout, size, size)  # hmmlearn repeats each matrix for each feature
        if values.shape == (*self.layout, size, size) and self.type == "tied":
            first = values[..., :1, :, :]
            refuse_first("covars_", values, values != first, "the same matrices if tied")
            return first[..., 0, :, :]
        if values.shape == (*self.layout, size, size) and not self.are_matrices:
            refuse_first("covars_", values, (values != 0) & ~np.eye(size, dtype=bool), "0 if diagonal")
            values = values.diagonal(axis1=-2, axis2=-1)
        if self.type == "spherical" and values.shape in ((*self.layout, size), (*self.layout, 1)):
            refuse_first("covars_", values, values != values[..., :1], "one variance for all features if spherical")
            return values[..., 0]
        return values

    def floored(self, new: np.ndarray, old: np.ndarray, floors: np.ndarray) -> np.ndarray:
        """Return covariances that are safely positive definite, given the least variances (K, D).

        A floor never lies above the old variance, so that it cannot lower the likelihood.
        """
        floors = floors.reshape(*self.layout, -1).min(axis=-2) if self.type == "tied" else self.pooled(floors)
        if self.are_matrices:
            return _raise_eigenvalues(new, np.minimum(floors, old.diagonal(0, -2, -1)))
        return np.maximum(new, np.minimum(floors, old))


def data_scale(means: np.ndarray, moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Return how far default amounts of variance shrink for each feature (D,), and the floors of variances (K, D)."""
    squares = moments.squares if moments.squares.ndim == 2 else moments.squares.diagonal(0, 1, 2)
    shares, floors = np.empty(means.shape[1]), np.empty(means.shape)
    scale_features(means, moments.sizes, moments.shifts.copy(), squares.copy(), shares, floors)
    return shares, floors


def _raise_eigenvalues(matrices: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """Return matrices whose eigenvalues, in units of their `floors`, reach 1; they are unchanged if they all did."""
    identity = np.eye(matrices.shape[-1])
    try:
        np.linalg.cholesky(matrices * (1 - identity / _WORST_CONDITION) - floors[..., None] * identity)
    except np.linalg.LinAlgError:
        scales = np.sqrt(floors)[..., None] * np.sqrt(floors)[..., None, :]
        values, vectors = np.linalg.eigh(matrices / scales)
        values = np.maximum(values, np.maximum(values[..., -1:] / _WORST_CONDITION, 1))
        matrices = (vectors * values[..., None, :]) @ vectors.mT * scales
        return (matrices + matrices.mT) / 2
    return matrices
