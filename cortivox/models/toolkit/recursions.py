"""Chooses the kernel for a trellis and gives it its workspace.

Dense matrices take the scaled kernels. Sparse ones, and the sequences on which scaling cannot be trusted, take the
kernels that work in logarithms. Forward and Viterbi first try long sequences as stretches side by side.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cortivox.kernels.hmm import dense as hmm_dense
from cortivox.kernels.hmm import small as hmm_small
from cortivox.kernels.hmm import small_emissions as hmm_small_emissions
from cortivox.kernels.hmm import sparse as hmm_sparse
from cortivox.kernels.hmm import stretches as hmm_stretches
from cortivox.kernels.hmm import viterbi as hmm_viterbi
from cortivox.kernels.hmm.emissions import count_symbols, look_up_rows
from cortivox.kernels.simd.softmax import softmax_rows
from cortivox.kernels.simd.vectors import DOUBLE_LANES, VECTOR_BYTES, padded
from cortivox.models.toolkit.trellis import Symbols, Transitions, Trellis, safe_log
from cortivox.models.toolkit.workspace import Workspace, aligned_empty, padded_rows, panels, row_width

_SPARSE_BELOW = 1 / 16  # a dense matrix with a smaller share of arcs is quicker as a list of them


class PathSums(NamedTuple):
    """The outcome of summing over paths."""

    log_likelihoods: np.ndarray  # (sequences,)
    beliefs: np.ndarray  # (T, N): filtered or smoothed
    counts: Transitions  # (N, N); meaningful only if smoothed

    @property
    def is_incomplete(self) -> bool:
        """Whether a sequence is marked, by NaN, as still to be summed in logarithms."""
        return math.isnan(sum(self.log_likelihoods.tolist()))


class Filtering(NamedTuple):
    """Every quantity of the predict-and-update cycle, in float64 logarithms."""

    log_predictions: np.ndarray  # (T, N)
    log_beliefs: np.ndarray  # (T, N)
    log_evidence: np.ndarray  # (T,)


def sum_paths(trellis: Trellis, smooth: bool, workspace: Workspace) -> PathSums:
    """Run the forward pass and, with `smooth`, the backward pass. The beliefs lie in `workspace`."""
    if _has_few_arcs(trellis):
        unknown = np.full(len(trellis.bounds) - 1, np.nan)
        counts = None if trellis.is_sparse else np.zeros(trellis.transitions.shape)
        sums = PathSums(unknown, workspace.take("beliefs", (trellis.bounds[-1], len(trellis.initial))), counts)
    else:
        sums = _sum_scaled(trellis, smooth, workspace)
    if sums.is_incomplete:
        return _sum_in_logs(_with_every_frame(trellis, workspace), smooth, sums)
    return sums


def best_paths(trellis: Trellis) -> tuple[np.ndarray, np.ndarray]:
    """Return the log-probability of each sequence's best path, and the paths end to end (-1 where there is none)."""
    log_probabilities, path = np.empty(len(trellis.bounds) - 1), np.empty(len(trellis.log_emissions), np.int64)
    if _has_few_arcs(trellis):
        _best_in_logs(trellis, path, log_probabilities)
    elif not (_suits_stretches(trellis) and _best_stretches(trellis, path, log_probabilities)):
        in_turn = _best_small if len(trellis.initial) <= hmm_small.MOST_STATES else _best_dense
        in_turn(trellis, path, log_probabilities)
    if not math.isfinite(sum(log_probabilities.tolist())):
        if not _has_few_arcs(trellis):  # name a bad emission, or get past an overflow
            _best_in_logs(trellis, path, log_probabilities)
        path[np.repeat(log_probabilities == -np.inf, np.diff(trellis.bounds))] = -1
    return log_probabilities, path


