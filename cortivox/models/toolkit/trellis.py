"""The checked arguments of one inference call. Kernels see nothing that has not passed through here."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cortivox.errors import InputError
from cortivox.kernels.hmm.dense import count_arcs
from cortivox.models.toolkit.checks import TOLERANCE, as_floats, check_distributions, check_shape, refuse_first

Transitions = Any  # an (N, N) array, or any scipy.sparse array or matrix


class Symbols(NamedTuple):
    """Emissions that are looked up in a table, which saves a logarithm and an exponential for each."""

    table: np.ndarray  # (n_symbols, N) float64 probabilities
    observed: np.ndarray  # (T,) int64 rows of the table

    def log_emissions(self) -> np.ndarray:
        """Return them frame by frame (T, N), taking logarithms of whichever is smaller."""
        if len(self.observed) < len(self.table):
            return safe_log(self.table.take(self.observed, axis=0))
        return safe_log(self.table).take(self.observed, axis=0)


class Trellis(NamedTuple):
    """A Markov chain and the emissions of one or more sequences."""

    initial: np.ndarray  # (N,) float64
    transitions: Transitions  # (N, N) float64: an array, or CSR without duplicates
    end: np.ndarray  # (N,) float64
    emissions: np.ndarray | Symbols  # (T, N) float32 or float64 logarithms, searched for NaN only by `check_emissions`
    bounds: np.ndarray  # (sequences + 1,): sequence k covers the frames bounds[k]:bounds[k + 1]
    n_arcs: int
    weakest_arc: float = 0.0  # the least probability above 0 of a dense matrix

    @property
    def log_emissions(self) -> np.ndarray:
        return self.emissions.log_emissions() if isinstance(self.emissions, Symbols) else self.emissions

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.transitions, np.ndarray)

    @property
    def lengths(self) -> list[int]:
        """The frames of each sequence."""
        return [int(self.bounds[1])] if len(self.bounds) == 2 else np.diff(self.bounds).tolist()

    def reversed(self) -> "Trellis":
        """Return the trellis with time running backwards, whose forward pass is this one's backward pass."""
        return self._replace(
            initial=self.end,
            transitions=self.transitions.T.tocsr() if self.is_sparse else self.transitions.T.copy(),
            end=self.initial,
            emissions=self.log_emissions[::-1].copy(),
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
    end = _anywhere(n_states) if end is None else check_shape("end", as_floats("end", end), (n_states,))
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


@lru_cache
def _anywhere(n_states: int) -> np.ndarray:
    """Return the `end` of a chain that may stop in any state. It is shared, and nothing writes to it."""
    return np.ones(n_states)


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


def safe_log(probabilities: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Return logarithms, with -inf for 0 and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities, out=out)


def _check_chain(trellis: Trellis, leaks: bool) -> None:
    """Name what is wrong with the probabilities, if anything. `count_arcs` is the quick test for a dense matrix."""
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
