"""The FastConformer encoder (Rekesh and others, 2023) on the steps of several utterances, one row each.

A block is half a feed-forward layer, attention, a convolution, the other half, and a norm. Only attention and the
convolution's filter read other rows, so the work falls into stages, in each of which any rows can go to any thread:

    stage 0          stem                         | feed-forward, queries, keys and values of block 0
    stage 2 b + 1    attention, and the gated input of the convolution of block b
    stage 2 b + 2    filter, feed-forward, norm   | feed-forward, queries, keys and values of block b + 1
"""

from typing import NamedTuple

import numpy as np

from cortivox.kernels.jit import kernel, outline, step
from cortivox.kernels.networks.attention import Attention, attend
from cortivox.kernels.networks.dense import Layers
from cortivox.kernels.networks.projection import Projections, Room, project, standardiser
from cortivox.kernels.networks.subsampling import LAST_LAYER, Images, subsample
from cortivox.kernels.networks.tiles import NARROW_TILE_ROWS
from cortivox.kernels.simd.prefetch import prefetch
from cortivox.kernels.simd.vector_math import times_sigmoid
from cortivox.kernels.simd.vectors import LANES, fma, load, store

LAYERS_PER_BLOCK = 8
_EXPAND_1, _CONTRACT_1, _HEADS, _MIX, _GATES, _POINTWISE, _EXPAND_2, _CONTRACT_2 = range(LAYERS_PER_BLOCK)
_FILTERED_AT_ONCE = 16


class Conformer(NamedTuple):
    """The weights. The arrays are float32."""

    stem: Projections
    stem_filters: np.ndarray  # (3, 10, channels): each level's nine taps and its bias
    blocks: Projections
    positions: Layers  # one for each block and head
    filters: np.ndarray  # (n_blocks, width / 16, taps + 1, 16): the oldest tap first, and the bias last
    norms: np.ndarray  # (n_blocks, 2, width) gain and bias at each block's end


class Batch(NamedTuple):
    """The rows on their way, which the threads share. Float32 rows may be longer than their content."""

    utterances: np.ndarray  # (n_rows, 4) int64 of each row's utterance: its first row and stop, and those in `frames`
    frames: np.ndarray  # normalised mel frames, each utterance's bordered as `subsample` wants
    residual: np.ndarray  # (n_rows, width)
    projected: np.ndarray  # (n_rows, 3 * width + head width) queries, keys and values
    heads: np.ndarray  # the same memory, with a row for each head
    mixed: np.ndarray  # (n_rows, width) what attention gave
    gated: np.ndarray  # (n_rows, width) the input of the convolution's filter


class Workspace(NamedTuple):
    """What each thread has for itself."""

    room: Room
    attention: Attention
    images: Images
    hidden: np.ndarray  # (as many rows as the room, the widest layer) float32


Span = tuple[int, int]  # a first row, and how many


@outline
def _from_residual(
    network: Conformer, layer: int, batch: Batch, rows: Span, space: Workspace, target: tuple[np.ndarray, int]
) -> None:
    project(network.blocks, layer, (batch.residual, rows[0]), target, rows[1], space.room, np.bool_(False))


@outline
def _onto_residual(
    network: Conformer, layer: int, batch: Batch, rows: Span, space: Workspace, source: tuple[np.ndarray, int]
) -> None:
    project(network.blocks, layer, source, (batch.residual, rows[0]), rows[1], space.room, np.bool_(True))


@outline
def _run_stem(network: Conformer, batch: Batch, rows: Span, space: Workspace) -> None:
    row, stop, hidden = rows[0], rows[0] + rows[1], (space.hidden, np.int64(0))
    while row < stop:
        begin, end = batch.utterances[row, 0], min(batch.utterances[row, 1], stop)
        frames, out = batch.frames[batch.utterances[row, 2] : batch.utterances[row, 3]], (space.hidden, row - rows[0])
        subsample(network.stem, network.stem_filters, frames, (row - begin, end - begin), space.images, space.room, out)
        row = end
    project(network.stem, np.int64(LAST_LAYER), hidden, (batch.residual, rows[0]), rows[1], space.room, np.bool_(False))


@outline
def _begin_block(network: Conformer, block: int, batch: Batch, rows: Span, space: Workspace) -> None:
    first_layer, hidden = block * LAYERS_PER_BLOCK, (space.hidden, np.int64(0))
    _from_residual(network, first_layer + _EXPAND_1, batch, rows, space, hidden)
    _onto_residual(network, first_layer + _CONTRACT_1, batch, rows, space, hidden)
    _from_residual(network, first_layer + _HEADS, batch, rows, space, (batch.projected, rows[0]))