def predict_and_update(trellis: Trellis, closed_loop: bool) -> Filtering:
    """Run the predict-and-update cycle. An open loop predicts from the last prediction, not the last belief."""
    frames = _double_frames(trellis)
    if closed_loop and not _has_few_arcs(trellis):
        unending = trellis._replace(emissions=frames, end=np.ones_like(trellis.end))
        sums = _sum_scaled(unending, smooth=False, workspace=Workspace())
        if not sums.is_incomplete:
            return _filtering_from_beliefs(trellis, sums.beliefs)
    trellis.check_emissions()
    out = Filtering(np.empty(frames.shape), np.empty(frames.shape), np.empty(len(frames)))
    vectors, arcs = _log_vectors(trellis), _pack(trellis, outgoing=False)
    hmm_sparse.predict_and_update(_log_ends(trellis), arcs, frames, trellis.bounds, closed_loop, vectors, *out)
    return out


def symbol_counts(symbols: np.ndarray, posteriors: np.ndarray, n_symbols: int, workspace: Workspace) -> np.ndarray:
    """Return the sums (N, n_symbols) of `posteriors` (T, N) over the frames of each symbol."""
    n_states = posteriors.shape[1]
    if n_states <= hmm_small.MOST_STATES:
        counts = np.zeros((n_symbols, n_states))
        hmm_small_emissions.count_symbols((0.0,) * n_states, symbols, posteriors, counts)
    else:
        counts = workspace.take("symbols", (n_symbols, row_width(n_states)))
        counts.fill(0)
        count_symbols(symbols, posteriors, counts)
    return counts[:, :n_states].T.copy()


def _has_few_arcs(trellis: Trellis) -> bool:
    return trellis.is_sparse or trellis.n_arcs < _SPARSE_BELOW * len(trellis.initial) ** 2


def _filtering_from_beliefs(trellis: Trellis, beliefs: np.ndarray) -> Filtering:
    """Scaled beliefs may have underflowed, but the predictions made from them are trusted, and give all the rest."""
    predictions, log_evidence = np.empty_like(beliefs), np.empty(len(beliefs))
    np.matmul(beliefs[:-1], trellis.transitions, out=predictions[1:])
    predictions[trellis.bounds[:-1]] = trellis.initial
    log_predictions = safe_log(predictions, out=predictions)
    softmax_rows(np.add(log_predictions, trellis.log_emissions, out=beliefs), log_evidence)
    log_beliefs = np.add(log_predictions, trellis.log_emissions, out=beliefs)
    log_beliefs -= log_evidence[:, None]
    return Filtering(log_predictions, log_beliefs, log_evidence)


def _with_every_frame(trellis: Trellis, workspace: Workspace) -> Trellis:
    if not isinstance(trellis.emissions, Symbols):
        return trellis
    table, observed = trellis.emissions
    frames = workspace.take("scores", (len(observed), len(trellis.initial)))
    look_up_rows(padded_rows(safe_log(table)), observed, frames)
    return trellis._replace(emissions=frames)


def _sum_scaled(trellis: Trellis, smooth: bool, workspace: Workspace) -> PathSums:
    if not smooth and _suits_stretches(trellis) and (sums := _sum_stretches(trellis)):
        return sums
    if len(trellis.initial) <= hmm_small.MOST_STATES:
        return _sum_small(trellis, smooth, workspace)
    return _sum_dense(_with_every_frame(trellis, workspace), smooth, workspace)


def _suits_stretches(trellis: Trellis) -> bool:
    """Return whether all sequences are long, and to be worked in float64."""
    frames = trellis.emissions
    if isinstance(frames, Symbols) or (frames.itemsize < 8 and frames.shape[1] > hmm_small.MOST_STATES):
        return False
    return min(trellis.lengths) >= hmm_stretches.LEAST_FRAMES


def _stretch_work(trellis: Trellis, chain: tuple[np.ndarray, ...], beliefs: np.ndarray) -> tuple[Any, ...]:
    """Return the fields of `stretches.Work`. The states are split into groups as evenly as can be."""
    (n_frames, n_states), lanes = beliefs.shape, hmm_stretches.LANES
    group = (0.0,) * math.ceil(n_states / math.ceil(n_states / hmm_stretches.LARGEST_GROUP))
    rows = aligned_empty((lanes * (n_states + lanes * (n_states + 2)),))
    frames = _double_frames(trellis).ravel(), beliefs.ravel(), np.empty(n_frames)
    spare = rows[lanes * n_states :], rows[: lanes * n_states], np.empty(lanes, np.int64)
    return group, group if len(group) == n_states else (), *chain, *frames, *spare


