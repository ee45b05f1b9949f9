"""Gaussian codebooks and the weights with which senones mix them: global, per phone or per state alike."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cortivox.errors import InputError, ModelError
from cortivox.kernels.gaussians.codebook import (
    FAR,
    GROUP,
    TOP,
    Codewords,
    Gaussians,
    Mixtures,
    mix_all,
    mix_chosen,
    quantise,
)
from cortivox.kernels.gaussians.lazy import BLOCK, LazyScores
from cortivox.kernels.gaussians.selection import Selection, add_selected
from cortivox.kernels.simd.vectors import LANES, aligned_zeros, padded

MAX_STREAMS = 4
WEIGHT_FLOOR = 1e-8  # the product over MAX_STREAMS streams stays a normal float32
_WIDE_BOOK = 8  # senones per codebook from which lanes pay as senones
_FRAMES_AT_ONCE = 64


@dataclass(frozen=True, eq=False)
class Codebook:
    """Senone j scores sum over streams f of log sum_k weights[j, f, k] N(x_f; means[books[j], k], variances[...]).

    Only the four densest Gaussians of each codebook and stream are summed. One codebook is a semi-continuous model,
    one per phone a phonetically tied one, and one per senone a continuous one.

    >>> codebook = Codebook(np.zeros((1, 1, 2)), np.ones((1, 1, 2)), np.ones((1, 1, 1)), books=[0], streams=[0, 0])
    >>> print(f"{codebook.score(np.zeros((1, 2)))[0, 0]:.3f}")
    -1.838
    """

    means: np.ndarray  # (n_books, n_gaussians, n_features)
    variances: np.ndarray  # (n_books, n_gaussians, n_features)
    weights: np.ndarray  # (n_senones, n_streams, n_gaussians), raised to WEIGHT_FLOOR
    books: np.ndarray  # (n_senones,) the codebook of each senone, never decreasing
    streams: np.ndarray  # (n_features,) the stream of each feature

    def __post_init__(self) -> None:
        for name, dtype in {"means": "f4", "variances": "f4", "weights": "f4", "books": "u4", "streams": "u4"}.items():
            array = np.asarray(getattr(self, name)).astype(dtype, order="C")
            object.__setattr__(self, name, array)
        self._check_shapes()
        self._check_values()
        np.maximum(self.weights, WEIGHT_FLOOR, out=self.weights)
        for array in (self.means, self.variances, self.weights, self.books, self.streams):
            array.flags.writeable = False

    def __reduce__(self) -> tuple[object, ...]:
        # The tables are laid out for this processor's vectors, so they must not travel to another machine.
        return Codebook, (self.means, self.variances, self.weights, self.books, self.streams)

    def _check_shapes(self) -> None:
        if self.means.ndim != 3 or not self.means.size or self.variances.shape != self.means.shape:
            raise ModelError(f"the means have shape {self.means.shape} but the variances {self.variances.shape}")
        if self.streams.shape != self.means.shape[2:] or self.streams.max() >= MAX_STREAMS:
            raise ModelError(
                f"the means have shape {self.means.shape} but the streams {self.streams.shape}; "
                f"each feature needs one of at most {MAX_STREAMS} streams"
            )
        expected = (self.books.size, int(self.streams.max()) + 1, self.means.shape[1])
        if self.weights.shape != expected or self.books.ndim != 1 or not self.books.size:
            raise ModelError(f"the weights have shape {self.weights.shape}, expected {expected}")

    def _check_values(self) -> None:
        if self.books.max() >= len(self.means) or (self.books[1:] < self.books[:-1]).any():
            raise ModelError(f"senones must be in order of their codebooks, of which there are {len(self.means)}")
        for name, least, most in [("means", -1e6, 1e6), ("variances", 1e-10, 1e20), ("weights", 0, 1e3)]:
            low, high = getattr(self, name).min(), getattr(self, name).max()
            if not least <= low <= high <= most:
                raise ModelError(f"the {name} run from {low:g} to {high:g}, expected {least:g} to {most:g}")

    @property
    def n_senones(self) -> int:
        """The scores that each frame gets."""
        return len(self.books)

    def with_gaussians(self, means: np.ndarray, variances: np.ndarray) -> "Codebook":
        """Return a codebook with other Gaussians of the same shape, which shares this one's weights and tables."""
        changed = replace(self, means=means, variances=variances)
        vars(changed).update(weights=self.weights, _tables=self._tables if self._is_wide else None)
        return changed

    def score(self, features: np.ndarray, senones: np.ndarray | None = None) -> np.ndarray:
        """Return log likelihoods (n_frames, n_senones) of `features` (n_frames, n_features), or of `senones` only.

        Choosing senones skips the codebooks that they do not use.
        """
        if senones is None:
            rows = np.empty((len(features), padded(self.n_senones)), np.float32)
            self.fill(features, rows)
            return rows[:, : self.n_senones]
        rows = np.empty((len(features), len(senones)), np.float32)
        for start in range(0, len(features), 4 * _FRAMES_AT_ONCE):
            block = features[start : start + 4 * _FRAMES_AT_ONCE]
            rows[start : start + len(block)] = self.mix(self.quantise(block, senones), senones)[: len(block)]
        return rows

    def fill(self, features: np.ndarray, rows: np.ndarray, scale: float = 1.0, add: bool = False) -> None:
        """Write `scale` times the scores to float32 `rows` (n_frames, at least padded(n_senones)), or add them."""
        if len(rows) != len(features) or rows.shape[1] < padded(self.n_senones):
            raise InputError(f"rows of shape {rows.shape} cannot hold {len(features)} x {self.n_senones} scores")
        for start in range(0, len(rows), _FRAMES_AT_ONCE):
            block = rows[start : start + _FRAMES_AT_ONCE]
            found = self.quantise(features[start : start + _FRAMES_AT_ONCE])
            if self._is_wide:
                mix_all(*self._tables, found, aligned_zeros(rows.shape[1]), block, float(scale), bool(add))
            else:
                scores = self.mix(found, np.arange(self.n_senones))[: len(block)] * np.float32(scale)
                block[:, : self.n_senones] = block[:, : self.n_senones] + scores if add else scores

    def refine(self, features: np.ndarray, rows: np.ndarray, scale: float, beam: float) -> None:
        """Add as `fill` does, up to a constant, where the scores that `rows` hold make a codebook likely.

        That is within `beam` of a row's best. The senones of the other codebooks all get one low score.
        """
        if not self._is_wide or len(rows) != len(features) or rows.shape[1] < padded(self.n_senones):
            return self.fill(features, rows, scale, add=True)
        self._check_features(features)
        n_books, n_frames = len(self.means), padded(len(rows), LANES)
        work = Selection(
            bests=np.empty(n_books, np.float32),
            counts=np.zeros(n_books, np.uint32),
            frames=np.empty((n_books, n_frames), np.uint32),
            peaks=np.empty(n_frames, np.float32),
            columns=aligned_zeros((len(self.streams), n_frames)),
            found=self.new_codewords(n_frames, np.empty),
            products=aligned_zeros(rows.shape[1]),
        )
        ordered = np.ascontiguousarray(features.take(self.stream_order, axis=1), np.float32)
        return add_selected(self.gaussians, *self._tables, ordered, rows, float(scale), np.float32(beam), work)

    def quantise(self, features: np.ndarray, senones: np.ndarray | None = None) -> Codewords:
        """Return each frame's nearest Gaussians in every codebook, or only in those of `senones`."""
        self._check_features(features)
        n_books, n_frames = len(self.means), padded(len(features), LANES)
        columns = aligned_zeros((len(self.streams), n_frames))
        columns[:, : len(features)] = features.T[self.stream_order]
        found = self.new_codewords(n_frames)
        books = np.arange(n_books) if senones is None else np.flatnonzero(np.bincount(self.books[senones]))
        quantise(self.gaussians, books.astype(np.uint32), columns, found)
        return found

    def new_codewords(self, n_frames: int, new: Callable[..., np.ndarray] = np.zeros) -> Codewords:
        """Return room for the codewords of some frames, which fill whole vectors."""
        shape = (len(self.means), self.weights.shape[1], TOP, n_frames)
        return Codewords(new(shape, np.int32), new(shape, np.float32), new((shape[0], n_frames), np.float32))

    def lazy_scores(self, features: np.ndarray, spent: LazyScores | None = None) -> LazyScores:
        """Return scores of `features` that kernels compute as they need them, in the memory of `spent` ones."""
        self._check_features(features)
        return LazyScores(
            self.gaussians,
            self.mixtures,
            order=self.stream_order.astype(np.uint32),
            features=np.require(features, np.float32, ["C", "W"]),
            columns=spent.columns if spent else aligned_zeros((len(self.streams), BLOCK)),
            found=spent.found if spent else self.new_codewords(BLOCK),
            scores=spent.scores if spent else np.empty((self.n_senones, BLOCK), np.float32),
            block_of_columns=np.full(1, -1, np.int32),
            block_of_codewords=np.full(len(self.means), -1, np.int32),
            block_of_scores=np.full(self.n_senones, -1, np.int32),
            wanted=np.zeros(1, np.uint32),
        )

    def mix(self, found: Codewords, senones: np.ndarray) -> np.ndarray:
        """Return the scores (padded frames, n_chosen) of `senones`, whose codebooks `found` must cover."""
        chosen = np.arange(self.n_senones, dtype=np.uint32)[senones]  # refuses numbers out of range
        columns = np.empty((len(chosen), found.offsets.shape[1]), np.float32)
        mix_chosen(self.weights, self.books, chosen, found, columns)
        return columns.T

    def _check_features(self, features: np.ndarray) -> None:
        if features.ndim != 2 or features.shape[1] != len(self.streams):
            raise InputError(f"the features have shape {features.shape}, expected (n_frames, {len(self.streams)})")

    @property
    def _is_wide(self) -> bool:
        return self.n_senones >= _WIDE_BOOK * len(self.means)

    @cached_property
    def stream_order(self) -> np.ndarray:
        """The features in the order in which kernels take them: stream by stream."""
        return np.argsort(self.streams, kind="stable")

    @property
    def mixtures(self) -> Mixtures:
        """The plain arrays, for the kernels that gather statistics."""
        return Mixtures(self.means, self.variances, self.weights, self.books, self.streams)

    @cached_property
    def gaussians(self) -> Gaussians:
        """The Gaussians as kernels read them."""
        n_books, n_gaussians, n_features = self.means.shape
        spare = [(0, 0), (0, -n_gaussians % GROUP), (0, 0)]
        scales = np.sqrt(0.5 / self.variances)
        terms = np.stack([np.pad(term[..., self.stream_order], spare) for term in (scales, -self.means * scales)])
        spreads = 0.5 * np.log(2 * np.pi * self.variances)
        n_streams = self.weights.shape[1]
        constants = np.stack([spreads[..., self.streams == stream].sum(2) for stream in range(n_streams)], axis=2)
        constants = np.pad(constants, spare, constant_values=FAR).transpose(0, 2, 1)
        starts = np.append(0, np.bincount(self.streams).cumsum())
        grouped = terms.reshape(2, n_books, -1, GROUP, n_features).transpose(1, 2, 4, 0, 3)
        by_stream = [part.reshape(n_books, -1, 2, GROUP) for part in np.split(grouped, starts[1:-1], axis=2)]
        return Gaussians(
            terms=np.ascontiguousarray(np.concatenate(by_stream, axis=1)),
            constants=constants.reshape(n_books, n_streams, -1, GROUP).copy(),
            stream_starts=starts.astype(np.uint32),
        )

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights and spans that `mix_all` reads."""
        _, n_streams, n_gaussians = self.weights.shape
        bounds = np.searchsorted(self.books, np.arange(len(self.means) + 1))
        firsts, ends = bounds[:-1], bounds[1:]
        strides = n_gaussians * (-(-ends // LANES) - firsts // LANES) * LANES
        starts = n_streams * (strides.cumsum() - strides)
        spans = np.column_stack([firsts, ends, starts, strides]).astype(np.int64)
        tables = aligned_zeros(n_streams * int(strides.sum()))
        for first, end, start, stride in spans.tolist():
            table = tables[start : start + n_streams * stride].reshape(n_streams, n_gaussians, stride // n_gaussians)
            table[..., first % LANES : first % LANES + end - first] = self.weights[first:end].transpose(1, 2, 0)
        return tables, spans
