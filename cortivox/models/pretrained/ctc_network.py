"""Parakeet CTC as the network of a `CTCModel`."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from cortivox.errors import ModelError
from cortivox.kernels.networks.projection import project_all
from cortivox.kernels.simd.vectors import padded
from cortivox.models.cache import Arrays
from cortivox.models.pretrained import conversion
from cortivox.models.pretrained.checkpoint import Checkpoint
from cortivox.models.pretrained.encoder import Encoder
from cortivox.models.pretrained.projections import FloatLayer, new_room, open_projections, pack_projections
from cortivox.models.pretrained.tensors import Tensors

_ROWS_AT_ONCE = 64


class ParakeetNetwork:
    """A function from samples to (T, V) logits, with what a `CTCModel` needs to know. It pickles as its name."""

    delimiter = None

    def __init__(self, checkpoint: Checkpoint, fast: bool = False) -> None:
        if checkpoint.kind != "ctc":
            raise ModelError(f"{checkpoint.name}: is a transducer, not a CTC model; give its name to Recognizer")
        self.checkpoint, self._fast, self.tokens = checkpoint, fast, checkpoint.tokens
        self.blank: int = checkpoint.config.get("pad_token_id", len(self.tokens) - 1)
        self._head = open_projections(checkpoint.converted("ctc-head", conversion.VERSION, self._convert_head))
        self._encoder = Encoder(checkpoint, fast)
        self.sample_rate, self.frame_seconds = self._encoder.sample_rate, self._encoder.step_seconds

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.checkpoint.name, self._fast)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """Score one utterance of mono samples."""
        return self.batch([samples])[0]

    def batch(self, utterances: Sequence[np.ndarray], threads: int = 1) -> list[np.ndarray]:
        """Score several utterances, which is faster for short ones and gives the same scores."""
        room, scores = new_room(_ROWS_AT_ONCE, self._encoder.width), []
        for steps in self._encoder.encode(utterances, threads):
            logits = np.empty((len(steps), padded(len(self.tokens))), np.float32)
            project_all(self._head, 0, steps, logits, room)
            scores.append(logits[:, : len(self.tokens)])
        return scores

    def _convert_head(self, tensors: Tensors) -> Arrays:
        size = len(self.tokens), self.checkpoint.shape.width
        layer = FloatLayer(tensors.read("ctc_head.weight", *size, 1)[:, :, 0], tensors.read("ctc_head.bias", size[0]))
        return pack_projections([layer], [size], narrow=False)


@lru_cache(maxsize=2)
def _unpickled(name: str, fast: bool) -> ParakeetNetwork:
    """A worker gets the network with every task, and loads it once."""
    return ParakeetNetwork(Checkpoint(name), fast)
