"""The dense layers of any network, as integers laid out for `cortivox.kernels.networks.dense`.

What `pack_layers` returns is the same on every processor, so it may be cached and mapped. What `open_layers` adds to it
suits this processor alone.
"""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from cortivox.kernels.networks.dense import STRIP_ROWS, TOP_CODE, Layers, Rows
from cortivox.kernels.networks.tiles import (
    GROUP,
    HAS_DOTS,
    NARROW_TILE_ROWS,
    PAIRED_WORDS,
    PAIRS_WORDS,
    PANEL,
    RUN,
    TILE_COLUMNS,
    TILE_ROWS,
    WIDEST_TILE,
)
from cortivox.kernels.simd.vectors import aligned_copy, aligned_zeros, padded

NARROW_INPUTS = 64  # a layer with narrow weights has a multiple of this many inputs
LINE_BYTES = 64  # rows are this much longer than needed, or those of a power of two would fight for the same cache sets

IntegerLayer = tuple[np.ndarray, np.ndarray, np.ndarray]  # int8 (outputs, inputs), and float32 scales and biases

_MIDDLE_CODE = 64
_SHORT_LIMIT = np.iinfo(np.int16).max
_TOP_WEIGHT, _TOP_NARROW_WEIGHT = 127, 63
_TOP_RUN_SUM = _SHORT_LIMIT // TOP_CODE  # of the weights of one sign that meet in a 16-bit lane


