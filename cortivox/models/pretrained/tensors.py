"""A safetensors file, read one tensor at a time. The library would map all of it, and knows no bfloat16 in NumPy."""

import json
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from cortivox.errors import ModelError

_STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_LENGTH_BYTES = 8
_LARGEST_VALUE = 1e12  # far above any trained value, even a variance


class Tensors:
    """The weights of one checkpoint."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with safe_open(path, "np"), path.open("rb") as file:  # the library checks the index against the file
                self._index = json.loads(file.read(int.from_bytes(file.read(_LENGTH_BYTES), "little")))
                self._start = file.tell()
        except (OSError, SafetensorError) as error:
            raise ModelError(f"{path}: not a whole safetensors file; delete it and get it again ({error})") from error

    def __contains__(self, name: str) -> bool:
        return name in self._index

    def read(self, name: str, *shape: int) -> np.ndarray:
        """Return a tensor, which must have that shape and be finite, as float32."""
        entry = self._index.get(name)
        if entry is None:
            raise ModelError(f"{self.path}: lacks the tensor {name}, which its configuration calls for")
        if tuple(entry["shape"]) != shape or entry["dtype"] not in _STORED_AS:
            found = f"{entry['dtype']} {tuple(entry['shape'])}"
            raise ModelError(f"{self.path}: the tensor {name} is {found}, expected floats of shape {shape}")
        offset = self._start + entry["data_offsets"][0]
        try:
            stored = np.fromfile(self.path, _STORED_AS[entry["dtype"]], np.prod(shape), offset=offset).reshape(shape)
        except (OSError, ValueError) as error:
            raise ModelError(f"{self.path}: cannot be read: {error}") from error
        if entry["dtype"] == "BF16":
            stored = (stored.astype(np.uint32) << 16).view(np.float32)
        values = stored.astype(np.float32, copy=False)
        if not -_LARGEST_VALUE < values.min() <= values.max() < _LARGEST_VALUE:
            raise ModelError(f"{self.path}: the tensor {name} holds values that are not finite or too large")
        return values
