"""Whole models beside hmmlearn's: training from the same start, and short calls."""

from collections.abc import Iterator
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from benchmarks.contests import Contest, Peer, is_installed
from cortivox import HMM

PEERS = {
    "categorical": "CategoricalHMM",
    "gaussian": "GaussianHMM",
    "gmm": "GMMHMM",
    "multinomial": "MultinomialHMM",
    "poisson": "PoissonHMM",
}
N_FRAMES, N_FEATURES, N_SYMBOLS, N_MIX, N_TRIALS = 10_000, 13, 20, 4, 10
KINDS: dict[str, dict[str, Any]] = {
    "categorical": {"emission": "categorical", "n_iter": 10},
    "Bernoulli": {"emission": "bernoulli", "n_iter": 4},
    "Poisson": {"emission": "poisson", "n_iter": 4},
    "multinomial": {"emission": "multinomial", "n_trials": N_TRIALS, "n_iter": 4},
    **{
        f"Gaussian, {shape}": {"covariance_type": shape, "n_iter": 4} for shape in ("diag", "spherical", "tied", "full")
    },
    **{  # fewer iterations where the peer takes seconds
        f"mixture, {shape}": {"emission": "gmm", "n_mix": N_MIX, "covariance_type": shape, "n_iter": 2}
        for shape in ("diag", "spherical", "tied", "full")
    },
}


def their_model(ours: HMM, mode: str = "log") -> Any:
    """Return hmmlearn's model with the settings and parameters of ours."""
    from hmmlearn import hmm

    kind, parameters = getattr(hmm, PEERS[str(ours.emission)]), ours.checked_parameters()
    defaults, known = HMM().get_params(), kind().get_params()
    settings = {
        name: value for name, value in ours.get_params().items() if value is not defaults[name] and name in known
    }
    peer = kind(**{name: np.array(value) if isinstance(value, list) else value for name, value in settings.items()})
    peer.implementation, peer.n_features = mode, parameters[ours.emission_family().names[0]].shape[-1]
    peer._init = lambda *_: None  # GMMHMM would run k-means in every fit, even with nothing to initialise
    for name, values in parameters.items():
        setattr(peer, name, values.copy())
    return peer


def _models(kind: str, n_states: int, n_frames: int) -> tuple[HMM, list[Any], np.ndarray]:
    """Return our untrained model, hmmlearn's in each of its modes, and data from a hidden chain."""
    rng = np.random.default_rng(n_states)
    states = rng.integers(n_states, size=n_frames // 5).repeat(5)
    shares = rng.dirichlet(np.ones(N_FEATURES), n_states)[states]
    data = {
        "categorical": lambda: (3 * states + rng.integers(8, size=n_frames))[:, None] % N_SYMBOLS,
        "Bernoulli": lambda: rng.binomial(1, (states[:, None] + 0.5) / n_states),
        "Poisson": lambda: rng.poisson(50 * shares),
        "multinomial": lambda: rng.multinomial(N_TRIALS, shares),
    }.get(kind, lambda: rng.normal(13 * shares))()
    ours = HMM(n_states, **KINDS[kind] | {"n_iter": 0}, random_state=0).fit(data)
    ours.set_params(init_params="", n_iter=KINDS[kind]["n_iter"], tol=-np.inf)
    twin = ours
    if kind == "Bernoulli":  # hmmlearn has one bit as a multinomial of one trial
        twin = copy(ours).set_params(emission="multinomial", n_trials=1)
        twin.emissionprob_ = np.c_[ours.emissionprob_, 1 - ours.emissionprob_]
    return ours, [their_model(twin, mode) for mode in ("scaling", "log") if is_installed("hmmlearn")], data


def fit_contests(n_states: int) -> Iterator[Contest]:
    """Yield a contest for each kind of emission. Every iteration's likelihood and the last transitions must agree."""

    def fit(model: Any, data: np.ndarray) -> tuple[Any, ...]:
        fitted = copy(model).fit(data)
        return tuple(fitted.monitor_.history), fitted.transmat_

    for kind in KINDS:
        ours, theirs, data = _models(kind, n_states, N_FRAMES)
        their_data = np.c_[data, 1 - data] if kind == "Bernoulli" else data
        peers = [Peer("hmmlearn", partial(fit, model, their_data), target=10.0) for model in theirs]
        yield Contest(f"fit, {kind}", n_states, len(data) * ours.n_iter, partial(fit, ours, data), peers)


def short_contests(n_states: int) -> Iterator[Contest]:
    """Yield calls on 100 frames, where the checks of a call weigh most."""

    def call(model: Any, method: str, data: np.ndarray) -> tuple[Any, ...]:
        result = getattr(model, method)(data)
        return result if method == "score_samples" else (result[0] if method == "decode" else result,)  # paths may tie

    for kind in ("categorical", "Gaussian, diag"):
        ours, theirs, data = _models(kind, n_states, 1000)
        for method in ("score", "score_samples", "decode"):
            peers = [Peer("hmmlearn", partial(call, model, method, data[:100]), target=1.0) for model in theirs]
            yield Contest(
                f"{method} of 100 frames, {kind}", n_states, 100, partial(call, ours, method, data[:100]), peers
            )
