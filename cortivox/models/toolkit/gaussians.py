"""A set of Gaussians with diagonal or full covariances: their densities, re-estimation and samples."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from cortivox.errors import InputError
from cortivox.kernels.hmm.emissions import BLOCK_FRAMES, count_moments, fill_blocks, score_gaussians
from cortivox.kernels.simd.vectors import DOUBLE_LANES
from cortivox.models.toolkit.workspace import Workspace, aligned_empty

UNSEEN_BELOW = 1e-5  # frames; a Gaussian with less keeps its parameters
_VARIANCE_FLOOR = 1e-8  # of the data's own variance: it only stops a collapse onto one point
_SMALL_VARIANCE = 0.1
_LEAST_VARIANCE = 1e-12  # stands in for the variance of a feature that never changes
_LEAST_SPREAD = 1e-9  # of such a feature's value: scores under a narrower Gaussian would be rounding noise
_WORST_CONDITION = 1e12  # the largest eigenvalue of a covariance over its least


class Frames:
    """Observations (T, D) in float64, with the transposed copy that the kernels read."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows, self.blocks = rows, aligned_empty((-(-len(rows) // BLOCK_FRAMES), rows.shape[1], BLOCK_FRAMES))
        fill_blocks(rows, self.blocks)

    def __len__(self) -> int:
        return len(self.rows)


