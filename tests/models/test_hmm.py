import doctest
import logging
from pathlib import Path

import numpy as np
import pytest
from hmmlearn.hmm import GMMHMM, CategoricalHMM, GaussianHMM
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from cortivox import HMM, InputError, MarkovChain, ModelError, forward_backward, viterbi
from cortivox.models.formats.archive import load_archive, save_archive
from cortivox.models.toolkit import baum_welch, hmm, kmeans
from tests.models.hmm_reference import left_to_right, log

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
EVERY_KIND = pytest.mark.parametrize("kind", KINDS)


def observations(kind, n_frames=601):
    rng = np.random.default_rng(0)
    states = rng.integers(3, size=n_frames).repeat(6)[:n_frames]
    if kind == "categorical":
        return (states + rng.integers(3, size=n_frames))[:, None]
    return rng.normal(0, 3, (3, 3))[states] + rng.normal(size=(n_frames, 3)) @ [[1, 0.5, 0], [0, 1, 0.3], [0, 0, 1]]


def parameters(model):
    return {
        name: value
        for name, value in vars(model).items()
        if name not in ("monitor_", "unseen_states_") and name[-1] == "_"
    }


def with_parameters(model, **arrays):
    for name, value in arrays.items():
        setattr(model, name, value)
    return model


@pytest.mark.parametrize("module", [hmm, baum_welch, kmeans])
def test_docstring_examples(module):
    outcome = doctest.testmod(module)
    assert outcome.attempted and not outcome.failed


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


@pytest.mark.parametrize(("n_states", "letters"), [(3, "stemcw"), (18, "stemcw"), (3, "tm")])
@pytest.mark.parametrize("kind", list(KINDS)[:5])
def test_training_and_inference_equal_hmmlearn(kind, n_states, letters, monkeypatch):
    monkeypatch.setattr(hmm, "_BATCH_CELLS", 1)
    X, lengths = observations(kind), [300, 1, 20, 280]
    ours = HMM(n_states, **KINDS[kind], n_iter=0, random_state=0).fit(X)
    peer_class = {"categorical": CategoricalHMM, "gaussian": GaussianHMM, "gmm": GMMHMM}[ours.emission]
    settings = {name: value for name, value in KINDS[kind].items() if name != "emission"}
    letters = "".join(set(letters) & set(peer_class().params))
    training = {"n_iter": 3, "tol": -np.inf, "init_params": "", "params": letters}
    start = parameters(ours)
    if kind == "gaussian-diag":
        start["covars_"] = ours.covars_.diagonal(axis1=1, axis2=2)
    peer = with_parameters(peer_class(n_states, **settings, **training), **start).fit(X, lengths)
    ours.set_params(**training).fit(X, lengths)
    assert_allclose(ours.monitor_.history, peer.monitor_.history, rtol=1e-10)
    for name, value in parameters(ours).items():
        assert_allclose(value, getattr(peer, name), rtol=1e-7, atol=1e-10, err_msg=name)
    criteria = () if peer_class is GMMHMM else ("aic", "bic")  # hmmlearn counts the weights of one state only
    for method in ("score", "predict_proba", *criteria):
        assert_allclose(getattr(ours, method)(X, lengths), getattr(peer, method)(X, lengths), atol=1e-8, err_msg=method)
    assert_allclose(ours.decode(X, lengths)[0], peer.decode(X, lengths)[0], rtol=1e-10)
    if kind != "categorical":  # repeated symbols give paths that tie
        assert_array_equal(ours.predict(X, lengths), peer.predict(X, lengths))
    assert_allclose(ours.get_stationary_distribution(), peer.get_stationary_distribution(), atol=1e-10)


@EVERY_KIND
@pytest.mark.parametrize("letters", ["stemcw", "ec"])
def test_likelihood_never_falls_and_a_seed_fixes_the_result(kind, letters):
    first, second = (HMM(3, **KINDS[kind], params=letters, n_iter=30, covars_prior=0, random_state=1) for _ in range(2))
    history = first.fit(observations(kind)).monitor_.history
    assert np.diff(history).min() > -1e-9 and history[-1] > history[0] + 20
    assert second.fit(observations(kind)).monitor_ == first.monitor_


def test_training_says_why_it_stopped():
    def run(scores, **options):
        return baum_welch.baum_welch(0, lambda step: (scores[step], 1), int.__add__, iterations=4, **options).training

    assert run([-9, -5, -4.99, -1], tolerance=0.1) == baum_welch.Training((-9, -5, -4.99), "converged")
    assert run([-9, -5, -6, -1], tolerance=0.1).stop_reason == "likelihood fell"
    seen = []
    assert run([-9, -5, -6, -1], on_iteration=lambda *step: seen.append(step)).stop_reason == "iteration limit"
    assert seen == [(1, -9), (2, -5), (3, -6), (4, -1)]


