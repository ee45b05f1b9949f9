"""Samples to filter-bank energies, with free settings and the same result for any chunking."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from cortivox.kernels.signal.spectrum import (
    CENTRE_AFTER_EMPHASIS,
    CENTRE_BEFORE_EMPHASIS,
    KEEP_OFFSET,
    TERMS_AT_ONCE,
    SpectrumPlan,
    band_energies,
    power_rows,
)
from cortivox.kernels.simd.vectors import LANES, WIDEST, padded

_CENTRINGS = {"none": KEEP_OFFSET, "emphasised": CENTRE_AFTER_EMPHASIS, "raw": CENTRE_BEFORE_EMPHASIS}


def mel_edges(low_hz: float, high_hz: float, n_filters: int) -> np.ndarray:
    """Return the n_filters + 2 corners of triangular filters, in Hz, equally spaced on the mel scale."""
    return np.geomspace(700 + low_hz, 700 + high_hz, n_filters + 2) - 700


def triangles(edges: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return (n_filters, n_positions) triangles of height one; filter i stands on edges i, i + 1 and i + 2."""
    left, peak, right = edges[:-2, None], edges[1:-1, None], edges[2:, None]
    with np.errstate(divide="ignore", invalid="ignore"):  # rounding to bins can make edges coincide
        slopes = np.where(positions < peak, (positions - left) / (peak - left), (right - positions) / (right - peak))
    return np.where((positions >= left) & (positions < right), slopes, 0.0)


@dataclass(frozen=True, eq=False)
class Framing:
    """How a signal is cut into frames. Frame t starts at sample t * hop.

    `centring` removes each frame's mean, measured on the raw or on the emphasised samples. `tail` says what becomes of
    the samples after the last whole frame: dropped, padded into a frame if some are left, or always padded into one.
    """

    window: np.ndarray
    hop: int
    n_fft: int  # a power of two, at least 32 and the window's length
    emphasis: float = 0.97
    centring: Literal["none", "emphasised", "raw"] = "none"
    tail: Literal["drop", "cover", "always"] = "always"

    def whole_frames(self, n_samples: int) -> int:
        """Return how many frames lie wholly inside a signal."""
        return max(0, (n_samples - len(self.window)) // self.hop + 1)

    def n_frames(self, n_samples: int) -> int:
        """Return how many frames a finished signal gives."""
        whole = self.whole_frames(n_samples)
        covered = whole > 0 and (whole - 1) * self.hop + len(self.window) == n_samples
        return whole + (n_samples > 0 and self.tail != "drop" and not (self.tail == "cover" and covered))


class FilterBank:
    """Filters on the unscaled power spectrum. Immutable, so threads may share it.

    `filters` is (n_bands, n_fft / 2 + 1). One more column may weigh the frame's energy: that of its samples before
    emphasis with raw centring, and otherwise the sum of its bins.

    >>> filters = triangles(mel_edges(100, 7000, 40), np.fft.rfftfreq(512, 1 / 16000))
    >>> stream = EnergyStream(FilterBank(Framing(np.hamming(400), 160, 512), filters))
    >>> stream.feed(np.ones(1600), final=True).shape
    (9, 48)
    """

    def __init__(self, framing: Framing, filters: np.ndarray) -> None:
        self.framing, self.n_bands, self.width = framing, len(filters), padded(len(filters))
        filters = np.pad(filters, [(0, self.width - self.n_bands), (0, 0)])
        bands, columns, weights = _terms(filters)
        turns = np.exp(-2j * np.pi * np.arange(framing.n_fft) / framing.n_fft).astype(np.complex64)
        n_bits = framing.n_fft.bit_length() - 2
        reversal = np.arange(1 << n_bits, dtype=np.uint32).reshape((2,) * n_bits).T.flatten()
        self.fade = (framing.emphasis ** np.arange(1, len(framing.window) + 1)).astype(np.float32)
        self.plan = SpectrumPlan(
            window=np.pad(framing.window / 2, (0, framing.n_fft - len(framing.window))).astype(np.float32),
            length=len(framing.window),
            hop=int(framing.hop),
            emphasis=float(framing.emphasis),
            centring=_CENTRINGS[framing.centring],
            reversal=reversal,
            twiddles=turns,
            term_starts=np.searchsorted(bands, np.arange(len(filters) + 1)).astype(np.uint32),
            term_rows=power_rows(reversal)[columns].astype(np.uint32),
            term_weights=weights.astype(np.float32),
        )


def _terms(filters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the band, column and value of the weights that are not zero, each band filled up to whole groups."""
    used = filters != 0
    fillers = np.arange(TERMS_AT_ONCE) < -used.sum(axis=1, keepdims=True) % TERMS_AT_ONCE
    bands, columns = np.hstack([used, fillers]).nonzero()
    real = columns < filters.shape[1]
    return bands, columns * real, filters[bands, columns * real] * real


class EnergyStream:
    """One signal on its way through a filter bank."""

    def __init__(self, bank: FilterBank) -> None:
        self._bank = bank
        self._pending = np.zeros(1, np.float32)  # begins one sample before the next frame, for pre-emphasis
        self._n_samples = self._n_frames = 0
        self._scratch = np.empty((bank.framing.n_fft + 3 * LANES) * LANES, np.float32)

    def feed(self, samples: np.ndarray, final: bool) -> np.ndarray:
        """Return the float32 energies of the frames that `samples` complete: (n_frames, padded(n_bands))."""
        framing = self._bank.framing
        self._n_samples += len(samples)
        n_frames = (framing.n_frames if final else framing.whole_frames)(self._n_samples) - self._n_frames
        self._n_frames += n_frames

        end = len(self._pending) + len(samples)
        signal = np.empty(end + WIDEST * framing.hop + framing.n_fft + 2 * WIDEST, np.float32)
        signal[: len(self._pending)], signal[len(self._pending) : end], signal[end:] = self._pending, samples, 0
        if final:  # continue the signal so that it is zero after pre-emphasis
            np.multiply(self._bank.fade, signal[end - 1], out=signal[end : end + len(framing.window)])
        self._pending = signal[n_frames * framing.hop : end].copy()

        energies = np.empty((padded(n_frames, LANES), self._bank.width), np.float32)
        band_energies(self._bank.plan, signal, self._scratch, energies)
        return energies[:n_frames]