@outline
def _attend(network: Conformer, block: int, batch: Batch, row: int, stop: int, space: Workspace) -> None:
    first_layer = block * (len(network.positions.table) // len(network.norms))
    while row < stop:
        utterance = batch.utterances[row, 0], batch.utterances[row, 1]
        queries = row, min(utterance[1], stop)
        attend(network.positions, first_layer, batch.heads, utterance, queries, space.attention, batch.mixed)
        row = queries[1]


@step
def _gate(hidden: np.ndarray, width: int, rows: Span, out: np.ndarray) -> None:
    for row in range(rows[1]):
        for place in range(0, width, LANES):
            gated = times_sigmoid(load(hidden, (row, place)), load(hidden, (row, width + place)))
            store(out, (rows[0] + row, place), gated)


@outline
def _continue_block(network: Conformer, block: int, batch: Batch, rows: Span, space: Workspace) -> None:
    first_layer, width = block * LAYERS_PER_BLOCK, network.norms.shape[2]
    _onto_residual(network, first_layer + _MIX, batch, rows, space, (batch.mixed, rows[0]))
    _from_residual(network, first_layer + _GATES, batch, rows, space, (space.hidden, np.int64(0)))
    _gate(space.hidden, width, rows, batch.gated)


@step
def _filter(filters: np.ndarray, block: int, batch: Batch, rows: Span, out: np.ndarray) -> None:
    """Apply the depthwise convolution, to a few rows at a time so that they and the taps stay in the first cache."""
    n_taps, group_width = filters.shape[2] - 1, filters.shape[3]
    for top in range(rows[0], rows[0] + rows[1], _FILTERED_AT_ONCE):
        for place in range(0, filters.shape[1] * group_width, LANES):
            group, part = place // group_width, place % group_width
            for row in range(np.uint64(top), np.uint64(min(top + _FILTERED_AT_ONCE, rows[0] + rows[1]))):
                oldest, value = np.int64(row) - n_taps // 2, load(filters, (block, group, n_taps, part))
                prefetch(batch.gated, (oldest + n_taps + _FILTERED_AT_ONCE) * batch.gated.shape[1] + place)
                begin, end = batch.utterances[row, 0], batch.utterances[row, 1]
                for tap in range(max(begin - oldest, 0), min(end - oldest, n_taps)):
                    taps = load(filters, (block, group, tap, part))
                    value = fma(taps, load(batch.gated, (oldest + tap, place)), value)
                store(out, (np.int64(row) - rows[0], place), value)


@step
def _normalise_row(norms: np.ndarray, block: int, residual: np.ndarray, row: int) -> None:
    factor, addend = standardiser(residual, row, norms.shape[2])
    for place in range(0, norms.shape[2], LANES):
        standard = fma(load(residual, (row, place)), factor, addend)
        store(residual, (row, place), fma(standard, load(norms, (block, 0, place)), load(norms, (block, 1, place))))


@outline
def _end_block(network: Conformer, block: int, batch: Batch, rows: Span, space: Workspace) -> None:
    first_layer, hidden = block * LAYERS_PER_BLOCK, (space.hidden, np.int64(0))
    _filter(network.filters, block, batch, rows, space.hidden)
    _onto_residual(network, first_layer + _POINTWISE, batch, rows, space, hidden)
    _from_residual(network, first_layer + _EXPAND_2, batch, rows, space, hidden)
    _onto_residual(network, first_layer + _CONTRACT_2, batch, rows, space, hidden)
    for row in range(rows[0], rows[0] + rows[1]):
        _normalise_row(network.norms, block, batch.residual, row)


@kernel
def run_stage(network: Conformer, batch: Batch, stage: int, first: int, stop: int, space: Workspace) -> None:
    """Take the rows from `first` up to `stop` through a stage. All rows must have passed the one before."""
    block, n_rows = stage // 2, stop - first
    if stage % 2:
        _attend(network, block, batch, first, stop, space)
    n_parts = (n_rows + len(space.hidden) - 1) // len(space.hidden)
    part_rows = (
        (n_rows + n_parts * NARROW_TILE_ROWS - 1) // (n_parts * NARROW_TILE_ROWS) * NARROW_TILE_ROWS
    )  # even parts, of whole tiles
    for row in range(first, stop, part_rows):
        rows = row, min(part_rows, stop - row)
        if stage % 2:
            _continue_block(network, block, batch, rows, space)
            continue
        if block == 0:
            _run_stem(network, batch, rows, space)
        else:
            _end_block(network, block - 1, batch, rows, space)
        if block < len(network.norms):
            _begin_block(network, block, batch, rows, space)
