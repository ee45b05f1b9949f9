"""Where Baum-Welch starts. It only climbs, so the start decides which states it finds."""

import math

import numpy as np

from cortivox.kernels.simd.softmax import softmax_rows
from cortivox.models.toolkit.emissions import Emissions, Parameters, checked_estimates, score_frames
from cortivox.models.toolkit.kmeans import kmeans

_LASTING = 0.9  # the least probability of staying in a state that counts as lasting
_SHORTEST_WINDOW, _LONGEST_WINDOW = 4, 200
_LEAST_WINDOWS, _WINDOWS_PER_STATE = 200, 10
_ROUNDS = 6
_TRACE = 1e-6  # what a state keeps of windows and of parameters that are not its own, so that nothing is ruled out


def mixing_chain(n_states: int, rng: np.random.Generator) -> Parameters:
    """Return a chain that moves freely."""
    uniform = np.full(n_states, 1 / n_states)
    return {"startprob_": uniform, "transmat_": (uniform + rng.dirichlet(np.ones(n_states), n_states)) / 2}


def states_last(parameters: Parameters) -> bool:
    """Return whether the chain stays long in every state."""
    return parameters["transmat_"].diagonal().min() >= _LASTING


def lasting_start(emissions: Emissions, first: Parameters, frames: np.ndarray, rng: np.random.Generator) -> Parameters:
    """Return a start at states that last, from a `first` one that looked at single frames.

    Single frames may say next to nothing about such states, as the letters of DNA do, and a chain that moves freely
    then finds no slope to climb. So windows of frames are clustered instead, through the emissions' own three steps.
    """
    n_states = len(first["startprob_"])
    length = min(max(math.isqrt(len(frames)) // 2, _SHORTEST_WINDOW), _LONGEST_WINDOW, len(frames))
    n_windows = min(len(frames) // length, max(_LEAST_WINDOWS, _WINDOWS_PER_STATE * n_states))
    firsts = np.linspace(0, len(frames) - length, n_windows).astype(np.int64)
    batch, parameters = emissions.batch(frames[(firsts[:, None] + np.arange(length)).ravel()]), first
    for stage in range(_ROUNDS):
        scores = score_frames(emissions, parameters, batch, (n_windows * length, n_states))
        totals = scores.reshape(n_windows, length, n_states).sum(axis=1)
        shares = (_shares(totals, stage, rng) + _TRACE).repeat(length, axis=0)
        estimates = emissions.update(parameters, emissions.count(parameters, batch, shares))
        parameters = parameters | checked_estimates(emissions, "update", estimates)
    blended = {name: values + _TRACE * (first[name] - values) for name, values in parameters.items()}
    return blended | {"transmat_": np.eye(n_states) * (1 - 1 / length) + 1 / (length * n_states)}


def _shares(totals: np.ndarray, stage: int, rng: np.random.Generator) -> np.ndarray:
    """Return each window's share in each state, given its log-likelihood there (windows, N).

    Random shares make states that differ a little, in the ways that windows do. Their scores are then a projection of
    the windows' statistics, in which k-means finds groups. From there on it is the EM of a mixture.
    """
    n_windows, n_states = totals.shape
    if stage == 0:
        return rng.dirichlet(np.ones(n_states), n_windows)
    if stage == 1 and np.isfinite(totals).all():
        return np.eye(n_states)[kmeans(totals - totals.mean(axis=1, keepdims=True), n_states, rng)[1]]
    softmax_rows(totals, np.empty(n_windows))
    return totals
