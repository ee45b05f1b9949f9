"""Gaussian selection by another scorer: a codebook is scored only in the frames where its senones are likely."""

from typing import NamedTuple

import numpy as np

from cortivox.kernels.gaussians.codebook import Codewords, Gaussians, mix_book, prefetch_weights, quantise_vector
from cortivox.kernels.jit import kernel, step
from cortivox.kernels.simd.ranges import largest_in_range
from cortivox.kernels.simd.vectors import LANES

# By how much an unlikely senone's score trails the density of the frame's nearest Gaussians, as a rule.
UNLIKELY_MARGIN = np.float32(20)


class Selection(NamedTuple):
    """Working memory. A codebook's codewords are packed in the order of its chosen frames."""

    bests: np.ndarray  # (n_books,) float32
    counts: np.ndarray  # (n_books,) uint32 zeros
    frames: np.ndarray  # (n_books, n_frames) uint32
    peaks: np.ndarray  # (n_frames,) float32: the best log density in each frame's chosen codebooks
    columns: np.ndarray  # (n_features, padded frames) float32, finite
    found: Codewords
    products: np.ndarray  # float32, as long as a row


@step
def _choose_books(spans: np.ndarray, rows: np.ndarray, beam: np.float32, work: Selection) -> None:
    for frame in range(len(rows)):
        best = work.peaks[frame] = -np.inf
        for book in range(len(spans)):
            work.bests[book] = largest_in_range(rows, frame, spans[book, 0], spans[book, 1])
            best = max(best, work.bests[book])
        for book in range(len(spans)):
            work.frames[book, work.counts[book]] = frame
            work.counts[book] += work.bests[book] >= best - beam


@step
def _quantise_chosen(gaussians: Gaussians, book: int, features: np.ndarray, work: Selection) -> None:
    frames = work.frames[book, : work.counts[book]]
    for place, frame in enumerate(frames):
        for column in range(features.shape[1]):
            work.columns[column, place] = features[frame, column]
    for place in range(0, len(frames), LANES):
        quantise_vector(gaussians, book, work.columns, place, work.found)
    for place, frame in enumerate(frames):
        work.peaks[frame] = max(work.peaks[frame], work.found.offsets[book, place])


@kernel
def add_selected(
    gaussians: Gaussians,
    weights: np.ndarray,
    spans: np.ndarray,
    features: np.ndarray,
    rows: np.ndarray,
    scale: float,
    beam: np.float32,
    work: Selection,
) -> None:
    """Add `scale` times their scores to the codebooks whose best senone in `rows` is within `beam` of the row's best.

    The scores are taken relative to that of an unlikely senone, so the others can stay as they are. `features` are
    (n_frames, n_features) in stream order; `mix_all` explains `weights` and `spans`.
    """
    _choose_books(spans, rows, beam, work)
    for book in range(len(spans)):
        _quantise_chosen(gaussians, book, features, work)
    for book in range(len(spans)):
        for place in range(np.int64(work.counts[book])):
            if place + 1 < work.counts[book]:
                prefetch_weights(weights, spans, work.found, book, place + 1)
            frame = work.frames[book, place]
            offset = work.found.offsets[book, place] - work.peaks[frame] + UNLIKELY_MARGIN
            mix_book(weights, spans, work.found, (book, place), work.products, rows[frame], (offset, scale), True)
