"""The hidden Markov model, with the names and conventions of hmmlearn and scikit-learn."""

import logging
import math
from collections.abc import Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cortivox.errors import InputError, ModelError
from cortivox.files import PathLike
from cortivox.models.toolkit.baum_welch import Training
from cortivox.models.toolkit.checks import check_choice
from cortivox.models.toolkit.discrete_emissions import Bernoulli, Categorical, Multinomial, Poisson
from cortivox.models.toolkit.emissions import Emissions, Parameters, score_frames
from cortivox.models.toolkit.gaussian_emissions import Gaussian, GaussianMixture, SemiContinuous
from cortivox.models.toolkit.hmm_training import batches_of
from cortivox.models.toolkit.inference import forward, forward_backward, viterbi
from cortivox.models.toolkit.markov_model import (
    CHAIN,
    Deferred,
    MarkovModel,
    Parameter,
    Seed,
    checked_chain,
    report_unseen,
    required,
)
from cortivox.models.toolkit.restarts import Restarts
from cortivox.models.toolkit.sequences import Columns, check_columns, join_sequences
from cortivox.models.toolkit.settings import CHOICES, Algorithm, BuiltIn, Settings, check_settings
from cortivox.models.toolkit.trellis import sequence_bounds

_log = logging.getLogger(__name__)
_KINDS: dict[str, type[BuiltIn]] = {
    "gaussian": Gaussian,
    "gmm": GaussianMixture,
    "semicontinuous": SemiContinuous,
    "categorical": Categorical,
    "multinomial": Multinomial,
    "bernoulli": Bernoulli,
    "poisson": Poisson,
}
_OWN_KIND = "custom"  # what a file says in place of a user's object

Data = ArrayLike | Sequence[ArrayLike]
Floats = NDArray[np.float64]
States = NDArray[np.int64]


