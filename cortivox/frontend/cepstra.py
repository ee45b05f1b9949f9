"""Filter-bank energies to cepstra, for one bank of filters or for several side by side."""

from collections.abc import Sequence

import numpy as np

from cortivox.frontend.filterbank import EnergyStream, FilterBank, Framing, mel_edges, triangles
from cortivox.frontend.settings import FeatureSettings
from cortivox.kernels.signal.cepstrum import (
    FLOOR,
    GAIN_REACH,
    MAX_SUPPRESSION,
    NOISE,
    POWER,
    multiply_rows,
    remove_noise,
    take_logs,
)
from cortivox.kernels.simd.vectors import aligned_zeros, padded

SPHINX_OFFSET = 1e-4  # added to energies on the 16-bit scale before the logarithm
_WARP_KNEE = 0.6875  # the share of the spectrum that a warp scales; the rest is squeezed in below the Nyquist frequency
_ROWS_AT_ONCE = 1024  # keeps the buffers in the cache


class LinearMap:
    """A float32 matrix (n_inputs, n_outputs) that maps each row alike, however rows are batched."""

    def __init__(self, matrix: np.ndarray) -> None:
        self._n_outputs = matrix.shape[1]
        self._matrix = aligned_zeros((len(matrix), padded(self._n_outputs)))
        self._matrix[:, : self._n_outputs] = matrix

    def __call__(self, rows: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        products = np.empty((len(rows), self._n_outputs), np.float32) if out is None else out
        multiply_rows(np.ascontiguousarray(rows, np.float32), self._matrix, products)
        return products


class CepstrumRecipe:
    """Everything between samples and cepstra. Immutable, so threads may share it.

    `filters` is (n_banks, n_bands, n_bins) and `cosines` (n_bands, n_cepstra). The logarithm is taken of
    max(energy + offset, floor), where `offset` is a number or (n_banks, n_bands).
    """

    def __init__(
        self,
        framing: Framing,
        filters: np.ndarray,
        cosines: np.ndarray,
        offset: float | np.ndarray = 0.0,
        floor: float = 1e-30,
        denoise: bool = False,
    ) -> None:
        self.n_banks, self.n_bands, n_bins = filters.shape
        self.n_cepstra, self.floor, self.denoise = cosines.shape[1], floor, denoise
        self.width = padded(self.n_bands)
        spare = [(0, 0), (0, self.width - self.n_bands)]
        self.bank = FilterBank(framing, np.pad(filters, [*spare, (0, 0)]).reshape(-1, n_bins))
        self.offsets = np.pad(np.broadcast_to(offset, filters.shape[:2]), spare).astype(np.float32).ravel()
        self.cosines = LinearMap(cosines)


class CepstrumStream:
    """One signal on its way to cepstra."""

    def __init__(self, recipe: CepstrumRecipe) -> None:
        self._recipe = recipe
        self._energies = EnergyStream(recipe.bank)
        self._tracks: np.ndarray | None = None

    def feed(self, samples: np.ndarray, final: bool) -> np.ndarray:
        """Return the float32 cepstra of the frames that `samples` complete: (n_frames, n_banks, n_cepstra)."""
        recipe = self._recipe
        hop = recipe.bank.framing.hop
        cepstra = np.empty((len(samples) // hop + 2, recipe.n_banks, recipe.n_cepstra), np.float32)
        n_frames, chunk = 0, max(_ROWS_AT_ONCE // recipe.n_banks, 256) * hop
        for start in range(0, max(len(samples), 1), chunk):
            energies = self._energies.feed(samples[start : start + chunk], final and start + chunk >= len(samples))
            if recipe.denoise and len(energies):
                self._remove_noise(energies.reshape(-1, recipe.n_banks, recipe.width))
            take_logs(energies, recipe.offsets, recipe.floor)
            rows = cepstra[n_frames : n_frames + len(energies)].reshape(-1, recipe.n_cepstra)
            recipe.cosines(energies.reshape(-1, recipe.width), out=rows)
            n_frames += len(energies)
        return cepstra[:n_frames]

    def _remove_noise(self, energies: np.ndarray) -> None:
        if self._tracks is None:
            self._tracks = aligned_zeros((4, *energies.shape[1:]))
            self._tracks[POWER] = energies[0]
            self._tracks[[NOISE, FLOOR]] = energies[0] / MAX_SUPPRESSION
        gains = np.zeros((self._recipe.n_banks, self._recipe.width + 2 * GAIN_REACH), np.float32)
        remove_noise(energies, self._recipe.n_bands, self._tracks, gains)


def cosine_basis(n_bands: int, n_cepstra: int, lifter: float) -> np.ndarray:
    """Return the orthonormal DCT-II with sinusoidal liftering, as (n_bands, n_cepstra)."""
    orders = np.arange(n_cepstra)
    basis = np.cos(np.pi * np.outer(np.arange(n_bands) + 0.5, orders) / n_bands) * np.sqrt(2 / n_bands)
    basis[:, 0] /= np.sqrt(2)
    return basis * (1 + lifter // 2 * np.sin(np.pi * orders / lifter)) if lifter else basis


def sphinx_framing(settings: FeatureSettings) -> Framing:
    """Return how a model cuts frames."""
    window = np.hamming(settings.window_length)
    centring = "emphasised" if settings.remove_dc else "none"
    return Framing(window, settings.hop, settings.n_fft, settings.emphasis, centring)  # type: ignore[arg-type]


def sphinx_filters(settings: FeatureSettings, warps: Sequence[float] = (1.0,)) -> np.ndarray:
    """Return a model's filters (n_warps, n_filters, n_bins). A warp above one suits a short vocal tract."""
    frequencies = np.fft.rfftfreq(settings.n_fft, 1 / settings.sample_rate)
    edges = mel_edges(settings.low_hz, settings.high_hz, settings.n_filters)
    if settings.round_filters:
        edges = np.floor(edges / frequencies[1] + 0.5) * frequencies[1]
    knee, nyquist = _WARP_KNEE * frequencies[-1], frequencies[-1]
    banks = []
    for warp in warps:
        warped = np.interp(edges, [0, knee, nyquist], [0, knee * warp, nyquist])
        heights = 2 / np.maximum(warped[2:] - warped[:-2], 1) if settings.unit_area else np.ones(settings.n_filters)
        banks.append(triangles(warped, frequencies) * heights[:, None])
    return np.stack(banks)


def sphinx_cosines(settings: FeatureSettings) -> np.ndarray:
    """Return a model's map from log energies to cepstra, as (n_filters, n_cepstra)."""
    basis = cosine_basis(settings.n_filters, settings.n_cepstra, settings.lifter)
    if settings.transform != "dct":
        basis[:, 0] *= np.sqrt(2)
    if settings.transform == "legacy":
        basis /= np.sqrt(2 * settings.n_filters)
        basis[0] /= 2
    return basis


def sphinx_recipe(settings: FeatureSettings) -> CepstrumRecipe:
    """Return the recipe that gives exactly Sphinx's cepstra for samples on the 16-bit scale."""
    parts = sphinx_framing(settings), sphinx_filters(settings), sphinx_cosines(settings)
    return CepstrumRecipe(*parts, offset=SPHINX_OFFSET, denoise=settings.remove_noise)
