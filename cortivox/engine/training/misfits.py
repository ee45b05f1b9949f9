"""Finding the utterances that do not sound like their text."""

import numpy as np

from cortivox.engine.training.graphs import N_STATES, PHONE, SILENCE, Graphs
from cortivox.kernels.gaussians.counts import UNALIGNED
from cortivox.models.acoustic.model import AcousticModel

_FRAME_STEP = 3  # frames between those that judge an utterance
_SLACK_PER_FRAME, _SLACK_PER_UTTERANCE = 3.5, 100.0  # nats by which an utterance may trail the usual fit


def fit_of(model: AcousticModel, features: np.ndarray, graphs: Graphs, alignment: np.ndarray) -> float:
    """Return by how much an utterance's states trail the best one at an average frame of speech: at most 0.

    The judges are the phones without context, which have too few Gaussians to learn a wrong transcript by heart.
    """
    if alignment[0] == UNALIGNED:
        return -np.inf
    nodes, states = np.divmod(alignment[::_FRAME_STEP], N_STATES)
    phones = graphs.contexts[nodes, PHONE]
    scores = model.codebook.score(features[::_FRAME_STEP], model.phones.senones[: len(model.phones.names)].ravel())
    trailing = scores[np.arange(len(scores)), phones * N_STATES + states] - scores.max(axis=1)
    is_speech = (phones != SILENCE) | (scores.argmax(axis=1) // N_STATES != SILENCE)
    return float(trailing.sum() / max(is_speech.sum(), 1))


def misfit_mask(fits: np.ndarray, n_frames: np.ndarray) -> np.ndarray:
    """Mark the utterances that have frames and fit far worse than is usual in their corpus.

    >>> misfit_mask(np.array([-2.0, -3.0, -9.0, -9.0, -2.0]), np.array([300, 300, 300, 20, 300])).tolist()
    [False, False, True, False, False]
    """
    is_heard = n_frames > 0
    is_aligned = is_heard & np.isfinite(fits)
    usual = np.median(fits[is_aligned]) if is_aligned.any() else 0.0
    shortfalls = (usual - fits - _SLACK_PER_FRAME) * np.maximum(n_frames, 1)
    return is_heard & (shortfalls > _SLACK_PER_UTTERANCE)
