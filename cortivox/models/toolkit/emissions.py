"""The kinds of emission of an `HMM`. Each knows how to start, check, score, count, update and sample its parameters.

Parameters travel as a dictionary from attribute names to arrays, and are never changed in place.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cortivox.errors import InputError
from cortivox.kernels.hmm_emissions import draw_columns
from cortivox.kernels.hmm_vectors import softmax_rows
from cortivox.models.toolkit.baum_welch import normalise_counts
from cortivox.models.toolkit.gaussians import Frames, Gaussians
from cortivox.models.toolkit.kmeans import kmeans
from cortivox.models.toolkit.recursions import safe_log, symbol_counts
from cortivox.models.toolkit.trellis import as_floats, check_distributions, check_shape, refuse_first
from cortivox.models.toolkit.workspace import Workspace

Parameters = dict[str, np.ndarray]

MOST_TABLE_ENTRIES = 1 << 27  # of a table whose size comes from the data
_LARGEST_VALUE = 1e100  # beyond this, sums of squares overflow
_FRAMES_PER_CLUSTER = 500  # k-means needs no more than a sample
_LEAST_EXACT_MIXTURE = 1e-240  # a smaller one may owe something to codewords whose share was flushed to zero


class Scores(NamedTuple):
    """A batch of observations as the states see them."""

    log_emissions: np.ndarray  # (T, N), or a row for each symbol
    tally: Callable[[np.ndarray], Parameters]  # once only: from posteriors (T, N) to counts, which add up over batches
    symbols: np.ndarray | None = None  # (T,)

    def per_frame(self) -> np.ndarray:
        return self.log_emissions if self.symbols is None else self.log_emissions.take(self.symbols, axis=0)


def as_symbols(values: Any, n_symbols: int) -> np.ndarray:
    """Return observations of shape (T,) or (T, 1) as int64 (T,), each below `n_symbols`."""
    integral = isinstance(values, np.ndarray) and values.dtype.kind == "i"
    symbols = as_floats("X", values, np.int64 if integral else np.float64)
    if not symbols.size or symbols.ndim == 0 or symbols.shape[1:] not in ((), (1,)):
        raise InputError(f"X has shape {symbols.shape}, expected (n_frames,) or (n_frames, 1) with at least one frame")
    if not integral or symbols.min() < 0 or symbols.max() >= n_symbols:
        wrong = ~((symbols >= 0) & (symbols < n_symbols) & (symbols == np.floor(symbols)))
        refuse_first("X", symbols, wrong, f"a whole number from 0 to {n_symbols - 1}")
    return symbols.astype(np.int64, copy=False).ravel()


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
    min_covar: float
    covars_prior: float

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
        """Return re-estimated parameters, of which the caller will keep those named by `letters`."""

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
        return {"emissionprob_": rng.dirichlet(np.ones(n_features or frames.max() + 1), self.n_states)}

    def checked(self, parameters: Parameters, n_features: int) -> Parameters:
        table = check_shape("emissionprob_", parameters["emissionprob_"], (self.n_states, n_features))
        check_distributions("emissionprob_", table)
        return parameters

    def score(self, parameters: Parameters, frames: np.ndarray, workspace: Workspace) -> Scores:
        table = safe_log(parameters["emissionprob_"].T.copy())

        def tally(posteriors: np.ndarray) -> Parameters:
            return {"symbols": symbol_counts(frames, posteriors, len(table), workspace)}

        return Scores(table, tally, frames)

    def update(self, parameters: Parameters, counts: Parameters, letters: str) -> Parameters:
        return {"emissionprob_": normalise_counts(counts["symbols"], parameters["emissionprob_"])}

    def draw(self, parameters: Parameters, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return draw_from_rows(parameters["emissionprob_"], states, rng)[:, None]


class Gaussian(Emissions):
    """One Gaussian for each state."""

    letters: ClassVar = {"means_": "m", "covars_": "c"}
    sized_by = "means_"

    @property
    def layout(self) -> tuple[int, ...]:
        """The leading axes of `means_` and `covars_`."""
        return (self.n_states,)

    def observations(self, values: Any, n_features: int | None) -> np.ndarray:
        frames = as_floats("X", values)
        if frames.ndim != 2 or not frames.size or n_features not in (None, frames.shape[1]):
            expected = f"(n_frames, {n_features or 'n_features'})"
            raise InputError(f"X has shape {frames.shape}, expected {expected} with at least one frame")
        _check_finite("X", frames)
        return frames

    def start(self, frames: np.ndarray, n_features: int | None, rng: np.random.Generator) -> Parameters:
        size = min(len(frames), _FRAMES_PER_CLUSTER * math.prod(self.layout))
        sample = frames[rng.choice(len(frames), size, replace=False)]
        centred = sample - sample.mean(axis=0)
        covariance = centred.T @ centred / size
        covariance += np.diag(self.min_covar + 1e-9 * covariance.diagonal())  # features may be collinear at any scale
        covariances = np.multiply.outer(np.ones(self.layout), covariance if self.full else covariance.diagonal())
        return {"means_": self._first_means(sample, rng), "covars_": covariances}

    def checked(self, parameters: Parameters, n_features: int) -> Parameters:
        shape, covariances = (*self.layout, n_features), parameters["covars_"]
        _check_finite("means_", check_shape("means_", parameters["means_"], shape))
        if not self.full and covariances.shape == (*shape, n_features):
            refuse_first("covars_", covariances, (covariances != 0) & ~np.eye(n_features, dtype=bool), "0 if diagonal")
            covariances = covariances.diagonal(axis1=-2, axis2=-1)
        check_shape("covars_", covariances, (*shape, n_features) if self.full else shape)
        refuse_first("covars_", covariances, ~np.isfinite(covariances), "a finite number")
        if self.full:
            lopsided = abs(covariances - covariances.mT) > 1e-6 * abs(covariances).max(axis=(-2, -1), keepdims=True)
            refuse_first("covars_", covariances, lopsided, "a symmetric matrix")
            self._gaussians(parameters).factors()
        else:
            refuse_first("covars_", covariances, covariances < np.finfo(np.float64).tiny, "a variance above 0")
        return parameters | {"covars_": covariances}

    def score(self, parameters: Parameters, frames: Frames, workspace: Workspace) -> Scores:
        gaussians = self._gaussians(parameters)
        scores = gaussians.log_densities(frames, workspace)
        return Scores(scores, lambda posteriors: {"moments": gaussians.moments(frames, posteriors)})

    def batch(self, frames: np.ndarray) -> Frames:
        return Frames(frames)

    def update(self, parameters: Parameters, counts: Parameters, letters: str) -> Parameters:
        new = self._gaussians(parameters).updated(counts["moments"], "m" in letters, self.covars_prior)
        return {"means_": new.means, "covars_": new.covariances}

    def draw(self, parameters: Parameters, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._gaussians(parameters).draw(states, rng)

    def _first_means(self, sample: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return kmeans(sample, self.layout[0], rng)[0]

    def _gaussians(self, parameters: Parameters) -> Gaussians:
        means, covariances, skipped = parameters["means_"], parameters["covars_"], len(self.layout)
        return Gaussians(means.reshape(-1, means.shape[-1]), covariances.reshape(-1, *covariances.shape[skipped:]))


class _Mixture(Gaussian):
    """Each state weighs `n_mix` Gaussians."""

    letters: ClassVar = {"means_": "m", "covars_": "c", "weights_": "w"}

    def start(self, frames: np.ndarray, n_features: int | None, rng: np.random.Generator) -> Parameters:
        return super().start(frames, n_features, rng) | {"weights_": self._first_weights(rng)}

    def checked(self, parameters: Parameters, n_features: int) -> Parameters:
        check_distributions("weights_", check_shape("weights_", parameters["weights_"], (self.n_states, self.n_mix)))
        return super().checked(parameters, n_features)

    def update(self, parameters: Parameters, counts: Parameters, letters: str) -> Parameters:
        # Covariances about the old means, then new means: each step raises the likelihood, and hmmlearn takes the same.
        new = self._gaussians(parameters).updated(counts["moments"], recentre=False)
        return {
            "means_": new.means.reshape(parameters["means_"].shape),
            "covars_": new.covariances.reshape(parameters["covars_"].shape),
            "weights_": normalise_counts(counts["weights"], parameters["weights_"]),
        }

    def _first_weights(self, rng: np.random.Generator) -> np.ndarray:
        return np.full((self.n_states, self.n_mix), 1 / self.n_mix)


class GaussianMixture(_Mixture):
    """Each state has Gaussians of its own (equation 3.1)."""

    @property
    def layout(self) -> tuple[int, ...]:
        return (self.n_states, self.n_mix)

    def score(self, parameters: Parameters, frames: Frames, workspace: Workspace) -> Scores:
        gaussians, scores = self._gaussians(parameters), workspace.take("scores", (len(frames), self.n_states))
        shares = gaussians.log_densities(frames, workspace, safe_log(parameters["weights_"]).ravel())
        softmax_rows(shares.reshape(-1, self.n_mix), scores.ravel())

        def tally(posteriors: np.ndarray) -> Parameters:
            shares.reshape(-1, self.n_mix)[...] *= posteriors.reshape(-1, 1)
            moments = gaussians.moments(frames, shares)
            return {"moments": moments, "weights": moments[:, 0].reshape(self.layout)}

        return Scores(scores, tally)

    def draw(self, parameters: Parameters, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return super().draw(parameters, states * self.n_mix + draw_from_rows(parameters["weights_"], states, rng), rng)

    def _first_means(self, sample: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        labels = kmeans(sample, self.n_states, rng)[1]
        clusters = (sample[labels == state] for state in range(self.n_states))
        return np.stack([kmeans(cluster if len(cluster) else sample, self.n_mix, rng)[0] for cluster in clusters])


class SemiContinuous(_Mixture):
    """All states share one codebook, so an emission is a dot product with the soft quantisation (equations 3.2-3.3)."""

    @property
    def layout(self) -> tuple[int, ...]:
        return (self.n_mix,)

    def score(self, parameters: Parameters, frames: Frames, workspace: Workspace) -> Scores:
        gaussians, weights, log_totals = self._gaussians(parameters), parameters["weights_"], np.empty(len(frames))
        quantised = gaussians.log_densities(frames, workspace)
        softmax_rows(quantised, log_totals)
        mixtures = quantised @ weights.T
        scores = safe_log(mixtures) + log_totals[:, None]

        # A state with next to no weight on the codewords near a frame is worked out in logarithms instead.
        far = np.nonzero(mixtures < _LEAST_EXACT_MIXTURE)
        far_shares = gaussians.log_densities(Frames(frames.rows[far[0]]), Workspace()) + safe_log(weights)[far[1]]
        far_scores = np.empty(len(far_shares))
        softmax_rows(far_shares, far_scores)
        scores[far], mixtures[far] = far_scores, np.inf

        def tally(posteriors: np.ndarray) -> Parameters:
            ratios, far_counts = posteriors / mixtures, far_shares * posteriors[far][:, None]
            by_state, by_frame = weights * (ratios.T @ quantised), quantised * (ratios @ weights)
            np.add.at(by_frame, far[0], far_counts)
            np.add.at(by_state, far[1], far_counts)
            return {"moments": gaussians.moments(frames, by_frame), "weights": by_state}

        return Scores(scores, tally)

    def draw(self, parameters: Parameters, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return super().draw(parameters, draw_from_rows(parameters["weights_"], states, rng), rng)

    def _first_weights(self, rng: np.random.Generator) -> np.ndarray:
        return rng.dirichlet(np.ones(self.n_mix), self.n_states)  # equal weights would keep all states alike


KINDS: dict[str, type[Emissions]] = {
    "categorical": Categorical,
    "gaussian": Gaussian,
    "gmm": GaussianMixture,
    "semicontinuous": SemiContinuous,
}


def _check_finite(name: str, values: np.ndarray) -> None:
    if not (values.min() > -_LARGEST_VALUE and values.max() < _LARGEST_VALUE):
        refuse_first(name, values, ~(abs(values) < _LARGEST_VALUE), f"a finite number within ±{_LARGEST_VALUE:g}")