def quantise_weights(weights: np.ndarray, narrow: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return float (outputs, inputs) weights as int8, with the value of one unit for each output.

    `narrow` ones have 7 bits, and their products are faster on most x86 processors.
    """
    scales = np.maximum(np.abs(weights).max(1), 1e-20).astype(np.float32) / (
        _TOP_NARROW_WEIGHT if narrow else _TOP_WEIGHT
    )
    integers = np.rint(weights / scales[:, None]).astype(np.int8)
    outputs = np.arange(len(weights) if narrow else 0)
    while len(outputs := outputs[_largest_run_sums(integers[outputs]) > _TOP_RUN_SUM]):
        scales[outputs] *= 1.03
        integers[outputs] = np.rint(weights[outputs] / scales[outputs, None])
    return integers, scales


def _largest_run_sums(integers: np.ndarray) -> np.ndarray:
    runs = integers.reshape(len(integers), integers.shape[1] // (4 * RUN), 4 * RUN).astype(np.float32)
    lanes = np.tile(np.repeat(np.eye(2, dtype=np.float32), 2, axis=0), (RUN, 1))
    return (np.abs(runs @ lanes) + np.abs(runs) @ lanes).max((1, 2), initial=0) / 2


def pack_layers(
    layers: Iterable[IntegerLayer], sizes: Iterable[tuple[int, int]] | None = None, narrow: bool = False
) -> dict[str, np.ndarray]:
    """Lay out layers whose inputs are multiples of 16. With their `sizes`, (outputs, inputs), one is held at a time.

    `narrow` says that all come from `quantise_weights` with that option.
    """
    if sizes is None:
        layers = list(layers)
        sizes = [weights.shape for weights, _, _ in layers]
    n_outputs, n_inputs = np.array(list(sizes), np.int64).T
    n_columns = n_outputs + -n_outputs % WIDEST_TILE
    first_words, first_columns = (np.cumsum([0, *counts]) for counts in (n_columns * n_inputs // 4, n_columns))
    words, columns = aligned_zeros(first_words[-1], np.int32), aligned_zeros((3, first_columns[-1]))
    pair_starts = aligned_zeros(first_columns[-1] if narrow else 0, np.int32)
    for number, (weights, scales, biases) in enumerate(layers):
        filled = np.zeros((n_columns[number], n_inputs[number]), np.int8)
        filled[: len(weights)] = weights
        panels = filled.view(np.int32).reshape(len(filled) // PANEL, PANEL, -1).transpose(0, 2, 1)
        words[first_words[number] : first_words[number + 1]].reshape(panels.shape)[...] = panels
        own = slice(first_columns[number], first_columns[number] + len(weights))
        columns[:, own] = scales, scales * weights.sum(1, np.int32), biases
        if narrow:
            pair_starts[own] = _pair_starts(weights)
    table = np.stack([first_words[:-1], first_columns[:-1], n_inputs, n_outputs], axis=1)
    return {"table": table, "weights": words, "columns": columns, "pair_starts": pair_starts}


def _pair_starts(weights: np.ndarray) -> np.ndarray:
    """Return minus what Winograd's method adds to each output: the sum of w0 w1 + 64 w0 - 64 w1."""
    runs = np.ascontiguousarray(weights).view(np.int32).reshape(len(weights), -1, RUN)
    first, second = (
        runs.take(np.add(PAIRED_WORDS, shift), axis=2).reshape(len(weights), -1).view(np.int8).astype(np.int16)
        for shift in (0, 1)
    )
    return -(first * second + _MIDDLE_CODE * (first - second)).sum(1, np.int32)


def open_layers(arrays: Mapping[str, np.ndarray], prefix: str = "", changing: bool = False) -> Layers:
    """Return the layers that `pack_layers` gave, whose names may have got a prefix. Narrow weights are not copied.

    The weights of `changing` layers are yet to be written, through `arrays`, in panels as wide as a tile.
    """
    table, weights, columns, pair_starts = (
        arrays[prefix + name] for name in ("table", "weights", "columns", "pair_starts")
    )
    narrow, n_groups = len(pair_starts) > 0, len(weights) // (GROUP * TILE_COLUMNS)
    starts = pair_starts if narrow and PAIRS_WORDS else aligned_zeros(columns.shape[1], np.int32)
    fits, offsets = np.zeros(n_groups if changing else 0, bool), np.zeros((0, TILE_COLUMNS), np.int32)
    if not (narrow or changing) and TILE_COLUMNS > PANEL:
        weights = _widen_panels(table, weights)
    if not (narrow or changing or HAS_DOTS):
        starts, fits, offsets = _plan_groups(table, weights)
    shared = map(_read_only, (table, weights, *columns))
    return Layers._make([*shared, narrow, *map(_read_only, (starts, fits, offsets))])


def _widen_panels(table: np.ndarray, weights: np.ndarray) -> np.ndarray:
    widened = aligned_zeros(len(weights), np.int32)
    for first, _, n_inputs, n_outputs in table.tolist():
        own = slice(first, first + padded(n_outputs, WIDEST_TILE) * n_inputs // 4)
        tiles = weights[own].reshape(-1, TILE_COLUMNS // PANEL, n_inputs // 4, PANEL).swapaxes(1, 2)
        widened[own].reshape(tiles.shape)[...] = tiles
    return widened


def _plan_groups(table: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    groups = weights.view(np.int8).reshape(-1, GROUP, 4 * TILE_COLUMNS)
    sums, sizes = groups.sum(1, np.int16), np.abs(groups).view(np.uint8).sum(1, np.int16)
    fits = (sizes[:, ::2] + sizes[:, 1::2]).max(1) <= _SHORT_LIMIT // _MIDDLE_CODE
    offsets = (sums[:, ::2] + sums[:, 1::2]) * fits[:, None] * np.int16(-_MIDDLE_CODE)
    n_groups = np.repeat(table[:, 2] // (4 * GROUP), -(-table[:, 3] // WIDEST_TILE) * (WIDEST_TILE // TILE_COLUMNS))
    halves = np.add.reduceat(offsets, np.cumsum(n_groups) - n_groups, dtype=np.int32).ravel()
    return -(halves[::2] + halves[1::2]), fits, aligned_copy(offsets.view(np.int32), np.int32)


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def new_rows(n_rows: int, n_inputs: int) -> Rows:
    """Return room for `n_rows` inputs of any layer with up to `n_inputs`."""
    n_rows = padded(n_rows, math.lcm(TILE_ROWS, NARROW_TILE_ROWS))
    codes, paired = aligned_zeros((2, n_rows, padded(n_inputs, LINE_BYTES) + LINE_BYTES), np.uint8)
    workspace = np.zeros(n_rows, np.int32), aligned_zeros((STRIP_ROWS, TILE_COLUMNS), np.int32)
    return Rows(codes, codes.view(np.int32), aligned_zeros((n_rows, 2)), paired.view(np.int32), *workspace)
