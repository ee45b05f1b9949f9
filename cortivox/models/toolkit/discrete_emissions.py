"""Emissions of whole numbers: one symbol a frame, or a row of counts or of bits."""

import math
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from cortivox.errors import InputError
from cortivox.kernels.hmm.emissions import add_log_factorials, are_counts
from cortivox.models.toolkit.baum_welch import normalise_counts
from cortivox.models.toolkit.checks import (
    MISSING_SYMBOL,
    MOST_TABLE_ENTRIES,
    as_symbols,
    check_count,
    check_distributions,
    check_shape,
    refuse_first,
)
from cortivox.models.toolkit.emissions import Counts, Parameters
from cortivox.models.toolkit.gaussians import UNSEEN_BELOW
from cortivox.models.toolkit.kmeans import kmeans, sample_of
from cortivox.models.toolkit.markov_model import draw_from_rows
from cortivox.models.toolkit.recursions import symbol_counts
from cortivox.models.toolkit.settings import BuiltIn, most_probable, prior
from cortivox.models.toolkit.trellis import Symbols, safe_log

_LOG_ZERO = -1e200  # stands in for -inf in a product, where a count of 0 must cancel it
_LARGEST_COUNT = 2**53
_LOG_FACTORIALS = np.array([math.lgamma(count + 1) for count in range(1024)])
_CHANCE_SHARE = 0.3  # of a first guess: it keeps every outcome possible, and any two states apart


class _Table(BuiltIn):
    """Each state has a distribution over symbols."""

    names = ("emissionprob_",)
    reads: ClassVar[tuple[str, ...]] = ("emissionprob_prior",)

    def checked(self, parameters: Parameters) -> Parameters:
        shape = (self.settings.n_components, self.width(parameters) or 1)
        check_distributions("emissionprob_", check_shape("emissionprob_", parameters["emissionprob_"], shape))
        return parameters

    def update(self, parameters: Parameters, counts: Counts) -> Parameters:
        table = parameters["emissionprob_"]
        symbols = counts["sums"][:, : table.shape[1]]
        return {"emissionprob_": most_probable(self.settings, "emissionprob_prior", symbols, table)}

    def n_free_parameters(self, parameters: Parameters) -> int:
        return parameters["emissionprob_"].size - len(parameters["emissionprob_"])


