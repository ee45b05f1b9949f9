"""Exact inference in a hidden Markov model, as plain functions over arrays.

Every function takes the arguments of `forward`. float32 emissions give float32 beliefs; anything else gives float64.
With `end`, a row of `transitions` may sum to 1 minus its entry.

Underflow never changes a result. A sequence that no path can produce has log-probability -inf, and `has_path` is false.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from cortivox.models.toolkit.recursions import best_paths, predict_and_update, sum_paths
from cortivox.models.toolkit.trellis import Transitions, build_trellis, safe_log
from cortivox.models.toolkit.workspace import Workspace


@dataclass(frozen=True, eq=False)
class Likelihoods:
    """The log-likelihood of each sequence."""

    log_likelihoods: np.ndarray

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood of all sequences together."""
        return sum(self.log_likelihoods.tolist())

    @property
    def has_path(self) -> bool:
        """Whether every sequence is possible."""
        return self.log_likelihood > -math.inf


@dataclass(frozen=True, eq=False)
class ForwardResult(Likelihoods):
    """`filtered[t, i]` is P(state i at t | frames up to t); all zero from the first impossible frame on."""

    filtered: np.ndarray


@dataclass(frozen=True, eq=False)
class BackwardResult(Likelihoods):
    """`log_backward[t, i]` is log P(the frames after t, then stopping | state i at t)."""

    log_backward: np.ndarray


@dataclass(frozen=True, eq=False)
class ForwardBackwardResult(Likelihoods):
    """`posteriors[t, i]` is P(state i at t | all frames); `transition_counts[i, j]` the expected moves from i to j.

    The counts are float64, summed over sequences, and CSR if the transitions were sparse. An impossible sequence has
    zero posteriors and adds no counts.
    """

    posteriors: np.ndarray
    transition_counts: Transitions


@dataclass(frozen=True, eq=False)
class ViterbiResult:
    """`path[t]` is the state at frame t on the best path, or -1 throughout a sequence that has none."""

    log_probabilities: np.ndarray
    path: np.ndarray

    @property
    def log_probability(self) -> float:
        """The joint log-probability of all frames and the path."""
        return sum(self.log_probabilities.tolist())

    @property
    def has_path(self) -> bool:
        """Whether every sequence is possible."""
        return self.log_probability > -math.inf


@dataclass(frozen=True, eq=False)
class CorticalResult:
    """Each frame's prediction (T, N), its belief (T, N), and its log-likelihood (T,) under that prediction."""

    predictions: np.ndarray
    beliefs: np.ndarray
    log_evidence: np.ndarray

    @property
    def dead_frames(self) -> np.ndarray:
        """The frames that every predicted state finds impossible; there the belief is the prediction."""
        return np.flatnonzero(self.log_evidence == -np.inf)


def forward(
    initial: ArrayLike,
    transitions: Transitions,
    log_emissions: ArrayLike,
    *,
    lengths: ArrayLike | None = None,
    end: ArrayLike | None = None,
) -> ForwardResult:
    """Return the likelihood and the filtered beliefs (T, N), from arrays of shapes (N,), (N, N) and (T, N).

    For N states and T frames, `initial[i]` is the probability of starting in state i, and `transitions[i, j]`, dense or
    scipy.sparse, that of moving from i to j. `log_emissions[t, i]` is the natural logarithm of frame t's likelihood in
    state i. `lengths` splits the frames into sequences. `end[i]` is the probability of stopping in i; by default a path
    may stop anywhere. This is the forward procedure of Rabiner 1989, Proceedings of the IEEE 77(2), without underflow.

    Probabilities must sum to 1 within 1e-4; with `end`, a row of `transitions` may also sum to 1 minus its entry. A
    wrong shape, an empty sequence, a masked value, NaN or +inf raises `InputError`. float32 emissions give float32
    arrays. Beliefs below about 1e-130, or 1e-30 in float32, are accurate in absolute terms only.

    With `lengths`, `log_likelihood` is the total and `log_likelihoods` has each sequence's. One that no path fits has
    -inf, makes `has_path` false, and leaves the others alone.

    A sparse matrix, or one with under a sixteenth of its entries above zero, costs in proportion to its arcs. Dense
    ones are fastest on 400 frames or more of a chain that forgets its start. Each number of states up to 16, and a few
    ranges above, is compiled on first use. The call releases the GIL, and Ctrl-C takes effect when it returns.

    >>> result = forward([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], np.log([[0.8, 0.2], [0.5, 0.5]]))
    >>> round(math.exp(result.log_likelihood), 6), result.filtered.round(6).tolist()
    (0.25, [[0.8, 0.2], [0.74, 0.26]])
    """
    trellis = build_trellis(initial, transitions, log_emissions, lengths, end)
    sums = sum_paths(trellis, smooth=False, workspace=Workspace())
    return ForwardResult(sums.log_likelihoods, sums.beliefs.astype(trellis.log_emissions.dtype, copy=False))


