"""The hidden Markov model, with the names and conventions of hmmlearn and scikit-learn."""

import logging
import math
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from cortivox.errors import InputError
from cortivox.models.toolkit.baum_welch import baum_welch
from cortivox.models.toolkit.checks import check_count
from cortivox.models.toolkit.emissions import Categorical, Emissions, Parameters
from cortivox.models.toolkit.gaussian_emissions import Gaussian, GaussianMixture, SemiContinuous
from cortivox.models.toolkit.hmm_training import CHAIN_LETTERS, TrainingSteps
from cortivox.models.toolkit.inference import forward, forward_backward, viterbi
from cortivox.models.toolkit.markov_model import (
    MarkovModel,
    Seed,
    check_fitted_states,
    checked_chain,
    report_unseen,
    required,
)
from cortivox.models.toolkit.trellis import sequence_bounds
from cortivox.models.toolkit.workspace import Workspace

_log = logging.getLogger(__name__)
_ALL_LETTERS = "stemcw"
_KINDS: dict[str, type[Emissions]] = {
    "categorical": Categorical,
    "gaussian": Gaussian,
    "gmm": GaussianMixture,
    "semicontinuous": SemiContinuous,
}


class _Diagonals(NamedTuple):
    """Variances that stand for matrices until someone reads `covars_`, since those take D times the memory."""

    variances: np.ndarray  # (N, D)

    def toarray(self) -> np.ndarray:
        return self.variances[:, None] * np.eye(self.variances.shape[1])


