"""Parakeet checkpoints, from the hub or in a folder, and their converted parts in our cache.

Once every part is converted, a hub model needs neither the network nor its download. A folder is converted again when
one of its files changes.
"""

import json
import logging
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from cortivox.errors import CortivoxError, ModelError
from cortivox.files import PathLike, read_text
from cortivox.models.cache import Arrays, cached_arrays
from cortivox.models.pretrained.hub import hub_file
from cortivox.models.pretrained.names import KINDS, PINNED, hub_name
from cortivox.models.pretrained.shape import ConformerShape
from cortivox.models.pretrained.tensors import Tensors

MAX_TOKENS = 100_000

_WEIGHTS, _CONFIG, _TOKENIZER = "model.safetensors", "config.json", "tokenizer.json"
_FRONT_ENDS = ("preprocessor_config.json", "processor_config.json")
_LARGEST_JSON = 64 * 1024**2

_log = logging.getLogger(__name__)


class Checkpoint:
    """A Parakeet model as the transformers library saves it.

    Attributes:
        name: its name on the hub, or its folder.
        kind: "ctc" or "tdt".
        config: the content of its config.json.
        tokens: the text of each token, by number; empty where the tokenizer has none.
        shape: the sizes of its encoder.
    """

    def __init__(self, name_or_folder: PathLike) -> None:
        repository = hub_name(name_or_folder)
        self.name = repository or os.fspath(Path(name_or_folder).absolute())
        self._revision = repository and PINNED.get(repository, "main")
        self._identity = (self.name, self._revision or self._stamps())
        described = cached_arrays("parakeet-description", self._identity, self._describe)
        self.config, front_end, self.tokens = json.loads(described["json"].tobytes())
        self.kind = KINDS[self.config["model_type"]]
        self.shape = ConformerShape.from_config(self.name, self.config["encoder_config"], front_end)

    def converted(self, part: str, version: int, build: Callable[[Tensors], Mapping[str, np.ndarray]]) -> Arrays:
        """Return, read-only and mapped, what `build` makes of the weights. Raise `version` whenever that changes."""

        def convert() -> Mapping[str, np.ndarray]:
            tensors = Tensors(self._required(_WEIGHTS))
            _log.info("Converting the %s of %s; later runs load it from a cache.", part, self.name)
            return build(tensors)

        return cached_arrays(f"parakeet-{part}", (*self._identity, version), convert)

    def _stamps(self) -> list[tuple[str, int, int]]:
        stamps = []
        for name in (_WEIGHTS, _CONFIG, _TOKENIZER, *_FRONT_ENDS):
            with suppress(OSError):
                status = Path(self.name, name).stat()
                stamps.append((name, status.st_size, status.st_mtime_ns))
        return stamps

    def _file(self, name: str) -> Path | None:
        if self._revision:
            return hub_file(self.name, self._revision, name)
        return path if (path := Path(self.name, name)).is_file() else None

    def _required(self, name: str) -> Path:
        if (path := self._file(name)) is None:
            raise ModelError(f"{self.name}: has no {name}; give a model as the transformers library saves it")
        return path

    def _describe(self) -> Arrays:
        config = _read_json(self._required(_CONFIG))
        if (model_type := str(config.get("model_type"))) not in KINDS:
            raise ModelError(f"{self.name}: its model_type is {model_type!r}, expected {' or '.join(KINDS)}")
        n_tokens = config.get("vocab_size")
        if not isinstance(config.get("encoder_config"), dict) or type(n_tokens) is not int:
            raise ModelError(f"{self.name}: its {_CONFIG} lacks encoder_config or vocab_size")
        if not 2 <= n_tokens <= MAX_TOKENS:
            raise ModelError(f"{self.name}: its vocab_size is {n_tokens}, expected 2 to {MAX_TOKENS:,}")
        names = _FRONT_ENDS[::-1] if KINDS[model_type] == "tdt" else _FRONT_ENDS  # the usual one first: it may be here
        front_end = next((_read_json(path) for name in names if (path := self._file(name))), {})
        if isinstance(front_end.get("feature_extractor"), dict):
            front_end = front_end["feature_extractor"]
        description = [config, front_end, _read_tokens(self._required(_TOKENIZER), n_tokens)]
        return {"json": np.frombuffer(json.dumps(description).encode(), np.uint8)}


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path, _LARGEST_JSON))
    except CortivoxError as error:
        raise ModelError(str(error)) from error
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path}: not JSON; delete it and get it again ({error})") from error
    if not isinstance(content, dict):
        raise ModelError(f"{path}: holds no JSON object")
    return content


def _read_tokens(path: Path, n_tokens: int) -> list[str]:
    tokenizer = _read_json(path)
    try:
        listed = tokenizer["model"]["vocab"]  # a mapping for byte pairs, and a list with scores for unigrams
        numbers = listed if isinstance(listed, dict) else {token: number for number, (token, _) in enumerate(listed)}
        added = {token["id"]: token["content"] for token in tokenizer.get("added_tokens", [])}
        by_number = {number: token for token, number in numbers.items()} | added
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{path}: holds no list of tokens") from error
    return [str(by_number.get(number, "")) for number in range(n_tokens)]