class HMM(Settings, MarkovModel):
    """A hidden Markov model of N = `n_components` states, trained by Baum-Welch.

    Data `X` are T frames: an array or data frame (T, D) of D features, or (T,) or (T, 1) symbols. Several sequences
    come as a list of those, or end to end with their `lengths`; results always lie end to end. Logarithms are natural.
    The model is that of Rabiner 1989, Proceedings of the IEEE 77(2), and the names are those of hmmlearn. It works in
    float64 with dense transitions. Setting a name that it does not know, or a prior that its emissions lack, is an
    error.

    Parameters
    ----------
    emission
        What a state emits, or an instance of your own `Emissions`. With M = `n_mix`, its parameters are:

        - "gaussian": `means_` (N, D) and `covars_`, which reads as (N, D, D) after `fit`
        - "gmm": `weights_` (N, M), `means_` (N, M, D) and `covars_`
        - "semicontinuous": `weights_` (N, M) over one codebook, `means_` (M, D) and `covars_`
        - "categorical": `emissionprob_` (N, `n_features` symbols); set that if the data lack the highest symbol
        - "multinomial": `emissionprob_` (N, D), for rows of counts that each sum to `n_trials`, if that is given
        - "bernoulli": `emissionprob_` (N, D), the probability of a 1 in each column
        - "poisson": `lambdas_` (N, D), the mean count in each column
    covariance_type
        A Gaussian has D variances ("diag"), one ("spherical"), a matrix ("full"), or a share in one ("tied").
        In that order, `covars_` has the shapes:

        - "gaussian": (N, D), (N,), (N, D, D) and (D, D); it may always be set as (N, D, D) too
        - "gmm": (N, M, D), (N, M), (N, M, D, D) and (N, D, D)
        - "semicontinuous": (M, D), (M,), (M, D, D) and (D, D)
    missing
        With "ignore", NaN, a mask or pandas's NA marks a value that was not observed, and it is integrated out. Only a
        multinomial frame is left out whole. With full or tied covariances, many patterns of gaps are slow.
    algorithm
        `predict` gives the best path ("viterbi"), or each frame's most probable state ("map").
    n_iter, tol
        Training stops after this many iterations, or when one gains less log-likelihood. `verbose` prints each.
    n_init
        Train this many times, on threads, and keep the model with the highest likelihood.
    params, init_params
        The first letters of the parameters that `fit` trains, and of those that it starts afresh even if set.
    random_state
        A seed or a NumPy generator. A seed makes `fit` and `sample` repeatable, on any number of cores.
    startprob_prior, transmat_prior, emissionprob_prior, weights_prior
        Dirichlet priors, as numbers or arrays: one less than this is added to the counts.
    means_prior, means_weight
        A mean, and the frames that it is worth.
    lambdas_prior, lambdas_weight
        Events and frames, weighed against all the data's frames.
    covars_prior, covars_weight
        For "gaussian", the first is added to the sums of squares, and the second, less 1 (or D for matrices), to the
        frames; 0 gives maximum likelihood. For mixtures, the scale and degrees of freedom of an inverse Wishart, or
        without matrices the shape and scale of an inverse gamma. None stands for hmmlearn's defaults, which are 0.01
        and 1 for "gaussian".
    min_covar
        Added to the first variances; None stands for 0.001. This default and that of `covars_prior` shrink for a
        feature whose variance is under 0.1, or under 0.0001 within a state. A number that you give is used as it is.

    Attributes
    ----------
    startprob_, transmat_
        The probability (N,) of starting in each state, and (N, N) of moving from a row's state to a column's.
    monitor_, unseen_states_
        How training went, and the states that the data never reached, which keep their values. `monitor_.history` has
        the log-likelihood before each update. `monitor_.stop_reason` is "converged", "iteration limit" or "likelihood
        fell", which only a prior can cause.
    feature_names_in_
        The columns of the data frame that `fit` was given. Later data frames must have the same.

    Examples
    --------
    >>> X = np.array([[0.1], [-0.2], [0.0], [9.8], [10.1], [10.3]])
    >>> model = HMM(2, random_state=0).fit(X)
    >>> model.means_[model.predict(X), 0].round().astype(int).tolist()
    [0, 0, 0, 10, 10, 10]
    >>> model.predict_proba(X).shape, model.score(X) > model.score(X + 1)
    ((6, 2), True)
    >>> [array.shape for array in model.sample(4)]
    [(4, 1), (4,)]
    """

    means_ = Parameter()
    covars_ = Parameter()
    weights_ = Parameter()
    emissionprob_ = Parameter()
    lambdas_ = Parameter()
    monitor_: Training
    feature_names_in_: NDArray[np.object_]

    _kind = "hmm"

    def fit(self, X: Data, lengths: ArrayLike | None = None) -> Self:
        """Estimate the parameters by Baum-Welch, and return the model. Starts and moves that are zero stay zero.

        Means start from k-means. If training finds no lasting states, each kept with probability 0.9, it runs once more
        from clusters of whole windows of frames and keeps the better model; given transitions or emissions switch that
        off. Variances stay above 1e-8 of the data's own. A sequence that no path fits raises `InputError`.

        To match hmmlearn, mixtures take their covariances about the means from before the update, and spherical ones
        divide by M / D - 1 frames too few. Memory is a few arrays of T x N numbers, where T is about the longest
        sequence; "gmm" adds one of T x N x M, and "semicontinuous" a few of T x M.

        >>> calls = [[[1], [0], [2], [21], [19]], [[20], [np.nan], [1]]]  # two sequences, one with a gap
        >>> model = HMM(2, emission="poisson", missing="ignore", n_init=4, random_state=0).fit(calls)
        >>> np.sort(model.lambdas_[:, 0]).round(1).tolist()
        [1.0, 20.0]
        """
        emissions = self.emission_family()
        given = self._kept_parameters((*CHAIN, *emissions.names))
        known = self._columns() if given.keys() - set(CHAIN) else None
        frames, lengths, columns = self._observations(emissions, given, X, lengths, known)
        batches = batches_of(self, emissions, frames, sequence_bounds(lengths, len(frames)))
        best = Restarts(self, self.emission_family, given, frames, batches).best(self._generator)
        self.adopt_parameters(best.parameters)
        self.monitor_, self.unseen_states_ = best.training, report_unseen(best.visits)
        self._name_columns(columns or known)
        return self

    def score(self, X: Data, lengths: ArrayLike | None = None) -> float:
        """Return the log-likelihood of `X`, summed over all paths; -inf if no path can produce it."""
        *trellis, lengths = self._trellis(X, lengths)
        return forward(*trellis, lengths=lengths).log_likelihood

    def score_samples(self, X: Data, lengths: ArrayLike | None = None) -> tuple[float, Floats]:
        """Return the log-likelihood and each frame's state posteriors (T, N), which are zero if there is no path."""
        *trellis, lengths = self._trellis(X, lengths)
        result = forward_backward(*trellis, lengths=lengths)
        return result.log_likelihood, result.posteriors

    def predict_proba(self, X: Data, lengths: ArrayLike | None = None) -> Floats:
        """Return the probability (T, N) of each state at each frame, given the whole sequence."""
        return self.score_samples(X, lengths)[1]

    def decode(
        self, X: Data, lengths: ArrayLike | None = None, algorithm: Algorithm | None = None
    ) -> tuple[float, States]:
        """Return the log-probability of the best path and its states (T,); -inf and -1 if there is none.

        With the algorithm "map", the number is how many of the states are expected to be right, as in hmmlearn.
        """
        if check_choice("algorithm", algorithm or self.algorithm, CHOICES["algorithm"]) == "map":
            posteriors = self.predict_proba(X, lengths)
            peaks = posteriors.max(axis=1)
            return float(peaks.sum()), np.where(peaks > 0, posteriors.argmax(axis=1), -1)
        *trellis, lengths = self._trellis(X, lengths)
        result = viterbi(*trellis, lengths=lengths)
        return result.log_probability, result.path

    def predict(self, X: Data, lengths: ArrayLike | None = None) -> States:
        """Return the states (T,) that `decode` finds."""
        return self.decode(X, lengths)[1]

    def log_emissions(self, X: Data) -> Floats:
        """Return each frame's log-likelihood in each state (T, N), as `forward` and its relatives take it."""
        return self._trellis(X, None)[2]

    def sample(
        self, n_samples: int = 1, random_state: Seed = None, currstate: int | None = None
    ) -> tuple[NDArray[Any], States]:
        """Return observations (n_samples, D) and their states (n_samples,), starting in `currstate` if given."""
        parameters, rng = self.checked_parameters(), self._generator(random_state)
        states = self._walk(parameters, n_samples, rng, currstate)
        return self.emission_family().sample(parameters, states, rng), states

    def aic(self, X: Data, lengths: ArrayLike | None = None) -> float:
        """Return Akaike's information criterion, 2 k - 2 log-likelihood for k free parameters; lower is better."""
        return 2 * self._n_free_parameters() - 2 * self.score(X, lengths)

    def bic(self, X: Data, lengths: ArrayLike | None = None) -> float:
        """Return the Bayesian information criterion, k log T - 2 log-likelihood; lower is better."""
        *trellis, lengths = self._trellis(X, lengths)
        log_likelihood = forward(*trellis, lengths=lengths).log_likelihood
        return self._n_free_parameters() * math.log(len(trellis[2])) - 2 * log_likelihood

    def emission_family(self) -> Emissions:
        """Check the settings, which may have changed since the last call, and return the emissions that they name."""
        if isinstance(self.emission, Emissions):
            emissions = copy(self.emission)
            reserved = (*CHAIN, "monitor_", "unseen_states_", "feature_names_in_")
            if not all(name[-1:] == "_" and name[0].islower() and name not in reserved for name in emissions.names):
                raise InputError(f"the emissions' names are {emissions.names!r}, expected a tuple such as ('rates_',)")
        else:
            emissions = _KINDS[check_choice("emission", self.emission, tuple(_KINDS), ", or an Emissions object")](self)
        check_settings(self, emissions)
        return emissions

    def adopt_parameters(self, parameters: Parameters) -> None:
        """Take over parameters in the form that `checked_parameters` gives."""
        super().adopt_parameters(parameters)
        if self.emission == "gaussian" and self.covariance_type != "full":
            form = Gaussian(self).covariances(parameters["means_"].shape[-1])
            vars(self)["covars_"] = Deferred(parameters["covars_"].copy(), form)

    def _has(self, name: str) -> bool:
        own = getattr(self.emission, "names", ())
        return name in ("monitor_", "feature_names_in_", *own) or super()._has(name)

    def _parameter(self, parameters: dict[str, Any], name: str) -> np.ndarray:
        if isinstance(deferred := parameters.get(name), Deferred) and deferred.form.type == self.covariance_type:
            return deferred.stored
        return required(parameters, name)

    def _kept_parameters(self, names: tuple[str, ...]) -> Parameters:
        """Return those of these parameters that are set and that `fit` is not to start afresh."""
        kept = {}
        for name in filter(vars(self).__contains__, names):
            if name[0] not in self.init_params:
                kept[name] = self._parameter(vars(self), name)
            elif not hasattr(self, "monitor_"):
                _log.warning("%s is set but will be overwritten, because init_params contains %r", name, name[0])
        return kept

    def _checked(self, parameters: dict[str, Any]) -> Parameters:
        return self._checked_for(self.emission_family(), parameters)

    def _checked_for(self, emissions: Emissions, parameters: dict[str, Any]) -> Parameters:
        chain = checked_chain(parameters, self.n_components)
        return chain | emissions.checked({name: self._parameter(parameters, name) for name in emissions.names})

    def _observations(
        self, emissions: Emissions, parameters: Parameters, X: Data, lengths: ArrayLike | None, known: Columns | None
    ) -> tuple[np.ndarray, ArrayLike | None, Columns | None]:
        gaps = self.missing == "ignore"
        values, lengths, columns = join_sequences(X, lengths, isinstance(emissions, Categorical), gaps)
        check_columns("X", columns, known)
        return emissions.observations(values, parameters, gaps), lengths, columns

    def _trellis(self, X: Data, lengths: ArrayLike | None) -> tuple[Any, ...]:
        """Return the first three arguments of `forward`, and the lengths."""
        emissions = self.emission_family()
        parameters = self._checked_for(emissions, vars(self))
        frames, lengths, _ = self._observations(emissions, parameters, X, lengths, self._columns())
        scores = score_frames(emissions, parameters, emissions.batch(frames), (len(frames), self.n_components))
        return parameters["startprob_"], parameters["transmat_"], scores, lengths

    def _n_free_parameters(self) -> int:
        return self.emission_family().n_free_parameters(self.checked_parameters()) + self.n_components**2 - 1

    def _columns(self) -> Columns | None:
        return tuple(self.feature_names_in_) if "feature_names_in_" in vars(self) else None

    def _name_columns(self, columns: Columns | None) -> None:
        vars(self).pop("feature_names_in_", None)
        if columns is not None:
            self.feature_names_in_ = np.array(columns, object)

    def _saved_settings(self) -> dict[str, Any]:
        settings = self.get_params() | ({"emission": _OWN_KIND} if isinstance(self.emission, Emissions) else {})
        return settings | {"feature_names_in_": self._columns()}

    def _restore(self, settings: dict[str, Any], path: PathLike) -> None:
        if settings.get("emission") == _OWN_KIND:
            raise ModelError(f"{path}: holds emissions of your own: pass their object, as load(path, emission=...)")
        if "n_init" not in settings and settings.get("emission") in ("gmm", "semicontinuous"):
            settings["covars_prior"] = None  # when this file was saved, mixtures ignored it
        columns = settings.pop("feature_names_in_", None)
        if columns is not None and not (isinstance(columns, list) and all(isinstance(name, str) for name in columns)):
            raise InputError(f"feature_names_in_ is {columns!r:.60}, expected a list of names")
        self.set_params(**settings)._name_columns(tuple(columns) if columns else None)
