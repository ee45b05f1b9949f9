"""The checked arguments of one inference call. Kernels see nothing that has not passed through here."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from cortivox.errors import InputError
from cortivox.kernels.hmm_dense import count_arcs

TOLERANCE = 1e-4  # how far from 1 probabilities may sum: single precision and printed tables pass

Transitions = Any  # an (N, N) array, or any scipy.sparse array or matrix


class Trellis(NamedTuple):
    """A Markov chain and the emissions of one or more sequences."""

    initial: np.ndarray  # (N,) float64
    transitions: Transitions  # (N, N) float64: an array, or CSR without duplicates
    end: np.ndarray  # (N,) float64
    log_emissions: np.ndarray  # (T, N) float32 or float64; searched for NaN only by `check_emissions`
    bounds: np.ndarray  # (sequences + 1,): sequence k covers the frames bounds[k]:bounds[k + 1]
    n_arcs: int
    weakest_arc: float = 0.0  # the least probability above 0 of a dense matrix
    symbols: np.ndarray | None = (
        None  # (T,), for sums alone: `log_emissions` is then a table, with a row for each symbol
    )

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.transitions, np.ndarray)

    @property
    def longest(self) -> int:
        return int(self.bounds[1]) if len(self.bounds) == 2 else int(np.diff(self.bounds).max())

    def reversed(self) -> "Trellis":
        """Return the trellis with time running backwards, whose forward pass is this one's backward pass."""
        return self._replace(
            initial=self.end,
            transitions=self.transitions.T.tocsr() if self.is_sparse else self.transitions.T.copy(),
            end=self.initial,
            log_emissions=self.log_emissions[::-1].copy(),
            bounds=self.bounds[-1] - self.bounds[::-1],
        )

    def arc_list(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the sources, targets and probabilities of the arcs, row by row."""
        matrix = self.transitions
        if self.is_sparse:
            sources = np.repeat(np.arange(len(self.initial)), np.diff(matrix.indptr))
            return sources, matrix.indices.astype(np.int64), matrix.data
        sources, targets = np.divmod(np.flatnonzero(matrix), len(matrix))
        return sources, targets, matrix[sources, targets]

    def check_emissions(self) -> None:
        """Refuse NaN and +inf. The scaled kernels notice them in passing, which saves them this extra pass."""
        if not self.log_emissions.max() < np.inf:
            refuse_first("log_emissions", self.log_emissions, ~(self.log_emissions < np.inf), "a number or -inf")


def build_trellis(
    initial: ArrayLike,
    transitions: Transitions,
    log_emissions: ArrayLike,
    lengths: ArrayLike | None,
    end: ArrayLike | None,
) -> Trellis:
    """Check and convert the arguments that every inference function takes."""
    initial = as_floats("initial", initial)
    if initial.ndim != 1 or not len(initial):
        raise InputError(f"initial has shape {initial.shape}, expected (n_states,) with at least one state")
    n_states, leaks = len(initial), end is not None
    single = getattr(log_emissions, "dtype", None) == np.float32
    log_emissions = as_floats("log_emissions", log_emissions, np.float32 if single else np.float64)
    if log_emissions.ndim != 2 or log_emissions.shape[1] != n_states or not len(log_emissions):
        raise InputError(
            f"log_emissions has shape {log_emissions.shape}, expected (n_frames, {n_states}) with at least one frame"
        )
    end = np.ones(n_states) if end is None else check_shape("end", as_floats("end", end), (n_states,))
    bounds = sequence_bounds(lengths, len(log_emissions))
    if hasattr(transitions, "tocsr"):
        transitions = canonical_csr(check_shape("transitions", transitions, (n_states, n_states)))
        trellis = Trellis(initial, transitions, end, log_emissions, bounds, transitions.nnz)
    else:
        transitions = check_shape("transitions", as_floats("transitions", transitions), (n_states, n_states))
        arcs = count_arcs(initial, transitions, end, leaks, TOLERANCE)
        trellis = Trellis(initial, transitions, end, log_emissions, bounds, *arcs)
    if trellis.is_sparse or trellis.n_arcs < 0:
        _check_chain(trellis, leaks)
    return trellis


def as_floats(name: str, values: Any, dtype: DTypeLike = np.float64) -> np.ndarray:
    """Return real numbers in the one array flavour that kernels are compiled for, copying only if needed."""
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not a rectangular array of numbers: {error}") from error
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name} holds values of type {array.dtype}, expected real numbers")
    return array if array.dtype == dtype and array.flags.carray else np.array(array, dtype, order="C")


def check_shape(name: str, array: Any, shape: tuple[int, ...]) -> Any:
    """Return `array` if it has this shape."""
    if array.shape != shape:
        raise InputError(f"{name} has shape {array.shape}, expected {shape}")
    return array


def refuse_first(name: str, values: np.ndarray, wrong: np.ndarray, expected: str, verb: str = "is") -> None:
    """Raise an error that shows the first of `values` marked as wrong, if there is one."""
    if wrong.any():
        index = np.unravel_index(wrong.argmax(), wrong.shape)
        place = f"[{', '.join(map(str, index))}]" if index else ""
        raise InputError(f"{name}{place} {verb} {values[index]:.8g}, expected {expected}")


def check_distributions(name: str, values: np.ndarray) -> None:
    """Require probabilities that sum to 1 along the last axis."""
    refuse_first(name, values, ~(values >= 0), "a probability from 0 to 1")
    sums = values.sum(axis=-1)
    refuse_first(name, sums, ~(abs(sums - 1) <= TOLERANCE), "1", verb="sums to")


def sequence_bounds(lengths: ArrayLike | None, n_frames: int) -> np.ndarray:
    """Return the first frame of each sequence, followed by `n_frames`."""
    if lengths is None:
        return np.array((0, n_frames))
    counts = as_floats("lengths", lengths)
    if counts.ndim != 1:
        raise InputError(f"lengths has shape {counts.shape}, expected (n_sequences,)")
    refuse_first("lengths", counts, ~(counts >= 1) | (counts != np.floor(counts)), "a whole number of at least 1")
    if counts.sum() != n_frames:
        raise InputError(f"lengths sums to {counts.sum():.0f}, expected the number of frames, {n_frames}")
    return np.concatenate(([0], counts.cumsum())).astype(np.int64)


def canonical_csr(transitions: Transitions) -> Transitions:
    """Return a checked float64 CSR copy of a sparse matrix, with sorted columns and no duplicates."""
    matrix = transitions.copy() if transitions.format in ("csr", "csc") else transitions.tocsr()
    try:
        # SciPy's own check of the order overflows or is skipped, and its compiled routines then write out of bounds.
        if (matrix.indptr[1:] < matrix.indptr[:-1]).any():
            raise ValueError("indptr must not decrease")
        matrix.check_format(full_check=True)
    except ValueError as error:
        raise InputError(f"transitions is a damaged sparse matrix: {error}") from error
    matrix = matrix.tocsr()
    matrix.data = as_floats("transitions", matrix.data)
    matrix.sum_duplicates()
    return matrix


def _check_chain(trellis: Trellis, leaks: bool) -> None:
    check_distributions("initial", trellis.initial)
    end = trellis.end
    refuse_first("end", end, ~((end >= 0) & (end <= 1 + TOLERANCE)), "a probability from 0 to 1")
    sources, targets, weights = trellis.arc_list()
    if not (weights >= 0).all():
        arc = np.argmin(weights >= 0)
        raise InputError(
            f"transitions[{sources[arc]}, {targets[arc]}] is {weights[arc]:.8g}, expected a probability from 0 to 1"
        )
    sums = np.bincount(sources, weights, len(end))
    proper = (abs(sums - 1) <= TOLERANCE) | (leaks & (abs(sums + end - 1) <= TOLERANCE))
    refuse_first("transitions", sums, ~proper, "1, or 1 minus that state's end" if leaks else "1", verb="sums to")
