"""From the same start, every kind of model trains and decodes as hmmlearn's does."""

import numpy as np
import pytest
from hmmlearn import hmm
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.hmm_models import PEERS, their_model
from cortivox import HMM
from cortivox.models.toolkit import hmm_training
from tests.models.toolkit.cases import KINDS, observations, parameters, with_parameters

SHARED_KINDS = pytest.mark.parametrize("kind", [kind for kind in KINDS if kind.split("-")[0] in PEERS])
LENGTHS = [300, 1, 20, 280]


def train_both(kind, n_states, **settings):
    X = observations(kind)
    ours = HMM(n_states, **KINDS[kind], n_iter=0, random_state=0).fit(X)
    ours.set_params(n_iter=3, tol=-np.inf, init_params="", **settings)
    peer = their_model(ours).fit(X, LENGTHS)
    assert_allclose(ours.fit(X, LENGTHS).monitor_.history, peer.monitor_.history, rtol=1e-10)
    for name, value in parameters(ours).items():
        theirs = (
            peer.covars_[:: len(peer.covars_) // n_states]
            if (kind, name) == ("gaussian-spherical", "covars_")
            else getattr(peer, name)
        )
        assert_allclose(value, theirs, rtol=1e-7, atol=1e-10, err_msg=name)
    return ours, peer, X


@SHARED_KINDS
@pytest.mark.parametrize(("n_states", "letters"), [(3, "stemcwl"), (18, "stemcwl"), (3, "tm")])
def test_training_and_inference(kind, n_states, letters, monkeypatch):
    monkeypatch.setattr(hmm_training, "_BATCH_CELLS", 1)
    ours, peer, X = train_both(kind, n_states, params=letters)
    criteria = () if ours.emission == "gmm" else ("aic", "bic")  # hmmlearn counts the weights of one state only
    for method in ("score", "predict_proba", *criteria):
        assert_allclose(getattr(ours, method)(X, LENGTHS), getattr(peer, method)(X, LENGTHS), atol=1e-8, err_msg=method)
    for algorithm in ("viterbi", "map"):
        (our_score, our_path), (score, path) = (model.decode(X, LENGTHS, algorithm) for model in (ours, peer))
        assert_allclose(our_score, score, rtol=1e-10)
        if "-" in kind:  # repeated symbols give paths that tie
            assert_array_equal(our_path, path)
    assert_allclose(ours.get_stationary_distribution(), peer.get_stationary_distribution(), atol=1e-10)


@SHARED_KINDS
def test_priors(kind):
    emission, _, shape = kind.partition("-")
    matrix = shape in ("full", "tied")
    gaussian = {"means_prior": np.array([1.0, -2, 3]), "means_weight": 7.0, "covars_weight": 9.0}
    gaussian["covars_prior"] = 5 * np.eye(3) + 1 if matrix else 4.0
    priors = {
        "categorical": {"emissionprob_prior": np.arange(1, 6) * 0.8},
        "poisson": {"lambdas_prior": np.array([50.0, 9, 70]), "lambdas_weight": 30.0},
        "gaussian": gaussian,
        "gmm": gaussian | {"weights_prior": np.array([9.0, 2]), "means_weight": np.arange(6.0).reshape(3, 2)},
    }
    train_both(kind, 3, startprob_prior=[2, 3, 0.9], transmat_prior=1 + 40 * np.eye(3), **priors.get(emission, {}))


@SHARED_KINDS
def test_a_trained_model_moves_over_by_its_attributes(kind):
    ours, peer, X = train_both(kind, 3)
    moved = with_parameters(HMM(3, **KINDS[kind]), **{name: getattr(peer, name) for name in parameters(ours)})
    assert_allclose(moved.score(X), peer.score(X), rtol=1e-10)


def test_one_bernoulli_bit_is_a_categorical_of_two_symbols():
    X, training = observations("bernoulli")[:, :1], {"n_iter": 4, "init_params": "", "emissionprob_prior": 3.0}
    ours = HMM(3, emission="bernoulli", n_iter=0, random_state=0).fit(X).set_params(**training)
    start = parameters(ours) | {"emissionprob_": np.c_[1 - ours.emissionprob_, ours.emissionprob_]}
    peer = with_parameters(hmm.CategoricalHMM(3, **training), **start).fit(X)
    assert_allclose(ours.fit(X).monitor_.history, peer.monitor_.history, rtol=1e-10)
    assert_allclose(ours.emissionprob_, peer.emissionprob_[:, 1:], rtol=1e-9)
