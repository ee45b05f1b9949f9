"""Estimating and growing a codebook's Gaussians from the counts of aligned frames."""

from dataclasses import replace

import numpy as np

from cortivox.engine.adaptation.counts import book_frames, by_feature
from cortivox.kernels.gaussians.counts import Counts
from cortivox.models.acoustic.codebook import Codebook
from cortivox.models.toolkit.baum_welch import normalise_counts

# Codebooks are all of one size, so those with few frames keep spare Gaussians here, far from any frame.
SPARE_MEAN = 1000.0
FRAMES_PER_GAUSSIAN = 30.0  # a codebook grows only while its Gaussians have this many on average

_FEWEST_FRAMES = 4.0  # a Gaussian with fewer becomes a spare
_VARIANCE_PRIOR_FRAMES = 10.0
_LEAST_VARIANCE = 1e-3
_WEIGHT_PRIOR_FRAMES = 4.0
_SPLIT_DISTANCE = 0.2  # in standard deviations


def estimate_gaussians(frames: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return means and variances (..., n_features); the variance of few frames leans on the average of all."""
    means = sums / np.maximum(frames, 1e-10)
    scatter = np.maximum(squares - sums * means, 0)
    others = tuple(range(sums.ndim - 1))
    typical = scatter.sum(others) / np.broadcast_to(frames, sums.shape).sum(others) + _LEAST_VARIANCE
    return means, (scatter + _VARIANCE_PRIOR_FRAMES * typical) / (frames + _VARIANCE_PRIOR_FRAMES)


def reestimate(codebook: Codebook, counts: Counts, parents: np.ndarray, n_gaussians: int) -> Codebook:
    """Return the codebook that fits `counts`, with its busiest Gaussians split to make up to `n_gaussians` in a book.

    `parents` (n_senones,) names each senone's version without context. Where the two share their Gaussians, the
    parent's weights are those of all its children, and smooth theirs. What saw no frames keeps its values.
    """
    pooled = book_frames(codebook, counts.frames)
    is_used = pooled >= _FEWEST_FRAMES
    means, variances = estimate_gaussians(by_feature(codebook, pooled), counts.sums, counts.squares)
    means[~by_feature(codebook, is_used)] = SPARE_MEAN
    is_heard = by_feature(codebook, is_used.max(axis=2, keepdims=True))
    fitted = replace(
        codebook,
        means=np.where(is_heard, means, codebook.means),
        variances=np.where(is_heard, variances, codebook.variances),
        weights=_smoothed_weights(codebook, counts.frames * is_used[codebook.books], parents),
    )
    return _split(fitted, pooled * is_used, n_gaussians)


def _smoothed_weights(codebook: Codebook, frames: np.ndarray, parents: np.ndarray) -> np.ndarray:
    shares_book = codebook.books[parents] == codebook.books
    families = np.zeros(frames.shape)
    np.add.at(families, parents[shares_book], frames[shares_book])
    priors = normalise_counts(families, families)[parents] * shares_book[:, None, None]
    return normalise_counts(frames + _WEIGHT_PRIOR_FRAMES * priors, codebook.weights)


def _split(codebook: Codebook, pooled: np.ndarray, n_gaussians: int) -> Codebook:
    """Split each codebook's busiest Gaussians into its spare ones, of which more are made if need be."""
    kept, added = (0, 0), (0, max(0, n_gaussians - pooled.shape[2]))
    means = np.pad(codebook.means, [kept, added, kept], constant_values=SPARE_MEAN)
    variances = np.pad(codebook.variances, [kept, added, kept], "edge")
    weights, pooled = np.pad(codebook.weights, [kept, kept, added]), np.pad(pooled, [kept, kept, added])

    n_used = np.count_nonzero(pooled, axis=2)
    n_wanted = np.minimum(pooled.sum(axis=2) // FRAMES_PER_GAUSSIAN, n_gaussians).astype(int)
    n_splits = np.clip(n_wanted - n_used, 0, n_used)
    busiest_first = np.argsort(-pooled, axis=2, kind="stable")
    senone_starts = np.searchsorted(codebook.books, np.arange(len(means) + 1))
    rng = np.random.default_rng(n_gaussians)
    for book, stream in np.argwhere(n_splits):
        ranked, count = busiest_first[book, stream], n_splits[book, stream]
        busy, spare = ranked[:count], ranked[n_used[book, stream] :][:count]
        columns = np.flatnonzero(codebook.streams == stream)
        old, new = (book, busy[:, None], columns), (book, spare[:, None], columns)
        shift = _SPLIT_DISTANCE * np.sqrt(variances[old]) * rng.standard_normal((count, len(columns)))
        means[new], variances[new] = means[old] + shift, variances[old]
        means[old] -= shift
        own_weights = weights[senone_starts[book] : senone_starts[book + 1], stream]
        own_weights[:, spare] = own_weights[:, busy] = own_weights[:, busy] / 2
    return replace(codebook, means=means, variances=variances, weights=weights)
