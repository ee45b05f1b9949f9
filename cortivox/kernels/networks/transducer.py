"""The head of a transducer: an LSTM that has read the tokens so far, and a joint layer that scores what comes next.

A state of the LSTM is a *slot* of consecutive rows of `Scratch.states`:

    its output, projected for the joint layer | hidden values and cell of the first layer | of the second layer ...
"""

from typing import NamedTuple

import numpy as np

from cortivox.kernels.jit import kernel, routine, step
from cortivox.kernels.networks.dense import Layers, Rows, multiply, quantise_row
from cortivox.kernels.simd.vector_math import exp32
from cortivox.kernels.simd.vectors import LANES, Vector, fma, load, maximum, minimum, store

# The order of `Head.layers`. Each layer of the LSTM has two: for its input, and for its own past.
_FROM_ENCODER, _FROM_LSTM, _JOINT, _FIRST_GATES = range(4)


class Head(NamedTuple):
    """The weights. The last token is the blank, and the joint layer's outputs for the durations follow it."""

    layers: Layers
    embeddings: np.ndarray  # (n_tokens, width) float32
    durations: np.ndarray  # (n_durations,) int64 steps of the encoder


class Scratch(NamedTuple):
    """Room for as many hypotheses as are scored together."""

    rows: Rows
    inputs: np.ndarray  # (n_hypotheses, width) float32
    gates: np.ndarray  # (n_hypotheses, 4 * width) float32
    logits: np.ndarray  # (n_hypotheses, tokens and durations, padded) float32
    states: np.ndarray  # (n_slots * rows of a slot, width) float32


@step
def _slot_rows(head: Head) -> int:
    return len(head.layers.table) - _FIRST_GATES + 1


@step
def _sigmoid(values: Vector) -> Vector:
    return 1.0 / (1.0 + exp32(minimum(0.0 - values, 80.0)))


@step
def _tanh(values: Vector) -> Vector:
    return fma(_sigmoid(values + values), 2.0, -1.0)


@step
def _copy(source: np.ndarray, row: int, target: np.ndarray, into: int) -> None:
    for place in range(0, target.shape[1], LANES):
        store(target, (into, place), load(source, (row, place)))


@routine
def _apply(head: Head, layer: int, scratch: Scratch, count: int, out: np.ndarray, add: bool) -> None:
    for row in range(count):
        quantise_row(scratch.inputs, row, (1, 0, scratch.inputs.shape[1]), scratch.rows, row)
    multiply(head.layers, layer, scratch.rows, count, out, 0, 1.0, add)


@step
def _update_cell(scratch: Scratch, row: int, old: int, new: int) -> None:
    """Apply PyTorch's four gates. The new hidden values are also the next layer's input."""
    gates, states, width = scratch.gates, scratch.states, scratch.states.shape[1]
    for place in range(0, width, LANES):
        entering = _sigmoid(load(gates, (row, place))) * _tanh(load(gates, (row, 2 * width + place)))
        cell = fma(_sigmoid(load(gates, (row, width + place))), load(states, (old + 1, place)), entering)
        hidden = _sigmoid(load(gates, (row, 3 * width + place))) * _tanh(cell)
        store(states, (new + 1, place), cell)
        store(states, (new, place), hidden)
        store(scratch.inputs, (row, place), hidden)


@routine
def read_tokens(head: Head, scratch: Scratch, moves: np.ndarray, count: int) -> None:
    """Let the LSTM read a token for each of the first `count` `moves`: the token, the slot before, the slot after."""
    size = _slot_rows(head)
    for row in range(count):
        _copy(head.embeddings, moves[row, 0], scratch.inputs, row)
    for hidden in range(1, size, 2):
        _apply(head, _FIRST_GATES + hidden - 1, scratch, count, scratch.gates, np.bool_(False))
        for row in range(count):
            _copy(scratch.states, moves[row, 1] * size + hidden, scratch.inputs, row)
        _apply(head, _FIRST_GATES + hidden, scratch, count, scratch.gates, np.bool_(True))
        for row in range(count):
            _update_cell(scratch, row, moves[row, 1] * size + hidden, moves[row, 2] * size + hidden)
    _apply(head, np.int64(_FROM_LSTM), scratch, count, scratch.gates, np.bool_(False))
    for row in range(count):
        _copy(scratch.gates, row, scratch.states, moves[row, 2] * size)


@routine
def join(head: Head, scratch: Scratch, sound: np.ndarray, frame: int, slots: np.ndarray, count: int) -> None:
    """Write the logits that follow each of the first `count` `slots` at one frame of the projected `sound`."""
    for row in range(count):
        for place in range(0, sound.shape[1], LANES):
            both = load(sound, (frame, place)) + load(scratch.states, (slots[row] * _slot_rows(head), place))
            store(scratch.inputs, (row, place), maximum(both, 0.0))
    _apply(head, np.int64(_JOINT), scratch, count, scratch.logits, np.bool_(False))


@kernel
def project(head: Head, encoded: np.ndarray, rows: Rows, sound: np.ndarray) -> None:
    """Write the encoder's share of the joint layer's input, for every frame."""
    for first in range(0, len(encoded), len(rows.codes)):
        count = min(len(rows.codes), len(encoded) - first)
        for row in range(count):
            quantise_row(encoded, first + row, (1, 0, encoded.shape[1]), rows, row)
        multiply(head.layers, _FROM_ENCODER, rows, count, sound, first, 1.0, False)