def _sum_stretches(trellis: Trellis) -> PathSums | None:
    log_likelihoods, beliefs = np.empty(len(trellis.bounds) - 1), np.empty(trellis.log_emissions.shape)
    work = _stretch_work(trellis, (trellis.initial, trellis.transitions.T.flatten(), trellis.end), beliefs)
    settled = hmm_stretches.filter_paths(work, trellis.bounds, log_likelihoods)
    return PathSums(log_likelihoods, beliefs, None) if settled else None


def _sum_small(trellis: Trellis, smooth: bool, workspace: Workspace) -> PathSums:
    initial, transitions, bounds = tuple(trellis.initial.tolist()), trellis.transitions, trellis.bounds
    log_likelihoods = np.zeros(len(bounds) - 1)
    beliefs = workspace.take("beliefs", (int(bounds[-1]), len(initial)))
    scaled = workspace.take("emissions", beliefs.shape) if smooth else beliefs
    if isinstance(trellis.emissions, Symbols):
        hmm_small_emissions.look_up_emissions(initial, *trellis.emissions, scaled)
    else:
        frames = _double_frames(trellis)
        hmm_small_emissions.scale_emissions(initial, frames, bounds, scaled, scaled.reshape(1, -1), log_likelihoods)
    end, weakest = trellis.end, trellis.weakest_arc
    if not smooth:
        hmm_small.filter_paths(initial, transitions, end, weakest, bounds, beliefs, log_likelihoods)
        return PathSums(log_likelihoods, beliefs, None)
    counts, reverse = np.zeros(transitions.shape), transitions.T.copy()
    hmm_small.smooth_paths(
        initial, transitions, reverse, end, weakest, scaled, bounds, beliefs, counts, log_likelihoods
    )
    return PathSums(log_likelihoods, beliefs, counts)


def _sum_dense(trellis: Trellis, smooth: bool, workspace: Workspace) -> PathSums:
    frames, transitions, bounds = trellis.log_emissions, trellis.transitions, trellis.bounds
    log_likelihoods, beliefs = np.empty(len(bounds) - 1), workspace.take("beliefs", frames.shape, frames.dtype)
    vectors = padded_rows(np.zeros((hmm_dense.N_VECTORS, len(transitions))), frames.dtype)
    matrix = panels(transitions, frames.dtype, 0)
    if smooth:
        work = hmm_dense.Smoothing(
            reverse=panels(transitions.T, frames.dtype, 0),
            gains=workspace.take("gains", (max(trellis.lengths), vectors.shape[1]), frames.dtype),
            leaving=np.zeros((len(transitions), hmm_dense.BLOCK_FRAMES), frames.dtype),
            arriving=panels(np.zeros((hmm_dense.BLOCK_FRAMES, len(transitions))), frames.dtype, 0),
            pairs=np.zeros(transitions.shape),
        )
    else:
        work = hmm_dense.Smoothing(matrix, vectors[:0], vectors, matrix, transitions)  # no gains, so never touched
    chain = trellis.initial, matrix, trellis.end, trellis.weakest_arc
    hmm_dense.sum_paths(*chain, frames, bounds, vectors, work, beliefs, log_likelihoods)
    return PathSums(log_likelihoods, beliefs, work.pairs * transitions if smooth else None)


