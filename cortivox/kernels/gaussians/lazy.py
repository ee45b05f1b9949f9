"""Scoring only the senones that are asked for, a block of frames at a time.

A transcript keeps few states in play, so most codebooks are never quantised for a block.
"""

from typing import NamedTuple

import numpy as np

from cortivox.kernels.gaussians.codebook import Codewords, Gaussians, Mixtures, mix_chosen, quantise
from cortivox.kernels.jit import kernel, routine, step
from cortivox.kernels.simd.vectors import WIDEST

BLOCK = WIDEST


class LazyScores(NamedTuple):
    """A codebook, some frames, and what has been computed of their scores. Each `block_of` starts at -1."""

    gaussians: Gaussians
    mixtures: Mixtures
    order: np.ndarray  # (n_features,) uint32, the features in order of their streams
    features: np.ndarray  # (n_frames, n_features) float32
    columns: np.ndarray  # (n_features, BLOCK) float32
    found: Codewords
    scores: np.ndarray  # (n_senones, BLOCK) float32
    block_of_columns: np.ndarray  # (1,)
    block_of_codewords: np.ndarray  # (n_books,)
    block_of_scores: np.ndarray  # (n_senones,)
    wanted: np.ndarray  # (1,) uint32, the one codebook or senone that is being computed


@routine
def find_codewords(lazy: LazyScores, book: int, block: int) -> None:
    """Make `found` hold a codebook's codewords for a block."""
    if lazy.block_of_columns[0] != block:
        lazy.block_of_columns[0] = block
        for lane in range(min(BLOCK, len(lazy.features) - block * BLOCK)):
            for row, column in enumerate(lazy.order):
                lazy.columns[row, lane] = lazy.features[block * BLOCK + lane, column]
    if lazy.block_of_codewords[book] != block:
        lazy.wanted[0], lazy.block_of_codewords[book] = book, block
        quantise(lazy.gaussians, lazy.wanted, lazy.columns, lazy.found)


@routine
def _score_block(lazy: LazyScores, senone: int, block: int) -> None:
    find_codewords(lazy, lazy.mixtures.books[senone], block)
    lazy.wanted[0], lazy.block_of_scores[senone] = senone, block
    mix_chosen(lazy.mixtures.weights, lazy.mixtures.books, lazy.wanted, lazy.found, lazy.scores[senone : senone + 1])


@step
def lazy_score(lazy: LazyScores, senone: int, frame: int) -> float:
    """Return a senone's log-likelihood of a frame. Frames should be asked for in order."""
    if lazy.block_of_scores[senone] != frame // BLOCK:
        _score_block(lazy, senone, frame // BLOCK)
    return lazy.scores[senone, frame % BLOCK]


@kernel
def quantise_own(lazy: LazyScores, books: np.ndarray, own: Codewords) -> None:
    """Put into `own` the codewords of frame i in `books[i]` alone. Frames should be sorted by codebook."""
    for frame, book in enumerate(books):
        find_codewords(lazy, book, frame // BLOCK)
        for stream in range(own.shares.shape[1]):
            for rank in range(own.shares.shape[2]):
                own.indices[book, stream, rank, frame] = lazy.found.indices[book, stream, rank, frame % BLOCK]
                own.shares[book, stream, rank, frame] = lazy.found.shares[book, stream, rank, frame % BLOCK]
