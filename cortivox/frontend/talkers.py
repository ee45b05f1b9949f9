"""Telling whether two channels carry the same talk or a talker each, from about half a minute of sound.

A talker of one's own shows as moments when a channel is far ahead of the other. The leads of both channels are added,
so their gains cancel. Levels are decibels in the band of speech, in frames of 32 ms.
"""

import math
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

FRAME_SECONDS = 0.032
APART_DB = 20.0  # the sum of two leads; with less, each voice is clear enough in a mix

_LOW_HZ, _HIGH_HZ = 250, 3800
_FLOOR_QUANTILE = 0.1
_ACTIVE_DB, _RANGE_DB = 10.0, 35.0  # an active frame is this far above the floor, and within this of the peak
_SILENT_DB = 110.0  # below the loudest frame of any channel
_ECHO_FRAMES, _ECHO_DECAY_DB = 6, 1.5  # a sound may be heard elsewhere this much later, and then fades by the frame
_WORD_FRAMES = 6
_LONGEST_LAG = 12
_ALIKE, _UNLIKE = 0.35, 0.15  # correlations of spectra
_SHARED_SHARE, _CENTRED_SHARE = 0.4, 0.8  # of the active frames
_CENTRED_DB = 6.0


class Sound:
    """The spectra and levels of one channel."""

    def __init__(self, samples: np.ndarray, sample_rate: int, silent_db: float) -> None:
        self.samples, self.sample_rate, self.silent_db = samples, sample_rate, silent_db
        self.frame_length = length = round(FRAME_SECONDS * sample_rate)
        frames = np.pad(samples, (0, -len(samples) % length)).reshape(-1, length)
        spectra = np.fft.rfft(frames * np.hanning(length).astype(np.float32), norm="forward")  # faster than unscaled
        self._powers = np.abs(spectra[:, round(_LOW_HZ * FRAME_SECONDS) : round(_HIGH_HZ * FRAME_SECONDS)]) ** 2
        self._silence = 10 ** (silent_db / 10)
        self.levels = 10 * np.log10(
            around(np.einsum("tf->t", self._powers).astype(float), 1).mean(axis=1) + self._silence
        )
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
        """Return the decibels by which at least a word's worth of this channel is ahead of the other."""
        return float(np.sort((self.levels - other.echo)[self.active])[-_WORD_FRAMES]) if self.is_active else -math.inf

    def likeness_to(self, other: "Sound", lag: int = 0) -> np.ndarray:
        """Return the correlation of each frame's spectrum with that of the other, `lag` frames later."""
        return np.einsum("tf,tf->t", self.shapes, np.roll(other.shapes, -lag, axis=0))

    def delay_in(self, other: "Sound", frames: np.ndarray) -> tuple[int, float]:
        """Return how many frames later the other channel is most like some frames of this one, and how like them."""
        lags = range(-_LONGEST_LAG, _LONGEST_LAG + 1)
        likenesses = np.median([self.likeness_to(other, lag)[frames] for lag in lags], axis=1)
        return lags[likenesses.argmax()], float(likenesses.max())


class Pair:
    """Two channels side by side, with the lead that each has shown over the other, now or earlier.

    `contrast` is the sum of the leads. `tilt` is above zero in the frames that lean to the first channel's talker.
    """

    def __init__(self, one: Sound, other: Sound, ahead: float, behind: float) -> None:
        self._one, self._other, self.ahead, self._behind = one, other, ahead, behind
        self.contrast = ahead + behind
        self.tilt = one.echo - other.echo - (ahead - behind) / 2

    def between(self, one: Sound, other: Sound) -> "Pair":
        """Return the pair with other sounds of the same channels."""
        return Pair(one, other, self.ahead, self._behind)

    @cached_property
    def solo(self) -> np.ndarray:
        """The frames in which the first channel's talker has the floor."""
        return self._one.active & (self.tilt > self.contrast / 4) & (self.contrast >= APART_DB)

    @cached_property
    def shared(self) -> np.ndarray:
        """The frames in which both channels have the same sound, which leans to neither."""
        return self._alike & (np.abs(self.tilt) < self.contrast / 4)

    @property
    def shared_share(self) -> float:
        """The share of the active frames that are shared."""
        return float(self.shared.sum() / max((self._one.active | self._other.active).sum(), 1))

    @cached_property
    def _alike(self) -> np.ndarray:
        likeness = around(self._one.likeness_to(self._other), _WORD_FRAMES).mean(axis=1)
        return self._one.active & self._other.active & (likeness > _ALIKE)

    @property
    def has_two_talkers(self) -> bool:
        """Whether two active channels should be decoded apart."""
        one, other = self._one, self._other
        both, n_active = one.active & other.active, (one.active | other.active).sum()
        if self.contrast >= APART_DB:  # which a knock on one microphone, or a sound effect, gives too
            centred = self._alike & (np.abs(one.levels - other.levels) < _CENTRED_DB)
            return bool(self.shared_share < _SHARED_SHARE and centred.sum() < _CENTRED_SHARE * n_active)
        # Two who talk at once all the time never lead by much.
        if both.sum() < max(_SHARED_SHARE * n_active, 4 * _WORD_FRAMES):
            return False
        return bool(np.median(one.likeness_to(other)[both]) < _UNLIKE and one.delay_in(other, both)[1] < _UNLIKE)


def sounds_of(channels: np.ndarray, sample_rate: int) -> list[Sound]:
    """Measure each row of float32 samples."""
    loudest = max(float(channels.max()), -float(channels.min()), 1e-10) / 4
    return [Sound(samples, sample_rate, 20 * np.log10(loudest) - _SILENT_DB) for samples in channels]


def around(values: np.ndarray, reach: int) -> np.ndarray:
    """Return a row for each value: itself with `reach` neighbours on either side."""
    return sliding_window_view(np.pad(values, reach, mode="edge"), 2 * reach + 1)
