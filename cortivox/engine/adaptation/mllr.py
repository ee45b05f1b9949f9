"""Moving a codebook towards one speaker: MLLR (Leggetter and Woodland, 1995) and MAP (Gauvain and Lee, 1994)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cortivox.engine.adaptation.counts import add_frames, book_frames, by_feature, no_counts
from cortivox.engine.adaptation.labels import LabelledFrames
from cortivox.kernels.gaussians.counts import Counts
from cortivox.models.acoustic.codebook import WEIGHT_FLOOR, Codebook
from cortivox.models.acoustic.model import AcousticModel
from cortivox.models.acoustic.phones import PhoneSet

LEAST_SECONDS = 10.0  # of speech, for `adapted`

# Each estimate leans on a simpler one, which counts as this many frames.
_SHIFT_PRIOR, _GLOBAL_PRIOR, _PHONE_PRIOR = 300.0, 300.0, 300.0
_MEAN_PRIOR, _SHARE_PRIOR, _WEIGHT_PRIOR = 10.0, 3.0, 30.0
_RIDGE = 1e-9  # beside the mean of a regression's diagonal; a codebook of few Gaussians leaves it singular


def adapted(codebook: Codebook, frames: Sequence[LabelledFrames], model: AcousticModel, n_rounds: int) -> Codebook:
    """Return a model's codebook after MLLR and then MAP."""
    moved = codebook
    for _ in range(n_rounds):  # each maps the original means, by counts under the last estimate
        moved = transformed(codebook, counted(moved, frames), model.phones, model.features.n_cepstra)
    return most_probable(moved, counted(moved, frames))


def counted(codebook: Codebook, frames: Sequence[LabelledFrames]) -> Counts:
    """Return the counts of some frames under a codebook."""
    counts = no_counts(codebook)
    add_frames(counts, codebook, *map(np.concatenate, zip(*frames, strict=True)))
    return counts


def shifted(codebook: Codebook, counts: Counts) -> Codebook:
    """Return the codebook with one vector added to all its means."""
    frames = by_feature(codebook, book_frames(codebook, counts.frames))
    pull = ((counts.sums - frames * codebook.means) / codebook.variances).sum(axis=(0, 1))
    weight = ((frames + _SHIFT_PRIOR * _usage(codebook)) / codebook.variances).sum(axis=(0, 1))
    return replace(codebook, means=codebook.means + pull / weight)


def transformed(codebook: Codebook, counts: Counts, phones: PhoneSet, block_size: int) -> Codebook:
    """Return the codebook after an affine map of all its means, and then one for each phone that has its own."""
    frames, usage = by_feature(codebook, book_frames(codebook, counts.frames)), _usage(codebook)
    means, owners = codebook.means.astype(np.float64), _owners(codebook, phones)
    classes = [(np.arange(len(means)), _GLOBAL_PRIOR)]
    if len(means) > 1:
        classes += [(np.flatnonzero(owners == phone), _PHONE_PRIOR) for phone in np.unique(owners)]
    for books, prior in classes:
        # The prior's frames lie exactly on the means so far, so it pulls the map towards the identity.
        imagined = prior * usage[books] / usage[books].sum(axis=(0, 1))
        seen, sums = frames[books] + imagined, counts.sums[books] + imagined * means[books]
        precisions = 1 / codebook.variances[books]
        means[books] = _regressed(means[books], seen * precisions, sums * precisions, block_size)
    return replace(codebook, means=means)


def most_probable(codebook: Codebook, counts: Counts) -> Codebook:
    """Return the MAP estimate of each mean and weight, with `codebook` as the prior."""
    pooled = book_frames(codebook, counts.frames)
    means = (counts.sums + _MEAN_PRIOR * codebook.means) / (by_feature(codebook, pooled) + _MEAN_PRIOR)
    # A speaker who favours a Gaussian does so in all the senones that share it, heard or not.
    totals = counts.frames.sum(axis=2, keepdims=True).astype(np.float32)
    expected = book_frames(codebook, codebook.weights * (totals / codebook.weights.sum(axis=2, keepdims=True)))
    weights = ((pooled + _SHARE_PRIOR) / (expected + _SHARE_PRIOR)).astype(np.float32)[codebook.books]
    weights *= codebook.weights  # in place from here on, since the weights are most of a model
    weights *= _WEIGHT_PRIOR / weights.sum(axis=2, keepdims=True)
    weights += counts.frames
    weights /= totals + _WEIGHT_PRIOR
    return replace(codebook, means=means, weights=weights)


def _usage(codebook: Codebook) -> np.ndarray:
    """Return each Gaussian's share of the model's weights, in the shape of the means. A spare one has none."""
    pooled = book_frames(codebook, np.where(codebook.weights > 2 * WEIGHT_FLOOR, codebook.weights, 0)) + 1e-20
    return by_feature(codebook, pooled / pooled.sum(axis=(0, 2), keepdims=True))


def _owners(codebook: Codebook, phones: PhoneSet) -> np.ndarray:
    """Return the phone that each codebook belongs to."""
    owners = np.zeros(len(codebook.means), int)
    for phone in range(len(phones.names)):
        hmms = np.append(phones.triphones[:, phone], phone)
        owners[codebook.books[phones.senones[hmms]]] = phone
    return owners


def _regressed(means: np.ndarray, weights: np.ndarray, pulls: np.ndarray, block_size: int) -> np.ndarray:
    """Fit each feature of `pulls / weights` by weighted least squares to its block of `means`, and return the fit."""
    moved = means.reshape(-1, means.shape[2]).copy()
    weights, pulls = weights.reshape(moved.shape), pulls.reshape(moved.shape)
    for start in range(0, moved.shape[1], block_size):
        block = slice(start, start + block_size)
        extended = np.column_stack([moved[:, block], np.ones(len(moved))])
        moments = weights[:, block].T[:, None] * extended.T @ extended
        moments += _RIDGE * np.einsum("fii->f", moments)[:, None, None] / len(extended.T) * np.eye(len(extended.T))
        residuals = (pulls[:, block] - weights[:, block] * moved[:, block]).T @ extended
        moved[:, block] += extended @ np.linalg.solve(moments, residuals[..., None])[..., 0].T
    return moved.reshape(means.shape)