class Gaussians(NamedTuple):
    """K Gaussians over D features."""

    means: np.ndarray  # (K, D)
    covariances: np.ndarray  # (K, D) or (K, D, D)

    @property
    def is_full(self) -> bool:
        return self.covariances.ndim == 3

    def log_densities(self, frames: Frames, workspace: Workspace, log_weights: np.ndarray | float = 0.0) -> np.ndarray:
        """Return each Gaussian's log-density at `frames` (T, D), plus its `log_weights`: (T, K), in `workspace`."""
        if self.is_full:
            inverses = np.linalg.inv(self.factors()) * math.sqrt(0.5)
            rows, columns = _terms(self.means.shape[1])
            whiteners, biases = inverses[:, rows, columns], -(inverses @ self.means[..., None])[..., 0]
            diagonals = inverses.diagonal(axis1=1, axis2=2)
        else:
            whiteners = diagonals = np.sqrt(0.5 / self.covariances)
            biases = -whiteners * self.means
        constants = np.log(diagonals / math.sqrt(math.pi)).sum(axis=1) + log_weights
        out = workspace.take("densities", (len(frames.blocks) * BLOCK_FRAMES, len(self.means)))
        score_gaussians(frames.blocks, np.ascontiguousarray(whiteners), np.ascontiguousarray(biases), constants, out)
        return out[: len(frames)]

    def moments(self, frames: Frames, weights: np.ndarray) -> np.ndarray:
        """Return what `updated` needs of `frames` (T, D) weighted by (T, K). The moments of several calls add up."""
        n_gaussians, n_features = self.means.shape
        n_terms = math.comb(n_features + 1, 2) if self.is_full else n_features
        moments = np.zeros((n_gaussians, 1 + n_features + n_terms))
        count_moments(frames.blocks, weights, self.means, aligned_empty((moments.shape[1], DOUBLE_LANES)), moments)
        return moments

    def scaled_prior(self, moments: np.ndarray, prior: float) -> np.ndarray:
        """Return a `prior` for `updated` that shrinks with the features that the moments show to be small."""
        n_features, counts = self.means.shape[1], np.maximum(moments[:, :1], np.finfo(float).tiny)
        rows, columns = _terms(n_features) if self.is_full else (np.arange(n_features),) * 2
        shifts, squares = moments[:, 1 : 1 + n_features] / counts, moments[:, 1 + n_features :][:, rows == columns]
        shares = small_scales(*_pooled(counts[:, 0], self.means + shifts, squares / counts - shifts**2))
        return prior * np.sqrt(shares[rows] * shares[columns])

    def updated(self, moments: np.ndarray, recentre: bool, prior: float | np.ndarray = 0.0) -> "Gaussians":
        """Re-estimate. Covariances are taken about the new means if `recentre`, with `prior` added to their sums."""
        n_features, seen = self.means.shape[1], moments[:, 0] >= UNSEEN_BELOW
        if not seen.all():
            means, covariances = self.means.copy(), self.covariances.copy()
            some = Gaussians(means[seen], covariances[seen])
            means[seen], covariances[seen] = some.updated(moments[seen], recentre, prior)
            return Gaussians(means, covariances)
        counts = moments[:, :1]
        shifts, spreads = moments[:, 1 : 1 + n_features] / counts, (moments[:, 1 + n_features :] + prior) / counts
        means = self.means + shifts
        if not self.is_full:
            variances = spreads - shifts**2 if recentre else spreads
            return Gaussians(means, np.maximum(variances, _floors(counts[:, 0], means, variances)))
        matrices, (rows, columns) = np.empty_like(self.covariances), _terms(n_features)
        matrices[:, rows, columns] = matrices[:, columns, rows] = spreads
        if recentre:
            matrices -= shifts[:, :, None] * shifts[:, None]
        return Gaussians(means, _raise_eigenvalues(matrices, _floors(counts[:, 0], means, matrices.diagonal(0, 1, 2))))

    def draw(self, chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a sample (len(chosen), D) from each of the `chosen` Gaussians."""
        noise = rng.standard_normal((len(chosen), self.means.shape[1]))
        if not self.is_full:
            return self.means[chosen] + noise * np.sqrt(self.covariances)[chosen]
        groups = np.split(chosen.argsort(), np.bincount(chosen, minlength=len(self.means)).cumsum()[:-1])
        for rows, factor in zip(groups, self.factors(), strict=True):
            noise[rows] @= factor.T
        return self.means[chosen] + noise

    def factors(self) -> np.ndarray:
        """Return the lower Cholesky factors of full covariances."""
        try:
            return np.linalg.cholesky(self.covariances)
        except np.linalg.LinAlgError:
            lowest = np.linalg.eigvalsh(self.covariances)[:, 0]
            raise InputError(
                f"covariance {lowest.argmin()} has the eigenvalue {lowest.min():.8g}, expected all above 0"
            ) from None


@cache
def _terms(n_features: int) -> tuple[np.ndarray, ...]:
    """Return the rows and columns of a full covariance's terms, in the order of the kernels."""
    return np.tril_indices(n_features)


def small_scales(centre: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return what an amount of variance is multiplied by for each feature: 1, unless it varies, but only a little."""
    varies = variances > (_LEAST_SPREAD * centre) ** 2 + _VARIANCE_FLOOR * _LEAST_VARIANCE
    return np.where(varies, np.minimum(variances / _SMALL_VARIANCE, 1), 1)


def _pooled(counts: np.ndarray, means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the variance (D,) of all the Gaussians together."""
    shares = counts / counts.sum()
    centre = shares @ means
    return centre, shares @ (variances + (means - centre) ** 2)


def _floors(counts: np.ndarray, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return the least variance (D,) of each feature."""
    centre, pooled = _pooled(counts, means, variances)
    return _VARIANCE_FLOOR * np.maximum(pooled, _LEAST_VARIANCE + (_LEAST_SPREAD * centre) ** 2)


def _raise_eigenvalues(matrices: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """Return covariances that are safely positive definite; they are unchanged if they all were."""
    try:
        np.linalg.cholesky(matrices * (1 - np.eye(len(floors)) / _WORST_CONDITION) - np.diag(floors))
    except np.linalg.LinAlgError:
        scales = np.outer(np.sqrt(floors), np.sqrt(floors))
        values, vectors = np.linalg.eigh(matrices / scales)
        values = np.maximum(values, np.maximum(values[:, -1:] / _WORST_CONDITION, 1))
        matrices = (vectors * values[:, None]) @ vectors.mT * scales
        return (matrices + matrices.mT) / 2
    return matrices
