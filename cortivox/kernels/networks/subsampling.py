"""FastConformer's stem: three 3 x 3 convolutions, each of which halves time and frequency.

    mel frames -> convolution, ReLU -> (depthwise, pointwise, ReLU) twice -> one long row for each step

A level's image is far larger than its input, so only its last three times are kept: time t lies in slot t % 3. In a
slot, a row holds all channels of one frequency, and the first row stays zero for the convolution's edge.
"""

from typing import NamedTuple

import numpy as np

from cortivox.kernels.jit import routine, step
from cortivox.kernels.networks.projection import Projections, Room, project
from cortivox.kernels.simd.vectors import LANES, Vector, filled, fma, load, maximum, store

LEVELS = 3
FRAMES_PER_STEP = 2**LEVELS
SPAN = 3
LAST_LAYER = LEVELS - 1  # of the stem's projections; the pointwise convolutions come before it


class Images(NamedTuple):
    """One thread's room, all float32."""

    first: np.ndarray  # (SPAN * (1 + bands / 2), channels)
    second: np.ndarray  # (SPAN * (1 + bands / 4), channels)
    filtered: np.ndarray  # (bands / 4, channels) after a depthwise convolution
    third: np.ndarray  # (bands / 8, channels)


@step
def _slot(image: np.ndarray, time: int) -> int:
    return (time + SPAN) % SPAN * (len(image) // SPAN)


@step
def _clear(image: np.ndarray, time: int) -> None:
    for place in range(0, image.size // SPAN, LANES):
        store(image, (_slot(image, time), place), filled(image, 0))


@step
def _three_taps(filters: np.ndarray, level: int, first: int, channel: int) -> tuple[Vector, Vector, Vector]:
    left, middle = load(filters, (level, first, channel)), load(filters, (level, first + 1, channel))
    return left, middle, load(filters, (level, first + 2, channel))


@step
def _taps(filters: np.ndarray, level: int, channel: int) -> tuple[Vector, ...]:
    """Return nine taps and the bias."""
    earlier = _three_taps(filters, level, 0, channel) + _three_taps(filters, level, 3, channel)
    return earlier + _three_taps(filters, level, 6, channel) + (load(filters, (level, 9, channel)),)


@routine
def _first_level(filters: np.ndarray, frames: np.ndarray, time: int, image: np.ndarray) -> None:
    """Fill one time. `frames` has a row and a column of zeros before it, and a row of zeros after it."""
    if time < 0 or 2 * time + 2 >= len(frames):
        _clear(image, time)
        return
    first = _slot(image, time) + 1
    for channel in range(0, image.shape[1], LANES):
        taps = _taps(filters, 0, channel)
        for band in range(len(image) // SPAN - 1):
            value = taps[9]
            for tap in range(9):
                value = fma(taps[tap], frames[np.uint64(2 * time + tap // 3), np.uint64(2 * band + tap % 3)], value)
            store(image, (first + band, channel), maximum(value, 0.0))


@routine
def _depthwise(filters: np.ndarray, level: int, image: np.ndarray, time: int, out: np.ndarray) -> int:
    """Filter the three times of `image` around twice `time`, and return the number of frequencies."""
    slots, n_bands = (_slot(image, 2 * time - 1), _slot(image, 2 * time), _slot(image, 2 * time + 1)), len(image) // 6
    for channel in range(0, image.shape[1], LANES):
        taps = _taps(filters, level, channel)
        for band in range(n_bands):
            value = taps[9]
            for tap in range(9):
                value = fma(taps[tap], load(image, (slots[tap // 3] + 2 * band + tap % 3, channel)), value)
            store(out, (band, channel), value)
    return n_bands


@step
def _rectify(source: np.ndarray, first: int, n_rows: int, target: np.ndarray, target_row: int) -> None:
    for place in range(0, n_rows * source.shape[1], LANES):
        store(target, (target_row, place), maximum(load(source, (first, place)), 0.0))


@routine
def subsample(
    stem: Projections,
    filters: np.ndarray,
    frames: np.ndarray,
    steps: tuple[int, int],
    images: Images,
    room: Room,
    out: tuple[np.ndarray, int],
) -> None:
    """Write the steps from `steps[0]` up to `steps[1]` of one utterance to an array, from the given row on."""
    zero, no, first_time = np.int64(0), np.bool_(False), 2 * steps[0] - 1
    _first_level(filters, frames, 2 * first_time - 1, images.first)
    for time in range(first_time, 2 * steps[1]):
        _first_level(filters, frames, 2 * time, images.first)
        _first_level(filters, frames, 2 * time + 1, images.first)
        if time < 0 or 4 * time + 2 >= len(frames):
            _clear(images.second, time)
        else:
            n_bands, row = (
                _depthwise(filters, zero + 1, images.first, time, images.filtered),
                _slot(images.second, time),
            )
            project(stem, zero, (images.filtered, zero), (images.second, row + 1), n_bands, room, no)
            _rectify(images.second, row + 1, n_bands, images.second, row + 1)
        if time > first_time and time % 2:
            n_bands = _depthwise(filters, zero + 2, images.second, time // 2, images.filtered)
            project(stem, zero + 1, (images.filtered, zero), (images.third, zero), n_bands, room, no)
            _rectify(images.third, 0, n_bands, out[0], out[1] + time // 2 - steps[0])
