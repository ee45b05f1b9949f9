"""Plain versions of the HMM recursions, and random problems for them."""

from itertools import product
from types import SimpleNamespace

import numpy as np
from scipy.special import logsumexp, softmax


def log(values):
    with np.errstate(divide="ignore"):
        return np.log(values)


def random_problem(n_states, n_frames, seed=0, spread=2.0):
    rng = np.random.default_rng(seed)
    initial, transitions = rng.dirichlet(np.ones(n_states)), rng.dirichlet(np.ones(n_states), n_states)
    return initial, transitions, rng.normal(-20, spread, (n_frames, n_states))


def left_to_right(n_states, stay=0.5):
    transitions = stay * np.eye(n_states) + (1 - stay) * np.eye(n_states, k=1)
    transitions[-1, -1] = 1
    return np.eye(n_states)[0], transitions


def enumerate_paths(initial, transitions, log_emissions, end):
    n_frames, n_states = log_emissions.shape
    paths = np.array(list(product(range(n_states), repeat=n_frames)))
    scores = log(initial)[paths[:, 0]] + log(transitions)[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    scores += log_emissions[np.arange(n_frames), paths].sum(axis=1) + log(end)[paths[:, -1]]
    weights, counts = softmax(scores), np.zeros((n_states, n_states))
    np.add.at(counts, (paths[:, :-1], paths[:, 1:]), weights[:, None])
    posteriors = np.array([np.bincount(states, weights, n_states) for states in paths.T])
    return SimpleNamespace(
        log_likelihood=logsumexp(scores),
        posteriors=posteriors,
        counts=counts,
        best=scores.max(),
        path=paths[scores.argmax()],
    )


def recurse_in_logs(initial, transitions, log_emissions, end):
    moves, frames = log(transitions), np.asarray(log_emissions, np.float64)
    alpha, beta = np.empty_like(frames), np.empty_like(frames)
    alpha[0], beta[-1] = log(initial) + frames[0], log(end)
    best = alpha[0]
    for t in range(1, len(frames)):
        alpha[t] = np.logaddexp.reduce(alpha[t - 1, :, None] + moves, axis=0) + frames[t]
        beta[-t - 1] = np.logaddexp.reduce(moves + frames[-t] + beta[-t], axis=1)
        best = (best[:, None] + moves).max(axis=0) + frames[t]
    total = np.logaddexp.reduce(alpha[-1] + beta[-1])
    with np.errstate(invalid="ignore"):
        return SimpleNamespace(
            log_likelihood=total,
            filtered=np.nan_to_num(softmax(alpha, axis=1)),
            log_backward=beta,
            posteriors=np.nan_to_num(np.exp(alpha + beta - total)),
            counts=np.nan_to_num(np.exp(alpha[:-1, :, None] + moves + (frames + beta)[1:, None] - total)).sum(axis=0),
            best=(best + log(end)).max(),
        )


def path_score(initial, transitions, log_emissions, end, path):
    emitted = log_emissions[np.arange(len(path)), path].sum(dtype=np.float64)
    return log(initial[path[0]]) + log(transitions[path[:-1], path[1:]]).sum() + emitted + log(end[path[-1]])
