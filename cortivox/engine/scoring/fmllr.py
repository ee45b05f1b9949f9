"""An affine map of the features that makes a speaker fit a model (fMLLR)."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from cortivox.frontend.cepstra import LinearMap
from cortivox.kernels.gaussians.codebook import Codewords
from cortivox.kernels.gaussians.fmllr import Occupancy, expected_gaussians, solve_rows, sum_moments
from cortivox.kernels.simd.vectors import padded
from cortivox.models.acoustic.codebook import Codebook

PRIOR_FRAMES = 100.0
_SWEEPS = 8


@dataclass(frozen=True, eq=False)
class FeatureTransform:
    """Maps features (n_frames, n_features) to `features @ matrix.T + bias`."""

    matrix: np.ndarray
    bias: np.ndarray

    @classmethod
    @cache
    def identity(cls, n_features: int) -> "FeatureTransform":
        """Return the transform that changes nothing."""
        return cls(np.eye(n_features), np.zeros(n_features))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return self._linear(features) + self.bias.astype(np.float32)

    @cached_property
    def _linear(self) -> LinearMap:
        return LinearMap(self.matrix.T)


@dataclass(frozen=True, eq=False)
class TransformStatistics:
    """Sums over frames that determine a transform. Add them up to pool the utterances of a speaker.

    Cepstra, deltas and second deltas are each a block with its own matrix. With z a block of a frame followed by 1, and
    the Gaussians weighted by their posteriors, feature d has the moments sum z z' / variance and the pull
    sum z mean / variance.
    """

    count: float
    moments: tuple[np.ndarray, ...]  # per block (n, n + 1, n + 1)
    pulls: tuple[np.ndarray, ...]  # per block (n, n + 1)

    def __add__(self, other: "TransformStatistics") -> "TransformStatistics":
        moments, pulls = map(np.add, self.moments, other.moments), map(np.add, self.pulls, other.pulls)
        return TransformStatistics(self.count + other.count, tuple(moments), tuple(pulls))

    def solve(self) -> FeatureTransform:
        """Return the most likely transform. Add `identity_prior` first: few frames alone do not determine one."""
        n_features = sum(map(len, self.pulls))
        matrix, bias, start = np.zeros((n_features, n_features)), np.zeros(n_features), 0
        for moments, pulls in zip(self.moments, self.pulls, strict=True):
            rows, block = np.eye(*pulls.shape), slice(start, start + len(pulls))
            inverses = np.linalg.inv(moments)
            solve_rows(inverses, (inverses @ pulls[..., None])[..., 0], float(self.count), _SWEEPS, rows.copy(), rows)
            matrix[block, block], bias[block], start = rows[:, :-1], rows[:, -1], block.stop
        return FeatureTransform(matrix, bias)


def gather_statistics(
    codebook: Codebook, block_size: int, features: np.ndarray, found: Codewords, occupancy: Occupancy
) -> TransformStatistics:
    """Return the statistics of untransformed `features`; `found` comes from them under the transform so far."""
    by_frame = np.zeros((3, padded(len(features) + 1), features.shape[1]), np.float32)
    by_frame[0, : len(features)] = features
    expected_gaussians(codebook.mixtures, found, occupancy, *by_frame[1:])
    columns, precisions, pulls = np.ascontiguousarray(by_frame.transpose(0, 2, 1))
    ones = np.ones_like(columns[:1])
    block_moments, block_pulls = [], []
    for block in _blocks(features.shape[1], block_size):
        extended = np.concatenate([columns[block], ones])
        n = len(extended)
        block_moments.append(np.empty((n - 1, n, n)))
        block_pulls.append(np.empty((n - 1, n)))
        sum_moments(extended, precisions[block], pulls[block], block_moments[-1], block_pulls[-1])
    return TransformStatistics(float(occupancy.shares.sum()), tuple(block_moments), tuple(block_pulls))


def identity_prior(codebook: Codebook, block_size: int, senones: np.ndarray) -> TransformStatistics:
    """Return the statistics of PRIOR_FRAMES frames that are spread like `senones` and need no transform."""
    shares = np.zeros((len(codebook.means), *codebook.weights.shape[1:]))
    np.add.at(shares, codebook.books[senones], codebook.weights[senones])
    shares = shares[:, codebook.streams].transpose(0, 2, 1) / codebook.variances
    n_frames = codebook.weights[senones].sum(axis=(0, 2))[codebook.streams]
    precision = shares.sum(axis=(0, 1)) / n_frames
    shares /= shares.sum(axis=(0, 1))
    mean = (shares * codebook.means).sum(axis=(0, 1))
    variance = (shares * (codebook.variances + np.square(codebook.means - mean))).sum(axis=(0, 1))

    moments, pulls = [], []
    for block in _blocks(len(mean), block_size):
        centre = np.append(mean[block], 1)
        second = PRIOR_FRAMES * (np.diag(np.append(variance[block], 0)) + np.outer(centre, centre))
        moments.append(precision[block, None, None] * second)
        # These pulls put the optimum exactly at the identity.
        pulls.append(precision[block, None] * second[:-1] - PRIOR_FRAMES * np.eye(len(centre) - 1, len(centre)))
    return TransformStatistics(PRIOR_FRAMES, tuple(moments), tuple(pulls))


def _blocks(n_features: int, block_size: int) -> list[slice]:
    return [slice(start, start + block_size) for start in range(0, n_features, block_size)]
