"""The speech detector: a gated recurrent unit (Cho et al., 2014) that reads the quantiser's hidden values.

    stem, last residual -> one rectified layer -> GRU -> the log odds of speech, every 40 ms

`recipes/train_detector.py` has the same network in PyTorch.
"""

from typing import NamedTuple

import numpy as np

from cortivox.kernels.jit import kernel, step
from cortivox.kernels.networks.dense import Layers, Rows, load_wide
from cortivox.kernels.networks.quantiser import apply_layer
from cortivox.kernels.simd.vector_math import times_sigmoid
from cortivox.kernels.simd.vectors import WIDEST, Vector, maximum, splat_like, store

LAYER_NAMES = ("stem", "residual", "input_gates", "state_gates", "output")


class Workspace(NamedTuple):
    """Room to work in, all float32. The gates are those for resetting, for keeping, and the candidate state."""

    inputs: np.ndarray  # (steps, width)
    input_gates: np.ndarray  # (steps, 3 * units)
    state_gates: np.ndarray  # (1, 3 * units)
    states: np.ndarray  # (steps, units)
    log_odds: np.ndarray  # (steps, WIDEST), in the first column


@step
def _sigmoid(values: Vector) -> Vector:
    return times_sigmoid(splat_like(values, 1.0), values)


@step
def _update(space: Workspace, row: int, state: np.ndarray) -> None:
    given, own, n_units = space.input_gates, space.state_gates, state.shape[1]
    for unit in range(0, n_units, WIDEST):
        second, third = n_units + unit, 2 * n_units + unit
        reset = _sigmoid(load_wide(given, (row, unit)) + load_wide(own, (0, unit)))
        keep = _sigmoid(load_wide(given, (row, second)) + load_wide(own, (0, second)))
        candidate = _sigmoid((load_wide(given, (row, third)) + reset * load_wide(own, (0, third))) * 2.0) * 2.0 - 1.0
        updated = candidate + keep * (load_wide(state, (0, unit)) - candidate)
        store(state, (0, unit), updated)
        store(space.states, (row, unit), updated)


@kernel
def detect_speech(
    layers: Layers, stem: np.ndarray, residual: np.ndarray, rows: Rows, space: Workspace, state: np.ndarray
) -> None:
    """Advance `state`, (1, units), by a step for each row of `stem` and `residual`."""
    # Typed values rather than literals, so that the routine is compiled once.
    n_steps, zero, yes, no = len(residual), np.int64(0), np.bool_(True), np.bool_(False)
    apply_layer(layers, zero, stem, rows, space.inputs, n_steps, yes, no)
    apply_layer(layers, zero + 1, residual, rows, space.inputs, n_steps, yes, yes)
    for place in range(0, n_steps * space.inputs.shape[1], WIDEST):
        store(space.inputs, (0, place), maximum(load_wide(space.inputs, (0, place)), 0.0))
    apply_layer(layers, zero + 2, space.inputs, rows, space.input_gates, n_steps, no, no)
    for row in range(n_steps):
        apply_layer(layers, zero + 3, state, rows, space.state_gates, zero + 1, no, no)
        _update(space, row, state)
    apply_layer(layers, zero + 4, space.states, rows, space.log_odds, n_steps, no, no)
