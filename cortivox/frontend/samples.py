"""Bringing samples of any type, scale, channel layout and rate to mono float32 in -1..1 at one rate."""

import math
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from cortivox.errors import AudioError, InputError

MIN_RATE, MAX_RATE = 1_000, 768_000
MAX_CHANNELS = 64
NO_SAMPLES = np.empty(0, np.float32)

# Floats and wide integers often hold 16-bit or 32-bit values. The peak tells which, with room for overshoot.
_FULL_SCALES = np.array([1.0, 2.0**15, 2.0**31, 2.0**63])
_PEAK_LIMITS = 8 * _FULL_SCALES
_SURROUND_SHARE = 0.01
_LOUDEST = 2.0**16  # 32-bit values whose faint beginning passed for 16-bit ones


def checked_rate(sample_rate: Any) -> float:
    """Return a sample rate in hertz, or refuse one that no recording of speech has."""
    if not isinstance(sample_rate, Real) or not MIN_RATE <= float(sample_rate) <= MAX_RATE:
        raise InputError(f"the sample rate must be between {MIN_RATE} and {MAX_RATE} Hz, not {sample_rate!r}")
    return float(sample_rate)


def dialogue_shares(n_channels: int, centre: int) -> np.ndarray:
    """Return how to mix surround sound: the centre, and enough of the rest to hear a voice that is only there."""
    return np.where(np.arange(n_channels) == centre, 1.0, _SURROUND_SHARE)


