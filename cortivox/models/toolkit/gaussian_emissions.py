"""Emissions of real vectors: one Gaussian for each state, a mixture of its own, or a mixture over a shared codebook."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from cortivox.kernels.simd.softmax import softmax_rows
from cortivox.models.toolkit.baum_welch import normalise_counts
from cortivox.models.toolkit.checks import check_distributions, check_finite, check_shape
from cortivox.models.toolkit.covariances import Covariances, data_scale
from cortivox.models.toolkit.emissions import Counts, Parameters
from cortivox.models.toolkit.gaussians import UNSEEN_BELOW, Frames, Gaussians, Moments
from cortivox.models.toolkit.kmeans import kmeans, kmeans_in_any_units, sample_of, without_outliers
from cortivox.models.toolkit.markov_model import draw_from_rows
from cortivox.models.toolkit.settings import BuiltIn, most_probable, prior
from cortivox.models.toolkit.trellis import safe_log
from cortivox.models.toolkit.workspace import Workspace

_MIN_COVAR, _COVARS_PRIOR = 1e-3, 1e-2  # hmmlearn's defaults
_CHANCE_SHARE = 0.1
_WIDEST_START = 10  # times the variance within clusters; from a wider start, near clusters would merge
_LEAST_EXACT_MIXTURE = 1e-240  # a smaller one may owe something to codewords whose share was flushed to zero


class Gaussian(BuiltIn):
    """One Gaussian for each state."""

    names: tuple[str, ...] = ("means_", "covars_")
    reads: ClassVar[tuple[str, ...]] = ("means_prior", "means_weight", "covars_weight")
    recentres = True  # whether covariances are taken about the new means

    @property
    def layout(self) -> tuple[int, ...]:
        """The leading axes of `means_`."""
        return (self.settings.n_components,)

    def covariances(self, n_features: int) -> Covariances:
        """Return how `covars_` is stored."""
        return Covariances(self.settings.covariance_type, self.layout, n_features)

    def checked(self, parameters: Parameters) -> Parameters:
        form = self.covariances(self.width(parameters) or 1)
        check_finite("means_", check_shape("means_", parameters["means_"], (*self.layout, form.n_features)))
        parameters = parameters | {"covars_": form.checked(parameters["covars_"])}
        if form.are_matrices:
            self._gaussians(parameters).factors()
        return parameters

    def n_free_parameters(self, parameters: Parameters) -> int:
        return parameters["means_"].size + self.covariances(parameters["means_"].shape[-1]).n_free

    def batch(self, X: np.ndarray) -> Frames:
        return Frames(X, may_lack=self.settings.missing == "ignore")

    def score(self, parameters: Parameters, X: Frames) -> np.ndarray:
        return self._gaussians(parameters).log_densities(X, self.workspace)

    def count(self, parameters: Parameters, X: Frames, posteriors: np.ndarray) -> Counts:
        return self._gaussians(parameters).moments(X, posteriors)._asdict()

    def sample(self, parameters: Parameters, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._gaussians(parameters).draw(states, rng)

    def start(self, X: np.ndarray, n_states: int, rng: np.random.Generator) -> Parameters:
        """Start from clusters of a sample. Outliers get the last Gaussian to themselves, so as to spoil no other."""
        form, n_gaussians = self.covariances(X.shape[1]), math.prod(self.layout)
        sample, outliers = without_outliers(sample_of(X, n_gaussians, rng), X)
        sets_aside = len(outliers) > 0 and n_gaussians > 1
        first, residuals = self._first_clusters(sample, rng, sets_aside)
        each = np.multiply.outer(np.ones(n_gaussians), self._first_covariance(sample, residuals, form))
        if sets_aside:
            first["means_"].reshape(n_gaussians, -1)[-1], variances = outliers.mean(axis=0), outliers.var(axis=0)
            each[-1] += np.diag(variances) if form.are_matrices else variances
        return first | {"covars_": form.pooled(each) / (self.layout[-1] if form.type == "tied" else 1)}

    def update(self, parameters: Parameters, counts: Counts) -> Parameters:
        """Return the most probable parameters under conjugate priors. What the data never reach stays as it is."""
        moments, shape = Moments(*(counts[name] for name in Moments._fields)), parameters["means_"].shape
        form, old, means = (
            self.covariances(shape[-1]),
            parameters["covars_"],
            parameters["means_"].reshape(-1, shape[-1]),
        )
        (shares, floors), (_, sizes, shifts, squares) = data_scale(means, moments), moments
        weight = prior(self.settings, "means_weight", self.layout)
        if has_prior := not isinstance(weight, float) or weight > 0:
            weight = np.reshape(weight, (-1, 1))
            offsets = np.broadcast_to(prior(self.settings, "means_prior", shape, -math.inf), shape)
            offsets = offsets.reshape(means.shape) - means
            sizes, shifts = sizes + weight, shifts + weight * offsets
        steps = np.zeros(means.shape)
        if "m" in self.settings.params:
            np.divide(shifts, sizes, out=steps, where=sizes >= UNSEEN_BELOW)
        if self.recentres:
            squares = squares - _products(steps, 2 * moments.shifts - moments.sizes * steps, form)
        if has_prior:
            squares = squares + _products(weight * (steps - offsets), steps - offsets, form)
        frames = form.pooled(moments.sizes[..., None] if form.are_matrices else moments.sizes)
        extra_squares, extra_frames = self._covariance_prior(form, shares)
        total = np.where(frames + extra_frames > 0, frames + extra_frames, frames)
        new = np.divide(form.pooled(squares) + extra_squares, total, out=old.copy(), where=frames >= UNSEEN_BELOW)
        return {"means_": (means + steps).reshape(shape), "covars_": form.floored(new, old, floors)}

    def _covariance_prior(self, form: Covariances, shares: np.ndarray) -> tuple[Any, Any]:
        """Return what the prior adds to the sums of squares, and to their frames. `shares` shrinks the default."""
        squares = self._prior("covars_prior", form.shape, None, least=-math.inf if form.are_matrices else 0)
        if squares is None and form.are_matrices:
            squares = _COVARS_PRIOR * np.sqrt(np.outer(shares, shares))
        elif squares is None:
            squares = _COVARS_PRIOR * (shares.sum() / len(shares) if form.type == "spherical" else shares)
        return squares, np.maximum(
            self._covariance_weight(form, 1.0) - (form.n_features if form.are_matrices else 1), 0
        )

    def _covariance_weight(self, form: Covariances, default: float) -> Any:
        if not form.are_matrices:
            return self._prior("covars_weight", form.shape, default, least=0)
        return np.expand_dims(self._prior("covars_weight", form.shape[:-2], default), (-2, -1))

    def _prior(self, name: str, shape: tuple[int, ...], default: float | None, least: float = -math.inf) -> Any:
        return default if getattr(self.settings, name) is None else prior(self.settings, name, shape, least)

    def _first_covariance(self, sample: np.ndarray, residuals: np.ndarray, form: Covariances) -> np.ndarray:
        centre = sample.mean(axis=0)
        is_tight = sample.var(axis=0) > _WIDEST_START * residuals.var(axis=0)
        deviations = np.where(is_tight, math.sqrt(_WIDEST_START) * residuals, sample - centre)
        variances, added = np.square(deviations).mean(axis=0), self.settings.min_covar
        if added is None:
            middle, sizes = np.where(is_tight, np.median(sample, axis=0), centre)[None], np.full((1, len(centre)), 2.0)
            added = _MIN_COVAR * data_scale(middle, Moments(sizes[:, 0], sizes, 0 * sizes, sizes * variances))[0]
        variances = variances * (1 + 1e-9) + added  # features may be collinear
        if not form.are_matrices:
            return variances
        covariance = deviations.T @ deviations / len(sample)
        np.fill_diagonal(covariance, variances)
        return covariance

    def _first_clusters(
        self, sample: np.ndarray, rng: np.random.Generator, sets_aside: bool
    ) -> tuple[Parameters, np.ndarray]:
        """Return the first means, with the weights of a mixture, and each frame less the mean of its cluster."""
        centres, labels = kmeans_in_any_units(sample, self.layout[0] - sets_aside, rng)
        return {"means_": np.resize(centres, (*self.layout, sample.shape[1]))}, sample - centres[labels]

    def _gaussians(self, parameters: Parameters) -> Gaussians:
        means = parameters["means_"].reshape(-1, parameters["means_"].shape[-1])
        return Gaussians(means, self.covariances(means.shape[1]).for_each(parameters["covars_"]))


class _Mixture(Gaussian):
    """Each state weighs `n_mix` Gaussians."""

    names = ("means_", "covars_", "weights_")
    reads = (*Gaussian.reads, "n_mix", "weights_prior")
    recentres = False  # each of the two steps still raises the likelihood, and hmmlearn takes the same

    def checked(self, parameters: Parameters) -> Parameters:
        shape = (self.settings.n_components, self.settings.n_mix)
        check_distributions("weights_", check_shape("weights_", parameters["weights_"], shape))
        return super().checked(parameters)

    def n_free_parameters(self, parameters: Parameters) -> int:
        return super().n_free_parameters(parameters) + parameters["weights_"].size - len(parameters["weights_"])

    def update(self, parameters: Parameters, counts: Counts) -> Parameters:
        weights = most_probable(self.settings, "weights_prior", counts["weights"], parameters["weights_"])
        return super().update(parameters, counts) | {"weights_": weights}

    def _covariance_prior(self, form: Covariances, shares: np.ndarray) -> tuple[Any, Any]:
        """The priors are those of hmmlearn's mixtures: inverse Wishart for matrices, and inverse gamma otherwise."""
        size, n_mix = form.n_features, self.settings.n_mix
        if form.are_matrices:
            neutral = -(size + 1.0 + (n_mix if form.type == "tied" else 1))
            return self._prior("covars_prior", form.shape, 0.0), self._covariance_weight(form, neutral) - neutral
        n_sharing, default = (size, -(n_mix + 2) / 2) if form.type == "spherical" else (1, -1.5)
        shape, scale = self._prior("covars_prior", form.shape, default), self._covariance_weight(form, 0.0)
        return 2 * scale / n_sharing, 1 + 2 * (shape + 1) / n_sharing