def _sum_in_logs(trellis: Trellis, smooth: bool, sums: PathSums) -> PathSums:
    """Complete `sums` with the sequences whose log-likelihood is NaN."""
    trellis.check_emissions()
    incoming = _pack(trellis, outgoing=False)
    outgoing = _pack(trellis, outgoing=True) if smooth else incoming
    ends, frames, bounds = _log_ends(trellis), _double_frames(trellis), trellis.bounds
    with np.errstate(invalid="ignore"):  # the rows still to be written hold anything
        beliefs = sums.beliefs.astype(np.float64, copy=False)
    vectors, packed = _log_vectors(trellis), np.zeros(outgoing.terms.shape)
    hmm_sparse.sum_paths(
        ends, incoming, outgoing, frames, bounds, smooth, vectors, beliefs, packed, sums.log_likelihoods
    )
    counts = sums.counts
    if smooth and trellis.is_sparse:
        counts = trellis.transitions.copy()
        counts.data = packed.take(outgoing.places)
    elif smooth:
        counts[trellis.transitions > 0] += packed.take(outgoing.places)
    return PathSums(sums.log_likelihoods, beliefs, counts)


def _log_chain(trellis: Trellis) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    with np.errstate(divide="ignore"):  # once for all three: this weighs on a short call
        return np.log(trellis.initial), np.log(trellis.transitions), np.log(trellis.end)


def _best_stretches(trellis: Trellis, path: np.ndarray, log_probabilities: np.ndarray) -> bool:
    initial, transitions, end = _log_chain(trellis)
    work = _stretch_work(trellis, (initial, transitions.T.flatten(), end), np.empty(trellis.log_emissions.shape))
    return hmm_stretches.best_paths(work, trellis.bounds, path, log_probabilities)


def _best_small(trellis: Trellis, path: np.ndarray, log_probabilities: np.ndarray) -> None:
    initial, transitions, end = _log_chain(trellis)
    frames, sources = _double_frames(trellis), np.empty((max(trellis.lengths), len(initial)), np.uint8)
    hmm_viterbi.best_paths_in_registers(
        tuple(initial.tolist()), transitions, end, frames, trellis.bounds, sources, path, log_probabilities
    )


def _best_dense(trellis: Trellis, path: np.ndarray, log_probabilities: np.ndarray) -> None:
    frames, (initial, logs, end) = trellis.log_emissions, _log_chain(trellis)
    transitions = panels(logs, frames.dtype, -np.inf)
    reverse = padded_rows(np.vstack((logs.T, end)), frames.dtype, -np.inf)
    vectors = aligned_empty((1, reverse.shape[1]), frames.dtype)
    scores = aligned_empty((max(trellis.lengths), reverse.shape[1]), frames.dtype)
    scores[:, padded(len(initial), VECTOR_BYTES // frames.itemsize) :] = -np.inf  # only narrow registers leave any
    hmm_viterbi.best_paths_in_panels(
        initial, transitions, reverse, frames, trellis.bounds, vectors, scores, path, log_probabilities
    )


def _best_in_logs(trellis: Trellis, path: np.ndarray, log_probabilities: np.ndarray) -> None:
    trellis.check_emissions()
    frames, incoming = _double_frames(trellis), _pack(trellis, outgoing=False)
    scores = aligned_empty((max(trellis.lengths), padded(len(trellis.initial), DOUBLE_LANES)))
    hmm_sparse.best_paths(_log_ends(trellis), incoming, frames, trellis.bounds, scores, path, log_probabilities)


def _double_frames(trellis: Trellis) -> np.ndarray:
    return trellis.log_emissions.astype(np.float64, copy=False)


def _log_vectors(trellis: Trellis) -> np.ndarray:
    vectors = aligned_empty((hmm_sparse.N_VECTORS, padded(len(trellis.initial), DOUBLE_LANES)))
    vectors.fill(-np.inf)
    return vectors


def _log_ends(trellis: Trellis) -> np.ndarray:
    return safe_log(np.array((trellis.initial, trellis.end)))


def _pack(trellis: Trellis, outgoing: bool) -> hmm_sparse.Arcs:
    sources, targets, weights = trellis.arc_list()
    owners, neighbours = (sources, targets) if outgoing else (targets, sources)
    return hmm_sparse.pack_arcs(owners, neighbours, weights, len(trellis.initial))
