"""Band energies to cepstra. Lanes are bands or cepstra, so every frame gets the same operations in any chunking."""

import numpy as np

from cortivox.kernels.jit import kernel, step
from cortivox.kernels.simd.row_parts import store_part
from cortivox.kernels.simd.vector_math import log32
from cortivox.kernels.simd.vectors import LANES, Vector, fma, lane_numbers, load, maximum, minimum, splat, store, where

POWER, NOISE, FLOOR, PEAK = range(4)  # what noise removal tracks in each band
MAX_SUPPRESSION = 20.0
GAIN_REACH = 4  # bands on each side that share their gains
_LEAST_POWER = 1e-20  # keeps digital silence from decaying into denormals


@step
def _lower_envelope(envelope: Vector, value: Vector) -> Vector:
    return where(value >= envelope, fma(envelope, 0.995, value * 0.005), (envelope + value) * 0.5)


@step
def _suppression_gain(energy: Vector, tracks: np.ndarray, bank: int, band: int) -> Vector:
    power = maximum(fma(load(tracks, (POWER, bank, band)), 0.7, energy * 0.3), _LEAST_POWER)
    noise = _lower_envelope(load(tracks, (NOISE, bank, band)), power)
    signal = maximum(power - noise, 1.0)
    floor = _lower_envelope(load(tracks, (FLOOR, bank, band)), signal)
    peak = load(tracks, (PEAK, bank, band)) * 0.85
    masked = where(signal < peak * 0.85, peak * 0.2, signal)
    store(tracks, (POWER, bank, band), power)
    store(tracks, (NOISE, bank, band), noise)
    store(tracks, (FLOOR, bank, band), floor)
    store(tracks, (PEAK, bank, band), maximum(peak, signal))
    return minimum(maximum(maximum(masked, floor) / power, 1 / MAX_SUPPRESSION), MAX_SUPPRESSION)


@kernel
def remove_noise(energies: np.ndarray, n_bands: int, tracks: np.ndarray, gains: np.ndarray) -> None:
    """Suppress steady noise in `energies` (n_frames, n_banks, width), as Sphinx does.

    `tracks` (4, n_banks, width) carries on between calls; `gains` (n_banks, width + 2 GAIN_REACH) starts as zeros.
    """
    lanes = lane_numbers(splat(np.float32(0)))
    for frame in range(len(energies)):
        for bank in range(energies.shape[1]):
            for band in range(0, n_bands, LANES):
                gain = _suppression_gain(load(energies, (frame, bank, band)), tracks, bank, band)
                store(gains, (bank, GAIN_REACH + band), where(lanes < n_bands - band, gain, 0.0))
        for bank in range(energies.shape[1]):
            for band in range(0, n_bands, LANES):
                gain = load(gains, (bank, band))
                for neighbour in range(1, 2 * GAIN_REACH + 1):
                    gain += load(gains, (bank, band + neighbour))
                count = minimum(lanes + (band + GAIN_REACH + 1), n_bands) - maximum(lanes + (band - GAIN_REACH), 0.0)
                store(energies, (frame, bank, band), load(energies, (frame, bank, band)) * gain / maximum(count, 1.0))


@kernel
def take_logs(energies: np.ndarray, offsets: np.ndarray, floor: float) -> None:
    """Replace `energies` (n_frames, width) by log(max(energies + offsets, floor)); `offsets` is (width,)."""
    for frame in range(len(energies)):
        for band in range(0, offsets.size, LANES):
            store(energies, (frame, band), log32(maximum(load(energies, (frame, band)) + load(offsets, band), floor)))


@kernel
def multiply_rows(rows: np.ndarray, matrix: np.ndarray, products: np.ndarray) -> None:
    """Set `products` to `rows[:, :len(matrix)] @ matrix`. Unlike BLAS, a row's result never depends on the others.

    The rows of `matrix` are filled up to whole vectors.
    """
    last = len(rows) - 1
    for first in range(0, len(rows), 4):  # four sums run side by side; at the end they repeat the last row
        second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
        for column in range(0, products.shape[1], LANES):
            a = b = c = d = splat(np.float32(0))
            for inner in range(len(matrix)):
                weights = load(matrix, (inner, column))
                a, b = fma(weights, rows[first, inner], a), fma(weights, rows[second, inner], b)
                c, d = fma(weights, rows[third, inner], c), fma(weights, rows[fourth, inner], d)
            store_part(products, first, column, a)
            store_part(products, second, column, b)
            store_part(products, third, column, c)
            store_part(products, fourth, column, d)
