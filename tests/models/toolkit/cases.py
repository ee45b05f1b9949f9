"""Models and data that the tests of the estimators share."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest

SAVED = Path(__file__).parent / "saved"
KINDS = {
    "categorical": {"emission": "categorical"},
    "gaussian-diag": {},
    "gaussian-full": {"covariance_type": "full"},
    "gmm-diag": {"emission": "gmm", "n_mix": 2},
    "gmm-full": {"emission": "gmm", "n_mix": 2, "covariance_type": "full"},
    "semicontinuous-diag": {"emission": "semicontinuous", "n_mix": 4},
    "semicontinuous-full": {"emission": "semicontinuous", "n_mix": 4, "covariance_type": "full"},
}
KINDS |= {
    f"{emission}-{shape}": {"emission": emission, "n_mix": n_mix, "covariance_type": shape}
    for emission, n_mix in (("gaussian", 1), ("gmm", 2), ("semicontinuous", 3))
    for shape in ("tied", "spherical")
}
KINDS |= {"poisson": {"emission": "poisson"}, "bernoulli": {"emission": "bernoulli"}}
KINDS |= {"multinomial": {"emission": "multinomial", "n_trials": 6}}
EVERY_KIND = pytest.mark.parametrize("kind", KINDS)


def observations(kind, n_frames=601):
    rng = np.random.default_rng(0)
    states = rng.integers(3, size=n_frames).repeat(6)[:n_frames]
    if kind == "categorical":
        return (states + rng.integers(3, size=n_frames))[:, None]
    shares = np.array([[0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.2, 0.1, 0.7]])[states]
    if kind in ("poisson", "bernoulli"):
        return rng.poisson(9 * shares) if kind == "poisson" else rng.binomial(1, shares)
    if kind == "multinomial":
        return rng.multinomial(6, shares)
    return rng.normal(0, 3, (3, 3))[states] + rng.normal(size=(n_frames, 3)) @ [[1, 0.5, 0], [0, 1, 0.3], [0, 0, 1]]


def parameters(model):
    return {
        name: getattr(model, name)
        for name in list(vars(model))
        if name not in ("monitor_", "unseen_states_", "feature_names_in_") and name[-1] == "_"
    }


def with_parameters(model, **arrays):
    for name, value in arrays.items():
        setattr(model, name, value)
    return model


def peak_bytes(call):
    call()  # compiles
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
