"""The trunk of the learned quantiser: mel energies every 10 ms in, two short vectors every 40 ms out.

    energies -> normalised channels -> two 2-D convolutions -> projection -> gated blocks -> head

Every part is causal. A block looks ahead by holding back its residual path for a step, so the output is late by as
many steps as there are such blocks. `cortivox.engine.neural.network` is the same network in PyTorch.
"""

from typing import NamedTuple

import numpy as np

from cortivox.kernels.jit import kernel, routine, step
from cortivox.kernels.networks.dense import NORM_FLOOR, Layers, Rows, load_wide, multiply, quantise_row
from cortivox.kernels.simd.vector_math import log32, times_sigmoid
from cortivox.kernels.simd.vectors import (
    LANES,
    WIDEST,
    Vector,
    fma,
    lane,
    load,
    maximum,
    minimum,
    splat_like,
    square_root,
    store,
    total,
)

BANDS = 48
CHANNELS = 4  # log energy less the level, less the band's mean and less the previous frame's; then a constant 1
FRAMES_PER_STEP = 4
ROWS_PER_STEP = 2

ENERGY_FLOOR = 1e-12
RELATIVE_FLOOR = 1e-6  # of a frame's loudness squared: what resampling leaves in an empty band is not information
MEAN_DECAY = 1 - 1 / 400  # for each frame
FEATURE_SCALE = 0.25
FEATURE_LIMIT = 4.0

STEM_SPAN = 4  # both convolutions read this many times, and stride by two in time and in frequency
STEM_PAST = STEM_SPAN - 2
FIRST_HEIGHT, FIRST_PLACES = 4, 23  # bands that a filter reads, and the places where it fits
SECOND_HEIGHT, SECOND_PLACES = 3, 11

TAPS = 8  # steps that a block's filters read; one more tap reads the running mean
SUMMARY_RATE = 1 / 64  # of that mean, for each step
_PAST = TAPS - 1

FIRST_BLOCK_LAYER = 3  # the stem's layers come first, then two for each block, the head and the senones


class Trunk(NamedTuple):
    """The weights."""

    layers: Layers
    filters: np.ndarray  # (n_blocks, TAPS + 2, hidden) float32: oldest tap first, then the mean's tap and the bias
    delays: np.ndarray  # (n_blocks,) bool


class Memory(NamedTuple):
    """What is remembered of an utterance, all zero at its start, and the room to work in. All are float32."""

    band_sums: np.ndarray  # (2, BANDS) weighted sum of log energies, and the last frame's
    level_sums: np.ndarray  # (2,) sum of weights, and weighted sum of log loudness
    features: np.ndarray  # (times * BANDS, CHANNELS); here and in `first`, STEM_PAST times lead
    first: np.ndarray  # (times * FIRST_PLACES, stem)
    second: np.ndarray  # (steps * SECOND_PLACES, stem)
    residual: np.ndarray  # (steps, width)
    expanded: np.ndarray  # (steps, 2 * hidden)
    gated: np.ndarray  # (TAPS - 1 + steps, hidden)
    recent: np.ndarray  # (n_blocks * (TAPS - 1), hidden) each block's last gated values
    means: np.ndarray  # (n_blocks, hidden) their running mean
    held: np.ndarray  # (n_blocks, width)


@step
def _copy_rows(source: np.ndarray, first: int, target: np.ndarray, target_first: int, n_rows: int) -> None:
    for place in range(0, n_rows * source.shape[1], LANES):
        store(target, (target_first, place), load(source, (first, place)))


@step
def _scaled(differences: Vector) -> Vector:
    return minimum(maximum(differences * FEATURE_SCALE, -FEATURE_LIMIT), FEATURE_LIMIT)