class GaussianMixture(_Mixture):
    """Each state has Gaussians of its own (equation 3.1)."""

    @property
    def layout(self) -> tuple[int, ...]:
        return (self.settings.n_components, self.settings.n_mix)

    def score(self, parameters: Parameters, X: Frames) -> np.ndarray:
        log_weights, scores = safe_log(parameters["weights_"]), self.workspace.take("scores", (len(X), self.layout[0]))
        self._shares = self._gaussians(parameters).log_densities(X, self.workspace, log_weights.ravel())
        softmax_rows(self._shares.reshape(-1, self.layout[1]), scores.ravel())
        return scores

    def count(self, parameters: Parameters, X: Frames, posteriors: np.ndarray) -> Counts:
        self._shares.reshape(-1, self.layout[1])[...] *= posteriors.reshape(-1, 1)
        counts = super().count(parameters, X, self._shares)
        return counts | {"weights": counts["frames"].reshape(self.layout)}

    def sample(self, parameters: Parameters, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        chosen = states * self.layout[1] + draw_from_rows(parameters["weights_"], states, rng)
        return super().sample(parameters, chosen, rng)

    def _first_clusters(
        self, sample: np.ndarray, rng: np.random.Generator, sets_aside: bool
    ) -> tuple[Parameters, np.ndarray]:
        n_states, n_mix = self.layout
        centres, labels = kmeans_in_any_units(sample, n_states - (sets_aside and n_mix == 1), rng)
        clusters = (sample[labels == state] for state in range(n_states))
        means = np.stack([kmeans(cluster if len(cluster) else sample, n_mix, rng)[0] for cluster in clusters])
        return {"means_": means, "weights_": np.full(self.layout, 1 / n_mix)}, sample - centres[labels]


class SemiContinuous(_Mixture):
    """All states share one codebook, so an emission is a dot product with the soft quantisation (equations 3.2-3.3)."""

    @property
    def layout(self) -> tuple[int, ...]:
        return (self.settings.n_mix,)

    def score(self, parameters: Parameters, X: Frames) -> np.ndarray:
        gaussians, weights, log_totals = self._gaussians(parameters), parameters["weights_"], np.empty(len(X))
        self._quantised = gaussians.log_densities(X, self.workspace)
        softmax_rows(self._quantised, log_totals)
        self._mixtures = self._quantised @ weights.T
        scores = safe_log(self._mixtures) + log_totals[:, None]

        # A state with next to no weight on the codewords near a frame is worked out in logarithms instead.
        self._far = self._mixtures < _LEAST_EXACT_MIXTURE
        self._mixtures[self._far] = np.inf  # leaves them out of the ratios of `count`
        for state, rows, _, log_mixtures in _exact_mixtures(gaussians, weights, X, self._far):
            scores[rows, state] = log_mixtures
        return scores

    def count(self, parameters: Parameters, X: Frames, posteriors: np.ndarray) -> Counts:
        gaussians, weights, ratios = self._gaussians(parameters), parameters["weights_"], posteriors / self._mixtures
        by_state, by_frame = weights * (ratios.T @ self._quantised), self._quantised * (ratios @ weights)
        for state, rows, shares, _ in _exact_mixtures(gaussians, weights, X, self._far & (posteriors > 0)):
            shares *= posteriors[rows, state, None]
            by_frame[rows] += shares
            by_state[state] += shares.sum(axis=0)
        return super().count(parameters, X, by_frame) | {"weights": by_state}

    def sample(self, parameters: Parameters, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return super().sample(parameters, draw_from_rows(parameters["weights_"], states, rng), rng)

    def _first_clusters(
        self, sample: np.ndarray, rng: np.random.Generator, sets_aside: bool
    ) -> tuple[Parameters, np.ndarray]:
        """Each state starts mostly on the codewords of its own cluster; chance keeps any two from being alike."""
        n_states, n_mix = self.settings.n_components, self.settings.n_mix
        means, codewords = kmeans_in_any_units(sample, n_mix - sets_aside, rng)
        centres, states = kmeans_in_any_units(sample, n_states, rng)
        counts = np.bincount(states * n_mix + codewords, minlength=n_states * n_mix)
        chance = rng.dirichlet(np.ones(n_mix), n_states)
        own = normalise_counts(counts.reshape(chance.shape).astype(float), chance)
        weights = (1 - _CHANCE_SHARE) * own + _CHANCE_SHARE * chance
        return {"means_": np.resize(means, (n_mix, sample.shape[1])), "weights_": weights}, sample - centres[states]


def _products(left: np.ndarray, right: np.ndarray, form: Covariances) -> np.ndarray:
    """Return the symmetric outer products of two sets of vectors (K, D), or only their diagonals."""
    if not form.are_matrices:
        return left * right
    outer = left[:, :, None] * right[:, None]
    return (outer + outer.mT) / 2


def _exact_mixtures(
    codebook: Gaussians, weights: np.ndarray, frames: Frames, wanted: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
    """Yield each state, its n frames marked in `wanted` (T, N), their codewords' shares (n, M) and log-emissions (n,).

    Taking one state at a time keeps the memory at T x M.
    """
    workspace = Workspace()
    for state in np.flatnonzero(wanted.any(axis=0)).tolist():
        rows = np.flatnonzero(wanted[:, state])
        part = Frames(frames.rows[rows], may_lack=bool(frames.gaps))
        shares, log_mixtures = codebook.log_densities(part, workspace, safe_log(weights[state])), np.empty(len(rows))
        softmax_rows(shares, log_mixtures)
        yield state, rows, shares, log_mixtures
