import logging
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cortivox import HMM, InputError, MarkovChain
from cortivox.models.toolkit import gaussian_emissions, hmm_training
from tests.models.toolkit.cases import EVERY_KIND, KINDS, SAVED, observations, parameters, with_parameters
from tests.models.toolkit.reference import left_to_right, log, recurse_in_logs


def test_worked_baum_welch_step():
    model = with_parameters(
        HMM(3, emission="categorical", init_params="", n_iter=1),
        startprob_=[0.2, 0.4, 0.4],
        transmat_=[[0.5, 0.2, 0.3], [0.3, 0.5, 0.2], [0.2, 0.3, 0.5]],
        emissionprob_=[[0.5, 0.5], [0.4, 0.6], [0.7, 0.3]],
    ).fit([0, 1, 0])
    assert_allclose(model.startprob_, [0.188223, 0.322167, 0.489610], atol=1e-6)
    assert_allclose(model.transmat_[0], [0.495536, 0.182176, 0.322288], atol=1e-6)
    assert_allclose(model.emissionprob_[:, 0], [0.614857, 0.588811, 0.771448], atol=1e-6)
    assert_allclose(np.exp([*model.monitor_.history, model.score([0, 1, 0])]), [0.130218, 0.150463], atol=1e-6)


@EVERY_KIND
@pytest.mark.parametrize("letters", ["stemcwl", "ecl"])
def test_likelihood_never_falls_and_a_seed_fixes_the_result(kind, letters):
    settings = KINDS[kind] | {"params": letters, "n_iter": 30, "random_state": 1}
    if kind.startswith("gaussian"):
        settings["covars_prior"] = 0
    elif kind.endswith("spherical"):
        settings["covars_prior"] = -2.5  # no prior, for three features
    first, second = (HMM(3, **settings).fit(observations(kind)) for _ in range(2))
    history = first.monitor_.history
    assert np.diff(history).min() > -1e-9 and history[-1] > history[0]
    assert second.monitor_ == first.monitor_


@EVERY_KIND
def test_a_model_is_close_to_a_fixed_point_on_its_own_samples(kind):
    model = HMM(3, **KINDS[kind], random_state=0).fit(observations(kind, 6000))
    X, states = model.sample(60_000, random_state=0)
    assert_array_equal(X, model.sample(60_000, random_state=0)[0])
    assert_allclose(MarkovChain().fit(states).transmat_, model.transmat_, atol=0.02)
    before = parameters(model)
    model.set_params(init_params="", params="temcwl", n_iter=1).fit(X)
    for name, value in before.items():
        assert_allclose(getattr(model, name), value, atol=0.06, rtol=0.05, err_msg=name)


@EVERY_KIND
@pytest.mark.parametrize("values", [[0, 1], [0, 0], [0, 10**6]])
def test_five_states_on_two_distinct_values(kind, values):
    X = np.tile([0, 1] if kind in ("categorical", "bernoulli") else values, 30)[:, None]
    X = X.repeat(1 if kind == "categorical" else 2, 1)
    model = HMM(5, **KINDS[kind] | {"n_trials": None}, n_iter=25, tol=-np.inf, random_state=0).fit(X)
    assert all(np.isfinite(value).all() for value in parameters(model).values())
    assert np.isfinite(model.score(X))


@EVERY_KIND
def test_unseen_states_keep_their_values_and_are_named(kind, caplog):
    X = observations(kind)
    model = HMM(3, **KINDS[kind], n_iter=0, random_state=0).fit(X)
    model.startprob_, model.transmat_ = np.eye(3)[0], np.array([[0.5, 0.5, 0], [0.5, 0.5, 0], [0.2, 0.3, 0.5]])
    before = parameters(model)
    with caplog.at_level(logging.WARNING):
        model.set_params(init_params="", n_iter=3).fit(X)
    assert model.unseen_states_.tolist() == [2] and "states [2]" in caplog.text
    for name in before.keys() - ({"means_", "covars_"} if model.emission == "semicontinuous" else set()):
        if (kind, name) == ("gaussian-tied", "covars_"):
            continue
        assert_array_equal(getattr(model, name)[2], before[name][2])


def test_impossible_data():
    model = HMM(2, emission="categorical", init_params="")
    model.startprob_, model.transmat_ = left_to_right(2)
    model.emissionprob_ = np.eye(2)
    assert model.score([0, 1, 0]) == -np.inf
    assert model.predict([0, 1, 0, 1, 0], [2, 3]).tolist() == [0, 1, -1, -1, -1]
    with pytest.raises(InputError, match="no path"):
        model.fit([0, 1, 0])


