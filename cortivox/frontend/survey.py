"""What a recording is like, apart from what it says: its offset, its level and the band that it covers."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from cortivox.frontend.filterbank import EnergyStream, FilterBank, Framing
from cortivox.frontend.settings import FeatureSettings

SPEECH_LEVEL = 3000.0  # the root mean square of loud frames after the gain, on the 16-bit scale
_LOUD_QUANTILE = 0.9
_FAINTEST_POWER = 1e-20  # of samples in -1..1; anything fainter is digital silence
_AUDIBLE_SHARE = 1e-6  # of the loud frames' power
_BAND_HZ = 62.5
_CLIFF_DB, _CLIFF_BANDS = 25.0, 8  # a fall this deep, within so many bands and for good, is the end of the signal
_EDGE_DB = 12.0  # how far down the slope the signal still counts
_LOWEST_EDGE_HZ = 2000.0


@dataclass(frozen=True, eq=False)
class Survey:
    """`(samples - offset) * gain` has a standard level, and holds signal up to `high_hz`."""

    offset: float
    gain: float
    high_hz: float
    audible: np.ndarray  # (n_frames,) false for frames of digital silence


def survey(samples: np.ndarray, settings: FeatureSettings) -> Survey:
    """Measure float samples. Scaling them changes only the offset and the gain."""
    offset = float(samples.mean(dtype=np.float64)) if len(samples) else 0.0
    bank, band_hz = _survey_bank(settings)
    spectra = EnergyStream(bank).feed(samples - np.float32(offset), final=True)[:, : bank.n_bands]
    powers = spectra[:, 2:].sum(axis=1)  # the lowest bands hold what is left of an offset
    audible = powers > max(_FAINTEST_POWER, float(powers.max(initial=0)) * _AUDIBLE_SHARE**1.5)
    if not audible.any():
        return Survey(offset, 1.0, settings.sample_rate / 2, audible)
    ranked = np.sort(powers[audible])
    loud = float(ranked[int(_LOUD_QUANTILE * len(ranked))])
    decibels = 10 * np.log10(spectra[:-1].sum(axis=0) / loud + 1e-12)  # the last frame ends in a click
    high_hz = _high_edge(decibels, band_hz) * band_hz
    return Survey(offset, SPEECH_LEVEL / loud**0.5, high_hz, powers > loud * _AUDIBLE_SHARE)


@lru_cache(maxsize=16)
def _survey_bank(settings: FeatureSettings) -> tuple[FilterBank, float]:
    """Return equal bands whose energies add up to a frame's mean square, and their width."""
    window, bin_hz = np.blackman(settings.window_length), settings.sample_rate / settings.n_fft
    bins_per_band = max(1, round(_BAND_HZ / bin_hz))
    bands = np.arange(settings.n_fft // 2) // bins_per_band
    filters = (bands == np.arange(bands[-1] + 1)[:, None]) * 2 / (settings.n_fft * np.square(window).sum())
    return FilterBank(Framing(window, settings.hop, settings.n_fft, emphasis=0), filters), bins_per_band * bin_hz


def _high_edge(decibels: np.ndarray, band_hz: float) -> int:
    """Return the band at which the spectrum falls off a cliff, or the number of bands."""
    beyond = np.maximum.accumulate(decibels[::-1])[::-1]
    lowest = int(_LOWEST_EDGE_HZ / band_hz)
    drops = beyond[lowest:-_CLIFF_BANDS] - beyond[lowest + _CLIFF_BANDS :]
    if not (drops > _CLIFF_DB).any():
        return len(decibels)
    top = lowest + int((drops > _CLIFF_DB).argmax())
    return int((beyond > beyond[top] - _EDGE_DB).sum())
