"""Float layers to the rotated integer ones of `cortivox.kernels.networks.projection`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cortivox.kernels.networks.projection import AS_IS, Projections, Room, rotate_rows, rotation_length
from cortivox.kernels.simd.vectors import WIDEST, aligned_zeros
from cortivox.models.cache import Arrays
from cortivox.models.int8 import IntegerLayer, new_rows, open_layers, pack_layers, quantise_weights


class FloatLayer(NamedTuple):
    """weights @ (gains * treated input + shifts) + biases, all in float32."""

    weights: np.ndarray  # (outputs, inputs)
    biases: np.ndarray
    treatment: int = AS_IS
    gains: np.ndarray | float = 1.0
    shifts: np.ndarray | float = 0.0


def rotated(matrix: np.ndarray) -> np.ndarray:
    """Return a float32 copy in which each vector along the last axis is rotated, and keeps its length."""
    copy = np.multiply(matrix, rotation_length(matrix.shape[-1]) ** -0.5, dtype=np.float32, order="C")
    rotate_rows(copy.reshape(-1, matrix.shape[-1]))
    return copy


def _signs(n_inputs: int) -> np.ndarray:
    """Return a fixed, irregular pattern of 1 and -1. Without it, a rotation would gather the inputs' mean in one."""
    return np.where(np.arange(n_inputs, dtype=np.uint32) ** 2 * np.uint32(2654435761) >> 31, -1, 1).astype(np.float32)


def pack_projections(layers: Iterable[FloatLayer], sizes: Sequence[tuple[int, int]], narrow: bool) -> Arrays:
    """Convert layers of the given `sizes`, (outputs, inputs), one at a time."""
    treatments, gains = [], []

    def integer_layers() -> Iterator[IntegerLayer]:
        for layer in layers:
            n_inputs = layer.weights.shape[1]
            factors = _signs(n_inputs) * _balance(layer.weights)
            treatments.append(layer.treatment)
            gains.append(
                np.stack([factors * layer.gains, factors * layer.shifts]).reshape(2, -1, WIDEST).swapaxes(0, 1)
            )
            weights, scales = quantise_weights(rotated(layer.weights / factors), narrow)
            yield weights, scales * np.float32(rotation_length(n_inputs) ** -0.5), layer.biases

    arrays = pack_layers(integer_layers(), sizes, narrow)
    first_gains = np.cumsum([0, *map(len, gains[:-1])])
    return arrays | {"inputs": np.stack([treatments, first_gains], axis=1), "gains": np.concatenate(gains)}


def _balance(weights: np.ndarray) -> np.ndarray:
    """Return a factor for each input that makes those with large weights large too, and so more finely quantised."""
    sizes = np.sqrt(np.einsum("oi,oi->i", weights, weights, dtype=np.float64))
    return np.sqrt(sizes / max(sizes.mean(), 1e-30) + 1e-3).astype(np.float32)


def open_projections(arrays: Mapping[str, np.ndarray], prefix: str = "") -> Projections:
    """Return the layers that `pack_projections` gave, whose names may have got a prefix."""
    return Projections(open_layers(arrays, prefix), arrays[f"{prefix}inputs"], arrays[f"{prefix}gains"])


def new_room(n_rows: int, n_inputs: int) -> Room:
    """Return room for `n_rows` inputs of any layer with up to `n_inputs`."""
    return Room(new_rows(n_rows, n_inputs), aligned_zeros(n_inputs))
