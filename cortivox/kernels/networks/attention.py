"""Self-attention with relative positions (Dai and others, "Transformer-XL", 2019), on the integer products.

For one head, an utterance's keys become a dense layer with an output for each step, and its values one with an input
for each step. The positions are a layer too, made once, with an output for each distance from a query to a key.
Queries come with their bias and scale, so that scores are logarithms to base two.
"""

from typing import NamedTuple

import numpy as np

from cortivox.kernels.jit import routine, step
from cortivox.kernels.networks.dense import (
    TOP_CODE,
    Layers,
    Rows,
    load_wide,
    matrix_of,
    multiply_matrix,
    prepare_row,
    quantise_row,
)
from cortivox.kernels.networks.tiles import NARROW_TILE_ROWS, PANEL, TILE_COLUMNS, TILE_ROWS
from cortivox.kernels.simd.vector_math import rough_exp2
from cortivox.kernels.simd.vectors import (
    WIDEST,
    Vector,
    convert,
    fma,
    largest,
    maximum,
    minimum,
    nearest,
    splat_like,
    store,
    total,
)

MAX_STEPS = 512  # of an utterance; the positions' output for a key is MAX_STEPS + key - query
QUERIES_AT_ONCE = TILE_ROWS * NARROW_TILE_ROWS
KEYS, VALUES = range(2)  # the layers of `Attention.memory`

_SCALES, _SUMS, _BIASES = range(3)
_TOP_WEIGHT = np.float32(127)
_TOP_SHARE = (TOP_CODE + 1) ** 2 - 1  # a share takes two codes, since many small ones add up
_NEVER = -1e30


class Attention(NamedTuple):
    """One thread's room. All but `memory`, `words` and `rows` are float32."""

    memory: Layers  # of one head and utterance
    words: np.ndarray  # its weights, writable
    columns: np.ndarray  # (3, n_columns) its scales, sums and biases, writable
    rows: Rows  # for twice QUERIES_AT_ONCE
    centre: np.ndarray  # (head width,) the mean key
    by_content: np.ndarray  # (QUERIES_AT_ONCE, over MAX_STEPS) scores
    by_position: np.ndarray  # likewise
    digits: np.ndarray  # (2 * QUERIES_AT_ONCE, head width) the values weighted by each digit of the shares


Steps = tuple[int, int, int]  # rows of one head's vectors: the first, the distance to the next, and how many


@step
def _whole_panels(count: int) -> int:
    return (count + PANEL - 1) // PANEL * PANEL


@step
def _first_line(output: int, n_inputs: int) -> int:
    """Return where an output's first word lies within its layer. Its next ones lie TILE_COLUMNS apart."""
    return output // TILE_COLUMNS * TILE_COLUMNS * (n_inputs // 4) + output % TILE_COLUMNS


@step
def _as_weights(values: Vector) -> Vector:
    return convert(nearest(values), np.int32)


