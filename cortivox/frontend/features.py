"""Samples to the feature vectors that a model scores, given what is known of the recording and the speaker."""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from cortivox.frontend.cepstra import (
    SPHINX_OFFSET,
    CepstrumRecipe,
    CepstrumStream,
    sphinx_cosines,
    sphinx_filters,
    sphinx_framing,
)
from cortivox.frontend.deltas import DeltaStream
from cortivox.frontend.settings import FeatureSettings
from cortivox.frontend.survey import Survey, survey

_DITHER_LENGTH = 1 << 15
_HEARD_HEIGHT = 0.6  # a filter still tells something if the signal reaches this far up its rising side


@dataclass(frozen=True, eq=False)
class Normalisation:
    """What makes one recording's cepstra comparable with another's."""

    survey: Survey
    warp: float
    mean: np.ndarray  # (n_cepstra,) float32, subtracted
    spread: np.ndarray  # (n_cepstra,) float32, divided by


class LevelledStream:
    """Gives cepstra (n_frames, n_warps, n_cepstra) at the standard level.

    A faint, repeatable noise is added, since models have never heard digital silence. A filter above the recording's
    band repeats the last one inside it.
    """

    def __init__(self, settings: FeatureSettings, measured: Survey, warps: tuple[float, ...]) -> None:
        self._offset, self._gain = np.float32(measured.offset), np.float32(measured.gain)
        heard = tuple(heard_filters(settings, measured, warp) for warp in warps)
        self._cepstra = CepstrumStream(_recipe(settings, warps, heard))
        self._position = 0

    def feed(self, samples: np.ndarray, final: bool) -> np.ndarray:
        """Take float32 samples in -1..1."""
        levelled = (samples - self._offset) * self._gain
        for start in range(0, len(samples), _DITHER_LENGTH):
            part = levelled[start : start + _DITHER_LENGTH]
            part += _dither()[self._position : self._position + len(part)]
        self._position = (self._position + len(samples)) % _DITHER_LENGTH
        return self._cepstra.feed(levelled, final)


class FeatureStream:
    """Gives feature vectors (n_frames, n_features) as samples come."""

    def __init__(self, settings: FeatureSettings, normalisation: Normalisation) -> None:
        self._normalisation = normalisation
        self._cepstra = LevelledStream(settings, normalisation.survey, (normalisation.warp,))
        self._deltas = DeltaStream(settings)

    def feed(self, samples: np.ndarray, final: bool) -> np.ndarray:
        """Take float32 samples in -1..1."""
        cepstra = self._cepstra.feed(samples, final)[:, 0]
        return self._deltas.feed((cepstra - self._normalisation.mean) / self._normalisation.spread, final)


def cepstral_moments(cepstra: np.ndarray, measured: Survey, settings: FeatureSettings) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the spread that the model wants removed from cepstra (n_frames, ...)."""
    mean, spread = np.zeros(cepstra.shape[1:], np.float32), np.ones(cepstra.shape[1:], np.float32)
    heard = cepstra[measured.audible] if measured.audible.any() else cepstra
    if settings.subtract_mean and len(heard):
        mean = heard.mean(axis=0)
    if settings.normalise_variance and len(heard):
        spread = heard.std(axis=0) + np.float32(1e-3)
    return mean, spread


def utterance_features(samples: np.ndarray, settings: FeatureSettings, warp: float = 1.0) -> np.ndarray:
    """Return the features (n_frames, n_features) of float32 samples in -1..1, normalised on themselves alone.

    This needs no model, so training starts here.

    >>> utterance_features(np.zeros(16000, np.float32), FeatureSettings()).shape
    (99, 39)
    """
    measured = survey(samples, settings)
    cepstra = LevelledStream(settings, measured, (warp,)).feed(samples, final=True)[:, 0]
    mean, spread = cepstral_moments(cepstra, measured, settings)
    return DeltaStream(settings).feed((cepstra - mean) / spread, final=True)


def heard_filters(settings: FeatureSettings, measured: Survey, warp: float) -> int:
    """Return how many filters, from the lowest up, lie in the recording's band."""
    return int(np.searchsorted(_onsets(settings, warp), measured.high_hz, side="right")) or settings.n_filters


@lru_cache(maxsize=128)
def _onsets(settings: FeatureSettings, warp: float) -> np.ndarray:
    filters = sphinx_filters(settings, [warp])[0]
    bins = (filters >= _HEARD_HEIGHT * filters.max(axis=1, keepdims=True)).argmax(axis=1)
    return bins * settings.sample_rate / settings.n_fft


@lru_cache(maxsize=128)
def _recipe(settings: FeatureSettings, warps: tuple[float, ...], heard: tuple[int, ...]) -> CepstrumRecipe:
    banks = zip(sphinx_filters(settings, warps), heard, strict=True)
    filters = np.stack([bank[np.arange(len(bank)).clip(max=n_heard - 1)] for bank, n_heard in banks])
    return CepstrumRecipe(
        sphinx_framing(settings), filters, sphinx_cosines(settings), SPHINX_OFFSET, denoise=settings.remove_noise
    )


@cache
def _dither() -> np.ndarray:
    """Return two periods of noise of about one step of a 16-bit sample."""
    return np.tile(np.random.default_rng(0).standard_normal(_DITHER_LENGTH, np.float32), 2)
