"""The plain Markov chain, with the names and conventions of `HMM`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cortivox.models.toolkit.baum_welch import normalise_counts
from cortivox.models.toolkit.checks import as_symbols, check_count
from cortivox.models.toolkit.emissions import Parameters
from cortivox.models.toolkit.markov_model import (
    MOST_FITTED_STATES,
    MarkovModel,
    Seed,
    check_fitted_states,
    checked_chain,
    report_unseen,
    required,
)
from cortivox.models.toolkit.sequences import join_sequences
from cortivox.models.toolkit.trellis import safe_log, sequence_bounds


@dataclass(eq=False)
class MarkovChain(MarkovModel):
    """A Markov chain whose states are observed: `X` is (T,) or (T, 1) states, and `lengths` splits it into sequences.

    `X` may also be a list of sequences. The parameters are `startprob_` (N,) and `transmat_` (N, N). N is
    `n_components`, or else follows the data. `fit` gives the estimates of greatest likelihood, which are shares of
    counts (Rabiner 1989, Proceedings of the IEEE 77(2)).

    >>> chain = MarkovChain().fit([0, 0, 1, 0, 1, 0])
    >>> chain.transmat_.round(2).tolist(), chain.predict([0, 1]).tolist()
    ([[0.33, 0.67], [1.0, 0.0]], [1, 0])
    """

    n_components: int | None = None
    _: KW_ONLY
    random_state: Seed = None

    _kind = "markov-chain"

    def fit(self, X: ArrayLike, lengths: ArrayLike | None = None) -> Self:
        """Estimate the parameters by counting. A state that is never left moves anywhere with equal probability."""
        X, lengths, _ = join_sequences(X, lengths, symbolic=True)
        if self.n_components is None:
            states = as_symbols(X, MOST_FITTED_STATES)
            size = int(states.max()) + 1
        else:
            size = check_count("n_components", self.n_components)
            check_fitted_states(size)
            states = as_symbols(X, size)
        starts, sources, targets = _steps(states, lengths)
        counts = np.bincount(sources * size + targets, minlength=size * size).reshape(size, size)
        self.startprob_ = np.bincount(starts, minlength=size) / len(starts)
        self.transmat_ = normalise_counts(counts, np.full((size, size), 1 / size))
        self.unseen_states_ = report_unseen(np.bincount(states, minlength=size))
        return self

    def score(self, X: ArrayLike, lengths: ArrayLike | None = None) -> float:
        """Return the log-probability of `X`; -inf if it takes an impossible step."""
        initial, transitions = self.checked_parameters().values()
        X, lengths, _ = join_sequences(X, lengths, symbolic=True)
        starts, sources, targets = _steps(as_symbols(X, len(initial)), lengths)
        return float(safe_log(initial[starts]).sum() + safe_log(transitions[sources, targets]).sum())

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the distribution (T, N) of the state that follows each of `X`."""
        transitions = self.checked_parameters()["transmat_"]
        return transitions[as_symbols(X, len(transitions))]

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the most probable state (T,) to follow each of `X`."""
        transitions = self.checked_parameters()["transmat_"]
        return transitions.argmax(axis=1)[as_symbols(X, len(transitions))]

    def sample(self, n_samples: int = 1, random_state: Seed = None, currstate: int | None = None) -> np.ndarray:
        """Return a sequence of states (n_samples,), starting in `currstate` if given."""
        return self._walk(self.checked_parameters(), n_samples, self._generator(random_state), currstate)

    def _checked(self, parameters: dict[str, Any]) -> Parameters:
        size = required(parameters, "startprob_").size if self.n_components is None else self.n_components
        return checked_chain(parameters, check_count("n_components", size))


def _steps(states: np.ndarray, lengths: ArrayLike | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the first state of each sequence, and the source and target of every step."""
    bounds = sequence_bounds(lengths, len(states))
    return states[bounds[:-1]], np.delete(states, bounds[1:] - 1), np.delete(states, bounds[:-1])