@step
def _pack_keys(heads: np.ndarray, keys: Steps, room: Attention) -> None:
    """Quantise each key less the mean key, which adds the same to all scores of a query."""
    (first, stride, n_steps), width = keys, heads.shape[1]
    zero = splat_like(load_wide(room.centre, 0), 0.0)
    for place in range(0, width, WIDEST):
        sums = zero
        for time in range(n_steps):
            sums += load_wide(heads, (first + time * stride, place))
        store(room.centre, place, sums / n_steps)
    for time in range(n_steps):
        row, sizes, sums = first + time * stride, zero, zero
        for place in range(0, width, WIDEST):
            values = load_wide(heads, (row, place)) - load_wide(room.centre, place)
            sizes = maximum(sizes, maximum(values, zero - values))
        scale = max(largest(sizes), np.float32(1e-20)) / _TOP_WEIGHT
        for place in range(0, width, WIDEST):
            weights = nearest((load_wide(heads, (row, place)) - load_wide(room.centre, place)) * (1 / scale))
            store(room.rows.codes, (0, place), convert(convert(weights, np.int32), np.uint8))
            sums += weights
        line = _first_line(time, width)
        for word in range(width // 4):
            room.words[np.uint64(line + word * TILE_COLUMNS)] = room.rows.words[0, np.uint64(word)]
        room.columns[_SCALES, time], room.columns[_SUMS, time] = scale, scale * total(sums)
        room.columns[_BIASES, time] = 0
    for time in range(n_steps, _whole_panels(n_steps)):
        room.columns[_SCALES, time], room.columns[_SUMS, time], room.columns[_BIASES, time] = 0, 0, _NEVER


@step
def _pack_values(heads: np.ndarray, values: Steps, room: Attention) -> None:
    """Quantise each channel of the values over its own range. Steps past the end get no share, so they may be stale."""
    (first, stride, n_steps), (first_word, first_column, _, _) = values, matrix_of(room.memory, VALUES)
    for place in range(0, heads.shape[1], PANEL):
        low = high = load_wide(heads, (first, place))
        for time in range(n_steps):
            value = load_wide(heads, (first + time * stride, place))
            low, high = minimum(low, value), maximum(high, value)
        middle, scales = (low + high) * 0.5, maximum(high - low, 1e-20) / (2 * _TOP_WEIGHT)
        store(room.columns, (_SCALES, first_column + place), scales)
        store(room.columns, (_BIASES, first_column + place), middle * 0.5)  # once for each digit
        inverse, panel = 1 / scales, first_word + _first_line(place, _whole_panels(n_steps))
        for time in range(0, n_steps, 4):
            words = _as_weights(splat_like(low, 0.0))
            for byte in range(4):
                value = load_wide(heads, (first + min(time + byte, n_steps - 1) * stride, place))
                weights = minimum(maximum((value - middle) * inverse, -_TOP_WEIGHT), _TOP_WEIGHT)
                words |= (_as_weights(weights) & 0xFF) << (8 * byte)
            store(room.words, panel + time // 4 * TILE_COLUMNS, words)


@step
def _quantise_shares(room: Attention, query: int, shift: int, n_keys: int) -> None:
    """Put the softmax of a query's scores into two rows of codes: the high digits, then the low ones."""
    peaks = splat_like(load_wide(room.centre, 0), _NEVER)
    for key in range(0, n_keys, WIDEST):
        scores = load_wide(room.by_content, (query, key)) + load_wide(room.by_position, (query, shift + key))
        store(room.by_content, (query, key), scores)
        peaks = maximum(peaks, scores)
    peak, sums = largest(peaks), _as_weights(splat_like(peaks, 0.0))
    for key in range(0, n_keys, WIDEST):
        chances = rough_exp2(maximum(load_wide(room.by_content, (query, key)) - peak, -100.0))
        shares = convert(fma(chances, _TOP_SHARE, 0.5), np.int32)
        store(room.rows.codes, (2 * query, key), convert(shares >> 7, np.uint8))
        store(room.rows.codes, (2 * query + 1, key), convert(shares & TOP_CODE, np.uint8))
        sums += shares
    unit = 1 / total(sums)
    room.rows.ranges[2 * query, 0], room.rows.ranges[2 * query, 1] = 0, unit * (TOP_CODE + 1)
    room.rows.ranges[2 * query + 1, 0], room.rows.ranges[2 * query + 1, 1] = 0, unit


@routine
def attend(
    positions: Layers,
    first_layer: int,
    heads: np.ndarray,
    utterance: tuple[int, int],
    queries: tuple[int, int],
    room: Attention,
    out: np.ndarray,
) -> None:
    """Fill the rows `queries` of `out`, which lie within the rows `utterance`. Both give the first and the stop.

    For each row of `out`, `heads` has a row for every head's query, then the keys, the values, and one unused.
    `positions` has a layer for each head.
    """
    width, stride = heads.shape[1], len(heads) // len(out)
    n_heads, n_steps = stride // 3, utterance[1] - utterance[0]
    n_keys, zero, no = _whole_panels(n_steps), np.int64(0), np.bool_(False)
    keys, values = (zero, zero, width, n_keys), (*matrix_of(room.memory, VALUES)[:2], n_keys, width)
    for head in range(n_heads):
        _pack_keys(heads, (utterance[0] * stride + n_heads + head, stride, n_steps), room)
        _pack_values(heads, (utterance[0] * stride + 2 * n_heads + head, stride, n_steps), room)
        first_word, first_column, _, _ = matrix_of(positions, first_layer + head)
        for first in range(queries[0], queries[1], QUERIES_AT_ONCE):
            n_queries = min(QUERIES_AT_ONCE, queries[1] - first)
            for query in range(n_queries):
                quantise_row(heads, (first + query) * stride + head, (1, 0, width), room.rows, query)
                prepare_row(positions, room.rows, query, width)
            first_key = MAX_STEPS - (first - utterance[0])  # its output among the positions, for the first query
            left = (first_key - n_queries + 1) // PANEL * PANEL
            distances = first_word + left * (width // 4), first_column + left, width, first_key + n_keys - left
            multiply_matrix(room.memory, keys, room.rows, n_queries, room.by_content, zero, 1.0, no)
            multiply_matrix(positions, distances, room.rows, n_queries, room.by_position, zero, 1.0, no)
            for query in range(n_queries):
                _quantise_shares(room, query, first_key - query - left, n_keys)
            multiply_matrix(room.memory, values, room.rows, 2 * n_queries, room.digits, zero, 1.0, no)
            for query in range(n_queries):
                for place in range(0, width, WIDEST):
                    mixed = load_wide(room.digits, (2 * query, place)) + load_wide(room.digits, (2 * query + 1, place))
                    store(out, (first + query, head * width + place), mixed)
