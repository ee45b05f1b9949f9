"""Layers as the named arrays of a model file."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from cortivox.models.cortical.layer import Layer

_VECTORS = ("initial", "end", "parents", "columns", "ties", "labels")
_MATRICES = ("transitions", "link")


def layers_to_arrays(layers: Sequence[Layer]) -> tuple[list[dict[str, Any]], dict[str, np.ndarray]]:
    """Return each checked layer's settings, and the arrays of all."""
    settings, arrays = [], dict[str, np.ndarray]()
    for depth, layer in enumerate(layers):
        matrices = {name: matrix for name in _MATRICES if (matrix := getattr(layer, name)) is not None}
        settings.append({"names": layer.names, "widths": {name: matrix.shape[1] for name, matrix in matrices.items()}})
        arrays |= {f"{depth}.{name}": vector for name in _VECTORS if (vector := getattr(layer, name)) is not None}
        for name, matrix in matrices.items():
            arrays |= {f"{depth}.{name}.{part}": getattr(matrix, part) for part in ("data", "indices", "indptr")}
    return settings, arrays


def layers_from_arrays(settings: Sequence[Mapping[str, Any]], arrays: Mapping[str, np.ndarray]) -> list[Layer]:
    """Undo `layers_to_arrays`. The layers are still to be checked."""
    layers = []
    for depth, described in enumerate(settings):
        fields: dict[str, Any] = {name: arrays.get(f"{depth}.{name}") for name in _VECTORS}
        for name, width in described["widths"].items():
            parts = tuple(arrays[f"{depth}.{name}.{part}"] for part in ("data", "indices", "indptr"))
            fields[name] = sparse.csr_array(parts, shape=(len(parts[2]) - 1, width))
        layers.append(Layer(names=described["names"], **fields))
    return layers
