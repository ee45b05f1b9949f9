"""Fitting an utterance to a Gaussian model before it is decoded: level, band, vocal-tract warp, mean and fMLLR."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from cortivox.engine.scoring.fmllr import FeatureTransform, TransformStatistics, gather_statistics, identity_prior
from cortivox.engine.scoring.missing_bands import blind_projection, projected_codebook
from cortivox.frontend.cepstra import LinearMap
from cortivox.frontend.deltas import DeltaStream
from cortivox.frontend.features import FeatureStream, LevelledStream, Normalisation, cepstral_moments, heard_filters
from cortivox.frontend.settings import FeatureSettings
from cortivox.frontend.survey import Survey, survey
from cortivox.kernels.gaussians.fmllr import Occupancy
from cortivox.models.acoustic.codebook import Codebook
from cortivox.models.acoustic.model import AcousticModel

WARPS = tuple(round(0.79 + 0.03 * step, 2) for step in range(16))
_WARP_FRAMES, _WARP_STEP = 100, 3
_WARP_PENALTY = 1000.0  # nats per squared distance from 1, so that a few words cannot choose an extreme warp
_TRANSFORM_FRAMES, _TRANSFORM_STEP = 400, 3
_TRANSFORM_ROUNDS = 2
_LEAST_POSTERIOR = 0.01
_POSTERIOR_SCALE = 0.5  # the streams are not independent, so raw posteriors are too sure
_FEWEST_FRAMES = 10


class BandModel:
    """A model as it sounds through its lowest `n_heard` filters, with the small parts of it that adaptation scores."""

    def __init__(self, settings: FeatureSettings, codebook: Codebook, speech: np.ndarray, n_heard: int) -> None:
        self.n_heard, self._n_cepstra, self._speech = n_heard, settings.n_cepstra, speech
        self.codebook, self.projection = codebook, FeatureTransform.identity(settings.n_features)
        if n_heard < settings.n_filters:
            self.projection = replace(self.projection, matrix=blind_projection(settings, codebook, n_heard))
            self.codebook = projected_codebook(codebook, self.projection.matrix)
        # Fewer dimensions give weaker scores, which would leave too much to the language model.
        self.sharpness = float(settings.n_features / np.trace(self.projection.matrix)) ** 0.75

    @cached_property
    def prior(self) -> TransformStatistics:
        """Statistics that pull a transform towards the identity."""
        return identity_prior(self.codebook, self._n_cepstra, self._speech)

    def static_fit(self, cepstra: np.ndarray) -> np.ndarray:
        """Return the score of the best speech senone for each row of cepstra, without their deltas."""
        columns, statics = self._statics
        projected = LinearMap(self.projection.matrix[columns, : self._n_cepstra].T)(cepstra)
        return statics.score(projected, np.arange(statics.n_senones)).max(axis=1)

    @cached_property
    def _statics(self) -> tuple[np.ndarray, Codebook]:
        codebook, stream = self.codebook, self.codebook.streams[1]
        columns = np.flatnonzero(codebook.streams[: self._n_cepstra] == stream)
        used, books = np.unique(codebook.books[self._speech], return_inverse=True)
        means, variances = codebook.means[used][..., columns], codebook.variances[used][..., columns]
        return columns, Codebook(means, variances, codebook.weights[self._speech, stream, None], books, 0 * columns)


@dataclass(frozen=True, eq=False)
class Speaker:
    """One voice in one recording: how to make its features, and the codebook that scores them."""

    settings: FeatureSettings
    normalisation: Normalisation
    band: BandModel
    transform: FeatureTransform  # applies after the band's projection
    codebook: Codebook  # the band's, or one that has been fitted to the voice

    def features(self, samples: np.ndarray) -> np.ndarray:
        """Return the adapted features (n_frames, n_features) of a whole utterance."""
        return self.adapted(FeatureStream(self.settings, self.normalisation).feed(samples, final=True))

    def adapted(self, features: np.ndarray) -> np.ndarray:
        """Return what a `FeatureStream` gave as `codebook` expects it."""
        return self.transform(self.band.projection(features))


class Adapter:
    """Finds `Speaker`s for one model. It keeps nothing of what it hears, so threads may share it.

    >>> from cortivox.models.acoustic.model import load_model
    >>> samples = np.random.default_rng(0).uniform(-1, 1, 16000).astype(np.float32)
    >>> speaker = adapter_for(load_model("en-us-gaussian")).fit(samples)
    >>> speaker.codebook.score(speaker.features(samples)).shape
    (99, 5126)
    """

    def __init__(self, model: AcousticModel) -> None:
        self._settings = settings = model.features
        plain = model.phones.senones[: len(model.phones.names)]
        self._plain = np.unique(plain)  # the senones of phones without context stand in for all
        self._is_speech = ~np.isin(self._plain, plain[list(model.phones.fillers)])
        codebook, speech = model.codebook, self._plain[self._is_speech]
        self._band_model = lru_cache(maxsize=16)(lambda n_heard: BandModel(settings, codebook, speech, n_heard))

    def fit(self, samples: np.ndarray, adapt: bool = True) -> Speaker:
        """Measure float32 samples in -1..1. Without `adapt`, there is no warp and no transform."""
        return self.fit_with_cepstra(samples, adapt)[0]

    def fit_with_cepstra(self, samples: np.ndarray, adapt: bool) -> tuple[Speaker, np.ndarray]:
        """Return what `fit` does, and the normalised cepstra (n_frames, n_cepstra) that it made on the way."""
        measured = survey(samples, self._settings)
        adapt = adapt and measured.audible.sum() >= _FEWEST_FRAMES
        warps = WARPS if adapt else (1.0,)
        cepstra = LevelledStream(self._settings, measured, warps).feed(samples, final=True)
        means, spreads = cepstral_moments(cepstra, measured, self._settings)
        best = self._best_warp((cepstra[_loud_frames(cepstra, measured)] - means) / spreads, measured) if adapt else 0

        band = self._band_model(heard_filters(self._settings, measured, warps[best]))
        transform = FeatureTransform.identity(self._settings.n_features)
        cepstra = (cepstra[:, best] - means[best]) / spreads[best]
        if adapt:
            features = DeltaStream(self._settings).feed(cepstra, final=True)
            frames = _spaced(np.flatnonzero(measured.audible), _TRANSFORM_STEP, _TRANSFORM_FRAMES)
            features = band.projection(features[frames])
            for _ in range(_TRANSFORM_ROUNDS):
                transform = (self._unsupervised_statistics(band, features, transform) + band.prior).solve()
        normalisation = Normalisation(measured, warps[best], means[best], spreads[best])
        return Speaker(self._settings, normalisation, band, transform, band.codebook), cepstra

    def refit(self, speaker: Speaker, statistics: TransformStatistics) -> Speaker:
        """Return the speaker with the transform that `statistics` ask for."""
        return replace(speaker, transform=(statistics + speaker.band.prior).solve())

    def _best_warp(self, cepstra: np.ndarray, measured: Survey) -> int:
        """Return the warp under which cepstra (n_frames, n_warps, n_cepstra) sound most like speech."""
        # Scores compare only within one model, so all warps take the filters that a rather high one hears.
        band = self._band_model(heard_filters(self._settings, measured, WARPS[-4]))
        fits = band.static_fit(cepstra.reshape(-1, cepstra.shape[2])).reshape(-1, len(WARPS)).sum(axis=0)
        return int(np.argmax(band.sharpness * fits - _WARP_PENALTY * np.square(np.subtract(WARPS, 1))))

    def _unsupervised_statistics(
        self, band: BandModel, features: np.ndarray, transform: FeatureTransform
    ) -> TransformStatistics:
        found = band.codebook.quantise(transform(features), self._plain)
        scores = band.codebook.mix(found, self._plain)[: len(features)]
        posteriors = np.exp(_POSTERIOR_SCALE * (scores - scores.max(axis=1, keepdims=True)))
        posteriors *= self._is_speech / posteriors.sum(axis=1, keepdims=True)
        frames, chosen = np.nonzero(posteriors > _LEAST_POSTERIOR)
        occupancy = Occupancy(frames.astype("u4"), self._plain[chosen].astype("u4"), posteriors[frames, chosen])
        return gather_statistics(band.codebook, self._settings.n_cepstra, features, found, occupancy)


_adapters: "WeakKeyDictionary[AcousticModel, Adapter]" = WeakKeyDictionary()


def adapter_for(model: AcousticModel) -> Adapter:
    """Return the model's one adapter, whose tables are built on first use. Its `fit` gives a `Speaker`.

    >>> from cortivox import load_model, read_samples
    >>> samples = read_samples("samples/command.flac", 16000)
    >>> speaker = adapter_for(load_model("en-us-gaussian")).fit(samples)
    >>> speaker.codebook.score(speaker.features(samples)).shape[1]  # log-likelihoods of the senones, every 10 ms
    5126
    >>> bool(0.79 <= speaker.normalisation.warp <= 1.24), bool(speaker.normalisation.survey.high_hz > 2000)
    (True, True)
    """
    return _adapters.get(model) or _adapters.setdefault(model, Adapter(model))


def _loud_frames(cepstra: np.ndarray, measured: Survey) -> np.ndarray:
    levels = cepstra[:, WARPS.index(1.0), 0]
    return _spaced(np.flatnonzero(levels >= levels[measured.audible].mean()), _WARP_STEP, _WARP_FRAMES)


def _spaced(frames: np.ndarray, step: int, most: int) -> np.ndarray:
    """Return every `step`th frame, or `most` frames spread evenly if that is fewer."""
    count = min(-(-len(frames) // step), most)
    return frames[np.arange(count) * len(frames) // max(count, 1)]