@step
def _normalise_frame(energies: np.ndarray, frame: int, memory: Memory) -> None:
    """Compare a frame with running means in which loud frames count most, so that silence hardly moves them."""
    magnitudes = splat_like(load_wide(energies, (frame, 0)), 0.0)
    for band in range(0, BANDS, WIDEST):
        magnitudes += square_root(load_wide(energies, (frame, band)) + ENERGY_FLOOR)
    loudness = total(magnitudes) / BANDS
    is_first = memory.level_sums[0] == 0
    memory.level_sums[0] = MEAN_DECAY * memory.level_sums[0] + loudness
    memory.level_sums[1] = MEAN_DECAY * memory.level_sums[1] + loudness * 2 * np.log(loudness)
    level = memory.level_sums[1] / memory.level_sums[0]
    for band in range(0, BANDS, WIDEST):
        logs = log32(load_wide(energies, (frame, band)) + (ENERGY_FLOOR + RELATIVE_FLOOR * loudness**2))
        sums = fma(load_wide(memory.band_sums, (0, band)), MEAN_DECAY, logs * loudness)
        previous = logs if is_first else load_wide(memory.band_sums, (1, band))
        store(memory.band_sums, (0, band), sums)
        store(memory.band_sums, (1, band), logs)
        channels = _scaled(logs - level), _scaled(logs - sums / memory.level_sums[0]), _scaled(logs - previous)
        for offset in range(WIDEST):
            row = np.uint64((STEM_PAST + frame) * BANDS + band + offset)
            memory.features[row, 0] = lane(channels[0], offset)
            memory.features[row, 1] = lane(channels[1], offset)
            memory.features[row, 2] = lane(channels[2], offset)
            memory.features[row, 3] = 1.0