@pytest.mark.parametrize("far", [False, True])
def test_semicontinuous_step_equals_its_equations(far):
    X = observations("gaussian")
    model = HMM(3, emission="semicontinuous", n_mix=4, n_iter=1, random_state=0).fit(X)
    if far:  # the first state must explain a frame through a codeword whose soft quantisation underflows
        X[0], model.weights_[0], model.startprob_ = model.means_[3], [1, 0, 0, 0], np.eye(3)[0]
        model.covars_[0] = 1e-3
    densities = np.stack(
        [multivariate_normal(m, c).logpdf(X) for m, c in zip(model.means_, model.covars_, strict=True)], 1
    )
    joint = densities[:, None] + log(model.weights_)
    assert_allclose(model.log_emissions(X), logsumexp(joint, axis=2), rtol=1e-10)
    shares = model.predict_proba(X)[..., None] * softmax(joint, axis=2)
    model.set_params(init_params="").fit(X)
    assert_allclose(model.weights_, shares.sum(axis=0) / shares.sum(axis=(0, 2))[:, None], atol=1e-10)
    assert_allclose(model.means_, shares.sum(axis=1).T @ X / shares.sum(axis=(0, 1))[:, None], atol=1e-9)


def test_soft_quantisation_changes_no_decision():
    X = observations("gaussian")
    model = HMM(3, emission="semicontinuous", n_mix=4, random_state=0).fit(X)
    densities = [multivariate_normal(m, c).logpdf(X) for m, c in zip(model.means_, model.covars_, strict=True)]
    quantised = model.startprob_, model.transmat_, log(softmax(densities, axis=0).T @ model.weights_.T)
    assert_array_equal(viterbi(*quantised).path, model.predict(X))
    assert_allclose(forward_backward(*quantised).posteriors, model.predict_proba(X), rtol=0, atol=1e-12)


@EVERY_KIND
def test_a_model_is_close_to_a_fixed_point_on_its_own_samples(kind):
    model = HMM.load(SAVED / f"{kind}.safetensors")
    X, states = model.sample(60_000, random_state=0)
    assert_array_equal(X, model.sample(60_000, random_state=0)[0])
    assert_allclose(MarkovChain().fit(states).transmat_, model.transmat_, atol=0.02)
    before = parameters(model)
    model.set_params(init_params="", params="temcw", n_iter=1).fit(X)
    for name, value in before.items():
        assert_allclose(getattr(model, name), value, atol=0.06, rtol=0.05, err_msg=name)


@EVERY_KIND
@pytest.mark.parametrize("values", [[0, 1], [0, 0], [0, 10**6]])
def test_five_states_on_two_distinct_values(kind, values):
    X = np.tile([0, 1] if kind == "categorical" else values, 30)[:, None].repeat(1 if kind == "categorical" else 2, 1)
    model = HMM(5, **KINDS[kind], n_iter=25, tol=-np.inf, random_state=0).fit(X)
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
        assert_array_equal(getattr(model, name)[2], before[name][2])


def test_a_large_offset_costs_no_accuracy():
    X = observations("gaussian")
    near, far = (HMM(3, covariance_type="full", random_state=0).fit(X + offset) for offset in (0, 1e7))
    assert_allclose(far.covars_, near.covars_, atol=1e-6)


def test_impossible_data():
    model = HMM(2, emission="categorical", init_params="")
    model.startprob_, model.transmat_ = left_to_right(2)
    model.emissionprob_ = np.eye(2)
    assert model.score([0, 1, 0]) == -np.inf
    assert model.predict([0, 1, 0, 1, 0], [2, 3]).tolist() == [0, 1, -1, -1, -1]
    with pytest.raises(InputError, match="no path"):
        model.fit([0, 1, 0])


@EVERY_KIND
def test_saving_keeps_everything(kind, tmp_path):
    model = HMM(np.int64(3), **KINDS[kind], tol=-np.inf, random_state=np.random.RandomState(0)).fit(observations(kind))
    model.save(tmp_path / "model")
    loaded = HMM.load(tmp_path / "model")
    assert loaded.get_params() == model.get_params() | {"random_state": None}
    np.testing.assert_equal(parameters(loaded), parameters(model))


