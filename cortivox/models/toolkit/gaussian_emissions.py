"""Emissions of real vectors: one Gaussian for each state, a mixture of its own, or a mixture over a shared codebook."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from cortivox.errors import InputError
from cortivox.kernels.simd.softmax import softmax_rows
from cortivox.models.toolkit.baum_welch import normalise_counts
from cortivox.models.toolkit.checks import as_floats, check_distributions, check_shape, refuse_first
from cortivox.models.toolkit.emissions import Emissions, Parameters, Scores, draw_from_rows
from cortivox.models.toolkit.gaussians import Frames, Gaussians, small_scales
from cortivox.models.toolkit.kmeans import kmeans, kmeans_in_any_units
from cortivox.models.toolkit.trellis import safe_log
from cortivox.models.toolkit.workspace import Workspace

_MIN_COVAR, _COVARS_PRIOR = 1e-3, 1e-2  # hmmlearn's defaults
_LARGEST_VALUE = 1e100  # beyond this, sums of squares overflow
_CHANCE_SHARE = 0.1
_FRAMES_PER_CLUSTER = 500  # k-means needs no more than a sample
_LEAST_EXACT_MIXTURE = 1e-240  # a smaller one may owe something to codewords whose share was flushed to zero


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
            hint = "; for a single feature, use X.reshape(-1, 1)" if frames.ndim == 1 and frames.size else ""
            raise InputError(f"X has shape {frames.shape}, expected {expected} with at least one frame{hint}")
        _check_finite("X", frames)
        return frames

    def start(self, frames: np.ndarray, n_features: int | None, rng: np.random.Generator) -> Parameters:
        size = min(len(frames), _FRAMES_PER_CLUSTER * math.prod(self.layout))
        sample = frames[rng.choice(len(frames), size, replace=False)]
        covariances = np.multiply.outer(np.ones(self.layout), self._first_covariance(sample))
        return self._first_clusters(sample, rng) | {"covars_": covariances}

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
        old, moments = self._gaussians(parameters), counts["moments"]
        prior = old.scaled_prior(moments, _COVARS_PRIOR) if self.covars_prior is None else self.covars_prior
        new = old.updated(moments, "m" in letters, prior)
        return {"means_": new.means, "covars_": new.covariances}

    def draw(self, parameters: Parameters, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._gaussians(parameters).draw(states, rng)

    def _first_covariance(self, sample: np.ndarray) -> np.ndarray:
        variances = sample.var(axis=0)
        added = _MIN_COVAR * small_scales(sample.mean(axis=0), variances) if self.min_covar is None else self.min_covar
        variances = variances * (1 + 1e-9) + added  # features may be collinear at any scale
        if not self.full:
            return variances
        centred = sample - sample.mean(axis=0)
        covariance = centred.T @ centred / len(sample)
        np.fill_diagonal(covariance, variances)
        return covariance

    def _first_clusters(self, sample: np.ndarray, rng: np.random.Generator) -> Parameters:
        """Return the first means, and the weights of a mixture."""
        return {"means_": kmeans_in_any_units(sample, self.n_states, rng)[0]}

    def _gaussians(self, parameters: Parameters) -> Gaussians:
        means, covariances, skipped = parameters["means_"], parameters["covars_"], len(self.layout)
        return Gaussians(means.reshape(-1, means.shape[-1]), covariances.reshape(-1, *covariances.shape[skipped:]))


class _Mixture(Gaussian):
    """Each state weighs `n_mix` Gaussians."""

    letters: ClassVar = {"means_": "m", "covars_": "c", "weights_": "w"}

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

    def _first_clusters(self, sample: np.ndarray, rng: np.random.Generator) -> Parameters:
        labels = kmeans_in_any_units(sample, self.n_states, rng)[1]
        clusters = (sample[labels == state] for state in range(self.n_states))
        means = np.stack([kmeans(cluster if len(cluster) else sample, self.n_mix, rng)[0] for cluster in clusters])
        return {"means_": means, "weights_": np.full(self.layout, 1 / self.n_mix)}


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
        far = mixtures < _LEAST_EXACT_MIXTURE
        mixtures[far] = np.inf  # leaves them out of the ratios below
        for state, rows, _, log_mixtures in _exact_mixtures(gaussians, weights, frames, far):
            scores[rows, state] = log_mixtures

        def tally(posteriors: np.ndarray) -> Parameters:
            ratios = posteriors / mixtures
            by_state, by_frame = weights * (ratios.T @ quantised), quantised * (ratios @ weights)
            for state, rows, shares, _ in _exact_mixtures(gaussians, weights, frames, far & (posteriors > 0)):
                shares *= posteriors[rows, state, None]
                by_frame[rows] += shares
                by_state[state] += shares.sum(axis=0)
            return {"moments": gaussians.moments(frames, by_frame), "weights": by_state}

        return Scores(scores, tally)

    def draw(self, parameters: Parameters, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return super().draw(parameters, draw_from_rows(parameters["weights_"], states, rng), rng)

    def _first_clusters(self, sample: np.ndarray, rng: np.random.Generator) -> Parameters:
        """Each state starts mostly on the codewords of its own cluster; chance keeps any two from being alike."""
        means, codewords = kmeans_in_any_units(sample, self.n_mix, rng)
        states = kmeans_in_any_units(sample, self.n_states, rng)[1]
        counts = np.bincount(states * self.n_mix + codewords, minlength=self.n_states * self.n_mix)
        chance = rng.dirichlet(np.ones(self.n_mix), self.n_states)
        own = normalise_counts(counts.reshape(chance.shape).astype(float), chance)
        return {"means_": means, "weights_": (1 - _CHANCE_SHARE) * own + _CHANCE_SHARE * chance}


def _exact_mixtures(
    codebook: Gaussians, weights: np.ndarray, frames: Frames, wanted: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
    """Yield each state, its n frames marked in `wanted` (T, N), their codewords' shares (n, M) and log-emissions (n,).

    Taking one state at a time keeps the memory at T x M.
    """
    workspace = Workspace()
    for state in np.flatnonzero(wanted.any(axis=0)).tolist():
        rows = np.flatnonzero(wanted[:, state])
        shares = codebook.log_densities(Frames(frames.rows[rows]), workspace, safe_log(weights[state]))
        log_mixtures = np.empty(len(rows))
        softmax_rows(shares, log_mixtures)
        yield state, rows, shares, log_mixtures


def _check_finite(name: str, values: np.ndarray) -> None:
    if not (values.min() > -_LARGEST_VALUE and values.max() < _LARGEST_VALUE):
        refuse_first(name, values, ~(abs(values) < _LARGEST_VALUE), f"a finite number within ±{_LARGEST_VALUE:g}")
