"""Hidden Markov models and plain Markov chains, with the names and conventions of hmmlearn and scikit-learn."""

import logging
import math
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cortivox.errors import InputError
from cortivox.kernels.hmm_dense import count_arcs
from cortivox.models.toolkit.baum_welch import baum_welch, normalise_counts
from cortivox.models.toolkit.emissions import KINDS, MOST_TABLE_ENTRIES, Emissions, Parameters, as_symbols
from cortivox.models.toolkit.gaussians import UNSEEN_BELOW
from cortivox.models.toolkit.inference import forward, forward_backward, viterbi
from cortivox.models.toolkit.markov_model import MarkovModel, Seed, check_count, checked_chain, required
from cortivox.models.toolkit.recursions import safe_log, sum_paths
from cortivox.models.toolkit.trellis import TOLERANCE, Trellis, sequence_bounds
from cortivox.models.toolkit.workspace import Workspace

_log = logging.getLogger(__name__)
_CHAIN_LETTERS = {"startprob_": "s", "transmat_": "t"}
_ALL_LETTERS = "stemcw"
_LEAST_BATCH_FRAMES = 256
_MOST_FITTED_STATES = math.isqrt(MOST_TABLE_ENTRIES)
_BATCH_CELLS = 1 << 17  # training takes whole sequences, about this many scores at a time, to stay within the cache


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
    `covars_prior` to the sums of squares of "gaussian" emissions.

    >>> X = np.array([[0.1], [-0.2], [0.0], [9.8], [10.1], [10.3]])
    >>> model = HMM(2, random_state=0).fit(X)
    >>> model.means_[model.predict(X), 0].round().astype(int).tolist()
    [0, 0, 0, 10, 10, 10]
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
    min_covar: float = 1e-3
    covars_prior: float = 1e-2
    random_state: Seed = None

    _kind = "hmm"

    def fit(self, X: ArrayLike, lengths: ArrayLike | None = None) -> Self:
        """Estimate the parameters by Baum-Welch. Probabilities that start at zero stay zero."""
        emissions = self.emission_family()
        letters = _CHAIN_LETTERS | emissions.letters
        given = {name: required(vars(self), name) for name in letters if self._keeps(name, letters[name])}
        n_features = self._n_features(given.get(emissions.sized_by))
        frames = emissions.observations(X, n_features)
        batches, workspace = list(_batches(emissions, frames, lengths)), Workspace()
        if len(given) < len(letters):
            given = self._first_guess(emissions, frames, n_features) | given
        counts: Parameters = {}
        end = np.ones(emissions.n_states)

        def expect(parameters: Parameters) -> tuple[float, Parameters]:
            counts.clear()
            return sum(_count(emissions, parameters, end, *batch, workspace, counts) for batch in batches), counts

        def maximise(parameters: Parameters, counts: Parameters) -> Parameters:
            new = {name: normalise_counts(counts[name], parameters[name]) for name in _CHAIN_LETTERS}
            new |= emissions.update(parameters, counts, self.params)
            return parameters | {name: values for name, values in new.items() if letters[name] in self.params}

        fitted = baum_welch(self._checked(given), expect, maximise, iterations=self.n_iter, tolerance=self.tol)
        self.adopt_parameters(fitted.model)
        self.monitor_ = fitted.training
        visits = counts["startprob_"] + counts["transmat_"].sum(axis=0) if counts else np.ones(0)
        self.unseen_states_ = _report_unseen(visits)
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
        rng = self._generator(random_state)
        states = self._walk(n_samples, rng, currstate)
        return self.emission_family().draw(self.checked_parameters(), states, rng), states

    def aic(self, X: ArrayLike, lengths: ArrayLike | None = None) -> float:
        """Return Akaike's information criterion; lower is better."""
        return 2 * self._n_free_parameters() - 2 * self.score(X, lengths)

    def bic(self, X: ArrayLike, lengths: ArrayLike | None = None) -> float:
        """Return the Bayesian information criterion; lower is better."""
        return -2 * self.score(X, lengths) + self._n_free_parameters() * math.log(np.shape(X)[0])

    def emission_family(self) -> Emissions:
        """Check the settings, which may have changed since the last call, and return the emissions that they name."""
        for name, choices in (("emission", list(KINDS)), ("covariance_type", ["diag", "full"])):
            if getattr(self, name) not in choices:
                raise InputError(f"{name} is {getattr(self, name)!r}, expected one of {', '.join(map(repr, choices))}")
        for name in ("params", "init_params"):
            if not isinstance(getattr(self, name), str):
                raise InputError(f"{name} is {getattr(self, name)!r}, expected some of the letters {_ALL_LETTERS!r}")
        for name, least in (("tol", -math.inf), ("min_covar", 0), ("covars_prior", 0)):
            if not (isinstance(value := getattr(self, name), Real) and least <= float(value) < math.inf):
                raise InputError(f"{name} is {value!r}, expected a number of at least {least}")
        check_count("n_iter", self.n_iter, least=0)
        kind, n_mix = KINDS[self.emission], check_count("n_mix", self.n_mix)
        if n_mix > 1 and "weights_" not in kind.letters:
            raise InputError(f"n_mix is {n_mix}, expected 1 unless emission is 'gmm' or 'semicontinuous'")
        n_states = check_count("n_components", self.n_components)
        return kind(n_states, n_mix, self.covariance_type == "full", self.min_covar, self.covars_prior)

    def _keeps(self, name: str, letter: str) -> bool:
        if hasattr(self, name) and letter in self.init_params and not hasattr(self, "monitor_"):
            _log.warning("%s is set but will be overwritten, because init_params contains %r", name, letter)
        return hasattr(self, name) and letter not in self.init_params

    def _n_features(self, parameter: np.ndarray | None) -> int | None:
        if self.n_features is not None:
            return check_count("n_features", self.n_features)
        return None if parameter is None else max(np.atleast_1d(parameter).shape[-1], 1)

    def _first_guess(self, emissions: Emissions, frames: np.ndarray, n_features: int | None) -> Parameters:
        if self.n_components > _MOST_FITTED_STATES:
            raise InputError(f"n_components is {self.n_components}, expected at most {_MOST_FITTED_STATES}")
        rng, uniform = self._generator(), np.full(self.n_components, 1 / self.n_components)
        transitions = (uniform + rng.dirichlet(np.ones(self.n_components), self.n_components)) / 2
        return {"startprob_": uniform, "transmat_": transitions} | emissions.start(frames, n_features, rng)

    def _checked(self, parameters: dict[str, Any]) -> Parameters:
        emissions = self.emission_family()
        chain = checked_chain(parameters, emissions.n_states)
        arrays = {name: required(parameters, name) for name in emissions.letters}
        return chain | emissions.checked(arrays, self._n_features(arrays[emissions.sized_by]) or 1)

    def adopt_parameters(self, parameters: Parameters) -> None:
        """Take over parameters in the form that `checked_parameters` gives."""
        if (self.emission, self.covariance_type) == ("gaussian", "diag"):  # hmmlearn shows these as matrices
            variances = parameters["covars_"]
            parameters = parameters | {"covars_": variances[:, None] * np.eye(variances.shape[1])}
        super().adopt_parameters(parameters)

    def _trellis(self, X: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        emissions, parameters = self.emission_family(), self.checked_parameters()
        frames = emissions.observations(X, parameters[emissions.sized_by].shape[-1])
        scores = emissions.score(parameters, emissions.batch(frames), Workspace())
        return parameters["startprob_"], parameters["transmat_"], scores.per_frame()

    def _n_free_parameters(self) -> int:
        total = 0
        for name, values in self.checked_parameters().items():
            width = values.shape[-1]
            if name == "covars_" and self.covariance_type == "full":
                total += values.size * (width + 1) // (2 * width)
            else:
                total += values.size if name in ("means_", "covars_") else values.size - values.size // width
        return total


@dataclass(eq=False)
class MarkovChain(MarkovModel):
    """A Markov chain whose states are observed: `X` is (T,) or (T, 1) states, and `lengths` splits it into sequences.

    The parameters are `startprob_` (N,) and `transmat_` (N, N). N is `n_components`, or else follows the data.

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
        size = None if self.n_components is None else check_count("n_components", self.n_components)
        states = as_symbols(X, size or _MOST_FITTED_STATES)
        size = size or int(states.max()) + 1
        starts, sources, targets = _steps(states, lengths)
        counts = np.bincount(sources * size + targets, minlength=size * size).reshape(size, size)
        self.startprob_ = np.bincount(starts, minlength=size) / len(starts)
        self.transmat_ = normalise_counts(counts, np.full((size, size), 1 / size))
        self.unseen_states_ = _report_unseen(np.bincount(states, minlength=size))
        return self

    def score(self, X: ArrayLike, lengths: ArrayLike | None = None) -> float:
        """Return the log-probability of `X`; -inf if it takes an impossible step."""
        initial, transitions = self.checked_parameters().values()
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
        return self._walk(n_samples, self._generator(random_state), currstate)

    def _checked(self, parameters: dict[str, Any]) -> Parameters:
        size = required(parameters, "startprob_").size if self.n_components is None else self.n_components
        return checked_chain(parameters, check_count("n_components", size))


def _batches(emissions: Emissions, frames: np.ndarray, lengths: ArrayLike | None) -> Iterator[tuple[Any, np.ndarray]]:
    """Yield runs of whole sequences, each with the bounds of its sequences."""
    bounds = sequence_bounds(lengths, len(frames))
    size = max(_BATCH_CELLS // (emissions.n_states * emissions.n_mix), _LEAST_BATCH_FRAMES)
    runs = bounds[:-1] // size
    for first, last in pairwise([0, *(runs[1:] > runs[:-1]).nonzero()[0] + 1, len(runs)]):
        yield emissions.batch(frames[bounds[first] : bounds[last]]), bounds[first : last + 1] - bounds[first]


def _count(
    emissions: Emissions,
    parameters: Parameters,
    end: np.ndarray,
    frames: Any,
    bounds: np.ndarray,
    workspace: Workspace,
    totals: Parameters,
) -> float:
    """Add a batch's expected counts to `totals`, and return its log-likelihood."""
    scores = emissions.score(parameters, frames, workspace)
    chain = parameters["startprob_"], parameters["transmat_"], end
    n_arcs, weakest_arc = count_arcs(*chain, False, TOLERANCE)
    trellis = Trellis(*chain, scores.log_emissions, bounds, n_arcs, weakest_arc, scores.symbols)
    log_likelihoods, posteriors, moves = sum_paths(trellis, True, workspace)
    counts = {"startprob_": posteriors.take(bounds[:-1], axis=0).sum(axis=0), "transmat_": moves}
    for name, values in (counts | scores.tally(posteriors)).items():
        totals[name] = totals[name] + values if name in totals else values
    return sum(log_likelihoods.tolist())


def _steps(states: np.ndarray, lengths: ArrayLike | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the first state of each sequence, and the source and target of every step."""
    bounds = sequence_bounds(lengths, len(states))
    return states[bounds[:-1]], np.delete(states, bounds[1:] - 1), np.delete(states, bounds[:-1])


def _report_unseen(visits: np.ndarray) -> np.ndarray:
    unseen = np.flatnonzero(visits < UNSEEN_BELOW)
    if len(unseen):
        _log.warning("The data never reach the states %s, so nothing was learned about them", unseen)
    return unseen