@pytest.mark.parametrize(
    ("kind", "score"),
    [
        ("categorical", -19.9450133),
        ("gaussian-diag", -83.8368735),
        ("gaussian-full", -116.8779388),
        ("gmm-diag", -110.7072822),
        ("gmm-full", -118.8866642),
        ("semicontinuous-diag", -64.9798154),
        ("semicontinuous-full", -53.0505291),
        ("chain", -1.5040774),
    ],
)
def test_models_saved_by_the_first_release_still_open(kind, score):
    model = (MarkovChain if kind == "chain" else HMM).load(SAVED / f"{kind}.safetensors")
    assert_allclose(model.score([0, 1, 1] if kind in ("chain", "categorical") else np.eye(3)), score, atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "arrays", "message"),
    [
        ({"n_components": 4}, {}, r"startprob_ has shape \(3,\), expected \(4,\)"),
        ({"emission": "gmm"}, {}, "no weights_"),
        ({"emission": []}, {}, "emission is"),
        ({"colour": 1}, {}, "'colour' is not a setting"),
        ({}, {"covars_": -np.ones((3, 3))}, "expected a variance above 0"),
    ],
)
def test_damaged_files_are_named(settings, arrays, message, tmp_path):
    saved = load_archive(SAVED / "gaussian-diag.safetensors", "hmm")
    save_archive(tmp_path / "damaged", "hmm", saved.settings | settings, saved.arrays | arrays)
    with pytest.raises(ModelError, match=f"damaged: .*{message}"):
        HMM.load(tmp_path / "damaged")


@pytest.mark.parametrize(
    ("kind", "change", "X", "message"),
    [
        ("categorical", {}, [0, 5], r"X\[1\] is 5, expected a whole number from 0 to 4"),
        ("categorical", {}, np.array([[-1]]), r"X\[0, 0\] is -1"),
        ("categorical", {}, [0.5], r"X\[0\] is 0.5"),
        ("categorical", {}, [[0, 1]], r"X has shape \(1, 2\)"),
        ("categorical", {"emissionprob_": np.ones((3, 5))}, [0], r"emissionprob_\[0\] sums to 5, expected 1"),
        ("gaussian-diag", {}, [[0, np.nan, 0]], r"X\[0, 1\] is nan, expected a finite number"),
        ("gaussian-diag", {}, np.zeros((4, 2)), r"X has shape \(4, 2\), expected \(n_frames, 3\)"),
        ("gaussian-diag", {}, np.zeros((0, 3)), "at least one frame"),
        ("gaussian-diag", {"covars_": np.ones((3, 3, 3))}, np.eye(3), r"covars_\[0, 0, 1\] is 1, expected 0"),
        ("gaussian-diag", {"transmat_": np.eye(2)}, np.eye(3), r"transmat_ has shape \(2, 2\), expected \(3, 3\)"),
        ("gaussian-diag", {"covariance_type": "tied"}, np.eye(3), "is 'tied', expected one of 'diag', 'full'"),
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


def test_scikit_learn_can_clone_and_search():
    model = HMM(2, covariance_type="full", random_state=0)
    assert clone(model).get_params() == model.get_params()
    search = GridSearchCV(model, {"n_components": [1, 3]}, cv=2).fit(observations("gaussian"))
    assert search.best_params_ == {"n_components": 3}


def test_markov_chain_counts_within_sequences(tmp_path):
    chain = MarkovChain(4).fit([0, 0, 1, 1, 0, 2], lengths=[3, 3])
    chain.save(tmp_path / "chain")
    chain = MarkovChain.load(tmp_path / "chain")
    assert_allclose(chain.startprob_, [0.5, 0.5, 0, 0])
    assert_allclose(chain.predict_proba([0, 1, 3]), [[1 / 3, 1 / 3, 1 / 3, 0], [1, 0, 0, 0], [0.25] * 4])
    assert_allclose(chain.score([1, 0, 2, 0], lengths=[3, 1]), np.log(0.5 / 3 * 0.5))
    assert chain.score([1, 1]) == -np.inf
    assert chain.sample(2, currstate=1).tolist() == [1, 0]
    with pytest.raises(InputError, match="currstate is 4, expected a state from 0 to 3"):
        chain.sample(2, currstate=4)


def test_kmeans_finds_every_cluster():
    rng = np.random.default_rng(0)
    truth = 1e9 + 20.0 * np.array(list(np.ndindex(3, 3)))
    points = truth.repeat(50, axis=0) + rng.normal(size=(450, 2))
    centres, labels = kmeans.kmeans(points, 9, rng)
    assert_allclose(centres[labels], truth.repeat(50, axis=0), rtol=0, atol=0.6)
