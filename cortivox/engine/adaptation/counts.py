"""Counting aligned frames under a codebook: Kaldi's accumulators, for adaptation and for training."""

import numpy as np

from cortivox.kernels.gaussians.counts import UNALIGNED, Counts, count_frames
from cortivox.models.acoustic.codebook import Codebook


def no_counts(codebook: Codebook) -> Counts:
    """Return counts to add to."""
    return Counts(np.zeros(codebook.weights.shape), np.zeros(codebook.means.shape), np.zeros(codebook.means.shape))


def add_frames(counts: Counts, codebook: Codebook, features: np.ndarray, senones: np.ndarray) -> float:
    """Count `features` (n_frames, n_features) for their `senones`, -1 for none, and return their log-likelihood."""
    is_in_range = ((senones >= UNALIGNED) & (senones < codebook.n_senones)).all()
    if len(features) != len(senones) or not is_in_range:
        raise ValueError("the features, the senones and the codebook do not fit together")
    return count_frames(codebook.lazy_scores(features), np.require(senones, np.int32, ["C", "W"]), counts)


def grouped_sums(values: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Return the sum of the rows of `values` in each group.

    >>> grouped_sums(np.array([[1.0], [2.0], [4.0]]), np.array([2, 0, 2]), 3).ravel().tolist()
    [2.0, 0.0, 5.0]
    """
    from scipy import sparse  # slow to import, and a short recording does without

    columns = np.arange(len(groups) + 1)
    return (
        sparse.csc_array((np.ones(len(groups), values.dtype), groups, columns), shape=(n_groups, len(groups))) @ values
    )


def book_frames(codebook: Codebook, frames: np.ndarray) -> np.ndarray:
    """Pool counts (n_senones, n_streams, n_gaussians) into (n_books, n_streams, n_gaussians)."""
    pooled = grouped_sums(frames.reshape(len(frames), -1), codebook.books, len(codebook.means))
    return pooled.reshape(-1, *frames.shape[1:]).astype(np.float64, copy=False)


def by_feature(codebook: Codebook, by_stream: np.ndarray) -> np.ndarray:
    """Spread an array (n_books, n_streams, n_gaussians) to the shape of the means."""
    return by_stream[:, codebook.streams].transpose(0, 2, 1)
