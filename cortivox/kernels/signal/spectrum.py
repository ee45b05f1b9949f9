"""Samples to band energies. Each lane is a frame from the window to the filters, so the FFT needs no shuffles.

Every step works in place on one flat array of rows, one vector each, so that the usual sizes fit the first-level cache.
Point k of the FFT lies in rows 2 k + 1 and 2 k + 2: even samples are its real parts, and odd ones its imaginary parts.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from cortivox.kernels.jit import kernel, step
from cortivox.kernels.simd.vectors import LANES, Vector, fma, lane_numbers, load, rotate, shuffle, splat, store, where

KEEP_OFFSET, CENTRE_AFTER_EMPHASIS, CENTRE_BEFORE_EMPHASIS = range(3)
TERMS_AT_ONCE = 4  # of a filter, in sums that run side by side
_BACK_ONE = LANES - 1
_POWERS_OF_8 = 0o11111111111
_ROOT_HALF = math.sqrt(0.5)

Complex = tuple[Vector, Vector]


class SpectrumPlan(NamedTuple):
    """The tables of one way of cutting, transforming and filtering frames."""

    window: np.ndarray  # (n_fft,) float32, zero after `length`; halved, because untangling the spectrum doubles it
    length: int
    hop: int
    emphasis: float
    centring: int
    reversal: np.ndarray  # (n_fft / 2,) uint32 bit-reversed order
    twiddles: np.ndarray  # (n_fft,) complex64 exp(-2 pi i k / n_fft)
    term_starts: np.ndarray  # (n_bands + 1,) uint32 into the next two, in multiples of TERMS_AT_ONCE
    term_rows: np.ndarray  # uint32, from `power_rows`
    term_weights: np.ndarray  # float32


def power_rows(reversal: np.ndarray) -> np.ndarray:
    """Return the row that ends up holding each of the n_fft / 2 + 1 bins, and then that of the frame's energy."""
    bins = np.arange(len(reversal) + 1)
    return np.append(2 * reversal[bins % len(reversal)] + np.where(bins > len(reversal) // 2, 2, 1), 0)


def _addresses(context: Any, builder: Any, kind: Any, array: Any, start: Any, stride: Any) -> Iterator[Any]:
    """Emit pointers to LANES float32 vectors that lie `stride` elements apart."""
    array = context.make_array(kind)(context, builder, array)
    for _ in range(LANES):
        if config.BOUNDSCHECK:
            cgutils.do_boundscheck(context, builder, builder.add(start, start.type(LANES - 1)), array.nitems)
        yield builder.bitcast(builder.gep(array.data, [start]), ir.VectorType(ir.FloatType(), LANES).as_pointer())
        start = builder.add(start, stride)


@intrinsic
def _transpose(_: Any, source: Any, start: Any, stride: Any, target: Any, target_start: Any, target_stride: Any) -> Any:
    """Copy a square of LANES vectors, transposed by swapping ever smaller blocks across the diagonal."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        rows = [builder.load(address, align=1) for address in _addresses(context, builder, source, *values[:3])]
        for block in (LANES >> halvings for halvings in range(1, LANES.bit_length())):
            lefts = np.array([place + (LANES - block) * bool(place & block) for place in range(LANES)])
            rows = [
                shuffle(builder, rows[row & ~block], rows[row | block], (lefts + (row & block)).tolist())
                for row in range(LANES)
            ]
        for row, address in zip(rows, _addresses(context, builder, target, *values[3:]), strict=True):
            builder.store(row, address, align=1)

    return types.none(source, types.intp, types.intp, target, types.intp, types.intp), generate


@step
def _row(rows: np.ndarray, row: int) -> Vector:
    return load(rows, np.int64(row) * LANES)


@step
def _set_row(rows: np.ndarray, row: int, values: Vector) -> None:
    store(rows, np.int64(row) * LANES, values)


@step
def _cut_frames(plan: SpectrumPlan, samples: np.ndarray, start: int, rows: np.ndarray) -> None:
    """Make row n hold sample n - 1 of each frame. Where frames overlap, a row is an earlier one moved by a lane."""
    for row in range(0, min(plan.hop, plan.length + 1), LANES):
        _transpose(samples, start + row, plan.hop, rows, row * LANES, LANES)
    overlapping = lane_numbers(splat(np.float32(0))) < LANES - 1
    for row in range(plan.hop, plan.length + 1):
        newest = samples[np.uint64(start + (LANES - 1) * plan.hop + row)]
        _set_row(rows, row, where(overlapping, rotate(_row(rows, row - plan.hop), _BACK_ONE), newest))
    _set_row(rows, plan.length + 1, splat(np.float32(0)))  # completes the last point of an odd length


@step
def _offset_and_energy(plan: SpectrumPlan, rows: np.ndarray) -> tuple[Vector, Vector]:
    """Return what centring takes from each emphasised sample, and the energy of the centred raw frame."""
    length = plan.length
    mean = energy = splat(np.float32(0))
    if plan.centring == KEEP_OFFSET:
        return mean, energy
    for row in range(1, length + 1):
        mean += _row(rows, row)
    mean /= length
    offset = mean * (1 - plan.emphasis)
    if plan.centring == CENTRE_AFTER_EMPHASIS:
        return fma(_row(rows, length) - _row(rows, 0), plan.emphasis / length, offset), energy
    for row in range(1, length + 1):
        centred = _row(rows, row) - mean
        energy = fma(centred, centred, energy)
    return offset, energy


@step
def _point(rows: np.ndarray, index: int) -> Complex:
    return _row(rows, 2 * index + 1), _row(rows, 2 * index + 2)


@step
def _set_point(rows: np.ndarray, index: int, point: Complex) -> None:
    _set_row(rows, 2 * index + 1, point[0])
    _set_row(rows, 2 * index + 2, point[1])


@step
def _sum_and_difference(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


@step
def _turned(plan: SpectrumPlan, point: Complex, turn: int) -> Complex:
    twiddle = plan.twiddles[np.uint64(turn)]
    cosine, sine = twiddle.real, twiddle.imag
    return fma(point[0], cosine, point[1] * -sine), fma(point[0], sine, point[1] * cosine)


@step
def _set_butterfly(rows: np.ndarray, first: int, span: int, a: Complex, b: Complex, c: Complex, d: Complex) -> None:
    """Store the transform of four points, in bit-reversed order."""
    (a, c), (b, d) = _sum_and_difference(a, c), _sum_and_difference(b, d)
    _set_point(rows, first, (a[0] + b[0], a[1] + b[1]))
    _set_point(rows, first + span, (a[0] - b[0], a[1] - b[1]))
    _set_point(rows, first + 2 * span, (c[0] + d[1], c[1] - d[0]))
    _set_point(rows, first + 3 * span, (c[0] - d[1], c[1] + d[0]))


@step
def _windowed(
    plan: SpectrumPlan, rows: np.ndarray, index: int, previous: Vector, offset: Vector
) -> tuple[Complex, Vector]:
    """Return a point's two samples, emphasised, centred and windowed, and the raw one that precedes the next point."""
    if 2 * index >= plan.length:
        return (splat(np.float32(0)), splat(np.float32(0))), previous
    even, odd = _point(rows, index)
    real = (fma(previous, -plan.emphasis, even) - offset) * plan.window[np.uint64(2 * index)]
    imaginary = (fma(even, -plan.emphasis, odd) - offset) * plan.window[np.uint64(2 * index + 1)]
    return (real, imaginary), odd


@step
def _window_stage(plan: SpectrumPlan, rows: np.ndarray, offset: Vector) -> None:
    """Apply the window on the way into the first stage, which needs no twiddles."""
    span = plan.reversal.size // 4
    last_a, last_b, last_c, last_d = _row(rows, 0), _row(rows, 2 * span), _row(rows, 4 * span), _row(rows, 6 * span)
    for first in range(span):
        a, last_a = _windowed(plan, rows, first, last_a, offset)
        b, last_b = _windowed(plan, rows, first + span, last_b, offset)
        c, last_c = _windowed(plan, rows, first + 2 * span, last_c, offset)
        d, last_d = _windowed(plan, rows, first + 3 * span, last_d, offset)
        _set_butterfly(rows, first, span, a, b, c, d)


@step
def _radix_2_stage(plan: SpectrumPlan, rows: np.ndarray, span: int) -> None:
    for group in range(plan.reversal.size // (2 * span)):
        for first in range(2 * span * group, 2 * span * group + span):
            turned = _turned(plan, _point(rows, first + span), plan.reversal[group])
            low, high = _sum_and_difference(_point(rows, first), turned)
            _set_point(rows, first, low)
            _set_point(rows, first + span, high)


@step
def _opposites(
    plan: SpectrumPlan, rows: np.ndarray, first: int, span: int, place: int, turn: int
) -> tuple[Complex, Complex]:
    """Return the sum and difference of two of eight points that lie four apart, each turned by its place."""
    near, far = _point(rows, first + place * span), _point(rows, first + (place + 4) * span)
    near = _turned(plan, near, place * turn) if place else near
    return _sum_and_difference(near, _turned(plan, far, (place + 4) * turn))


@step
def _radix_8_stage(plan: SpectrumPlan, rows: np.ndarray, span: int) -> None:
    for group in range(plan.reversal.size // (8 * span)):
        turn = np.int64(plan.reversal[group]) >> 2
        for place in range(span):
            first = 8 * span * group + place
            (a, e), (b, f) = _opposites(plan, rows, first, span, 0, turn), _opposites(plan, rows, first, span, 1, turn)
            (c, g), (d, h) = _opposites(plan, rows, first, span, 2, turn), _opposites(plan, rows, first, span, 3, turn)
            _set_butterfly(rows, first, span, a, b, c, d)
            f = (f[0] + f[1]) * _ROOT_HALF, (f[1] - f[0]) * _ROOT_HALF  # f, g and h turn by one, two and three eighths
            h = (h[1] - h[0]) * _ROOT_HALF, (h[0] + h[1]) * -_ROOT_HALF
            _set_butterfly(rows, first + 4 * span, span, e, f, (g[1], g[0] * -1.0), h)


@step
def _later_stages(plan: SpectrumPlan, rows: np.ndarray) -> None:
    """Finish the transform, in bit-reversed order. Stores limit its speed, so the stages are as few as can be."""
    span = plan.reversal.size // 4
    while not span & _POWERS_OF_8:
        span //= 2
        _radix_2_stage(plan, rows, span)
    while span > 1:
        span //= 8
        _radix_8_stage(plan, rows, span)


@step
def _real_powers(plan: SpectrumPlan, rows: np.ndarray) -> Vector:
    """Untangle the spectra of the even and odd samples into the powers of `power_rows`, and return their sum."""
    size = plan.reversal.size
    lower_half = upper_half = upper = splat(np.float32(0))
    for frequency in range(size // 2 + 1):
        upper_half += upper  # one turn late, since the middle bin is its own mirror image
        low, high = plan.reversal[frequency], plan.reversal[np.uint64(-frequency & (size - 1))]
        (a_re, a_im), (b_re, b_im) = _point(rows, low), _point(rows, high)
        even_re, even_im = a_re + b_re, a_im - b_im
        odd_re, odd_im = _turned(plan, (a_im + b_im, b_re - a_re), frequency)
        lower, upper = _power(even_re + odd_re, even_im + odd_im), _power(even_re - odd_re, even_im - odd_im)
        _set_row(rows, 2 * low + 1, lower)
        _set_row(rows, 2 * high + 2, upper)
        lower_half += lower
    return lower_half + upper_half


@step
def _power(real: Vector, imaginary: Vector) -> Vector:
    return fma(real, real, imaginary * imaginary)


@step
def _add_term(plan: SpectrumPlan, rows: np.ndarray, term: int, energy: Vector) -> Vector:
    return fma(_row(rows, plan.term_rows[np.uint64(term)]), plan.term_weights[np.uint64(term)], energy)


@step
def _filter_band(plan: SpectrumPlan, rows: np.ndarray, band: int) -> Vector:
    a = b = c = d = splat(np.float32(0))
    term, stop = np.int64(plan.term_starts[np.uint64(band)]), plan.term_starts[np.uint64(band + 1)]
    while term < stop:
        a, b = _add_term(plan, rows, term, a), _add_term(plan, rows, term + 1, b)
        c, d = _add_term(plan, rows, term + 2, c), _add_term(plan, rows, term + 3, d)
        term += TERMS_AT_ONCE
    return (a + b) + (c + d)


@kernel
def band_energies(plan: SpectrumPlan, samples: np.ndarray, scratch: np.ndarray, energies: np.ndarray) -> None:
    """Fill `energies` (n_frames, n_bands), both in whole vectors. `samples` starts one before the first frame.

    `scratch` is flat, with room for n_fft + 3 LANES vectors.
    """
    rows = scratch[-np.int64(scratch.ctypes.data) % 64 // 4 :]  # from a cache line on
    tile, n_bands = plan.window.size + LANES, energies.shape[1]
    for first in range(0, len(energies), LANES):
        _cut_frames(plan, samples, first * plan.hop, rows)
        offset, raw_energy = _offset_and_energy(plan, rows)
        _window_stage(plan, rows, offset)
        _later_stages(plan, rows)
        total_power = _real_powers(plan, rows)
        _set_row(rows, 0, raw_energy if plan.centring == CENTRE_BEFORE_EMPHASIS else total_power)
        for band in range(0, n_bands, LANES):
            for place in range(LANES):
                _set_row(rows, tile + place, _filter_band(plan, rows, band + place))
            _transpose(rows, tile * LANES, LANES, energies, first * n_bands + band, n_bands)
