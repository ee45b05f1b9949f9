"""CTC networks of the transformers library. Only safetensors weights are read, and no code that comes with a model."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from cortivox.errors import ModelError
from cortivox.files import PathLike
from cortivox.models.pretrained.names import hub_name, is_model_folder, is_parakeet

_NEEDED_FILES = ["*.json", "*.txt", "*.model", "model*.safetensors"]
_ONLY_FOR_TRAINING = "masked_spec_embed"
_PROBE_SECONDS = 0.96  # a whole number of frames of 10, 20, 30, 40, 60 or 80 ms
_SHORTEST_SECONDS = 0.1  # shorter input may not fill the convolutions


def is_pretrained(model: Any) -> bool:
    """Say whether this is the folder of a transformers model, or a name of the form owner/model that is no path."""
    return is_model_folder(model) or hub_name(model) is not None


def load_network(model: PathLike, fast: bool = False) -> Any:
    """Return the network of a CTC model: a `ParakeetNetwork` or a `PretrainedNetwork`."""
    if not is_pretrained(model):
        raise ModelError(f"{model}: neither a folder with a config.json nor a name on the hub, such as owner/model")
    if not is_parakeet(model):
        return PretrainedNetwork(model)
    from cortivox.models.pretrained.checkpoint import Checkpoint
    from cortivox.models.pretrained.ctc_network import ParakeetNetwork

    return ParakeetNetwork(Checkpoint(model), fast)


class PretrainedNetwork:
    """A function from samples to (T, V) logits, with what a `CTCModel` needs to know. It pickles as its name."""

    def __init__(self, name_or_folder: PathLike) -> None:
        self._name = hub_name(name_or_folder) or os.fspath(Path(name_or_folder).absolute())
        self._network, self._extractor, tokenizer = _load(self._name)
        self.sample_rate: int = self._extractor.sampling_rate
        probe = np.zeros(round(_PROBE_SECONDS * self.sample_rate), np.float32)
        short, long = self(probe), self(np.tile(probe, 2))
        self.frame_seconds = _PROBE_SECONDS / (len(long) - len(short))
        by_column = {column: token for token, column in tokenizer.get_vocab().items()}
        self.tokens: list[str] = [by_column.get(column, "") for column in range(long.shape[1])]
        blank = tokenizer.pad_token_id
        self.blank: int = self._network.config.pad_token_id if blank is None else blank
        delimiter = getattr(tokenizer, "word_delimiter_token", None)
        self.delimiter: str | None = str(delimiter) if str(delimiter) in self.tokens else None

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._name,)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """Score one utterance of mono samples."""
        import torch

        samples = np.pad(samples, (0, max(0, round(_SHORTEST_SECONDS * self.sample_rate) - len(samples))))
        inputs = self._extractor(samples, sampling_rate=self.sample_rate, return_tensors="pt")
        with torch.inference_mode():
            return self._network(**inputs).logits[0].numpy()


@lru_cache(maxsize=2)
def _unpickled(name: str) -> PretrainedNetwork:
    """A worker gets the network with every task, and loads it once."""
    return PretrainedNetwork(name)


def _load(name: str) -> tuple[Any, Any, Any]:
    try:
        import huggingface_hub
        import torch
        import transformers
    except ImportError:
        raise ModelError(
            f"{name}: needs PyTorch and transformers; install Cortivox with its extra: pip install '.[neural]'"
        ) from None
    try:
        # Given a name without such weights, transformers would ask a service of the hub to convert them.
        folder = (
            name if is_model_folder(name) else huggingface_hub.snapshot_download(name, allow_patterns=_NEEDED_FILES)
        )
        with _silenced(transformers.utils.logging), torch.random.fork_rng(devices=[]):
            network, report = transformers.AutoModelForCTC.from_pretrained(
                folder, trust_remote_code=False, use_safetensors=True, output_loading_info=True
            )
            extractor = transformers.AutoFeatureExtractor.from_pretrained(folder, trust_remote_code=False)
            tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # the library raises many kinds, for a missing, damaged or unsuitable model
        cause = " ".join(str(error).split())[:300]
        raise ModelError(f"{name}: cannot be loaded as a CTC model with safetensors weights: {cause}") from error
    if any("head" in key for key in report["missing_keys"]):
        raise ModelError(f"{name}: has no trained CTC layer; give a model that was fine-tuned for recognition")
    if missing := sorted(key for key in report["missing_keys"] if not key.endswith(_ONLY_FOR_TRAINING)):
        raise ModelError(f"{name}: its weights lack {len(missing)} of the network's tensors, such as {missing[0]}")
    return network.float().eval(), extractor, tokenizer


@contextmanager
def _silenced(logging: Any) -> Iterator[None]:
    """Hide the library's progress bars and notices while it loads, and then restore them."""
    verbosity, shows_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if shows_bars:
            logging.enable_progress_bar()