@pytest.mark.parametrize(
    ("kind", "change", "X", "message"),
    [
        ("categorical", {}, [0, 5], r"X\[1\] is 5, expected a whole number from 0 to 4"),
        ("categorical", {}, np.array([[-1]]), r"X\[0, 0\] is -1"),
        ("categorical", {}, [0.5], r"X\[0\] is 0.5"),
        ("categorical", {}, np.array([[0, 1]]), r"X has shape \(1, 2\)"),
        ("categorical", {"emissionprob_": np.ones((3, 5))}, [0], r"emissionprob_\[0\] sums to 5, expected 1"),
        ("gaussian-diag", {}, [[0, np.nan, 0]], r"X\[0, 1\] is nan, expected a finite number"),
        ("gaussian-diag", {}, np.zeros((4, 2)), r"X has shape \(4, 2\), expected \(n_frames, 3\)"),
        ("gaussian-diag", {}, np.zeros(4), r"use X.reshape\(-1, 1\)"),
        ("gaussian-diag", {}, np.ma.masked_equal(np.eye(3), 1), "X has 3 masked values"),
        ("gaussian-diag", {}, np.array([[0, None, 0]]), "X holds values of type object"),
        ("gaussian-diag", {}, np.zeros((0, 3)), "at least one frame"),
        ("gaussian-diag", {"covars_": np.ones((3, 3, 3))}, np.eye(3), r"covars_\[0, 0, 1\] is 1, expected 0"),
        ("gaussian-diag", {"transmat_": np.eye(2)}, np.eye(3), r"transmat_ has shape \(2, 2\), expected \(3, 3\)"),
        ("gaussian-diag", {"covariance_type": "round"}, np.eye(3), "is 'round', expected one of 'diag', 'full'"),
        ("gaussian-diag", {"covariance_type": "tied"}, np.eye(3), "expected the same matrices if tied"),
        ("gaussian-diag", {"covariance_type": "spherical"}, np.eye(3), "expected one variance for all features"),
        ("gaussian-diag", {"lambdas_prior": 2}, np.eye(3), "lambdas_prior is 2, expected 0.0: emission='gaussian' has"),
        ("gaussian-diag", {"missing": "drop"}, np.eye(3), "missing is 'drop'"),
        ("gaussian-diag", {"missing": "ignore"}, [[0, np.inf, np.nan]], r"X\[0, 1\] is inf"),
        ("gaussian-diag", {"n_init": 0}, np.eye(3), "n_init is 0"),
        ("gaussian-diag", {"n_components": 0}, np.eye(3), "n_components is 0, expected a whole number"),
        ("gaussian-diag", {"n_mix": 2}, np.eye(3), "n_mix is 2, expected 1"),
        ("gaussian-full", {"covars_": -np.stack([np.eye(3)] * 3)}, np.eye(3), "has the eigenvalue -1"),
        ("gaussian-full", {"covars_": np.stack([np.tri(3)] * 3)}, np.eye(3), "expected a symmetric matrix"),
        ("gmm-diag", {"weights_": np.full((3, 2), np.nan)}, np.eye(3), r"weights_\[0, 0\] is nan"),
        ("gmm-diag", {"means_": np.eye(3)}, np.eye(3), r"means_ has shape \(3, 3\), expected \(3, 2, 3\)"),
    ],
)
def test_bad_input_is_named(kind, change, X, message):
    model = with_parameters(HMM.load(SAVED / f"{kind}.safetensors"), init_params="", **change)
    for method in (model.fit, model.score, model.predict, model.predict_proba):
        with pytest.raises(InputError, match=message):
            method(X)


def test_an_unfitted_model_and_huge_symbols_are_refused():
    with pytest.raises(InputError, match="no startprob_: call fit"):
        HMM(2).predict([[0.0]])
    for model in (HMM(2, emission="categorical"), MarkovChain()):
        with pytest.raises(InputError, match=r"X\[1\] is 1e\+12, expected a whole number from 0 to"):
            model.fit([0, 10**12])
    with pytest.raises(InputError, match="n_features is 1000000000000, expected at most"):
        HMM(2, emission="categorical", n_features=10**12).fit([0, 1])


def test_trained_diagonal_covariances_are_matrices_to_their_user():
    X = observations("gaussian")
    assert not hasattr(HMM(3), "covars_")
    model = HMM(3, random_state=0).fit(X)
    full = pickle.loads(pickle.dumps(model)).set_params(covariance_type="full")
    assert_allclose(full.score(X), model.score(X), rtol=1e-12)
    assert model.covars_.shape == (3, 3, 3)
    model.covars_[0] *= 4
    assert model.score(X) < full.score(X) - 10


def test_given_emissions_need_no_first_guess(monkeypatch):
    X = observations("gaussian")
    model = HMM(3, n_iter=50, random_state=0).fit(X)
    score = model.score(X)
    monkeypatch.delattr(gaussian_emissions, "kmeans_in_any_units")
    assert_allclose(model.set_params(init_params="st").fit(X).score(X), score, atol=0.1)


def test_a_large_table_of_symbols_is_not_prepared_for_every_few_frames(monkeypatch):
    monkeypatch.setattr(hmm_training, "_BATCH_CELLS", 1)
    batches, sum_paths = [], hmm_training.sum_paths
    monkeypatch.setattr(hmm_training, "sum_paths", lambda *a, **k: batches.append(a) or sum_paths(*a, **k))
    HMM(2, emission="categorical", n_iter=1).fit(np.arange(10_000) % 5000, [100] * 100)
    assert {trellis.bounds[-1] for trellis, *_ in batches} == {5000}


@pytest.mark.parametrize("n_states", [3, 18])
def test_symbols_that_scaling_would_lose_are_trained_in_logarithms(n_states):
    model = HMM(n_states, emission="categorical", init_params="", n_iter=1)
    model.startprob_, model.transmat_ = left_to_right(n_states)
    model.emissionprob_ = np.array([[1e-200, 1]] + [[1, 1e-200]] * (n_states - 1))
    X = np.array([0] * 5 + [1] * 9)
    truth = recurse_in_logs(model.startprob_, model.transmat_, log(model.emissionprob_.T[X]), np.ones(n_states))
    assert_allclose(model.fit(X).monitor_.history, [truth.log_likelihood], rtol=1e-12)
    assert_allclose(model.emissionprob_[0], [5 / 14, 9 / 14], rtol=1e-9)
