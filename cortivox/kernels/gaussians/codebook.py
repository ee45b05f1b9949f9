"""Soft quantisation over Gaussian codebooks, and the dot product with each senone's weights (eq. 3.3)."""

from typing import NamedTuple

import numpy as np

from cortivox.kernels.jit import kernel, step
from cortivox.kernels.simd.prefetch import prefetch
from cortivox.kernels.simd.vector_math import exp32, log32
from cortivox.kernels.simd.vectors import (
    LANES,
    WIDEST,
    Vector,
    fma,
    lane_numbers,
    load,
    maximum,
    minimum,
    splat,
    store,
    where,
)

TOP = 4  # codewords kept per codebook and stream
GROUP = 4  # Gaussians in flight at once
FAR = 1e30  # the cost of a Gaussian that only fills up a group
_TERMS_AHEAD = 96  # as many as are used while memory answers
_LEAST_LOG_SHARE = -40.0  # keeps products with small weights clear of denormals

Quad = tuple[Vector, Vector, Vector, Vector]


class Gaussians(NamedTuple):
    """Diagonal Gaussians, as cost = -log density = constant + sum over columns of (x * scale + shift) squared."""

    terms: np.ndarray  # (n_books, n_groups * n_features, 2, GROUP) float32 scales and shifts, by stream, group, column
    constants: np.ndarray  # (n_books, n_streams, n_groups, GROUP) float32
    stream_starts: np.ndarray  # (n_streams + 1,) uint32


class Mixtures(NamedTuple):
    """A codebook's arrays."""

    means: np.ndarray
    variances: np.ndarray
    weights: np.ndarray
    books: np.ndarray
    streams: np.ndarray


class Codewords(NamedTuple):
    """The nearest Gaussians of each frame, best first. The frame axis is padded to whole vectors."""

    indices: np.ndarray  # (n_books, n_streams, TOP, n_frames) int32
    shares: np.ndarray  # (n_books, n_streams, TOP, n_frames) float32 density relative to the best
    offsets: np.ndarray  # (n_books, n_frames) float32 log density of the best, summed over the streams


@step
def _add_square(cost: Vector, value: Vector, scale: float, shift: float) -> Vector:
    distance = fma(value, scale, shift)
    return fma(distance, distance, cost)


@step
def _group_costs(gaussians: Gaussians, book: int, stream: int, group: int, columns: np.ndarray, frame: int) -> Quad:
    terms, constants = gaussians.terms, gaussians.constants
    a, b = splat(constants[book, stream, group, 0]), splat(constants[book, stream, group, 1])
    c, d = splat(constants[book, stream, group, 2]), splat(constants[book, stream, group, 3])
    first, stop = gaussians.stream_starts[stream], gaussians.stream_starts[stream + 1]
    term = np.uint64(first * constants.shape[2] + group * np.int64(stop - first))
    for column in range(first, stop):
        value = load(columns, (column, frame))
        prefetch(terms, (book * terms.shape[1] + np.int64(term) + _TERMS_AHEAD) * 2 * GROUP)
        a = _add_square(a, value, terms[book, term, 0, 0], terms[book, term, 1, 0])
        b = _add_square(b, value, terms[book, term, 0, 1], terms[book, term, 1, 1])
        c = _add_square(c, value, terms[book, term, 0, 2], terms[book, term, 1, 2])
        d = _add_square(d, value, terms[book, term, 0, 3], terms[book, term, 1, 3])
        term += np.uint64(1)
    return a, b, c, d


@step
def _insert(costs: Quad, indices: Quad, cost: Vector, index: int) -> tuple[Quad, Quad]:
    """Put a codeword among the four cheapest, without branches."""
    first, second, third, fourth = cost < costs[0], cost < costs[1], cost < costs[2], cost < costs[3]
    return (
        minimum(cost, costs[0]),
        maximum(costs[0], minimum(cost, costs[1])),
        maximum(costs[1], minimum(cost, costs[2])),
        maximum(costs[2], minimum(cost, costs[3])),
    ), (
        where(first, index, indices[0]),
        where(first, indices[0], where(second, index, indices[1])),
        where(second, indices[1], where(third, index, indices[2])),
        where(third, indices[2], where(fourth, index, indices[3])),
    )


@step
def _nearest(gaussians: Gaussians, book: int, stream: int, columns: np.ndarray, frame: int) -> tuple[Quad, Quad]:
    far, none = splat(np.float32(FAR)), splat(np.int32(0))
    costs, indices = (far, far, far, far), (none, none, none, none)
    for group in range(gaussians.constants.shape[2]):
        a, b, c, d = _group_costs(gaussians, book, stream, group, columns, frame)
        costs, indices = _insert(costs, indices, a, GROUP * group)
        costs, indices = _insert(costs, indices, b, GROUP * group + 1)
        costs, indices = _insert(costs, indices, c, GROUP * group + 2)
        costs, indices = _insert(costs, indices, d, GROUP * group + 3)
    return costs, indices


@step
def quantise_vector(gaussians: Gaussians, book: int, columns: np.ndarray, frame: int, found: Codewords) -> None:
    """Find one codebook's codewords for a vector of frames."""
    offset = splat(np.float32(0))
    for stream in range(gaussians.constants.shape[1]):
        costs, indices = _nearest(gaussians, book, stream, columns, frame)
        offset -= costs[0]
        for rank in range(TOP):
            share = exp32(maximum(costs[0] - costs[rank], _LEAST_LOG_SHARE))
            store(found.shares, (book, stream, rank, frame), share)
            store(found.indices, (book, stream, rank, frame), indices[rank])
    store(found.offsets, (book, frame), offset)