def backward(
    initial: ArrayLike,
    transitions: Transitions,
    log_emissions: ArrayLike,
    *,
    lengths: ArrayLike | None = None,
    end: ArrayLike | None = None,
) -> BackwardResult:
    """Return the likelihood and the backward variables (T, N) in logarithms, from the arguments of `forward`.

    `log_backward[t, i]` is the logarithm of beta in Rabiner 1989: the probability of the frames after t, given state i.

    >>> result = backward([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], np.log([[0.5, 0.5], [0.8, 0.2]]))
    >>> np.exp(result.log_backward).round(6).tolist()
    [[0.74, 0.26], [1.0, 1.0]]
    """
    trellis = build_trellis(initial, transitions, log_emissions, lengths, end)
    trellis.check_emissions()  # before the frames are renumbered
    # With time reversed, a prediction is a backward variable, less the evidence of the frames after it.
    filtering = predict_and_update(trellis.reversed(), closed_loop=True)
    log_backward, log_evidence = filtering.log_predictions[::-1], filtering.log_evidence[::-1]
    firsts, frames = trellis.bounds[:-1], trellis.log_emissions
    with np.errstate(over="ignore"):  # the lowest float is a common stand-in for -inf, and two of them make it
        for start, stop in pairwise(trellis.bounds):
            log_backward[start : stop - 1] += log_evidence[stop - 1 : start : -1].cumsum()[::-1, None]
        joint = safe_log(trellis.initial) + frames[firsts] + log_backward[firsts]
        return BackwardResult(np.logaddexp.reduce(joint, axis=1), log_backward.astype(frames.dtype))


def forward_backward(
    initial: ArrayLike,
    transitions: Transitions,
    log_emissions: ArrayLike,
    *,
    lengths: ArrayLike | None = None,
    end: ArrayLike | None = None,
) -> ForwardBackwardResult:
    """Return the likelihood, the posteriors (T, N) and the transition counts (N, N), from the arguments of `forward`.

    `posteriors[t, i]` is the probability of state i at frame t given the whole sequence, and `transition_counts[i, j]`
    the expected number of moves from i to j: gamma and the sum of xi in Rabiner 1989, the E-step of Baum-Welch.

    >>> result = forward_backward([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], np.log([[0.5, 0.5], [0.8, 0.2]]))
    >>> result.posteriors.round(6).tolist(), result.transition_counts.round(6).tolist()
    ([[0.74, 0.26], [0.8, 0.2]], [[0.72, 0.02], [0.08, 0.18]])
    """
    trellis = build_trellis(initial, transitions, log_emissions, lengths, end)
    sums = sum_paths(trellis, smooth=True, workspace=Workspace())
    posteriors = sums.beliefs.astype(trellis.log_emissions.dtype, copy=False)
    return ForwardBackwardResult(sums.log_likelihoods, posteriors, sums.counts)


def viterbi(
    initial: ArrayLike,
    transitions: Transitions,
    log_emissions: ArrayLike,
    *,
    lengths: ArrayLike | None = None,
    end: ArrayLike | None = None,
) -> ViterbiResult:
    """Return the most probable path (T,), from the arguments of `forward`. Ties go to the lowest state.

    `log_probability` is the natural logarithm of the joint probability of the path and the frames (Rabiner 1989).
    Unlike each frame's most probable state, the path never takes a move of probability 0. With no path it is -1.

    >>> viterbi([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], np.log([[0.6, 0.4], [0.1, 0.9]])).path.tolist()
    [1, 1]
    """
    return ViterbiResult(*best_paths(build_trellis(initial, transitions, log_emissions, lengths, end)))


def cortical_filter(
    initial: ArrayLike,
    transitions: Transitions,
    log_emissions: ArrayLike,
    *,
    lengths: ArrayLike | None = None,
    end: ArrayLike | None = None,
    closed_loop: bool = True,
) -> CorticalResult:
    """Merge a prediction with each frame's evidence: the one-layer cortical algorithm of Römer and Herbig.

    The closed loop (equations 4.4-4.9) predicts from the last belief, so its beliefs are those of `forward`. The open
    loop (4.1-4.3) predicts from the last prediction, which never sees the signal. The arguments are those of `forward`.

    The result has `predictions` and `beliefs` (T, N) and `log_evidence` (T,). A frame that is impossible in every
    predicted state keeps the prediction as its belief, and is listed in `dead_frames`.

    >>> model = [0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], np.log([[0.8, 0.2], [0.5, 0.5]])
    >>> [cortical_filter(*model, closed_loop=loop).predictions[1].round(6).tolist() for loop in (True, False)]
    [[0.74, 0.26], [0.5, 0.5]]
    """
    trellis = build_trellis(initial, transitions, log_emissions, lengths, end)
    log_predictions, log_beliefs, log_evidence = predict_and_update(trellis, bool(closed_loop))
    dtype = trellis.log_emissions.dtype
    predictions = np.exp(log_predictions, out=log_predictions).astype(dtype, copy=False)
    beliefs = np.exp(log_beliefs, out=log_beliefs).astype(dtype, copy=False)
    return CorticalResult(predictions, beliefs, log_evidence)


def viterbi_on_posteriors(
    initial: ArrayLike,
    transitions: Transitions,
    log_emissions: ArrayLike,
    *,
    lengths: ArrayLike | None = None,
    end: ArrayLike | None = None,
    closed_loop: bool = True,
) -> ViterbiResult:
    """Run `viterbi` with the beliefs of `cortical_filter` in place of the emissions.

    The beliefs already contain the transitions, which therefore count twice: `viterbi` is usually the better decoder.

    >>> viterbi_on_posteriors([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], np.log([[0.8, 0.2], [0.4, 0.6]])).path.tolist()
    [0, 0]
    """
    trellis = build_trellis(initial, transitions, log_emissions, lengths, end)
    filtering = predict_and_update(trellis, bool(closed_loop))
    filtering.log_beliefs[filtering.log_evidence == -np.inf] = -np.inf
    return ViterbiResult(*best_paths(trellis._replace(emissions=filtering.log_beliefs)))
