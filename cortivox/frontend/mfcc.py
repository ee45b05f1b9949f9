"""Mel-frequency cepstral coefficients as other toolkits compute them, on the kernels that recognition uses."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from cortivox.errors import InputError
from cortivox.frontend.cepstra import CepstrumRecipe, CepstrumStream, cosine_basis, sphinx_recipe
from cortivox.frontend.filterbank import Framing, mel_edges, triangles
from cortivox.frontend.settings import MAX_FILTERS, FeatureSettings

_LOWEST_RATE, _HIGHEST_RATE = 2000, 384000
_MOST_CHANNELS = 64
_LIFTER = 22
_FLOAT_HEADROOM = 2.0  # float audio may overshoot full scale a little


def mfcc(
    samples: ArrayLike,
    sample_rate: int,
    preset: str = "python_speech_features",
    *,
    n_cepstra: int = 13,
    n_filters: int | None = None,
) -> np.ndarray:
    """Return float32 cepstra (n_frames, n_cepstra), a frame every 10 ms.

    `samples` is (n_samples,), or two-dimensional with the channels, which are averaged, on the shorter axis. `preset`
    names the original to match:

    - "python_speech_features": its `mfcc` with default settings, except that the FFT grows to hold the window;
    - "sphinx": PocketSphinx with its US English model. Floats in -1..1 are brought to the 16-bit scale, as it does;
    - "kaldi": `compute-mfcc-feats` with default settings and no dither.

    In that order, they have a rectangular, a Hamming and a Povey window, and 26, 25 and 23 filters. Their first column
    is the spectrum's log energy, c0, and the raw frame's log energy. Only "kaldi" drops an incomplete last frame, and
    only "sphinx" rescales the samples. Rates run from 2 to 384 kHz, and NaN or infinite samples raise `InputError`.

    >>> tone = 8000 * np.sin(2 * np.pi * 440 * np.arange(16000) / 16000)
    >>> mfcc(tone, 16000).shape, mfcc(tone, 16000, preset="kaldi").shape
    ((99, 13), (98, 13))
    """
    if preset not in _PRESETS:
        raise InputError(f"the preset is {preset!r}, expected one of {', '.join(_PRESETS)}")
    build, usual_filters = _PRESETS[preset]
    n_filters = _whole_number("n_filters", usual_filters if n_filters is None else n_filters, 2, MAX_FILTERS)
    n_cepstra = _whole_number("n_cepstra", n_cepstra, 2, n_filters)
    recipe = build(_whole_number("sample_rate", sample_rate, _LOWEST_RATE, _HIGHEST_RATE), n_filters, n_cepstra)
    signal, peak = _mono_and_peak(samples)
    if preset == "sphinx" and peak <= _FLOAT_HEADROOM:
        signal = signal * np.float32(32768)
    return CepstrumStream(recipe).feed(signal, final=True)[:, 0]


def _whole_number(name: str, value: float, least: int, most: int) -> int:
    if not isinstance(value, (int, float, np.number)) or not least <= value <= most or value != int(value):
        raise InputError(f"{name} is {value!r}, expected a whole number from {least} to {most}")
    return int(value)


def _mono_and_peak(samples: ArrayLike) -> tuple[np.ndarray, float]:
    """Return one channel and, if the samples are floats, the largest magnitude (else infinity)."""
    signal = np.asarray(samples)
    if signal.dtype.kind not in "iuf":
        raise InputError(f"the samples are of type {signal.dtype}, expected integers or floats")
    if signal.ndim not in (1, 2) or (signal.ndim == 2 and min(signal.shape) > _MOST_CHANNELS):
        raise InputError(f"the samples have shape {signal.shape}, expected (n_samples,) or (n_samples, n_channels)")
    peak = math.inf
    if signal.dtype.kind == "f" and not (peak := float(max(signal.max(initial=0), -signal.min(initial=0)))) < 1e12:
        raise InputError(f"the samples reach {peak}, expected finite values below 1e12")
    if signal.ndim == 2:
        signal = signal.mean(axis=int(len(signal) >= signal.shape[1]), dtype="f4") if signal.size else signal.ravel()
    return signal, peak


@lru_cache(maxsize=8)
def _python_speech_features(sample_rate: int, n_filters: int, n_cepstra: int) -> CepstrumRecipe:
    sizes = FeatureSettings(sample_rate, window_seconds=0.025, min_fft=512, high_hz=sample_rate / 2)
    framing = Framing(np.ones(sizes.window_length), sizes.hop, sizes.n_fft, tail="cover")
    edges = np.floor((sizes.n_fft + 1) * mel_edges(0, sample_rate / 2, n_filters) / sample_rate)
    filters = _with_energy(triangles(edges, np.arange(sizes.n_fft // 2 + 1))) / sizes.n_fft
    return CepstrumRecipe(framing, filters[None], _energy_first(n_filters, n_cepstra), floor=float(np.finfo("f8").eps))


@lru_cache(maxsize=8)
def _kaldi(sample_rate: int, n_filters: int, n_cepstra: int) -> CepstrumRecipe:
    length = sample_rate * 25 // 1000
    n_fft = 1 << (length - 1).bit_length()
    framing = Framing(np.hanning(length) ** 0.85, sample_rate // 100, n_fft, centring="raw", tail="drop")
    edges, frequencies = mel_edges(20, sample_rate / 2, n_filters), np.fft.rfftfreq(n_fft, 1 / sample_rate)
    filters = _with_energy(triangles(np.log1p(edges / 700), np.log1p(frequencies / 700)))  # straight in mel
    return CepstrumRecipe(framing, filters[None], _energy_first(n_filters, n_cepstra), floor=float(np.finfo("f4").eps))


@lru_cache(maxsize=8)
def _sphinx(sample_rate: int, n_filters: int, n_cepstra: int) -> CepstrumRecipe:
    high_hz = min(FeatureSettings.high_hz, sample_rate / 2)
    return sphinx_recipe(FeatureSettings(sample_rate, high_hz=high_hz, n_filters=n_filters, n_cepstra=n_cepstra))


def _with_energy(filters: np.ndarray) -> np.ndarray:
    """Return the filters with one more band, which holds the frame's energy."""
    filters = np.pad(filters, (0, 1))
    filters[-1, -1] = 1
    return filters


def _energy_first(n_filters: int, n_cepstra: int) -> np.ndarray:
    """Return the cosine transform with the first cepstrum replaced by the band that holds the energy."""
    cosines = np.pad(cosine_basis(n_filters, n_cepstra, _LIFTER), [(0, 1), (0, 0)])
    cosines[:, 0] = np.arange(n_filters + 1) == n_filters
    return cosines


_PRESETS: dict[str, tuple[Callable[[int, int, int], CepstrumRecipe], int]] = {
    "python_speech_features": (_python_speech_features, 26),
    "sphinx": (_sphinx, FeatureSettings.n_filters),
    "kaldi": (_kaldi, 23),
}