class Categorical(_Table):
    """One symbol a frame. A missing one has a last row in the table of scores, in which every state has 1."""

    def observations(self, values: Any, parameters: Parameters, gaps: bool) -> np.ndarray:
        return as_symbols(values, self.width(parameters) or MOST_TABLE_ENTRIES // self.settings.n_components, gaps)

    def start(self, X: np.ndarray, n_states: int, rng: np.random.Generator) -> Parameters:
        n_symbols, most = self.settings.n_features or max(X.max() + 1, 1), MOST_TABLE_ENTRIES // n_states
        if n_symbols > most:
            raise InputError(f"n_features is {n_symbols}, expected at most {most} for {n_states} states")
        return {"emissionprob_": rng.dirichlet(np.ones(n_symbols), n_states)}

    def score(self, parameters: Parameters, X: np.ndarray) -> Symbols:
        n_states, n_symbols = parameters["emissionprob_"].shape
        table = np.empty((n_symbols + 1, n_states))
        table[:-1], table[-1] = parameters["emissionprob_"].T, 1
        self._rows = np.where(X == MISSING_SYMBOL, n_symbols, X) if self.settings.missing == "ignore" else X
        return Symbols(table, self._rows)

    def count(self, parameters: Parameters, X: np.ndarray, posteriors: np.ndarray) -> Counts:
        return {"sums": symbol_counts(self._rows, posteriors, parameters["emissionprob_"].shape[1] + 1, self.workspace)}

    def sample(self, parameters: Parameters, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return draw_from_rows(parameters["emissionprob_"], states, rng)[:, None]


class _Linear(BuiltIn):
    """An exponential family: scores are statistics of the frames times coefficients, and counts are their sums.

    Both are products of matrices. `batch` gives the statistics, a row for each and a column for each frame.
    """

    largest = _LARGEST_COUNT

    @abstractmethod
    def _coefficients(self, parameters: Parameters, n_statistics: int) -> list[np.ndarray]:
        """Return blocks of columns that make up (N, n_statistics)."""

    def observations(self, values: Any, parameters: Parameters, gaps: bool) -> np.ndarray:
        X = super().observations(values, parameters, gaps)
        if not are_counts(X.ravel(), float(self.largest)):
            wrong = (X < 0) | (self.largest < X) | (np.floor(X) < X)
            refuse_first("X", X, wrong, "0 or 1" if self.largest == 1 else "a count: a whole number from 0")
        return X

    def score(self, parameters: Parameters, X: np.ndarray) -> np.ndarray:
        coefficients = np.concatenate(self._coefficients(parameters, len(X)), axis=1)
        scores = self.workspace.take("scores", (X.shape[1], len(coefficients)))
        np.matmul(X.T, np.maximum(coefficients, _LOG_ZERO).T, out=scores)
        if coefficients.min() < _LOG_ZERO:
            scores[scores < _LOG_ZERO / 2] = -np.inf
        return scores

    def count(self, parameters: Parameters, X: np.ndarray, posteriors: np.ndarray) -> Counts:
        return {"sums": (X @ posteriors).T}


class Multinomial(_Linear, _Table):
    """How often each symbol came up in a frame's trials. A frame with a missing count says nothing."""

    reads = ("emissionprob_prior", "n_trials")

    def observations(self, values: Any, parameters: Parameters, gaps: bool) -> np.ndarray:
        X = super().observations(values, parameters, gaps)
        if self.settings.n_trials is not None:
            totals = X @ np.ones(X.shape[1])
            wrong = abs(totals - prior(self.settings, "n_trials", totals.shape)) > 0
            refuse_first("X", totals, wrong, f"n_trials, {self.settings.n_trials!r:.60}", verb="sums to")
        return X

    def batch(self, X: np.ndarray) -> np.ndarray:
        statistics = np.empty((X.shape[1] + 1, len(X)))
        counts = statistics[:-1]
        counts[...] = X.T
        if self.settings.missing == "ignore":
            counts[:, np.isnan(counts.sum(axis=0))] = 0
        statistics[-1] = _log_factorials(counts.sum(axis=0)[None]) - _log_factorials(counts)
        return statistics

    def _coefficients(self, parameters: Parameters, n_statistics: int) -> list[np.ndarray]:
        return [safe_log(parameters["emissionprob_"]), np.ones((self.settings.n_components, 1))]

    def start(self, X: np.ndarray, n_states: int, rng: np.random.Generator) -> Parameters:
        sample, chance = sample_of(X, n_states, rng), rng.dirichlet(np.ones(X.shape[1]), n_states)
        centres = kmeans(sample / sample.sum(axis=1, keepdims=True).clip(1), n_states, rng)[0].clip(0)
        return {"emissionprob_": normalise_counts((1 - _CHANCE_SHARE) * centres + _CHANCE_SHARE * chance, chance)}

    def sample(self, parameters: Parameters, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        table, values = parameters["emissionprob_"], np.unique(np.asarray(self.settings.n_trials))
        n_trials = check_count("n_trials", values.item() if len(values) == 1 else self.settings.n_trials, least=0)
        return rng.multinomial(n_trials, normalise_counts(table, table)[states])


class Bernoulli(_Linear):
    """Independent bits, each with its probability of being 1."""

    names = ("emissionprob_",)
    reads = ("emissionprob_prior",)
    largest = 1

    def checked(self, parameters: Parameters) -> Parameters:
        shape = (self.settings.n_components, self.width(parameters) or 1)
        table = check_shape("emissionprob_", parameters["emissionprob_"], shape)
        refuse_first("emissionprob_", table, ~((table >= 0) & (table <= 1)), "a probability from 0 to 1")
        return parameters

    def batch(self, X: np.ndarray) -> np.ndarray:
        return np.concatenate((X.T == 1, X.T == 0), out=np.empty((2 * X.shape[1], len(X))))

    def _coefficients(self, parameters: Parameters, n_statistics: int) -> list[np.ndarray]:
        return [safe_log(parameters["emissionprob_"]), safe_log(1 - parameters["emissionprob_"])]

    def start(self, X: np.ndarray, n_states: int, rng: np.random.Generator) -> Parameters:
        centres = kmeans(sample_of(X, n_states, rng), n_states, rng)[0]
        return {"emissionprob_": (1 - _CHANCE_SHARE) * centres + _CHANCE_SHARE * rng.uniform(0.1, 0.9, centres.shape)}

    def update(self, parameters: Parameters, counts: Counts) -> Parameters:
        table = parameters["emissionprob_"]
        extra = prior(self.settings, "emissionprob_prior", table.shape) - 1
        ones, zeros = (counts["sums"].reshape(len(table), 2, -1).swapaxes(0, 1) + extra).clip(0)
        return {"emissionprob_": np.divide(ones, ones + zeros, out=table.copy(), where=ones + zeros > 0)}

    def sample(self, parameters: Parameters, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.binomial(1, parameters["emissionprob_"][states])


class Poisson(_Linear):
    """Independent counts of events, each with its rate."""

    names = ("lambdas_",)
    reads = ("lambdas_prior", "lambdas_weight")

    def checked(self, parameters: Parameters) -> Parameters:
        shape = (self.settings.n_components, self.width(parameters) or 1)
        rates = check_shape("lambdas_", parameters["lambdas_"], shape)
        refuse_first("lambdas_", rates, ~((rates >= 0) & (rates <= _LARGEST_COUNT)), "a rate of 0 or more")
        return parameters

    def batch(self, X: np.ndarray) -> np.ndarray:
        """Return the counts, their factorials, and which are present: a row for each feature, or one for all."""
        n_features, gaps = X.shape[1], self.settings.missing == "ignore"
        statistics = np.ones((n_features + 1 + (n_features if gaps else 1), len(X)))
        statistics[:n_features] = np.nan_to_num(X.T) if gaps else X.T
        statistics[n_features] = _log_factorials(statistics[:n_features])
        if gaps:
            statistics[n_features + 1 :] = ~np.isnan(X.T)
        return statistics

    def _coefficients(self, parameters: Parameters, n_statistics: int) -> list[np.ndarray]:
        rates = parameters["lambdas_"]
        expected = rates if self.settings.missing == "ignore" else rates.sum(axis=1, keepdims=True)
        return [safe_log(rates), np.full((len(rates), 1), -1.0), -expected]

    def start(self, X: np.ndarray, n_states: int, rng: np.random.Generator) -> Parameters:
        roots = kmeans(np.sqrt(sample_of(X, n_states, rng)), n_states, rng)[0]  # roots spread alike at any rate
        return {"lambdas_": (roots + rng.uniform(0.1, _CHANCE_SHARE, roots.shape)) ** 2}

    def update(self, parameters: Parameters, counts: Counts) -> Parameters:
        rates, sums = parameters["lambdas_"], counts["sums"]
        events, frames = sums[:, : rates.shape[1]], sums[:, rates.shape[1] + 1 :]
        extra, weight = (prior(self.settings, name, rates.shape) for name in self.reads)
        # As in hmmlearn, the prior is weighed against all the frames, not the state's own.
        seen, total = frames >= UNSEEN_BELOW, frames.sum(axis=0).clip(UNSEEN_BELOW)
        estimates = (extra + total * events / frames.clip(UNSEEN_BELOW)) / (weight + total)
        return {"lambdas_": np.where(seen, estimates, rates)}

    def sample(self, parameters: Parameters, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(parameters["lambdas_"][states])


def _log_factorials(counts: np.ndarray) -> np.ndarray:
    """Return the sum of log(count!) over each column."""
    sums = np.zeros(counts.shape[1])
    add_log_factorials(counts, _LOG_FACTORIALS, sums)
    return sums
