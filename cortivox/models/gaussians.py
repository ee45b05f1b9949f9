"""A set of Gaussians with diagonal or full covariances: their densities, re-estimation and samples."""

import math
from typing import NamedTuple

import numpy as np

from cortivox.errors import InputError
from cortivox.kernels.hmm_emissions import count_moments, score_gaussians
from cortivox.models.recursions import padded_rows

UNSEEN_BELOW = 1e-5  # frames; a Gaussian with less keeps its parameters
_VARIANCE_FLOOR = 1e-8  # of the data's own variance: it only stops a collapse onto one point
_LEAST_VARIANCE = 1e-12  # stands in for the variance of a feature that never changes
_WORST_CONDITION = 1e12


class Gaussians(NamedTuple):
    """K Gaussians over D features."""

    means: np.ndarray  # (K, D)
    covariances: np.ndarray  # (K, D) or (K, D, D)

    @property
    def is_full(self) -> bool:
        return self.covariances.ndim == 3

    def log_densities(self, frames: np.ndarray, log_weights: np.ndarray | float = 0.0) -> np.ndarray:
        """Return each Gaussian's log-density at `frames` (T, D), plus its `log_weights`: (T, K)."""
        if self.is_full:
            inverses = np.tril(np.linalg.inv(self.factors())) * math.sqrt(0.5)
            whiteners, biases = inverses[:, *self._terms()], -np.einsum("kde,ke->kd", inverses, self.means)
            diagonals = inverses.diagonal(axis1=1, axis2=2)
        else:
            whiteners = diagonals = np.sqrt(0.5 / self.covariances)
            biases = -whiteners * self.means
        constants = np.log(diagonals / math.sqrt(math.pi)).sum(axis=1) + log_weights
        out = np.empty((len(frames), len(self.means)))
        score_gaussians(frames, padded_rows(whiteners.T), padded_rows(biases.T), padded_rows(constants[None]), out)
        return out

    def moments(self, frames: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return what `updated` needs of `frames` (T, D) weighted by (T, K). The moments of several calls add up."""
        n_gaussians, n_features = self.means.shape
        n_terms = math.comb(n_features + 1, 2) if self.is_full else n_features
        moments = padded_rows(np.zeros((1 + n_features + n_terms, n_gaussians)))
        count_moments(frames, weights, padded_rows(self.means.T), moments)
        return moments[:, :n_gaussians].T

    def updated(self, moments: np.ndarray, recentre: bool, prior: float = 0.0) -> "Gaussians":
        """Re-estimate. Covariances are taken about the new means if `recentre`, with `prior` added to their sums."""
        n_features, seen = self.means.shape[1], moments[:, 0] >= UNSEEN_BELOW
        counts = moments[seen, :1]
        shifts, spreads = moments[seen, 1 : 1 + n_features] / counts, (moments[seen, 1 + n_features :] + prior) / counts
        means, covariances = self.means.copy(), self.covariances.copy()
        means[seen] += shifts
        if self.is_full:
            rows, columns = self._terms()
            matrices = np.empty((len(counts), n_features, n_features))
            spreads -= recentre * shifts[:, rows] * shifts[:, columns]
            matrices[:, rows, columns] = matrices[:, columns, rows] = spreads
            floors = _floors(counts[:, 0], means[seen], spreads[:, rows == columns])
            covariances[seen] = _raise_eigenvalues(matrices, floors)
        else:
            spreads -= recentre * shifts**2
            covariances[seen] = np.maximum(spreads, _floors(counts[:, 0], means[seen], spreads))
        return Gaussians(means, covariances)

    def draw(self, chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a sample (len(chosen), D) from each of the `chosen` Gaussians."""
        noise = rng.standard_normal((len(chosen), self.means.shape[1]))
        if not self.is_full:
            return self.means[chosen] + noise * np.sqrt(self.covariances)[chosen]
        for gaussian, factor in enumerate(self.factors()):
            noise[chosen == gaussian] @= factor.T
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

    def _terms(self) -> tuple[np.ndarray, ...]:
        return np.tri(self.means.shape[1], dtype=bool).nonzero()


def _floors(counts: np.ndarray, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    shares = counts / counts.sum()
    return _VARIANCE_FLOOR * np.maximum(shares @ (variances + (means - shares @ means) ** 2), _LEAST_VARIANCE)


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
