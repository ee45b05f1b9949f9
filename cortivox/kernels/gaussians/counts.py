"""The expectation step of training and adaptation: what each Gaussian saw of some aligned frames."""

import math
from typing import NamedTuple

import numpy as np

from cortivox.kernels.gaussians.codebook import TOP
from cortivox.kernels.gaussians.fmllr import joint_density
from cortivox.kernels.gaussians.lazy import BLOCK, LazyScores, find_codewords
from cortivox.kernels.jit import kernel, step

UNALIGNED = -1  # the state, or the senone, of a frame that is left out
_LEAST_POSTERIOR = 1e-4


class Counts(NamedTuple):
    """Sums over frames, weighted by the posteriors of the Gaussians."""

    frames: np.ndarray  # (n_senones, n_streams, n_gaussians)
    sums: np.ndarray  # (n_books, n_gaussians, n_features)
    squares: np.ndarray  # (n_books, n_gaussians, n_features)


@step
def _count_stream(lazy: LazyScores, senone: int, stream: int, frame: int, counts: Counts) -> float:
    """Returns the senone's density in this stream, relative to that of the nearest Gaussian."""
    book, starts, lane, total = lazy.mixtures.books[senone], lazy.gaussians.stream_starts, frame % BLOCK, 0.0
    for rank in range(TOP):
        total += joint_density(lazy.mixtures, lazy.found, senone, stream, rank, lane)[1]
    for rank in range(TOP):
        gaussian, share = joint_density(lazy.mixtures, lazy.found, senone, stream, rank, lane)
        posterior = share / total
        if posterior > _LEAST_POSTERIOR:
            counts.frames[senone, stream, gaussian] += posterior
            for row in range(starts[stream], starts[stream + 1]):
                column = lazy.order[row]
                weighted = posterior * lazy.features[frame, column]
                counts.sums[book, gaussian, column] += weighted
                counts.squares[book, gaussian, column] += weighted * lazy.features[frame, column]
    return total


@kernel
def count_frames(lazy: LazyScores, senones: np.ndarray, counts: Counts) -> float:
    """Add the frames to the counts of their `senones`, and return their log-likelihood."""
    log_likelihood = 0.0
    for frame, senone in enumerate(senones):
        if senone != UNALIGNED:
            book, density = lazy.mixtures.books[senone], 1.0
            find_codewords(lazy, book, frame // BLOCK)
            for stream in range(lazy.mixtures.weights.shape[1]):
                density *= _count_stream(lazy, senone, stream, frame, counts)
            log_likelihood += math.log(density) + lazy.found.offsets[book, frame % BLOCK]
    return log_likelihood
