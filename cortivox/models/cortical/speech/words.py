"""The top layer of speech: a state for each place where a word may stand, and one for each pause."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from cortivox.errors import InputError
from cortivox.models.automaton import NO_HISTORY, WordAutomaton
from cortivox.models.cortical.layer import Layer
from cortivox.models.cortical.matrices import sparse_matrix
from cortivox.models.cortical.speech.limits import MAX_POSITIONS, refuse_past

PAUSE_NAME = "<pause>"


@dataclass(frozen=True, eq=False)
class Positions:
    """An automaton by *position*: a word together with the history that it leads to. Weights are not logs."""

    names: tuple[str, ...]
    words: np.ndarray  # (n_positions,) indices into names
    targets: np.ndarray  # (n_positions,) histories
    successors: sparse.csr_array  # (n_histories, n_positions)
    backoffs: sparse.csr_array  # (n_histories, n_histories)
    finals: np.ndarray  # (n_histories,)
    start: int
    histories: np.ndarray  # (n_histories,) the automaton's own number of each

    @classmethod
    def of(cls, automaton: WordAutomaton, usable: np.ndarray, word_weight: float) -> "Positions":
        """Keep the arcs whose words are `usable` and that lie on some way from the start to an end."""
        n_histories = len(automaton.finals)
        weights, finals = (np.exp(logs.astype(np.float64)) for logs in (automaton.log_probs, automaton.finals))
        longer = np.flatnonzero(automaton.shorter != NO_HISTORY)
        backoff_weights = np.exp(automaton.backoffs[longer].astype(np.float64))
        backoffs = sparse_matrix((n_histories, n_histories), (longer, automaton.shorter[longer], backoff_weights))
        arcs = np.flatnonzero(usable[automaton.labels] & (weights > 0))
        steps = backoffs + sparse_matrix(backoffs.shape, (automaton.sources[arcs], automaton.targets[arcs], 1.0))
        useful = _reached(steps, np.array([automaton.start])) & _reached(steps.T, np.flatnonzero(finals))
        arcs = arcs[useful[automaton.sources[arcs]] & useful[automaton.targets[arcs]]]
        if not len(arcs):
            raise InputError("nothing can be said: no sequence of words that have pronunciations reaches an end")
        numbers = np.cumsum(useful) - 1
        keys = automaton.labels[arcs].astype(np.int64) * n_histories + numbers[automaton.targets[arcs]]
        keys, positions = np.unique(keys, return_inverse=True)
        refuse_past(MAX_POSITIONS, len(keys), "word positions")
        labels, words = np.unique(keys // n_histories, return_inverse=True)
        entries = numbers[automaton.sources[arcs]], positions, weights[arcs] * word_weight
        return cls(
            names=tuple(automaton.words[label] for label in labels),
            words=words,
            targets=keys % n_histories,
            successors=sparse_matrix((useful.sum(), len(keys)), entries),
            backoffs=backoffs[useful][:, useful],
            finals=finals[useful],
            start=int(numbers[automaton.start]),
            histories=np.flatnonzero(useful),
        )

    @property
    def paused(self) -> np.ndarray:
        """The histories that speech can pause in."""
        return np.union1d(self.targets, [self.start])

    def with_backoff(self, values: np.ndarray, to_shorter: bool) -> np.ndarray:
        """Add each history's `values` to those of the histories that it backs off to, or that back off to it."""
        step, total = self.backoffs.T if to_shorter else self.backoffs, values
        while values.any():
            values = step @ values
            total = total + values
        return total

    def word_layer(self) -> Layer:
        """Return the positions, then a pause for each history that speech can stop in, with histories as junctions.

        A word leads only to a pause or the end here. The slot layer joins it to the next word, whose sound it shapes.
        """
        n_positions, n_histories = len(self.words), len(self.finals)
        paused = self.paused
        pauses, n_states = n_positions + np.arange(len(paused)), n_positions + len(paused)
        successors, backoffs = self.successors.tocoo(), self.backoffs.tocoo()
        transitions = sparse_matrix(
            (n_states + n_histories,) * 2,
            (np.arange(n_positions), pauses[np.searchsorted(paused, self.targets)], 1.0),
            (pauses, pauses, 1.0),
            (pauses, n_states + paused, 1.0),
            (n_states + successors.row, successors.col, successors.data),
            (n_states + backoffs.row, n_states + backoffs.col, backoffs.data),
        )
        first_histories = self.with_backoff((np.arange(n_histories) == self.start) * 1.0, to_shorter=True)
        return Layer(
            initial=np.concatenate([first_histories @ self.successors, paused == self.start]),
            transitions=transitions,
            end=self.finals[np.concatenate([self.targets, paused])],
            labels=np.concatenate([self.words, np.full(len(paused), len(self.names))]),
            names=(*self.names, PAUSE_NAME),
        )


def _reached(steps: sparse.csr_array, origins: np.ndarray) -> np.ndarray:
    if not len(origins):
        return np.zeros(steps.shape[0], bool)
    return np.isfinite(csgraph.dijkstra(steps, indices=origins, unweighted=True, min_only=True))
