"""Exact times for the phones of words that have been found: every frame, adapted to the speaker, and smoothed."""

from collections.abc import Sequence

import numpy as np

from cortivox.engine.alignment.chain import Chain, moves_of
from cortivox.engine.alignment.timing import FrameClock, sound_edges
from cortivox.engine.scoring.fmllr import TransformStatistics, gather_statistics
from cortivox.engine.scoring.speaker import Speaker, adapter_for
from cortivox.engine.search.paths import Span
from cortivox.frontend.deltas import DeltaStream
from cortivox.kernels.alignment.smoothing import Band
from cortivox.kernels.gaussians.fmllr import Occupancy
from cortivox.kernels.gaussians.lazy import LazyScores, quantise_own
from cortivox.models.acoustic.model import AcousticModel
from cortivox.models.state_graph import expected_durations

_ACOUSTIC_SCALE = 0.2  # neighbouring frames overlap, so each says less than its score claims
_WORD_MARGIN = 5  # frames by which a word may leave the place where the search found it
_STATE_MARGIN = 4  # and a state its place in the first alignment
_ROUGH_STRIDE = 2  # the first alignment scores the means of so many frames
_ADAPTATION_FRAMES = 200
_WORD_LAG = 0.003  # seconds by which HMMs place the edges of words late, in speech whose edges are known


class GaussianBoundaries:
    """Aligns the states of known words twice, and adapts to the speaker in between. Threads may share it."""

    def __init__(self, model: AcousticModel, frames_per_step: int, word_margin: int = _WORD_MARGIN) -> None:
        self._phones, self._settings, self._adapter = model.phones, model.features, adapter_for(model)
        self._moves, self._frames_per_step, self._word_margin = moves_of(model.phones), frames_per_step, word_margin
        self._clock, self._scale = FrameClock(model.features), _ACOUSTIC_SCALE * model.scale

    def phone_edges(self, sounds: Sequence[Span], samples: np.ndarray, start: float) -> list[list[float]] | None:
        """Return the edges of the phones of each word or garbage, in an utterance that begins at `start` seconds.

        Returns None if their states do not fit into their times.
        """
        speaker, cepstra = self._adapter.fit_with_cepstra(samples, adapt=False)
        features = DeltaStream(self._settings).feed(cepstra, final=True)
        chain = Chain(sounds, self._phones, self._moves, self._frames_per_step, len(features))
        if (edges := self._state_edges(speaker, features, chain)) is None:
            return None
        times = self._clock.seconds(edges[:: self._phones.n_states], features)
        times[chain.first_phones] -= _WORD_LAG
        return sound_edges(times, chain.first_phones[:-1:2], start, len(samples) / self._settings.sample_rate)

    def _state_edges(self, speaker: Speaker, features: np.ndarray, chain: Chain) -> np.ndarray | None:
        codebook, scale = speaker.codebook, self._scale * speaker.band.sharpness
        projected = speaker.band.projection(features)
        rough = codebook.lazy_scores(_means(projected, _ROUGH_STRIDE))
        first = _mean_edges(chain, chain.band_of_words(self._word_margin, _ROUGH_STRIDE), rough, scale)
        if first is None:
            return None
        transform = self._adapter.refit(speaker, self._statistics(speaker, projected, chain, first, rough)).transform
        adapted = codebook.lazy_scores(transform(projected), rough)
        second = _mean_edges(chain, chain.band_around(first, _STATE_MARGIN), adapted, scale)
        return first if second is None else second

    def _statistics(
        self, speaker: Speaker, features: np.ndarray, chain: Chain, edges: np.ndarray, spent: LazyScores
    ) -> TransformStatistics:
        """Sum over some evenly spread frames, each in the state that the alignment gives its middle."""
        states = edges[1:-1].searchsorted(np.arange(len(features)) + 0.5)
        frames = np.flatnonzero(chain.is_modelled[states] & speaker.normalisation.survey.audible)
        frames = frames[:: len(frames) // _ADAPTATION_FRAMES + 1]
        frames = frames[chain.graph.senones[states[frames]].argsort(kind="stable")]
        senones, codebook, chosen = chain.graph.senones[states[frames]], speaker.codebook, features[frames]
        own = codebook.new_codewords(len(frames))
        quantise_own(codebook.lazy_scores(chosen, spent), codebook.books[senones], own)
        occupancy = Occupancy(np.arange(len(frames), dtype=np.uint32), senones, np.ones(len(frames), np.float32))
        return gather_statistics(codebook, self._settings.n_cepstra, chosen, own, occupancy)


def _mean_edges(chain: Chain, band: Band, scores: LazyScores, scale: float) -> np.ndarray | None:
    durations = expected_durations(chain.graph, band, scores, scale)
    return None if durations is None else np.append(0, durations.cumsum())


def _means(features: np.ndarray, count: int) -> np.ndarray:
    """Return the mean of each `count` frames; the last frame fills up the last run."""
    runs = np.arange(0, len(features), count) + np.arange(count)[:, None]
    return features.take(runs, axis=0, mode="clip").sum(axis=0) / count
