"""Telling whether two channels carry the same talk or a talker each, from about half a minute of sound.

A talker of one's own shows as moments when a channel is far ahead of the other. The leads of both channels are added,
so their gains cancel. Levels are decibels in the band of speech, in frames of 32 ms.
"""

from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

FRAME_SECONDS = 0.032
APART_DB = 24.0  # the sum of two leads; with less, each voice is clear enough in a mix

_LOW_HZ, _HIGH_HZ = 250, 3800
_FLOOR_QUANTILE = 0.1
_ACTIVE_DB, _RANGE_DB = 10.0, 35.0  # an active frame is this far above the floor, and within this of the peak
_SILENT_DB = 110.0  # below the loudest frame of any channel
_ECHO_FRAMES, _ECHO_DECAY_DB = 6, 1.5  # a sound may be heard elsewhere this much later, and then fades by the frame
_WORD_FRAMES = 6
_LONGEST_LAG = 12
_ALIKE, _UNLIKE = 0.5, 0.15  # correlations of spectra
_SHARED_SHARE = 0.4  # of the active frames


class Sound:
    """The spectra and levels of one channel."""

    def __init__(self, samples: np.ndarray, sample_rate: int, silent_db: float) -> None:
        self.samples, self.sample_rate, self.silent_db = samples, sample_rate, silent_db
        self.frame_length = length = round(FRAME_SECONDS * sample_rate)
        frames = np.pad(samples, (0, -len(samples) % length)).reshape(-1, length)
        spectra = np.fft.rfft(frames * np.hanning(length).astype(np.float32))
        self._powers = np.abs(spectra[:, round(_LOW_HZ * FRAME_SECONDS) : round(_HIGH_HZ * FRAME_SECONDS)]) ** 2
        self._silence = 10 ** (silent_db / 10)
        self.levels = 10 * np.log10(around(self._powers.sum(axis=1, dtype=float), 1).mean(axis=1) + self._silence)
        self.floor, self.peak = float(np.quantile(self.levels, _FLOOR_QUANTILE)), float(self.levels.max())
        self.active = self.levels > max(self.floor + _ACTIVE_DB, self.peak - _RANGE_DB)
        self.is_active = self.active.sum() >= _WORD_FRAMES

    @cached_property
    def echo(self) -> np.ndarray:
        """The level up to which each frame of another channel could be this one's sound, at equal gain."""
        slope = _ECHO_DECAY_DB * np.arange(len(self.levels))
        return np.maximum.accumulate(around(self.levels, _ECHO_FRAMES).max(axis=1) + slope) - slope

    @cached_property
    def shapes(self) -> np.ndarray:
        """Each frame's log spectrum as a unit vector, without its level or the colour of the channel."""
        shapes = np.log(self._powers + np.float32(self._silence / 100))
        shapes -= shapes[self.active].mean(axis=0) if self.is_active else 0
        shapes -= shapes.mean(axis=1, keepdims=True)
        return shapes / (np.linalg.norm(shapes, axis=1, keepdims=True) + 1e-3)

    def lead_over(self, other: "Sound") -> float:
        """Return the decibels by which at least a word's worth of this active channel is ahead of the other."""
        return float(np.sort((self.levels - other.echo)[self.active])[-_WORD_FRAMES])

    def likeness_to(self, other: "Sound", lag: int = 0) -> np.ndarray:
        """Return the correlation of each frame's spectrum with that of the other, `lag` frames later."""
        return np.einsum("tf,tf->t", self.shapes, np.roll(other.shapes, -lag, axis=0))

    def lag_of(self, other: "Sound", frames: np.ndarray) -> int:
        """Return how many frames later the other channel is most like some frames of this one."""
        return max(range(-_LONGEST_LAG, _LONGEST_LAG + 1), key=lambda lag: self.likeness_to(other, lag)[frames].sum())


class Pair:
    """Two active channels side by side.

    `contrast` is the sum of their leads, and `balance` the difference in level that is midway between their talkers.
    """

    def __init__(self, one: Sound, other: Sound) -> None:
        self._one, self._other = one, other
        ahead, behind = one.lead_over(other), other.lead_over(one)
        self.contrast, self.balance = ahead + behind, (ahead - behind) / 2
        self._tilt = one.echo - other.echo - self.balance

    @cached_property
    def solo(self) -> np.ndarray:
        """The frames in which the first channel's talker has the floor."""
        return self._one.active & (self._tilt > self.contrast / 4) & (self.contrast >= APART_DB)

    @cached_property
    def shared(self) -> np.ndarray:
        """The frames in which both channels have the same sound, which leans to neither."""
        is_alike = around(self._one.likeness_to(self._other), _WORD_FRAMES).mean(axis=1) > _ALIKE
        return self._one.active & self._other.active & is_alike & (np.abs(self._tilt) < self.contrast / 4)

    @property
    def has_two_talkers(self) -> bool:
        """Whether the channels should be decoded apart."""
        one, other = self._one, self._other
        if self.contrast >= APART_DB:
            return bool(self.shared.sum() < _SHARED_SHARE * (one.active | other.active).sum())
        # Two who talk at once all the time never lead by much.
        if np.median(one.likeness_to(other)[one.active]) > _UNLIKE:
            return False
        both = one.active & other.active
        is_busy = both.sum() >= max(_SHARED_SHARE * (one.active | other.active).sum(), 4 * _WORD_FRAMES)
        return bool(is_busy and np.median(one.likeness_to(other, one.lag_of(other, both))[both]) < _UNLIKE)


def sounds_of(channels: np.ndarray, sample_rate: int) -> list[Sound]:
    """Measure each row of float32 samples."""
    loudest = max(float(channels.max()), -float(channels.min()), 1e-10) * FRAME_SECONDS * sample_rate / 4
    return [Sound(samples, sample_rate, 20 * np.log10(loudest) - _SILENT_DB) for samples in channels]


def around(values: np.ndarray, reach: int) -> np.ndarray:
    """Return a row for each value: itself with `reach` neighbours on either side."""
    return sliding_window_view(np.pad(values, reach, mode="edge"), 2 * reach + 1)
