"""A FastConformer's tensors, as the transformers library names them, to the arrays of our kernels.

Whatever is constant is folded into the weights: scales, batch norms, and the projection of the relative positions.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from cortivox.errors import ModelError
from cortivox.kernels.networks.attention import MAX_STEPS
from cortivox.kernels.networks.conformer import Conformer
from cortivox.kernels.networks.dense import NORM_FLOOR
from cortivox.kernels.networks.projection import NORMALISED, SWISHED
from cortivox.kernels.networks.subsampling import SPAN
from cortivox.kernels.networks.tiles import WIDEST_TILE
from cortivox.kernels.simd.vectors import WIDEST
from cortivox.models.cache import Arrays
from cortivox.models.int8 import IntegerLayer, open_layers, pack_layers, quantise_weights
from cortivox.models.pretrained.projections import FloatLayer, open_projections, pack_projections, rotated
from cortivox.models.pretrained.shape import ConformerShape
from cortivox.models.pretrained.tensors import Tensors

VERSION = 2  # of what `convert_encoder` gives; raise it with every change

_N_DISTANCES = 2 * MAX_STEPS + WIDEST_TILE  # a tile that starts at the last distance is whole too
_STEM = "encoder.subsampling"


def convert_encoder(tensors: Tensors, shape: ConformerShape) -> Arrays:
    """Return the arrays for `open_encoder`, having held only a few tensors at a time."""
    if f"encoder.layers.{shape.n_blocks}.norm_out.weight" in tensors:
        raise ModelError(f"{tensors.path}: has more blocks than the {shape.n_blocks} of its configuration")
    blocks = [_Block(tensors, shape, number) for number in range(shape.n_blocks)]
    width, channels = shape.width, shape.channels
    feed_forward = [(shape.hidden, width), (width, shape.hidden)]
    middle = [(3 * width, width), (width, width), (2 * width, width), (width, width)]
    stem_sizes = [(channels, channels), (channels, channels), (width, shape.stem_width)]
    sinusoids = _sinusoids(width)
    parts = {
        "stem": pack_projections(_stem_layers(tensors, shape), stem_sizes, narrow=False),
        "blocks": pack_projections(
            (layer for block in blocks for layer in block.layers()),
            (feed_forward + middle + feed_forward) * shape.n_blocks,
            narrow=True,
        ),
        "positions": pack_layers(
            (layer for block in blocks for layer in block.positions(sinusoids)),
            [(_N_DISTANCES, shape.head_width)] * shape.n_heads * shape.n_blocks,
            narrow=True,
        ),
    }
    return {f"{part}.{name}": array for part, arrays in parts.items() for name, array in arrays.items()} | {
        "stem_filters": np.stack([_stem_filters(tensors, channels, number) for number in (0, 2, 5)]),
        "filters": np.stack([block.filters() for block in blocks]),
        "norms": np.array([block.norm("norm_out") for block in blocks]),
    }


def open_encoder(arrays: Mapping[str, np.ndarray]) -> Conformer:
    """Return the network for this processor. The weights are not copied."""
    stem, blocks = open_projections(arrays, "stem."), open_projections(arrays, "blocks.")
    positions = open_layers(arrays, "positions.")
    return Conformer(stem, arrays["stem_filters"], blocks, positions, arrays["filters"], arrays["norms"])


def _stem_filters(tensors: Tensors, channels: int, number: int) -> np.ndarray:
    taps = tensors.read(f"{_STEM}.layers.{number}.weight", channels, 1, SPAN, SPAN).reshape(channels, -1)
    return np.vstack([taps.T, tensors.read(f"{_STEM}.layers.{number}.bias", channels)])


def _stem_layers(tensors: Tensors, shape: ConformerShape) -> Iterator[FloatLayer]:
    width, channels = shape.width, shape.channels
    for number in (3, 6):
        weights = tensors.read(f"{_STEM}.layers.{number}.weight", channels, channels, 1, 1)
        yield FloatLayer(weights[:, :, 0, 0], tensors.read(f"{_STEM}.layers.{number}.bias", channels))
    scale = width**0.5 if shape.scales_input else 1.0
    by_channel = tensors.read(f"{_STEM}.linear.weight", width, shape.stem_width).reshape(width, channels, -1)
    by_frequency = by_channel.swapaxes(1, 2).reshape(width, -1)
    yield FloatLayer(scale * by_frequency, scale * tensors.read(f"{_STEM}.linear.bias", width))


def _sinusoids(width: int) -> np.ndarray:
    """Return (_N_DISTANCES, width): the encoding of a query's place less its key's, in the order of the keys."""
    angles = np.outer(MAX_STEPS - np.arange(_N_DISTANCES), 10000 ** (-np.arange(0, width, 2) / width))
    return np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(-1, width)


class _Block:
    def __init__(self, tensors: Tensors, shape: ConformerShape, number: int) -> None:
        self._tensors, self._shape, self._prefix = tensors, shape, f"encoder.layers.{number}."
        self._query_scale = float(np.log2(np.e)) * shape.head_width**-0.5

    def layers(self) -> Iterator[FloatLayer]:
        """Yield the dense layers in the order in which they run."""
        width, biased = self._shape.width, self._shape.convolution_biases
        yield from self._feed_forward("feed_forward1")
        yield self._heads()
        yield FloatLayer(*self._dense("self_attn.o_proj", self._shape.dense_biases, width, width))
        gates = self._dense("conv.pointwise_conv1", biased, 2 * width, width, 1)
        yield FloatLayer(*gates, NORMALISED, *self.norm("norm_conv"))
        yield FloatLayer(*self._dense("conv.pointwise_conv2", biased, width, width, 1), SWISHED)
        yield from self._feed_forward("feed_forward2")

    def positions(self, sinusoids: np.ndarray) -> Iterator[IntegerLayer]:
        """Yield for each head the layer from a query, which has the content's bias, to its score at each distance."""
        shape = self._shape
        projected = sinusoids @ self._read("self_attn.relative_k_proj.weight", shape.width, shape.width).T
        projected -= projected.mean(0)  # what all distances share changes no softmax
        differences = self._query_bias("bias_v") - self._query_bias("bias_u")
        for vectors, difference in zip(np.split(projected, shape.n_heads, axis=1), differences, strict=True):
            yield *quantise_weights(rotated(vectors), narrow=True), vectors @ difference * self._query_scale

    def filters(self) -> np.ndarray:
        """Return the depthwise convolution with its batch norm."""
        width, n_taps = self._shape.width, self._shape.n_taps
        taps, biases = self._dense("conv.depthwise_conv", self._shape.convolution_biases, width, 1, n_taps)
        gains, shifts = self.norm("conv.norm")
        means, variances = (self._read(f"conv.norm.running_{name}", width) for name in ("mean", "var"))
        gains = gains / np.sqrt(variances.clip(0) + NORM_FLOOR)
        filters = np.vstack([taps.T * gains, (biases - means) * gains + shifts])
        return filters.reshape(n_taps + 1, -1, WIDEST).swapaxes(0, 1)

    def norm(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return a norm's gains and shifts."""
        return self._read(f"{name}.weight", self._shape.width), self._read(f"{name}.bias", self._shape.width)

    def _read(self, name: str, *size: int) -> np.ndarray:
        return self._tensors.read(self._prefix + name, *size)

    def _dense(self, name: str, biased: bool, n_outputs: int, *size: int) -> tuple[np.ndarray, np.ndarray]:
        biases = self._read(f"{name}.bias", n_outputs) if biased else np.zeros(n_outputs, np.float32)
        return self._read(f"{name}.weight", n_outputs, *size).reshape(n_outputs, -1), biases

    def _query_bias(self, name: str) -> np.ndarray:
        return self._read(f"self_attn.{name}", self._shape.n_heads, self._shape.head_width)

    def _feed_forward(self, name: str) -> Iterator[FloatLayer]:
        width, hidden, biased = self._shape.width, self._shape.hidden, self._shape.dense_biases
        weights, biases = self._dense(f"{name}.linear1", biased, hidden, width)
        gains, shifts = self.norm(f"norm_{name}")
        # These norms' shifts stand in for a bias and would fill the codes' range. The other norms' take a mean away.
        yield FloatLayer(weights, biases + weights @ shifts.astype(np.float64), NORMALISED, gains)
        weights, biases = self._dense(f"{name}.linear2", biased, width, hidden)
        yield FloatLayer(weights / 2, biases / 2, SWISHED)

    def _heads(self) -> FloatLayer:
        """Return one layer for queries, keys and values. The first two come out rotated, which keeps their products."""
        shape = self._shape
        queries, keys, values = (
            np.column_stack(self._dense(f"self_attn.{letter}_proj", shape.dense_biases, shape.width, shape.width))
            for letter in "qkv"
        )
        queries[:, -1] += self._query_bias("bias_u").ravel()
        both = np.vstack([queries * self._query_scale, keys]).T
        turned = rotated(both.reshape(len(both), -1, shape.head_width)).reshape(both.shape)
        stacked = np.vstack([turned.T, values])
        return FloatLayer(stacked[:, :-1], stacked[:, -1], NORMALISED, *self.norm("norm_self_att"))
