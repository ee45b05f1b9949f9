"""Bringing samples of any type, scale, channel layout and rate to mono float32 in -1..1 at one rate."""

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


def checked_rate(sample_rate: Any) -> float:
    """Return a sample rate in hertz, or refuse one that no recording of speech has."""
    if not isinstance(sample_rate, Real) or not MIN_RATE <= float(sample_rate) <= MAX_RATE:
        raise InputError(f"the sample rate must be between {MIN_RATE} and {MAX_RATE} Hz, not {sample_rate!r}")
    return float(sample_rate)


class SampleConverter:
    """Converts one signal, chunk by chunk. The output does not depend on where the chunks were cut.

    A chunk is an array of shape (frames,), (frames, channels) or (channels, frames), or bytes of mono 16-bit
    little-endian PCM. The first chunk settles the layout.

    >>> converter = SampleConverter(8000, 16000)
    >>> len(converter.feed(np.zeros((800, 2), np.int16))) + len(converter.finish())
    1600
    """

    def __init__(self, sample_rate: float, target_rate: float, channels_first: bool | None = None) -> None:
        self.sample_rate = checked_rate(sample_rate)
        self.n_frames = 0
        self._channels_first = channels_first
        self._n_channels = 0
        self._peak = 0.0
        self._odd_byte = b""
        self._mixer: _ChannelMixer | None = None
        self._resampler = None
        if self.sample_rate != target_rate:
            import soxr

            self._resampler = soxr.ResampleStream(self.sample_rate, target_rate, 1, dtype="float32")

    @property
    def seconds(self) -> float:
        """The length of all that was fed."""
        return self.n_frames / self.sample_rate

    def anticipate(self, signal: Any) -> np.ndarray:
        """Settle layout and scale from a whole signal, and return it as (frames, channels) to be fed in slices."""
        frames = self._as_frames(signal)
        self._channels_first = False
        self._peak = _peak(frames) if frames.size else 0.0
        return frames

    def feed(self, chunk: Any) -> np.ndarray:
        """Return the converted samples that this chunk completes, as a new array of shape (samples,)."""
        frames = self._as_frames(chunk)
        if not frames.size:
            return NO_SAMPLES
        self.n_frames += len(frames)
        scaled = self._scaled(frames)
        if frames.shape[1] == 1:
            return self._resampled(scaled.reshape(-1), last=False)
        self._mixer = self._mixer or _ChannelMixer(frames.shape[1], self.sample_rate)
        return self._resampled(self._mixer.feed(scaled), last=False)

    def finish(self) -> np.ndarray:
        """Return the samples that were still held back."""
        return self._resampled(self._mixer.finish() if self._mixer else NO_SAMPLES, last=True)

    def _as_frames(self, chunk: Any) -> np.ndarray:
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
        earlier = max(self._peak, _FULL_SCALES[1]) if kind == "i" else self._peak
        self._peak = max(earlier, _peak(frames))
        if self._peak <= _PEAK_LIMITS[0]:
            return frames.astype(np.float32)
        # The scale changes at the very frame that outgrows it, wherever that falls in the chunk.
        peaks = np.maximum.accumulate(np.abs(frames.astype(np.float64)).max(axis=1, initial=earlier))
        return (frames / _FULL_SCALES[np.searchsorted(_PEAK_LIMITS, peaks), None]).astype(np.float32)

    def _resampled(self, samples: np.ndarray, last: bool) -> np.ndarray:
        return samples if self._resampler is None else self._resampler.resample_chunk(samples, last=last)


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


class _ChannelMixer:
    """Averages channels, turning over any that has so far been the opposite of the others and would cancel them."""

    _WINDOW_SECONDS = 0.05
    _OPPOSED_CORRELATION = -0.5

    def __init__(self, n_channels: int, sample_rate: float) -> None:
        self._window = round(self._WINDOW_SECONDS * sample_rate)
        self._held = np.empty((0, n_channels), np.float32)
        self._products = np.zeros((1, n_channels, n_channels))

    def feed(self, frames: np.ndarray) -> np.ndarray:
        frames = np.concatenate((self._held, frames))
        whole = len(frames) - len(frames) % self._window
        self._held = frames[whole:]
        return self._mixed(frames[:whole].reshape(-1, self._window, frames.shape[1])) if whole else NO_SAMPLES

    def finish(self) -> np.ndarray:
        held, self._held = self._held, self._held[:0]
        return self._mixed(held[None])

    def _mixed(self, windows: np.ndarray) -> np.ndarray:
        channels = np.ascontiguousarray(windows.transpose(0, 2, 1))
        channels *= self._polarities(channels)[:, :, None] / np.float32(channels.shape[1])
        return channels.sum(axis=1).reshape(-1)

    def _polarities(self, channels: np.ndarray) -> np.ndarray:
        """Return +1 or -1 for each window and channel, from the correlations up to that window."""
        latest = np.einsum("wat,wbt->wab", channels, channels)
        products = np.cumsum(np.concatenate((self._products, latest)), axis=0)[1:]
        self._products = products[-1:]
        energies = np.einsum("waa->wa", products)
        # The first channel that is not nearly dead leads; the loudest could change from window to window.
        leader = np.arange(len(products)), np.argmax(energies >= 0.1 * energies.max(axis=1, keepdims=True), axis=1)
        opposed = products[leader] < self._OPPOSED_CORRELATION * np.sqrt(energies * energies[leader][:, None])
        return np.where(opposed, np.float32(-1), np.float32(1))
