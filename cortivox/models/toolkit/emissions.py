"""The protocol between an `HMM` and what its states emit. The built-in kinds follow it, and so can a user's own."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from cortivox.errors import InputError
from cortivox.models.toolkit.checks import as_floats, as_frames, check_shape
from cortivox.models.toolkit.trellis import Symbols

Parameters = dict[str, np.ndarray]
Counts = dict[str, Any]


class Emissions(ABC):
    """A family of distributions, one for each state. Subclass it, and pass an instance as `HMM(emission=...)`.

    Parameters travel as a dictionary from `names` to arrays, which must not be changed in place. They become attributes
    of the model, and their first letters count in `params` and `init_params`. Below, `X` is (T, D) frames in float64,
    with NaN where a value is missing, and N is the number of states. `score`, `count` and `update` are the emissions'
    part of Baum-Welch (Rabiner 1989, Proceedings of the IEEE 77(2)).

    >>> from cortivox import HMM
    >>> class Exponential(Emissions):
    ...     names = ("rates_",)
    ...     def start(self, X, n_states, rng):
    ...         return {"rates_": rng.uniform(0.5, 2, n_states) / X.mean()}
    ...     def score(self, parameters, X):
    ...         return np.log(parameters["rates_"]) - X * parameters["rates_"]
    ...     def count(self, parameters, X, posteriors):
    ...         return {"frames": posteriors.sum(axis=0), "total": X[:, 0] @ posteriors}
    ...     def update(self, parameters, counts):
    ...         return {"rates_": counts["frames"] / counts["total"]}
    >>> waits = np.random.default_rng(0).exponential(np.repeat([1, 0.1], 2000))[:, None]
    >>> np.sort(HMM(2, emission=Exponential(), random_state=0).fit(waits).rates_).round().tolist()
    [1.0, 10.0]
    """

    names: tuple[str, ...] = ()
    """The parameters' names, each ending in an underscore."""

    @abstractmethod
    def start(self, X: np.ndarray, n_states: int, rng: np.random.Generator) -> Parameters:
        """Return a first guess at every parameter, in which no two states are alike."""

    @abstractmethod
    def score(self, parameters: Parameters, X: Any) -> Any:
        """Return the natural logarithm of each frame's likelihood in each state (T, N); -inf where impossible."""

    @abstractmethod
    def count(self, parameters: Parameters, X: Any, posteriors: np.ndarray) -> Counts:
        """Return what `update` needs of the frames just scored, given each one's share (T, N) in each state.

        Training takes the data in batches and joins their counts with `+`: arrays add up, and lists collect.
        """

    @abstractmethod
    def update(self, parameters: Parameters, counts: Counts) -> Parameters:
        """Return the parameters that the counts of all the data call for."""

    def sample(self, parameters: Parameters, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a frame (T, D) drawn from each of `states` (T,). Only `HMM.sample` needs this."""
        raise InputError(f"{type(self).__name__} has no method `sample`, so the model cannot draw samples")

    def n_free_parameters(self, parameters: Parameters) -> int:
        """Return how many numbers training can choose, for `HMM.aic` and `HMM.bic`. By default, all."""
        return sum(parameters[name].size for name in self.names)

    def checked(self, parameters: Parameters) -> Parameters:
        """Return the parameters in their standard shapes, or raise an error. By default, any will do."""
        return parameters

    def observations(self, values: Any, parameters: Parameters, gaps: bool) -> np.ndarray:
        """Return a user's data as `X`, or raise an error. `parameters` has those that are known; `gaps` allows NaN."""
        return as_frames(values, None, gaps)

    def batch(self, X: np.ndarray) -> Any:
        """Return frames in the form that `score` and `count` take. Training prepares each batch only once."""
        return X


def checked_scores(
    emissions: Emissions, parameters: Parameters, batch: Any, shape: tuple[int, int]
) -> np.ndarray | Symbols:
    """Return the scores of a batch in a form that kernels may read."""
    scores, name = emissions.score(parameters, batch), f"the result of {type(emissions).__name__}.score"
    return scores if isinstance(scores, Symbols) else check_shape(name, as_floats(name, scores), shape)


def score_frames(emissions: Emissions, parameters: Parameters, batch: Any, shape: tuple[int, int]) -> np.ndarray:
    """Return them as logarithms (T, N)."""
    scores = checked_scores(emissions, parameters, batch, shape)
    return scores.log_emissions() if isinstance(scores, Symbols) else scores


def checked_estimates(emissions: Emissions, method: str, estimates: Any) -> Parameters:
    """Return the outcome of `start` or `update` as arrays."""
    if not isinstance(estimates, dict) or estimates.keys() != set(emissions.names):
        found, name = list(estimates) if isinstance(estimates, dict) else estimates, type(emissions).__name__
        raise InputError(f"{name}.{method} gave {found!r:.60}, expected a dictionary of its names {emissions.names}")
    return {name: as_floats(name, values) for name, values in estimates.items()}


def trained(emissions: Emissions, parameters: Parameters, counts: Counts, letters: str) -> Parameters:
    """Return `parameters` with those that start with one of `letters` re-estimated."""
    estimates = checked_estimates(emissions, "update", emissions.update(parameters, counts))
    return parameters | {name: values for name, values in estimates.items() if name[0] in letters}
