"""A fixed sequence of CTC labels as a plain HMM, for the toolkit's recursions."""

import math

import numpy as np
from scipy import sparse

from cortivox.errors import InputError
from cortivox.models.toolkit.inference import forward, viterbi

MAX_CELLS = 100_000_000  # frames times states

_MOST_DENSE_STATES = 64  # building a sparse matrix costs several times as much as aligning one word
_WEIGHT = 0.25  # of every move. CTC weighs them all alike; what a state has left over goes to a dead end.


class LabelChain:
    """State `2i + 1` is label `i`, the even states are the blanks around the labels, and the last is the dead end."""

    def __init__(self, labels: np.ndarray, blank: int) -> None:
        self._columns = np.full(2 * len(labels) + 2, blank)
        self._columns[1:-1:2] = labels
        states, dead_end = np.arange(len(self._columns)), len(self._columns) - 1
        skipping = 2 * np.flatnonzero(labels[1:] != labels[:-1]) + 1
        sources = np.concatenate([states[:-1], states[:-2], skipping])
        targets = np.concatenate([states[:-1], states[1:-1], skipping + 2])
        self._initial, self._end = np.zeros((2, len(states)))
        self._initial[:-1][:2] = self._end[:-1][-2:] = _WEIGHT
        self._initial[dead_end] = 1 - self._initial.sum()
        left_over = 1 - self._end - _WEIGHT * np.bincount(sources, minlength=len(states))
        weights = np.concatenate([np.full(len(sources), _WEIGHT), left_over])
        places = (np.concatenate([sources, states]), np.concatenate([targets, np.full(len(states), dead_end)]))
        self._transitions = _matrix(weights, places, len(states))

    def log_likelihood(self, rows: np.ndarray) -> float:
        """Return the log of the summed probability of all alignments with (T, V) log-probabilities."""
        summed = forward(self._initial, self._transitions, self._emissions(rows), end=self._end)
        return float(summed.log_likelihood) - (len(rows) + 1) * math.log(_WEIGHT)

    def best_states(self, rows: np.ndarray) -> np.ndarray | None:
        """Return the (T,) states of the best alignment, or None if there is none."""
        best = viterbi(self._initial, self._transitions, self._emissions(rows), end=self._end)
        return best.path if best.has_path else None

    def _emissions(self, rows: np.ndarray) -> np.ndarray:
        if len(rows) * len(self._columns) > MAX_CELLS:
            raise InputError(f"frames times twice the labels exceed {MAX_CELLS:,}; score the text in parts")
        emissions = rows[:, self._columns]
        emissions[:, -1] = -np.inf
        return emissions


def _matrix(weights: np.ndarray, places: tuple[np.ndarray, np.ndarray], size: int) -> np.ndarray | sparse.csr_array:
    if size > _MOST_DENSE_STATES:
        return sparse.csr_array((weights, places), shape=(size, size))
    return np.bincount(places[0] * size + places[1], weights, size * size).reshape(size, size)
