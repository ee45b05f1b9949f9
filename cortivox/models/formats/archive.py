"""The one format of saved models: a safetensors file whose header holds the kind, the version and JSON settings."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from cortivox.errors import ModelError
from cortivox.files import PathLike
from cortivox.saving import saving

FORMAT_VERSION = 1
_MOST_DIGITS = 100  # room for any random seed, and far less than overflows a float


class Archive(NamedTuple):
    """What a model file holds."""

    settings: dict[str, Any]
    arrays: dict[str, np.ndarray]


def save_archive(path: PathLike, kind: str, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Write a model atomically. Equal models give equal files."""
    _check_numbers(path, arrays)
    header = json.dumps({"version": FORMAT_VERSION, "kind": kind, "settings": settings}, sort_keys=True)
    tensors = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    with saving(path) as file:
        file.write(save(tensors, metadata={"cortivox": header}))


def load_archive(path: PathLike, kind: str) -> Archive:
    """Read a model of the given kind."""
    try:
        with safe_open(path, framework="numpy") as file:
            header = json.loads((file.metadata() or {})["cortivox"], parse_int=_moderate_integer)
            if header["version"] > FORMAT_VERSION:
                raise ModelError(
                    f"{path}: saved in model format {header['version']}, but this Cortivox reads formats up to "
                    f"{FORMAT_VERSION}; upgrade Cortivox"
                )
            if header["kind"] != kind:
                raise ModelError(f"{path}: holds a model of kind {header['kind']!r}, expected {kind!r}")
            archive = Archive(dict(header["settings"]), {name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
    except OSError as error:
        raise ModelError(f"{path}: cannot be read: {error.strerror or error}") from error
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise ModelError(f"{path}: not a Cortivox model, or damaged ({error})") from error
    _check_numbers(path, archive.arrays)
    return archive


def check_vectors(arrays: Mapping[str, np.ndarray], types: Mapping[str, type], owner: str) -> None:
    """Refuse saved arrays unless each one that `types` names is there, with that type and one dimension."""
    for name, dtype in types.items():
        if name not in arrays or arrays[name].dtype != dtype or arrays[name].ndim != 1:
            raise ModelError(f"{owner} is damaged: the array {name!r} is missing or of the wrong type")


def _moderate_integer(digits: str) -> int:
    if len(digits) > _MOST_DIGITS:
        raise ValueError(f"a number has {len(digits)} digits")
    return int(digits)


def _check_numbers(path: PathLike, arrays: Mapping[str, np.ndarray]) -> None:
    for name, array in arrays.items():
        if array.dtype.kind not in "biuf":
            raise ModelError(f"{path}: the array {name!r} is {array.dtype}, expected real numbers")
        if array.dtype.kind == "f" and np.isnan(array).any():
            raise ModelError(f"{path}: the array {name!r} holds NaN")
