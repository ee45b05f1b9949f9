"""Samples to band energies. Each lane is a frame from the window to the filters, so the FFT needs no shuffles."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from cortivox.kernels.jit import kernel, step
from cortivox.kernels.vectors import LANES, Vector, fma, load, load_lanes, operation, shuffle, splat, store

KEEP_OFFSET, CENTRE_AFTER_EMPHASIS, CENTRE_BEFORE_EMPHASIS = range(3)
_TILE = LANES * LANES


class SpectrumPlan(NamedTuple):
    """The tables of one way of cutting, transforming and filtering frames."""

    window: np.ndarray  # (n_fft,) float32, zero after `length`
    length: int
    hop: int
    emphasis: float
    centring: int
    reversal: np.ndarray  # (n_fft / 2,) uint32 bit-reversed order
    twiddles: np.ndarray  # (n_fft, 2) float32 real and imaginary part of exp(-2 pi i k / n_fft)
    first_bins: np.ndarray  # (n_bands,) uint32
    weight_starts: np.ndarray  # (n_bands + 1,) uint32 into weights
    weights: np.ndarray  # float32, each filter from its first non-zero bin to its last


@intrinsic
def _transposed(_: Any, tile: Any) -> Any:
    """Transpose a square of LANES vectors by repeated interleaving."""

    def emit(builder: Any, value: Any) -> Any:
        rows = [shuffle(builder, value, value, range(start, start + LANES)) for start in range(0, _TILE, LANES)]
        woven = [place + side for place in range(LANES) for side in (0, LANES)]
        for _round in range(LANES.bit_length() - 1):
            pairs = zip(rows[: LANES // 2], rows[LANES // 2 :], strict=True)
            rows = [shuffle(builder, *pair, half) for pair in pairs for half in (woven[:LANES], woven[LANES:])]
        while len(rows) > 1:
            pairs = zip(rows[::2], rows[1::2], strict=True)
            rows = [shuffle(builder, *pair, range(2 * rows[0].type.count)) for pair in pairs]
        return rows[0]

    return operation(tile, (tile,), emit)


@step
def _transpose_tile(rows: np.ndarray, first: int) -> None:
    store(rows, (first, 0), _transposed(load_lanes(rows, (first, 0), _TILE)))


@step
def _cut_frames(plan: SpectrumPlan, samples: np.ndarray, start: int, frames: np.ndarray) -> None:
    """Make row n of `frames` hold sample n - 1 of each frame."""
    for row in range(0, plan.length + 1, LANES):
        for frame in range(LANES):
            store(frames, (row + frame, 0), load(samples, start + frame * plan.hop + row))
        _transpose_tile(frames, row)


@step
def _offset_and_energy(plan: SpectrumPlan, frames: np.ndarray) -> tuple[Vector, Vector]:
    """Return what centring takes from each emphasised sample, and the energy of the centred raw frame."""
    mean = energy = splat(np.float32(0))
    if plan.centring == KEEP_OFFSET:
        return mean, energy
    for row in range(1, plan.length + 1):
        mean += load(frames, (row, 0))
    mean /= plan.length
    offset = mean * (1 - plan.emphasis)
    if plan.centring == CENTRE_AFTER_EMPHASIS:
        drift = load(frames, (plan.length, 0)) - load(frames, (0, 0))
        return fma(drift, plan.emphasis / plan.length, offset), energy
    for row in range(1, plan.length + 1):
        centred = load(frames, (row, 0)) - mean
        energy = fma(centred, centred, energy)
    return offset, energy


@step
def _apply_window(plan: SpectrumPlan, frames: np.ndarray, offset: Vector, points: np.ndarray) -> None:
    """Pack even and odd samples as the real and imaginary parts of points in bit-reversed order."""
    previous = load(frames, (0, 0))
    for row in range(plan.length):
        sample = load(frames, (row + 1, 0))
        emphasised = fma(previous, -plan.emphasis, sample) - offset
        store(points, (plan.reversal[row >> 1], row & 1, 0), emphasised * plan.window[row])
        previous = sample
    for row in range(plan.length, plan.window.size):
        store(points, (plan.reversal[np.uint64(row >> 1)], row & 1, 0), splat(np.float32(0)))


@step
def _point(points: np.ndarray, index: int) -> tuple[Vector, Vector]:
    return load(points, (index, 0, 0)), load(points, (index, 1, 0))


@step
def _set_point(points: np.ndarray, index: int, real: Vector, imaginary: Vector) -> None:
    store(points, (index, 0, 0), real)
    store(points, (index, 1, 0), imaginary)


@step
def _turned(point: tuple[Vector, Vector], twiddles: np.ndarray, turn: int) -> tuple[Vector, Vector]:
    cosine, sine = twiddles[np.uint64(turn), 0], twiddles[np.uint64(turn), 1]
    return fma(point[0], cosine, point[1] * -sine), fma(point[0], sine, point[1] * cosine)


@step
def _butterfly(points: np.ndarray, first: int, span: int, twiddles: np.ndarray, turn: int) -> None:
    a_re, a_im = _point(points, first)
    b_re, b_im = _turned(_point(points, first + span), twiddles, 2 * turn)
    c_re, c_im = _turned(_point(points, first + 2 * span), twiddles, turn)
    d_re, d_im = _turned(_point(points, first + 3 * span), twiddles, 3 * turn)
    _set_point(points, first, (a_re + b_re) + (c_re + d_re), (a_im + b_im) + (c_im + d_im))
    _set_point(points, first + span, (a_re - b_re) + (c_im - d_im), (a_im - b_im) - (c_re - d_re))
    _set_point(points, first + 2 * span, (a_re + b_re) - (c_re + d_re), (a_im + b_im) - (c_im + d_im))
    _set_point(points, first + 3 * span, (a_re - b_re) - (c_im - d_im), (a_im - b_im) + (c_re - d_re))


@step
def _fourier_transform(points: np.ndarray, twiddles: np.ndarray) -> None:
    """Radix 4 in place, after one stage of radix 2 if the size is an odd power of two."""
    size, span = len(points), 1
    if size & 0xAAAAAAAA:
        for first in range(0, size, 2):
            (a_re, a_im), (b_re, b_im) = _point(points, first), _point(points, first + 1)
            _set_point(points, first, a_re + b_re, a_im + b_im)
            _set_point(points, first + 1, a_re - b_re, a_im - b_im)
        span = 2
    while span < size:
        n_groups = size // (4 * span)
        for place in range(span):
            for group in range(n_groups):
                _butterfly(points, 4 * span * group + place, span, twiddles, 2 * n_groups * place)
        span *= 4


@step
def _real_powers(points: np.ndarray, twiddles: np.ndarray, powers: np.ndarray) -> None:
    """Untangle the spectra of the even and odd samples into the power of each bin."""
    size = len(points)
    for low in range(size // 2 + 1):
        (a_re, a_im), (b_re, b_im) = _point(points, low), _point(points, (size - low) & (size - 1))
        even_re, even_im = a_re + b_re, a_im - b_im
        odd_re, odd_im = _turned((a_im + b_im, b_re - a_re), twiddles, low)
        store(powers, (low, 0), _half_power(even_re + odd_re, even_im + odd_im))
        store(powers, (size - low, 0), _half_power(even_re - odd_re, even_im - odd_im))


@step
def _half_power(real: Vector, imaginary: Vector) -> Vector:
    """Return the power of half the given amplitude."""
    return fma(real, real, imaginary * imaginary) * 0.25


@step
def _filter_band(plan: SpectrumPlan, powers: np.ndarray, band: int) -> Vector:
    energy = splat(np.float32(0))
    row = np.int64(plan.first_bins[band])
    for index in range(plan.weight_starts[band], plan.weight_starts[band + 1]):
        energy = fma(load(powers, (row, 0)), plan.weights[index], energy)
        row += 1
    return energy


@kernel
def band_energies(
    plan: SpectrumPlan, samples: np.ndarray, rows: np.ndarray, points: np.ndarray, energies: np.ndarray
) -> None:
    """Fill `energies` (n_frames, n_bands), both in whole vectors. `samples` starts one before the first frame.

    The filters see n_fft / 2 + 1 bins and then the frame's raw energy. `rows` (n_fft + 2 LANES, LANES) and `points`
    (n_fft / 2, 2, LANES) are scratch.
    """
    tile = len(rows) - LANES
    for first in range(0, len(energies), LANES):
        _cut_frames(plan, samples, first * plan.hop, rows)
        offset, raw_energy = _offset_and_energy(plan, rows)
        _apply_window(plan, rows, offset, points)
        _fourier_transform(points, plan.twiddles)
        _real_powers(points, plan.twiddles, rows)
        store(rows, (len(points) + 1, 0), raw_energy)
        for band in range(0, energies.shape[1], LANES):
            for place in range(LANES):
                store(rows, (tile + place, 0), _filter_band(plan, rows, band + place))
            _transpose_tile(rows, tile)
            for frame in range(LANES):
                store(energies, (first + frame, band), load(rows, (tile + frame, 0)))
