from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from cortivox import HMM, forward_backward, viterbi
from tests.models.toolkit.cases import KINDS, observations, peak_bytes
from tests.models.toolkit.reference import log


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


def test_a_large_offset_costs_no_accuracy():
    X = observations("gaussian")
    near, far = (HMM(3, covariance_type="full", random_state=0).fit(X + offset) for offset in (0, 1e7))
    assert_allclose(far.covars_, near.covars_, atol=1e-6)


@pytest.mark.parametrize("kind", ["gaussian-diag", "gmm-diag", "gmm-full", "semicontinuous-diag"])
def test_a_large_constant_feature_changes_no_decision(kind):
    X = observations(kind)
    unbiased = {"covars_prior": 0} if kind == "gaussian-diag" else {}
    small, large = (np.c_[X, np.full(len(X), value)] for value in (0, 1.7e9))
    first, second = (HMM(3, **KINDS[kind], **unbiased, random_state=0).fit(data) for data in (small, large))
    assert second.monitor_.stop_reason != "likelihood fell"
    assert_allclose(second.predict_proba(large), first.predict_proba(small), atol=1e-3)


def test_diagonal_covariances_take_memory_in_proportion_to_the_features():
    X = np.random.default_rng(0).normal(size=(40, 2000))
    assert peak_bytes(lambda: HMM(3, n_iter=2, random_state=0).fit(X).score(X)) < 10 * X.nbytes


def test_states_far_from_most_frames_take_no_memory_for_each_codeword():
    size, rng = 40, np.random.default_rng(0)
    model = HMM(size, emission="semicontinuous", n_mix=size, init_params="", n_iter=1)
    model.startprob_, model.transmat_ = np.full(size, 1 / size), np.full((size, size), 1 / size)
    model.weights_, model.means_, model.covars_ = np.eye(size), 100.0 * np.arange(size)[:, None], np.ones((size, 1))
    states = rng.integers(size, size=1000)
    X = model.means_[states] + rng.normal(size=(1000, 1))
    assert peak_bytes(lambda: model.fit(X)) < 20 * 8 * len(X) * size
    assert_array_equal(model.predict(X), states)


def sensor_readings():
    rng = np.random.default_rng(0)
    states = rng.integers(3, size=100).repeat(40)
    degrees, pascals = rng.normal(20 + 3 * states), rng.normal(101_300 + 200 * (states == 1), 50)
    return states, np.column_stack([degrees, pascals])


def share_right(model, readings, states):
    found = model.fit(readings).predict(readings)
    return max(np.mean(np.take(names, found) == states) for names in permutations(range(3)))


@pytest.mark.parametrize("covariance_type", ["diag", "full"])
@pytest.mark.parametrize("units", [(1, 1), (1e-4, 1e-6), (1e-3, 10)])
def test_the_defaults_suit_features_in_any_units(units, covariance_type):
    states, readings = sensor_readings()
    for seed in range(4):
        assert share_right(HMM(3, covariance_type=covariance_type, random_state=seed), readings * units, states) > 0.98


def test_a_feature_that_spreads_because_it_tells_the_states_apart_keeps_its_weight():
    states, rng = sensor_readings()[0], np.random.default_rng(0)
    readings = np.column_stack([rng.normal(10 * states), rng.uniform(size=(len(states), 8))])
    for seed in range(4):
        first_means = HMM(3, n_iter=0, random_state=seed).fit(readings).means_
        assert sorted(first_means[:, 0]) == pytest.approx([0, 10, 20], abs=0.3)


def test_on_an_ordinary_scale_the_defaults_are_hmmlearns():
    readings = sensor_readings()[1]
    default, stated = (HMM(3, random_state=0, **given) for given in ({}, {"min_covar": 1e-3, "covars_prior": 1e-2}))
    assert np.array_equal(default.fit(readings).covars_, stated.fit(readings).covars_)


def test_states_that_share_a_codebook_start_on_codewords_of_their_own():
    states, readings = sensor_readings()
    for seed in range(4):
        assert share_right(HMM(3, emission="semicontinuous", n_mix=8, random_state=seed), readings, states) > 0.98