@kernel
def quantise(gaussians: Gaussians, books: np.ndarray, columns: np.ndarray, found: Codewords) -> None:
    """Find the codewords of `books` (uint32) for `columns` (n_features, n_frames). Lanes are frames."""
    for book in books:
        for frame in range(0, columns.shape[1], LANES):
            quantise_vector(gaussians, book, columns, frame, found)


@step
def _multiply_stream(
    weights: np.ndarray, table: int, width: int, found: Codewords, at: tuple[int, int, int], products: np.ndarray
) -> None:
    """Multiply `products` by one stream's mixture for each senone of a codebook; the first stream sets them."""
    book, stream, frame = np.uint64(at[0]), np.uint64(at[1]), np.uint64(at[2])
    indices, shares = found.indices, found.shares
    a, b = table + width * indices[book, stream, 0, frame], table + width * indices[book, stream, 1, frame]
    c, d = table + width * indices[book, stream, 2, frame], table + width * indices[book, stream, 3, frame]
    share_b, share_c = shares[book, stream, 1, frame], shares[book, stream, 2, frame]
    share_d = shares[book, stream, 3, frame]
    for place in range(0, width, LANES):
        mixture = fma(load(weights, b + place), share_b, load(weights, a + place))  # the best has a share of one
        mixture = fma(load(weights, d + place), share_d, fma(load(weights, c + place), share_c, mixture))
        store(products, place, mixture * load(products, place) if stream else mixture)


@step
def _columns_of(spans: np.ndarray, book: int) -> tuple[int, int]:
    """Return the first senone and the width of a codebook's table."""
    left = spans[book, 0] & -LANES
    return left, ((spans[book, 1] + LANES - 1) & -LANES) - left


@step
def prefetch_weights(weights: np.ndarray, spans: np.ndarray, found: Codewords, book: int, frame: int) -> None:
    """Prefetch what `mix_book` will read."""
    width = _columns_of(spans, book)[1]
    for stream in range(found.indices.shape[1]):
        for rank in range(TOP):
            first = spans[book, 2] + stream * spans[book, 3] + width * found.indices[book, stream, rank, frame]
            for place in range(first, first + width, WIDEST):
                prefetch(weights, place)


@step
def mix_book(
    weights: np.ndarray,
    spans: np.ndarray,
    found: Codewords,
    at: tuple[int, int],
    products: np.ndarray,
    row: np.ndarray,
    offset_and_scale: tuple[float, float],
    add: bool,
) -> None:
    """Score the senones of one codebook, from the codewords `at` that book and a frame. See `mix_all`."""
    (book, frame), (offset, scale), lanes = at, offset_and_scale, lane_numbers(splat(np.int32(0)))
    first, end, start, stride = spans[book, 0], spans[book, 1], spans[book, 2], spans[book, 3]
    left, width = _columns_of(spans, book)
    for stream in range(found.shares.shape[1]):
        _multiply_stream(weights, start + stream * stride, width, found, (book, stream, frame), products)
    for senone in range(left, end, LANES):
        score = (log32(load(products, senone - left)) + offset) * scale
        if add or senone < first:
            held = load(row, senone)
            score = where(lanes < end - senone, score + held, held) if add else score
            score = where(lanes < first - senone, held, score)
        store(row, senone, score)


@kernel
def mix_all(
    weights: np.ndarray,
    spans: np.ndarray,
    found: Codewords,
    products: np.ndarray,
    rows: np.ndarray,
    scale: float,
    add: bool,
) -> None:
    """Write or add `scale` times every senone's score to `rows` (n_frames, padded senones). Lanes are senones.

    A row of `spans` holds a codebook's first senone and the one after its last, then the start and the stream stride of
    its table [stream][Gaussian][senone] in the flat `weights`. Tables are widened to the whole vectors of a row that
    they touch, so no load or store straddles two. `products` is scratch as long as a row.
    """
    for book in range(len(spans)):
        for frame in range(len(rows)):
            offset = found.offsets[book, frame]
            mix_book(weights, spans, found, (book, frame), products, rows[frame], (offset, scale), add)


@kernel
def mix_chosen(
    weights: np.ndarray, books: np.ndarray, senones: np.ndarray, found: Codewords, columns: np.ndarray
) -> None:
    """Write the scores of `senones` (uint32) to `columns` (n_chosen, n_frames).

    This suits a few senones, or codebooks too narrow to fill a vector. `weights` is [senone][stream][Gaussian].
    """
    for place, senone in enumerate(senones):
        book = books[senone]
        for frame in range(columns.shape[1]):
            product = np.float32(1)
            for stream in range(weights.shape[1]):
                mixture = np.float32(0)
                for rank in range(TOP):
                    gaussian = np.uint32(found.indices[book, stream, rank, frame])
                    mixture += weights[senone, stream, gaussian] * found.shares[book, stream, rank, frame]
                product *= mixture
            columns[place, frame] = product
        for frame in range(0, columns.shape[1], LANES):
            store(columns, (place, frame), log32(load(columns, (place, frame))) + load(found.offsets, (book, frame)))