@routine
def _convolve(
    layers: Layers, layer: int, source: np.ndarray, n_in: int, rows: Rows, out: np.ndarray, past: int, n_times: int
) -> None:
    """Apply a rectified stem layer to `n_in` places a time, and keep the last times of `source` for the next pass."""
    run = layers.table[layer, 2] // STEM_SPAN
    n_out = (n_in - run // source.shape[1]) // 2 + 1
    for time in range(0, n_times, 2):  # two times fill the tiles better than one
        n_rows = min(2, n_times - time) * n_out
        for row in range(n_rows):
            quantise_row(source, 2 * ((time + row // n_out) * n_in + row % n_out), (STEM_SPAN, n_in, run), rows, row)
        multiply(layers, layer, rows, n_rows, out, (past + time) * n_out, 1.0, np.bool_(False))
    for place in range(0, n_times * n_out * out.shape[1], WIDEST):
        store(out, (past * n_out, place), maximum(load_wide(out, (past * n_out, place)), 0.0))
    for place in range(0, STEM_PAST * n_in * source.shape[1], WIDEST):
        store(source, (0, place), load_wide(source, (2 * n_times * n_in, place)))


@routine
def apply_layer(
    layers: Layers, layer: int, source: np.ndarray, rows: Rows, out: np.ndarray, n_steps: int, norm: bool, add: bool
) -> None:
    """Apply a layer to each step, with `norm` after dividing the step by its root mean square."""
    n_inputs = layers.table[layer, 2]
    rows_per_step = max(n_inputs // source.shape[1], 1)
    for row in range(n_steps):
        mean_square = quantise_row(source, row * rows_per_step, (1, 0, n_inputs), rows, row)
        if norm:
            factor = 1 / np.sqrt(mean_square + NORM_FLOOR)
            rows.ranges[row, 0] *= factor
            rows.ranges[row, 1] *= factor
    multiply(layers, layer, rows, n_steps, out, np.int64(0), 1.0, add)


@step
def _gate(memory: Memory, block: int, n_steps: int) -> None:
    """Put each step's gated values behind those that the block remembers, and remember the last ones."""
    hidden = memory.gated.shape[1]
    _copy_rows(memory.recent, block * _PAST, memory.gated, 0, _PAST)
    for row in range(n_steps):
        for unit in range(0, hidden, LANES):
            gated = times_sigmoid(load(memory.expanded, (row, unit)), load(memory.expanded, (row, hidden + unit)))
            store(memory.gated, (_PAST + row, unit), gated)
    _copy_rows(memory.gated, n_steps, memory.recent, block * _PAST, _PAST)


@step
def _four_taps(filters: np.ndarray, block: int, tap: int, unit: int) -> tuple[Vector, ...]:
    first, second = load(filters, (block, tap, unit)), load(filters, (block, tap + 1, unit))
    return first, second, load(filters, (block, tap + 2, unit)), load(filters, (block, tap + 3, unit))


@step
def _filter(filters: np.ndarray, block: int, memory: Memory, n_steps: int) -> None:
    """Filter the gated values over time, into the first half of `expanded`."""
    for unit in range(0, filters.shape[2], LANES):
        taps = _four_taps(filters, block, 0, unit) + _four_taps(filters, block, 4, unit)  # all stay in registers
        mean_tap, bias = load(filters, (block, TAPS, unit)), load(filters, (block, TAPS + 1, unit))
        mean = load(memory.means, (block, unit))
        for row in range(n_steps):
            mean = fma(mean, 1 - SUMMARY_RATE, load(memory.gated, (row + _PAST, unit)) * SUMMARY_RATE)
            value = fma(mean_tap, mean, bias)
            for tap in range(TAPS):
                value = fma(taps[tap], load(memory.gated, (row + tap, unit)), value)
            store(memory.expanded, (row, unit), value)
        store(memory.means, (block, unit), mean)


@step
def _activate(memory: Memory, n_steps: int) -> None:
    for row in range(n_steps):
        for unit in range(0, memory.gated.shape[1], LANES):
            value = load(memory.expanded, (row, unit))
            store(memory.expanded, (row, unit), times_sigmoid(value, value))


@step
def _delay_residual(memory: Memory, block: int, n_steps: int) -> None:
    for unit in range(0, memory.residual.shape[1], WIDEST):
        held = load_wide(memory.held, (block, unit))
        for row in range(n_steps):
            current = load_wide(memory.residual, (row, unit))
            store(memory.residual, (row, unit), held)
            held = current
        store(memory.held, (block, unit), held)


@kernel
def run_trunk(trunk: Trunk, memory: Memory, rows: Rows, energies: np.ndarray, out: np.ndarray) -> None:
    """Advance by `len(out)` steps. Frames beyond `energies` are past the end."""
    layers, n_steps = trunk.layers, len(out)
    # Typed values rather than literals, so that each routine is compiled once.
    zero, yes, no = np.int64(0), np.bool_(True), np.bool_(False)
    for frame in range(len(energies)):
        _normalise_frame(energies, frame, memory)
    memory.features[(STEM_PAST + len(energies)) * BANDS : (STEM_PAST + n_steps * FRAMES_PER_STEP) * BANDS] = 0
    _convolve(layers, zero, memory.features, zero + BANDS, rows, memory.first, zero + STEM_PAST, 2 * n_steps)
    _convolve(layers, zero + 1, memory.first, zero + FIRST_PLACES, rows, memory.second, zero, n_steps)
    apply_layer(layers, zero + 2, memory.second, rows, memory.residual, n_steps, no, no)
    for block in range(len(trunk.delays)):
        layer = FIRST_BLOCK_LAYER + 2 * block
        apply_layer(layers, layer, memory.residual, rows, memory.expanded, n_steps, yes, no)
        _gate(memory, block, n_steps)
        _filter(trunk.filters, block, memory, n_steps)
        _activate(memory, n_steps)
        if trunk.delays[block]:
            _delay_residual(memory, block, n_steps)
        apply_layer(layers, layer + 1, memory.expanded, rows, memory.residual, n_steps, no, yes)
    apply_layer(layers, len(layers.table) - 2, memory.residual, rows, out, n_steps, yes, no)