class SampleConverter:
    """Converts one signal, chunk by chunk. The output does not depend on where the chunks were cut.

    A chunk is an array of shape (frames,), (frames, channels) or (channels, frames), or bytes of mono 16-bit
    little-endian PCM. The first chunk settles the layout. Channels go in by their `shares`, or else equally;
    with `keeps_channels`, they stay apart, and the output has the shape (samples, channels).

    >>> converter = SampleConverter(8000, 16000)
    >>> len(converter.feed(np.zeros((800, 2), np.int16))) + len(converter.finish())
    1600
    """

    def __init__(
        self, sample_rate: float, target_rate: float, shares: np.ndarray | None = None, keeps_channels: bool = False
    ) -> None:
        self.sample_rate = checked_rate(sample_rate)
        self.n_frames = 0
        self._target_rate, self._shares, self._keeps_channels = target_rate, shares, keeps_channels
        self._channels_first: bool | None = None
        self._n_channels = 0
        self._full_scale: float | None = None  # of floats and wide integers
        self._odd_byte = b""
        self._mixer: ChannelMixer | None = None
        self._resampler: Any = None

    @property
    def seconds(self) -> float:
        """The length of all that was fed."""
        return self.n_frames / self.sample_rate

    def anticipate(self, frames: np.ndarray) -> None:
        """Settle layout and scale from a signal of shape (frames, channels), or from its first block."""
        self._channels_first = False
        if frames.size and (frames.dtype.kind == "f" or frames.dtype.itemsize > 2) and (peak := _peak(frames)):
            self._full_scale = _full_scale(peak, is_whole=frames.dtype.kind == "i")

    def feed(self, chunk: Any) -> np.ndarray:
        """Return the converted samples that this chunk completes, as a new array."""
        frames = self.as_frames(chunk)
        if not frames.size:
            return NO_SAMPLES
        self.n_frames += len(frames)
        scaled, n_channels = self._scaled(frames), frames.shape[1]
        if n_channels == 1 or self._keeps_channels:
            return self._resampled(scaled.reshape(-1) if n_channels == 1 else scaled, last=False)
        shares = np.full(n_channels, 1 / n_channels) if self._shares is None else self._shares
        self._mixer = self._mixer or ChannelMixer(shares, self.sample_rate)
        return self._resampled(self._mixer.feed(scaled), last=False)

    def finish(self) -> np.ndarray:
        """Return the samples that were still held back."""
        if self._keeps_channels and self._n_channels > 1:
            return self._resampled(np.empty((0, self._n_channels), np.float32), last=True)
        return self._resampled(self._mixer.finish() if self._mixer else NO_SAMPLES, last=True)

    def as_frames(self, chunk: Any) -> np.ndarray:
        """Return a chunk, checked, in the shape (frames, channels)."""
        if isinstance(chunk, bytes | bytearray) or (isinstance(chunk, memoryview) and chunk.format == "B"):
            data = self._odd_byte + bytes(chunk)
            self._odd_byte = data[len(data) // 2 * 2 :]
            chunk = np.frombuffer(data, "<i2", len(data) // 2)
        frames = _real_array(chunk)
        if not frames.size:
            return frames.reshape(0, 1)
        if frames.ndim == 1:
            frames = frames[:, None]
        else:
            if self._channels_first is None:
                self._channels_first = frames.shape[1] > max(frames.shape[0], 8)
            frames = frames.T if self._channels_first else frames
        if frames.shape[1] != self._n_channels:
            if self._n_channels:
                raise InputError(f"a chunk has {frames.shape[1]} channels, and earlier ones had {self._n_channels}")
            if frames.shape[1] > MAX_CHANNELS:
                raise AudioError(f"has {frames.shape[1]} channels; the limit is {MAX_CHANNELS}")
            self._n_channels = frames.shape[1]
        return frames

    def _scaled(self, frames: np.ndarray) -> np.ndarray:
        kind, half_range = frames.dtype.kind, 2.0 ** (8 * frames.dtype.itemsize - 1)
        if kind == "u":
            return ((frames - half_range) / half_range).astype(np.float32)
        if kind == "i" and frames.dtype.itemsize <= 2:
            return np.multiply(frames, 1 / half_range, dtype=np.float32)
        peak = _peak(frames)
        if self._full_scale is None and peak:
            # The first sound settles the scale for good. The decoders mind no level, but they do mind a jump in it.
            first = _peak(frames[frames.any(axis=1).argmax()])
            self._full_scale = _full_scale(first, is_whole=first.is_integer())
        full_scale = self._full_scale or 1.0
        scaled = frames.astype(np.float32) if full_scale == 1 else (frames / full_scale).astype(np.float32)
        return scaled if peak <= _LOUDEST * full_scale else scaled.clip(-_LOUDEST, _LOUDEST)

    def _resampled(self, samples: np.ndarray, last: bool) -> np.ndarray:
        if self.sample_rate == self._target_rate:
            return samples
        if self._resampler is None:
            import soxr

            n_channels = samples.shape[1] if samples.ndim > 1 else 1
            self._resampler = soxr.ResampleStream(self.sample_rate, self._target_rate, n_channels, dtype="float32")
        return self._resampler.resample_chunk(samples, last=last)


def _full_scale(peak: float, is_whole: bool) -> float:
    return float(_FULL_SCALES[max(int(np.searchsorted(_PEAK_LIMITS, peak)), int(is_whole))])


def _real_array(chunk: Any) -> np.ndarray:
    try:
        array = np.asarray(chunk)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"audio must be an array of numbers: {error}") from error
    if array.dtype.kind not in "iuf" or array.ndim not in (1, 2):
        found = f"{array.dtype} of shape {array.shape}" if array.ndim else type(chunk).__name__
        raise InputError(f"audio must be integers or floats of shape (frames,) or (frames, channels), not {found}")
    return array


def _peak(frames: np.ndarray) -> float:
    peak = max(float(frames.max()), -float(frames.min()))
    if not peak <= _PEAK_LIMITS[-1]:
        raise AudioError("holds samples that are NaN or infinite")
    return peak


class ChannelMixer:
    """Adds up shares of channels, turning over any while it is the opposite of the others and would cancel them."""

    _WINDOW_SECONDS = 0.05
    _JUDGED_RATE = 4000

    def __init__(self, shares: np.ndarray, sample_rate: float) -> None:
        from cortivox.kernels.signal.mixing import Mix, mix_down  # reading mono audio needs no Numba

        n, self._window = len(shares), round(self._WINDOW_SECONDS * sample_rate)
        band = np.empty((n, self._window), np.float32)
        state = Mix(shares.astype(np.float32), np.zeros(n, np.float32), np.zeros((n, n)), np.zeros((n, n)), band)
        self._mix_down, self._stride = partial(mix_down, state), math.ceil(sample_rate / self._JUDGED_RATE)
        self._held = np.empty((n, 0), np.float32)

    def feed(self, frames: np.ndarray, last: bool = False) -> np.ndarray:
        """Take float32 frames of shape (frames, channels), and return the samples that they complete."""
        joined = np.empty((frames.shape[1], self._held.shape[1] + len(frames)), np.float32)
        np.concatenate([self._held, frames.T], axis=1, out=joined)
        n_frames = joined.shape[1] if last else joined.shape[1] - joined.shape[1] % self._window
        self._mix_down(joined, self._window, self._stride, mixed := np.empty(n_frames, np.float32))
        self._held = joined[:, n_frames:]
        return mixed

    def finish(self) -> np.ndarray:
        """Return the samples that were still held back."""
        return self.feed(self._held[:, :0].T, last=True)
