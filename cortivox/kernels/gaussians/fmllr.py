"""The statistics and the solver of feature-space maximum likelihood linear regression (Gales, 1998)."""

import math
from typing import NamedTuple

import numpy as np

from cortivox.kernels.gaussians.codebook import TOP, Codewords, Mixtures
from cortivox.kernels.jit import kernel, step
from cortivox.kernels.simd.vectors import WIDEST, fma, load_lanes, splat_like, total


class Occupancy(NamedTuple):
    """A sparse list of how much of which frame belongs to which senone."""

    frames: np.ndarray  # uint32
    senones: np.ndarray  # uint32
    shares: np.ndarray  # float32


@step
def joint_density(
    mixtures: Mixtures, found: Codewords, senone: int, stream: int, rank: int, frame: int
) -> tuple[int, float]:
    """Return a codeword's Gaussian, and its weight in a senone times its relative density."""
    at = (mixtures.books[senone], stream, rank, frame)
    gaussian = np.uint32(found.indices[at])  # type: ignore[misc]
    return gaussian, mixtures.weights[senone, stream, gaussian] * found.shares[at]  # type: ignore[return-value]


@kernel
def expected_gaussians(
    mixtures: Mixtures, found: Codewords, occupancy: Occupancy, precisions: np.ndarray, pulls: np.ndarray
) -> None:
    """Add each frame's expected 1 / variance to `precisions` and mean / variance to `pulls` (n_frames, n_features)."""
    for entry in range(len(occupancy.frames)):
        frame, senone = occupancy.frames[entry], occupancy.senones[entry]
        book = mixtures.books[senone]
        for stream in range(mixtures.weights.shape[1]):
            density = 0.0
            for rank in range(TOP):
                density += joint_density(mixtures, found, senone, stream, rank, frame)[1]
            for rank in range(TOP):
                gaussian, joint = joint_density(mixtures, found, senone, stream, rank, frame)
                posterior = np.float32(occupancy.shares[entry] * joint / density)
                for column in range(np.uint64(len(mixtures.streams))):
                    if mixtures.streams[column] == stream:
                        precision = posterior / mixtures.variances[book, gaussian, column]
                        precisions[frame, column] += precision
                        pulls[frame, column] += precision * mixtures.means[book, gaussian, column]


@step
def _sum_of_products(weights: np.ndarray, left: np.ndarray, right: np.ndarray) -> float:
    sums = splat_like(load_lanes(weights, 0, WIDEST), 0.0)
    for frame in range(0, len(weights), WIDEST):
        products = load_lanes(left, frame, WIDEST) * load_lanes(right, frame, WIDEST)
        sums = fma(load_lanes(weights, frame, WIDEST), products, sums)
    return total(sums)


@kernel
def sum_moments(
    extended: np.ndarray, precisions: np.ndarray, pulls: np.ndarray, moments: np.ndarray, pull_sums: np.ndarray
) -> None:
    """Fill one block's `moments` (n, n + 1, n + 1) and `pull_sums` (n, n + 1). Lanes are frames, padded with zeros.

    `extended` (n + 1, n_frames) is the block's features and then ones; `precisions` and `pulls` are (n, n_frames).
    """
    for feature in range(len(precisions)):
        for i in range(len(extended)):
            pull_sums[feature, i] = _sum_of_products(pulls[feature], extended[i], extended[-1])
            for j in range(i + 1):
                moment = _sum_of_products(precisions[feature], extended[i], extended[j])
                moments[feature, i, j] = moments[feature, j, i] = moment


@step
def _best_row(
    inverse_moments: np.ndarray, pulled: np.ndarray, cofactors: np.ndarray, count: float, row: np.ndarray
) -> None:
    """Maximise count log(row . cofactors) - row G row / 2 + row . pull, where `pulled` is G's inverse times pull."""
    square = linear = 0.0
    for i in range(len(row)):
        direction = 0.0
        for j in range(len(row)):
            direction += inverse_moments[i, j] * cofactors[j]
        row[i] = direction
        square += cofactors[i] * direction
        linear += cofactors[i] * pulled[i]
    stretch = (math.sqrt(linear * linear + 4 * square * count) - linear) / (2 * square)
    for i in range(len(row)):
        row[i] = stretch * row[i] + pulled[i]


@step
def _follow_row(cofactors: np.ndarray, changed: int, row: np.ndarray) -> None:
    """Keep `cofactors` the transposed inverse of a matrix one of whose rows has been replaced."""
    pivot = 0.0
    for j in range(len(row)):
        pivot += row[j] * cofactors[changed, j]
    for j in range(len(row)):
        cofactors[changed, j] /= pivot
    for other in range(len(cofactors)):
        overlap = 0.0
        for j in range(len(row) if other != changed else 0):
            overlap += row[j] * cofactors[other, j]
        for j in range(len(row)):
            cofactors[other, j] -= overlap * cofactors[changed, j]


@kernel
def solve_rows(
    inverses: np.ndarray, pulled: np.ndarray, count: float, n_sweeps: int, cofactors: np.ndarray, rows: np.ndarray
) -> None:
    """Improve the affine map `rows` (n, n + 1) one row at a time. It and `cofactors` start as [identity, 0].

    `inverses` are those of the rows' moments, and `pulled` their products with the rows' pulls.
    """
    for _ in range(n_sweeps):
        for index in range(len(rows)):
            _best_row(inverses[index], pulled[index], cofactors[index], count, rows[index])
            _follow_row(cofactors, index, rows[index])
