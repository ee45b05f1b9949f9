"""What an `HMM` needs of a kind of emission, and the categorical kind. The others are in `gaussian_emissions`.

Parameters travel as a dictionary from attribute names to arrays, and are never changed in place.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cortivox.errors import InputError
from cortivox.kernels.hmm.emissions import draw_columns
from cortivox.models.toolkit.baum_welch import normalise_counts
from cortivox.models.toolkit.checks import MOST_TABLE_ENTRIES, as_symbols, check_distributions, check_shape
from cortivox.models.toolkit.recursions import symbol_counts
from cortivox.models.toolkit.trellis import Symbols
from cortivox.models.toolkit.workspace import Workspace

Parameters = dict[str, np.ndarray]


class Scores(NamedTuple):
    """A batch of observations as the states see them."""

    emissions: np.ndarray | Symbols  # (T, N) logarithms, or where to look them up
    tally: Callable[[np.ndarray], Parameters]  # once only: from posteriors (T, N) to counts, which add up over batches

    def per_frame(self) -> np.ndarray:
        """Return the log-emissions (T, N)."""
        return self.emissions.log_emissions() if isinstance(self.emissions, Symbols) else self.emissions


def draw_from_rows(table: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a column drawn from each of the given rows of probabilities."""
    out = np.empty_like(rows)
    draw_columns(table.cumsum(axis=1), rows, rng.random(len(rows)), out)
    return out


@dataclass(frozen=True)
class Emissions(ABC):
    """What every kind of emission does, with the settings of its model."""

    n_states: int
    n_mix: int
    full: bool
    min_covar: float | None
    covars_prior: float | None

    letters: ClassVar[dict[str, str]]  # each parameter, and its letter in `params` and `init_params`
    sized_by: ClassVar[str]  # the parameter whose last axis runs over features or symbols

    @abstractmethod
    def observations(self, values: Any, n_features: int | None) -> np.ndarray:
        """Return checked observations."""

    @abstractmethod
    def start(self, frames: np.ndarray, n_features: int | None, rng: np.random.Generator) -> Parameters:
        """Return a first guess at the parameters."""

    @abstractmethod
    def checked(self, parameters: Parameters, n_features: int) -> Parameters:
        """Return the parameters in their standard shapes, or raise an error that names a wrong one."""

    def batch(self, frames: np.ndarray) -> Any:
        """Return observations in the form that `score` takes."""
        return frames

    @abstractmethod
    def score(self, parameters: Parameters, frames: Any, workspace: Workspace) -> Scores:
        """Return the scores of a batch, which may lie in `workspace`."""

    @abstractmethod
    def update(self, parameters: Parameters, counts: Parameters, letters: str) -> Parameters:
        """Return re-estimates of all its parameters, fit for keeping those named by `letters`."""

    def trained(self, parameters: Parameters, counts: Parameters, letters: str) -> Parameters:
        """Return `parameters` with those named by `letters` re-estimated from the counts of `Scores.tally`."""
        new = self.update(parameters, counts, letters)
        return parameters | {name: values for name, values in new.items() if self.letters[name] in letters}

    @abstractmethod
    def draw(self, parameters: Parameters, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return an observation for each of `states`."""


class Categorical(Emissions):
    """A table of symbol probabilities."""

    letters: ClassVar = {"emissionprob_": "e"}
    sized_by = "emissionprob_"

    def observations(self, values: Any, n_features: int | None) -> np.ndarray:
        return as_symbols(values, n_features or MOST_TABLE_ENTRIES // self.n_states)

    def start(self, frames: np.ndarray, n_features: int | None, rng: np.random.Generator) -> Parameters:
        most = MOST_TABLE_ENTRIES // self.n_states
        if n_features is not None and n_features > most:
            raise InputError(f"n_features is {n_features}, expected at most {most} for {self.n_states} states")
        return {"emissionprob_": rng.dirichlet(np.ones(n_features or frames.max() + 1), self.n_states)}

    def checked(self, parameters: Parameters, n_features: int) -> Parameters:
        table = check_shape("emissionprob_", parameters["emissionprob_"], (self.n_states, n_features))
        check_distributions("emissionprob_", table)
        return parameters

    def score(self, parameters: Parameters, frames: np.ndarray, workspace: Workspace) -> Scores:
        table = parameters["emissionprob_"].T.copy()

        def tally(posteriors: np.ndarray) -> Parameters:
            return {"symbols": symbol_counts(frames, posteriors, len(table), workspace)}

        return Scores(Symbols(table, frames), tally)

    def update(self, parameters: Parameters, counts: Parameters, letters: str) -> Parameters:
        return {"emissionprob_": normalise_counts(counts["symbols"], parameters["emissionprob_"])}

    def draw(self, parameters: Parameters, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return draw_from_rows(parameters["emissionprob_"], states, rng)[:, None]
