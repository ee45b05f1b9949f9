"""A set of Gaussians with diagonal or full covariances: their densities, moments and samples.

A missing value is integrated out. Diagonal Gaussians skip it in the kernels. Full ones take the frames that lack the
same features together, under the marginal of the others, and count what they expect of the missing ones.
"""

import math
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from cortivox.errors import InputError
from cortivox.kernels.hmm.emissions import BLOCK_FRAMES, count_moments, fill_blocks, score_gaussians
from cortivox.kernels.simd.vectors import DOUBLE_LANES
from cortivox.models.toolkit.workspace import Workspace, aligned_empty

UNSEEN_BELOW = 1e-5  # frames; a state or a Gaussian with less keeps its parameters


class Frames:
    """Observations (T, D) in float64, with the transposed copy that the kernels read."""

    def __init__(self, rows: np.ndarray, may_lack: bool = False) -> None:
        self.rows, self.blocks = rows, aligned_empty((-(-len(rows) // BLOCK_FRAMES), rows.shape[1], BLOCK_FRAMES))
        self.gaps = True if may_lack and math.isnan(rows.min()) else None  # with None, kernels compile without the test
        fill_blocks(rows, self.blocks)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def present(self) -> np.ndarray:
        """1 for each value (T, D) that is there, and 0 for the others."""
        return 1.0 - np.isnan(self.rows)

    @cached_property
    def patterns(self) -> list[tuple[np.ndarray, np.ndarray, "Frames"]]:
        """Each set of features that frames have, the numbers of those frames, and their values."""
        masks, labels, sizes = np.unique(~np.isnan(self.rows), axis=0, return_inverse=True, return_counts=True)
        groups = zip(map(np.flatnonzero, masks), np.split(labels.ravel().argsort(), sizes.cumsum()[:-1]), strict=True)
        return [(kept, rows, Frames(self.rows[rows].take(kept, axis=1))) for kept, rows in groups if len(kept)]


class Moments(NamedTuple):
    """Weighted sums over frames, about each Gaussian's mean."""

    frames: np.ndarray  # (K,)
    sizes: np.ndarray  # (K, D): the frames that each feature's sums cover
    shifts: np.ndarray  # (K, D)
    squares: np.ndarray  # (K, D) or (K, D, D)


class Gaussians(NamedTuple):
    """K Gaussians over D features."""

    means: np.ndarray  # (K, D)
    covariances: np.ndarray  # (K, D) or (K, D, D)

    @property
    def is_full(self) -> bool:
        return self.covariances.ndim == 3

    def log_densities(self, frames: Frames, workspace: Workspace, log_weights: np.ndarray | float = 0.0) -> np.ndarray:
        """Return each Gaussian's log-density at `frames` (T, D), plus its `log_weights`: (T, K), in `workspace`."""
        padded = workspace.take("densities", (len(frames.blocks) * BLOCK_FRAMES, len(self.means)))
        out = padded[: len(frames)]
        if self.is_full and frames.gaps:
            out[...], spare = log_weights, Workspace()
            for kept, rows, part in frames.patterns:
                out[rows] = self._marginal(kept).log_densities(part, spare, log_weights)
            return out
        if self.is_full:
            inverses = np.linalg.inv(self.factors()) * math.sqrt(0.5)
            rows, columns, _ = _terms(self.means.shape[1])
            whiteners, biases = inverses[:, rows, columns], -(inverses @ self.means[..., None])[..., 0]
            diagonals = inverses.diagonal(axis1=1, axis2=2)
        else:
            whiteners = diagonals = np.sqrt(0.5 / self.covariances)
            biases = -whiteners * self.means
        heights = np.log(diagonals / math.sqrt(math.pi))
        constants = (np.zeros(len(heights)) if frames.gaps else heights.sum(axis=1)) + log_weights
        whiteners, biases = np.ascontiguousarray(whiteners), np.ascontiguousarray(biases)
        score_gaussians(frames.blocks, whiteners, biases, constants, frames.gaps, padded)
        if frames.gaps:
            out += frames.present @ heights.T
        return out

    def moments(self, frames: Frames, weights: np.ndarray) -> Moments:
        """Return the moments of `frames` (T, D) weighted by (T, K). Those of several calls add up."""
        n_gaussians, n_features = self.means.shape
        if self.is_full and frames.gaps:
            return self._expected_moments(frames, weights)
        sums = np.zeros((n_gaussians, 1 + n_features + (math.comb(n_features + 1, 2) if self.is_full else n_features)))
        spare = aligned_empty((sums.shape[1], DOUBLE_LANES))
        count_moments(frames.blocks, weights, self.means, frames.gaps, spare, sums)
        sizes = weights.T @ frames.present if frames.gaps else sums[:, :1].repeat(n_features, axis=1)
        squares = sums[:, 1 + n_features :]
        squares = squares.take(_terms(n_features)[2], axis=1) if self.is_full else squares
        return Moments(sums[:, 0], sizes, sums[:, 1 : 1 + n_features], squares)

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

    def _marginal(self, kept: np.ndarray) -> "Gaussians":
        return Gaussians(self.means.take(kept, axis=1), self.covariances[:, kept[:, None], kept])

    def _expected_moments(self, frames: Frames, weights: np.ndarray) -> Moments:
        """A missing feature is its regression on the others, plus the variance that this leaves."""
        totals, shifts, squares = (
            np.zeros(len(self.means)),
            np.zeros(self.means.shape),
            np.zeros(self.covariances.shape),
        )
        for kept, rows, part in frames.patterns:
            marginal, shared = self._marginal(kept), self.covariances[:, kept]
            seen, slopes = marginal.moments(part, weights[rows]), np.linalg.solve(marginal.covariances, shared).mT
            totals += seen.frames
            shifts += (slopes @ seen.shifts[..., None])[..., 0]
            squares += slopes @ seen.squares @ slopes.mT
            squares += seen.frames[:, None, None] * (self.covariances - slopes @ shared)
        return Moments(totals, totals[:, None] + np.zeros_like(shifts), shifts, (squares + squares.mT) / 2)


@cache
def _terms(n_features: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows and columns of a full covariance's terms in the order of the kernels, and each entry's term."""
    (rows, columns), terms = np.tril_indices(n_features), np.empty((n_features, n_features), np.int64)
    terms[rows, columns] = terms[columns, rows] = np.arange(len(rows))
    return rows, columns, terms