@dataclass(eq=False)
class HMM(MarkovModel):
    """A hidden Markov model of N = `n_components` states.

    `X` is (T, D) for D features, or (T, 1) or (T,) symbols; `lengths` splits it into sequences. The parameters are
    `startprob_` (N,), `transmat_` (N, N) and, with M = `n_mix`, according to `emission`:

    - "categorical": `emissionprob_` (N, `n_features` symbols)
    - "gaussian": `means_` (N, D) and `covars_` (N, D, D), which may be set as (N, D) if diagonal
    - "gmm": `weights_` (N, M), `means_` (N, M, D) and `covars_` (N, M, D), with one more axis if full
    - "semicontinuous": `weights_` (N, M) over one codebook, `means_` (M, D) and `covars_` (M, D), likewise

    `fit` starts the parameters that are unset or whose first letters are in `init_params`, and trains those in `params`
    for `n_iter` iterations or until one gains less than `tol`. It leaves the history in `monitor_`, and in
    `unseen_states_` the states that the data never reached. `min_covar` is added to the first variances, and
    `covars_prior` to the sums of squares of "gaussian" emissions. They default to hmmlearn's 0.001 and 0.01, and to
    less for a feature on a small scale.

    >>> X = np.array([[0.1], [-0.2], [0.0], [9.8], [10.1], [10.3]])
    >>> model = HMM(2, random_state=0).fit(X)
    >>> model.means_[model.predict(X), 0].round().astype(int).tolist()
    [0, 0, 0, 10, 10, 10]
    >>> model.predict_proba(X).shape, model.score(X) > model.score(X + 1)
    ((6, 2), True)
    >>> [array.shape for array in model.sample(4)]
    [(4, 1), (4,)]
    """

    n_components: int = 1
    _: KW_ONLY
    emission: str = "gaussian"
    covariance_type: str = "diag"
    n_mix: int = 1
    n_features: int | None = None
    n_iter: int = 10
    tol: float = 1e-2
    params: str = _ALL_LETTERS
    init_params: str = _ALL_LETTERS
    min_covar: float | None = None
    covars_prior: float | None = None
    random_state: Seed = None

    _kind = "hmm"

    @property
    def covars_(self) -> np.ndarray:
        """The covariances. Trained diagonal ones of "gaussian" emissions read as matrices, as hmmlearn's do."""
        if "covars_" not in vars(self):
            raise AttributeError("the model has no covars_: call fit, or set it")
        if isinstance(stored := vars(self)["covars_"], _Diagonals):
            vars(self)["covars_"] = stored.toarray()  # kept, so that it can be changed in place
        return vars(self)["covars_"]

    @covars_.setter
    def covars_(self, covariances: ArrayLike) -> None:
        vars(self)["covars_"] = covariances

    def fit(self, X: ArrayLike, lengths: ArrayLike | None = None) -> Self:
        """Estimate the parameters by Baum-Welch. Probabilities that start at zero stay zero."""
        emissions = self.emission_family()
        given = self._kept_parameters(CHAIN_LETTERS | emissions.letters)
        n_features = self._n_features(given.get(emissions.sized_by))
        frames = emissions.observations(X, n_features)
        bounds = sequence_bounds(lengths, len(frames))
        start = self._checked_for(emissions, self._completed(given, emissions, frames, n_features))
        steps = TrainingSteps(emissions, frames, bounds, start[emissions.sized_by].shape[-1], self.params)
        fitted = baum_welch(start, steps.expect, steps.maximise, iterations=self.n_iter, tolerance=self.tol)
        self.adopt_parameters(fitted.model)
        self.monitor_, self.unseen_states_ = fitted.training, report_unseen(steps.visits())
        return self

    def score(self, X: ArrayLike, lengths: ArrayLike | None = None) -> float:
        """Return the log-likelihood of `X`; -inf if no path can produce it."""
        return forward(*self._trellis(X), lengths=lengths).log_likelihood

    def score_samples(self, X: ArrayLike, lengths: ArrayLike | None = None) -> tuple[float, np.ndarray]:
        """Return the log-likelihood and each frame's state posteriors (T, N), which are zero if there is no path."""
        result = forward_backward(*self._trellis(X), lengths=lengths)
        return result.log_likelihood, result.posteriors

    def predict_proba(self, X: ArrayLike, lengths: ArrayLike | None = None) -> np.ndarray:
        """Return each frame's state posteriors (T, N)."""
        return self.score_samples(X, lengths)[1]

    def decode(self, X: ArrayLike, lengths: ArrayLike | None = None) -> tuple[float, np.ndarray]:
        """Return the log-probability of the best path and its states (T,); -inf and -1 if there is none."""
        result = viterbi(*self._trellis(X), lengths=lengths)
        return result.log_probability, result.path

    def predict(self, X: ArrayLike, lengths: ArrayLike | None = None) -> np.ndarray:
        """Return the states (T,) of the best path."""
        return self.decode(X, lengths)[1]

    def log_emissions(self, X: ArrayLike) -> np.ndarray:
        """Return each frame's log-likelihood in each state (T, N), as `forward` and its relatives take it."""
        return self._trellis(X)[2]

    def sample(
        self, n_samples: int = 1, random_state: Seed = None, currstate: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return observations (n_samples, D) and their states (n_samples,), starting in `currstate` if given."""
        parameters, rng = self.checked_parameters(), self._generator(random_state)
        states = self._walk(parameters, n_samples, rng, currstate)
        return self.emission_family().draw(parameters, states, rng), states

    def aic(self, X: ArrayLike, lengths: ArrayLike | None = None) -> float:
        """Return Akaike's information criterion; lower is better."""
        return 2 * self._n_free_parameters() - 2 * self.score(X, lengths)

    def bic(self, X: ArrayLike, lengths: ArrayLike | None = None) -> float:
        """Return the Bayesian information criterion; lower is better."""
        return -2 * self.score(X, lengths) + self._n_free_parameters() * math.log(np.shape(X)[0])

    def emission_family(self) -> Emissions:
        """Check the settings, which may have changed since the last call, and return the emissions that they name."""
        for name, choices in (("emission", list(_KINDS)), ("covariance_type", ["diag", "full"])):
            if getattr(self, name) not in choices:
                raise InputError(f"{name} is {getattr(self, name)!r}, expected one of {', '.join(map(repr, choices))}")
        for name in ("params", "init_params"):
            if not isinstance(getattr(self, name), str):
                raise InputError(f"{name} is {getattr(self, name)!r}, expected some of the letters {_ALL_LETTERS!r}")
        for name, least in (("tol", -math.inf), ("min_covar", 0), ("covars_prior", 0)):
            if (value := getattr(self, name)) is None and name != "tol":
                continue
            if not (isinstance(value, Real) and least <= float(value) < math.inf):
                raise InputError(f"{name} is {value!r}, expected a number of at least {least}")
        check_count("n_iter", self.n_iter, least=0)
        kind, n_mix = _KINDS[self.emission], check_count("n_mix", self.n_mix)
        if n_mix > 1 and "weights_" not in kind.letters:
            raise InputError(f"n_mix is {n_mix}, expected 1 unless emission is 'gmm' or 'semicontinuous'")
        n_states = check_count("n_components", self.n_components)
        return kind(n_states, n_mix, self.covariance_type == "full", self.min_covar, self.covars_prior)

    def adopt_parameters(self, parameters: Parameters) -> None:
        """Take over parameters in the form that `checked_parameters` gives."""
        super().adopt_parameters(parameters)
        if (self.emission, self.covariance_type) == ("gaussian", "diag"):
            vars(self)["covars_"] = _Diagonals(parameters["covars_"].copy())

    def _parameter(self, parameters: dict[str, Any], name: str) -> np.ndarray:
        if isinstance(stored := parameters.get(name), _Diagonals) and self.covariance_type == "diag":
            return stored.variances
        return required(parameters, name)

    def _kept_parameters(self, letters: dict[str, str]) -> Parameters:
        """Return those of these parameters that are set and that `fit` is not to start afresh."""
        kept = {}
        for name, letter in letters.items():
            if name in vars(self) and letter not in self.init_params:
                kept[name] = self._parameter(vars(self), name)
            elif name in vars(self) and not hasattr(self, "monitor_"):
                _log.warning("%s is set but will be overwritten, because init_params contains %r", name, letter)
        return kept

    def _n_features(self, parameter: np.ndarray | None) -> int | None:
        """Return the number of features or symbols, if the settings or the last axis of `parameter` fix it."""
        if self.n_features is not None:
            return check_count("n_features", self.n_features)
        return None if parameter is None else max(np.atleast_1d(parameter).shape[-1], 1)

    def _completed(
        self, given: Parameters, emissions: Emissions, frames: np.ndarray, n_features: int | None
    ) -> Parameters:
        """Return `given` with a first guess at the other parameters."""
        lacks_emissions = not given.keys() >= emissions.letters.keys()
        if given.keys() >= CHAIN_LETTERS.keys() and not lacks_emissions:
            return given
        n_states, rng = emissions.n_states, self._generator()
        check_fitted_states(n_states)
        uniform = np.full(n_states, 1 / n_states)
        guess = {"startprob_": uniform, "transmat_": (uniform + rng.dirichlet(np.ones(n_states), n_states)) / 2}
        if lacks_emissions:
            guess |= emissions.start(frames, n_features, rng)
        return guess | given

    def _checked(self, parameters: dict[str, Any]) -> Parameters:
        return self._checked_for(self.emission_family(), parameters)

    def _checked_for(self, emissions: Emissions, parameters: dict[str, Any]) -> Parameters:
        chain = checked_chain(parameters, emissions.n_states)
        arrays = {name: self._parameter(parameters, name) for name in emissions.letters}
        return chain | emissions.checked(arrays, self._n_features(arrays[emissions.sized_by]) or 1)

    def _trellis(self, X: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the first three arguments of `forward`."""
        emissions = self.emission_family()
        parameters = self._checked_for(emissions, vars(self))
        frames = emissions.observations(X, parameters[emissions.sized_by].shape[-1])
        scores = emissions.score(parameters, emissions.batch(frames), Workspace())
        return parameters["startprob_"], parameters["transmat_"], scores.per_frame()

    def _n_free_parameters(self) -> int:
        total = 0
        for name, values in self.checked_parameters().items():
            width = values.shape[-1]
            if name not in ("means_", "covars_"):
                total += values.size - values.size // width  # each distribution sums to 1
            elif name == "covars_" and self.covariance_type == "full":
                total += values.size * (width + 1) // (2 * width)  # each matrix is symmetric
            else:
                total += values.size
        return total
