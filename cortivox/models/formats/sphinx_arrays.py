"""Sphinx's files of numbers: means, variances, transition_matrices, mixture_weights and sendump."""

import math
from pathlib import Path

import numpy as np

from cortivox.files import read_bytes
from cortivox.models.formats.cursor import Cursor

_BYTE_ORDER_MARK = 0x11223344
_HEADER_END = b"endhdr\n"
_SCORE_UNIT = 1024 * math.log(1.0001)  # nats per step of a quantised weight


def read_gaussians(path: Path) -> tuple[np.ndarray, tuple[int, ...]]:
    """Return means or variances as (n_books, n_gaussians, streams end to end), and the length of each stream."""
    cursor = _open_s3(path)
    n_books, n_streams, n_gaussians = cursor.array("i4", 3).tolist()
    lengths = tuple(cursor.array("i4", n_streams).tolist())
    cursor.require(lengths and min(lengths) > 0, f"damaged: its streams have the lengths {lengths[:8]}")
    values = _read_values(cursor, (n_books, n_gaussians, sum(lengths))).reshape(n_books, -1)
    streams = np.split(values, n_gaussians * np.cumsum(lengths[:-1], dtype=int), axis=1)
    return np.concatenate([stream.reshape(n_books, n_gaussians, -1) for stream in streams], axis=2), lengths


def read_probabilities(path: Path, floor: float, keep_zeros: bool) -> np.ndarray:
    """Return a three-dimensional file of counts as probabilities along its last axis, raised to `floor`."""
    cursor = _open_s3(path)
    counts = _read_values(cursor, tuple(cursor.array("i4", 3).tolist())).astype(np.float64)
    cursor.require(counts.min() >= 0, f"holds the negative count {counts.min():g}")
    floored = np.where(keep_zeros & (counts == 0), 0, np.maximum(_normalised(counts), floor))
    return _normalised(floored).astype(np.float32)


def read_sendump(path: Path, shape: tuple[int, int, int]) -> np.ndarray:
    """Return quantised mixture weights (n_senones, n_streams, n_gaussians). `shape` gives sizes that the file omits."""
    data = read_bytes(path)
    cursor = Cursor(data, path, byte_order="<" if 0 < int.from_bytes(data[:4], "little") < 1000 else ">")
    header = {}
    while (line := cursor.counted("u1")).size:
        name, _, value = line.tobytes().rstrip(b"\0").decode("latin-1").partition(" ")
        if value.isdecimal() and len(value) < 10:
            header[name] = int(value)
    n_senones, n_streams, n_gaussians = map(header.get, ["model_count", "feature_count", "mixture_count"], shape)
    n_clusters, n_bits = header.get("cluster_count", 0), header.get("cluster_bits", 8)
    cursor.require(
        (n_clusters, n_bits) in [(0, 8), (15, 4), (16, 4)],
        f"has {n_clusters} clusters of {n_bits} bits, expected none, or 16 of 4 bits",
    )
    if n_clusters:
        levels, width = cursor.array("u1", 16), (n_senones + 1) // 2
    else:
        levels, (n_gaussians, width) = np.arange(256), cursor.array("i4", 2).tolist()
        if not 0 <= width - n_senones < 4:  # more than padding
            n_senones = width
    cursor.require(
        min(n_streams, n_gaussians, width) > 0, f"damaged: its shape is {(n_senones, n_streams, n_gaussians)}"
    )
    codes = cursor.array("u1", n_streams * n_gaussians * width).reshape(n_streams, n_gaussians, width)
    if n_clusters:
        codes = np.stack([codes & 15, codes >> 4], axis=3).reshape(n_streams, n_gaussians, -1)
    return np.exp(-_SCORE_UNIT * levels).astype(np.float32)[codes[..., :n_senones].transpose(2, 0, 1).copy()]


def _open_s3(path: Path) -> Cursor:
    data = read_bytes(path)
    cursor = Cursor(data, path, data.find(_HEADER_END) + len(_HEADER_END))
    cursor.require(data.startswith(b"s3") and _HEADER_END in data, "not a Sphinx parameter file, or cut off")
    mark = cursor.array("u4", 1)
    cursor.require(_BYTE_ORDER_MARK in (mark[0], mark.byteswap()[0]), "damaged: it has no byte-order mark")
    cursor.byte_order = "<" if mark[0] == _BYTE_ORDER_MARK else ">"
    return cursor


def _read_values(cursor: Cursor, shape: tuple[int, ...]) -> np.ndarray:
    values = cursor.counted("f4")
    cursor.require(
        min(shape) > 0 and values.size == math.prod(shape), f"has the shape {shape} but {values.size} values"
    )
    cursor.require(np.isfinite(values).all(), "holds NaN or infinite values")
    return values.reshape(shape)


def _normalised(counts: np.ndarray) -> np.ndarray:
    totals = counts.sum(axis=-1, keepdims=True)
    return counts / np.where(totals > 0, totals, 1)
