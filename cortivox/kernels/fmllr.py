"""The statistics and the solver of feature-space maximum likelihood linear regression (Gales, 1998)."""

import math
from typing import NamedTuple

import numpy as np

from cortivox.kernels.gaussians import TOP, Codewords
from cortivox.kernels.jit import kernel, step


class Mixtures(NamedTuple):
    """A codebook's arrays."""

    means: np.ndarray
    variances: np.ndarray
    weights: np.ndarray
    books: np.ndarray
    streams: np.ndarray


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
            total = 0.0
            for rank in range(TOP):
                total += joint_density(mixtures, found, senone, stream, rank, frame)[1]
            for rank in range(TOP):
                gaussian, joint = joint_density(mixtures, found, senone, stream, rank, frame)
                posterior = np.float32(occupancy.shares[entry] * joint / total)
                for column in range(len(mixtures.streams)):
                    if mixtures.streams[column] == stream:
                        precision = posterior / mixtures.variances[book, gaussian, column]
                        precisions[frame, column] += precision
                        pulls[frame, column] += precision * mixtures.means[book, gaussian, column]


@step
def _best_row(
    inverse_moments: np.ndarray, pull: np.ndarray, cofactors: np.ndarray, count: float, row: np.ndarray
) -> None:
    """Maximise count log(row . cofactors) - row G row / 2 + row . pull."""
    square = linear = 0.0
    for i in range(len(row)):
        for j in range(len(row)):
            square += cofactors[i] * inverse_moments[i, j] * cofactors[j]
            linear += cofactors[i] * inverse_moments[i, j] * pull[j]
    stretch = (math.sqrt(linear * linear + 4 * square * count) - linear) / (2 * square)
    for i in range(len(row)):
        row[i] = 0.0
        for j in range(len(row)):
            row[i] += inverse_moments[i, j] * (stretch * cofactors[j] + pull[j])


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
    inverse_moments: np.ndarray, pulls: np.ndarray, count: float, n_sweeps: int, cofactors: np.ndarray, rows: np.ndarray
) -> None:
    """Improve the affine map `rows` (n, n + 1) one row at a time. It and `cofactors` start as [identity, 0]."""
    for _ in range(n_sweeps):
        for index in range(len(rows)):
            _best_row(inverse_moments[index], pulls[index], cofactors[index], count, rows[index])
            _follow_row(cofactors, index, rows[index])
