"""A token-and-duration transducer of NVIDIA's Parakeet family: its encoder, its head and its tokens."""

from functools import partial
from typing import Any

import numpy as np

from cortivox.errors import ModelError
from cortivox.kernels.networks.transducer import Head
from cortivox.kernels.simd.vectors import WIDEST
from cortivox.models.int8 import IntegerLayer, open_layers, pack_layers, quantise_weights
from cortivox.models.pretrained.checkpoint import Checkpoint, Tensors
from cortivox.models.pretrained.tokens import Tokens

_VERSION = 1  # of the converted head
_LONGEST_DURATION, _MOST_LAYERS, _MOST_TOKENS = 16, 8, 2**16


class Transducer:
    """The head and the tokens of a checkpoint. Immutable, so threads may share it."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        _check(checkpoint)
        self.checkpoint, config = checkpoint, checkpoint.config
        arrays = dict(checkpoint.converted("head", _VERSION, partial(_converted, config)))
        embeddings = arrays.pop("embeddings")
        self.head = Head(open_layers(arrays), embeddings, np.array(config["durations"], np.int64))
        self.tokens = Tokens([*checkpoint.tokens[: len(embeddings) - 1], "<blank>"])


def _check(checkpoint: Checkpoint) -> None:
    config = checkpoint.config
    n_tokens, durations = config.get("vocab_size"), config.get("durations")
    width, n_layers = config.get("decoder_hidden_size"), config.get("num_decoder_layers")
    fits = {
        "vocab_size": type(n_tokens) is int and 1 < n_tokens <= min(len(checkpoint.tokens) + 1, _MOST_TOKENS),
        "blank_token_id": type(n_tokens) is int and config.get("blank_token_id") == n_tokens - 1,
        "decoder_hidden_size": type(width) is int and width > 0 and width % WIDEST == 0,
        "num_decoder_layers": type(n_layers) is int and 0 < n_layers <= _MOST_LAYERS,
        "hidden_act": config.get("hidden_act") == "relu",
        "durations": isinstance(durations, list)
        and all(type(steps) is int and 0 <= steps <= _LONGEST_DURATION for steps in durations)
        and any(durations),
    }
    for name, is_fit in fits.items():
        if not is_fit:
            raise ModelError(f"{checkpoint.name}: a transducer whose {name} is {config.get(name)!r} cannot be run")


def _converted(config: dict[str, Any], tensors: Tensors) -> dict[str, np.ndarray]:
    """Return the layers in the order that the kernels expect, and the embeddings."""
    width, n_tokens = config["decoder_hidden_size"], config["vocab_size"]

    def layer(name: str, n_outputs: int, n_inputs: int = width) -> IntegerLayer:
        weights = tensors.read(name.format("weight"), n_outputs, n_inputs)
        return *quantise_weights(weights), tensors.read(name.format("bias"), n_outputs)

    layers = [
        layer("encoder_projector.{}", width, config["encoder_config"]["hidden_size"]),
        layer("decoder.decoder_projector.{}", width),
        layer("joint.head.{}", n_tokens + len(config["durations"])),
    ]
    for depth in range(config["num_decoder_layers"]):
        layers += [layer(f"decoder.lstm.{{}}_{source}_l{depth}", 4 * width) for source in ("ih", "hh")]
    return pack_layers(layers) | {"embeddings": tensors.read("decoder.embedding.weight", n_tokens, width)}
