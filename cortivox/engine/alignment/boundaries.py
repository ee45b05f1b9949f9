"""Exact times for the phones of words that have been found: every frame, adapted to the speaker, and smoothed."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from cortivox.engine.alignment.chain import Chain, Smoothed, moves_of
from cortivox.engine.decoding import Span
from cortivox.engine.fmllr import gather_statistics
from cortivox.engine.speaker import Speaker, adapter_for
from cortivox.frontend.features import FeatureStream
from cortivox.kernels.chain import BLOCK, Band, Senones, quantise_own, score_band
from cortivox.kernels.fmllr import Occupancy
from cortivox.kernels.gaussians import TOP, Codewords
from cortivox.kernels.vectors import padded
from cortivox.models.acoustic import AcousticModel
from cortivox.models.codebook import Codebook

_ACOUSTIC_SCALE = 0.3  # neighbouring frames overlap, so each says less than its score claims
_TRANSITION_WEIGHT = 1.0
_WORD_MARGIN = 8  # frames by which a word may leave the place where the search found it
_STATE_MARGIN = 4  # and a state its place in the first alignment
_ADAPTATION_FRAMES = 400
_FIT = False


class GaussianBoundaries:
    """Aligns the states of known words twice, and adapts to the speaker in between. Threads may share it."""

    def __init__(self, model: AcousticModel, frames_per_step: int) -> None:
        self._phones, self._settings, self._adapter = model.phones, model.features, adapter_for(model)
        self._moves, self._frames_per_step = moves_of(model.phones, _TRANSITION_WEIGHT), frames_per_step

    def phone_edges(self, spans: Sequence[Span], samples: np.ndarray) -> np.ndarray:
        """Return the seconds at which each phone of the spans begins, and the last one ends."""
        speaker = self._adapter.fit(samples, adapt=_FIT)
        features = FeatureStream(self._settings, speaker.normalisation).feed(samples, final=True)
        chain = Chain(spans, self._phones, self._moves, self._frames_per_step, len(features))
        score = partial(_band_scores, speaker.codebook, chain.senones)
        smoothed = chain.smooth(
            chain.band_of_words(_WORD_MARGIN), partial(score, speaker.adapted(features)), _ACOUSTIC_SCALE
        )
        if smoothed is None:
            return self._seconds(chain.even_edges, len(samples))
        if _ADAPTATION_FRAMES:
            speaker = self._adapted(speaker, features, chain, smoothed)
            band = chain.band_around(smoothed.edges, _STATE_MARGIN)
            smoothed = chain.smooth(band, partial(score, speaker.adapted(features)), _ACOUSTIC_SCALE) or smoothed
        return self._seconds(smoothed.edges, len(samples))

    def _adapted(self, speaker: Speaker, features: np.ndarray, chain: Chain, smoothed: Smoothed) -> Speaker:
        """Fit the speaker to some frames of words, each in the state that the alignment gives its middle."""
        states = smoothed.edges[1:].searchsorted(np.arange(len(features)) + 0.5)
        frames = np.flatnonzero(chain.in_word[states])
        if not len(frames):
            return speaker
        frames = frames[:: -(-len(frames) // _ADAPTATION_FRAMES)]
        frames = frames[chain.senones[states[frames]].argsort(kind="stable")]
        senones, codebook = chain.senones[states[frames]], speaker.codebook
        projected, own = speaker.band.projection(features[frames]), _codewords(codebook, len(frames))
        blocks = _blocks(codebook, speaker.transform(projected))
        quantise_own(_senones(codebook, senones), blocks, *_workspace(codebook), own)
        occupancy = Occupancy(np.arange(len(frames), dtype=np.uint32), senones, np.ones(len(frames), np.float32))
        statistics = gather_statistics(codebook, self._settings.n_cepstra, projected, own, occupancy)
        return self._adapter.refit(speaker, statistics)

    def _seconds(self, state_edges: np.ndarray, n_samples: int) -> np.ndarray:
        """A frame describes the middle of its window, so the edge between two frames lies half a hop before that."""
        settings = self._settings
        samples = state_edges[:: self._phones.n_states] * settings.hop + (settings.window_length - settings.hop) / 2
        samples[0], samples[-1] = 0, n_samples
        return np.minimum(samples, n_samples) / settings.sample_rate


def _band_scores(codebook: Codebook, senones: np.ndarray, features: np.ndarray, band: Band) -> np.ndarray:
    scores = np.empty((band.rows[-1], BLOCK), np.float32)
    score_band(_senones(codebook, senones), band, _blocks(codebook, features), *_workspace(codebook), scores)
    return scores


def _senones(codebook: Codebook, senones: np.ndarray) -> Senones:
    return Senones(codebook.gaussians, codebook.weights, codebook.books, senones)


def _blocks(codebook: Codebook, features: np.ndarray) -> np.ndarray:
    """Return features as the kernels read them: (n_blocks, n_features, BLOCK), in order of their streams."""
    rows = np.zeros((padded(len(features), BLOCK), features.shape[1]), np.float32)
    rows[: len(features)] = features
    return np.ascontiguousarray(
        rows.reshape(-1, BLOCK, features.shape[1]).transpose(0, 2, 1)[:, codebook.stream_order]
    )


def _workspace(codebook: Codebook) -> tuple[np.ndarray, Codewords]:
    return np.empty(len(codebook.means) + 1, np.uint32), _codewords(codebook, BLOCK)


def _codewords(codebook: Codebook, n_frames: int) -> Codewords:
    shape = (len(codebook.means), codebook.weights.shape[1], TOP, n_frames)
    return Codewords(np.empty(shape, np.int32), np.empty(shape, np.float32), np.empty((shape[0], n_frames), np.float32))
