"""The speech detector's weights. They fit the hidden values of one quantiser: the built-in one."""

import zlib
from collections.abc import Mapping
from functools import cache, cached_property

import numpy as np

from cortivox.files import PathLike
from cortivox.kernels.networks.detector import LAYER_NAMES
from cortivox.models.acoustic.quantiser import Quantiser
from cortivox.models.builtin import builtin_detector_path, builtin_quantiser_path
from cortivox.models.formats.archive import load_archive, save_archive
from cortivox.models.int8 import open_layers, pack_layers, quantise_weights

KIND = "speech detector"

_PARTS = ("weights", "scales", "biases")


class SpeechDetector:
    """Tells speech from other sound. Immutable, so threads may share it."""

    def __init__(self, path: PathLike) -> None:
        settings, arrays = load_archive(path, KIND)
        self._fingerprint = settings["quantiser"]
        self.layers = open_layers(pack_layers(_layer(arrays, name) for name in LAYER_NAMES))

    @cached_property
    def quantiser(self) -> Quantiser:
        """The network that it reads, for a model that does not have it."""
        return Quantiser.load(builtin_quantiser_path())

    def reads(self, quantiser: Quantiser) -> bool:
        """Say whether a network is the one that it was trained on."""
        return _fingerprint(quantiser) == self._fingerprint


@cache
def builtin_detector() -> SpeechDetector:
    """Return the detector that comes with Cortivox."""
    return SpeechDetector(builtin_detector_path())


def save_detector(path: PathLike, layers: Mapping[str, tuple[np.ndarray, np.ndarray]], quantiser: Quantiser) -> None:
    """Write the float (outputs, inputs) weights and the biases of each layer, rounding the former to 8 bits."""
    arrays = {
        f"{name}.{part}": array
        for name, (weights, biases) in layers.items()
        for part, array in zip(_PARTS, (*quantise_weights(weights), biases), strict=True)
    }
    save_archive(path, KIND, {"quantiser": _fingerprint(quantiser)}, arrays)


def _layer(arrays: Mapping[str, np.ndarray], name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    weights, scales, biases = (arrays[f"{name}.{part}"] for part in _PARTS)
    return weights, scales, biases


def _fingerprint(quantiser: Quantiser) -> int:
    """Any training moves the filters, scales and biases, so the far larger weights need not be read."""
    small = (array for _, array in sorted(quantiser.arrays.items()) if array.dtype == np.float32)
    return zlib.crc32(b"".join(array.tobytes() for array in small))
