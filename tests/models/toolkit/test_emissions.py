"""Counts and bits against SciPy, missing values against their definition, and emissions of a user's own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp

from cortivox import HMM, Emissions, InputError, ModelError
from cortivox.models.toolkit import hmm_training
from tests.models.toolkit.cases import EVERY_KIND, KINDS, observations, parameters, with_parameters


def with_gaps(X, share=0.25):
    return np.where(np.random.default_rng(1).random(X.shape) < share, np.nan, X)


def fitted(kind, X, **settings):
    return HMM(3, **KINDS[kind], **{"missing": "ignore", "random_state": 0} | settings).fit(X)


@pytest.mark.parametrize("kind", ["poisson", "bernoulli", "multinomial"])
def test_scores_equal_scipys_with_outcomes_that_are_impossible_or_missing(kind):
    X = with_gaps(observations(kind), 0.1)
    model = fitted(kind, X)
    table = model.lambdas_ if kind == "poisson" else model.emissionprob_
    table[0] = [0, 1, 0]
    if kind == "multinomial":
        whole = ~np.isnan(X).any(axis=1, keepdims=True)
        truth = np.where(whole, stats.multinomial.logpmf(np.where(whole, X, 2)[:, None], 6, table), 0)
    else:
        truth = np.nansum(getattr(stats, kind).logpmf(X[:, None], table), axis=2)
    assert np.isinf(truth).any()
    assert_allclose(model.log_emissions(X), truth, atol=1e-11)


@pytest.mark.parametrize(
    ("kind", "row", "message"),
    [
        ("poisson", [1, -1, 0], r"X\[0, 1\] is -1, expected a count"),
        ("poisson", [1, 0.5, 0], r"X\[0, 1\] is 0.5, expected a count"),
        ("bernoulli", [0, 0, 2], r"X\[0, 2\] is 2, expected 0 or 1"),
        ("multinomial", [1, 2, 2], r"X\[0\] sums to 5, expected n_trials, 6"),
        ("multinomial", [1, np.nan, 2], "missing='ignore'"),
    ],
)
def test_wrong_counts_are_named(kind, row, message):
    with pytest.raises(InputError, match=message):
        HMM(2, **KINDS[kind]).fit([row])


@pytest.mark.parametrize("kind", ["gaussian-diag", "gaussian-full", "gaussian-tied", "gmm-full"])
def test_a_missing_feature_is_integrated_out(kind):
    X = with_gaps(observations(kind), 0.4)
    model = fitted(kind, X)
    weights = getattr(model, "weights_", np.ones((3, 1)))
    means, covariances = model.means_.reshape(-1, 3), model.covars_.reshape(-1, 3, 3)
    for frame, scores in zip(X[:40], model.log_emissions(X)[:40], strict=True):
        kept = ~np.isnan(frame)
        densities = [
            stats.multivariate_normal.logpdf(frame[kept], mean[kept], covariance[kept][:, kept]) if kept.any() else 0
            for mean, covariance in zip(means, covariances, strict=True)
        ]
        assert_allclose(scores, logsumexp(np.reshape(densities, weights.shape), b=weights, axis=1), atol=1e-10)


@EVERY_KIND
def test_training_with_gaps_climbs_and_finds_the_same_states(kind):
    X = observations(kind, 3000)
    whole = fitted(kind, X)
    model = with_parameters(HMM(3, **KINDS[kind], missing="ignore", init_params="", n_iter=8), **parameters(whole))
    assert np.diff(model.fit(with_gaps(X, 0.1)).monitor_.history).min() > -1e-2
    assert np.mean(model.predict(X) == whole.predict(X)) > 0.85
    assert fitted(kind, with_gaps(X, 0.1)).score(X) > whole.score(X) - 0.15 * len(X)


def test_a_full_covariance_is_right_where_one_feature_decides_whether_another_is_seen():
    X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 500)
    seen = X[:, 0] < 0.5
    slope, intercept = np.polyfit(*X[seen].T, 1)
    X[~seen, 1] = np.nan
    model = HMM(covariance_type="full", missing="ignore", covars_prior=0, n_iter=200, tol=1e-12).fit(X)
    assert_allclose(model.means_[0, 1], intercept + slope * X[:, 0].mean(), atol=1e-5)
    assert_allclose(model.covars_[0, 0], X[:, 0].var() * np.array([1, slope]), atol=1e-5)


def test_diagonal_estimates_use_the_values_that_are_there():
    X = with_gaps(observations("poisson"))
    gaussian, poisson = (
        HMM(emission=kind, missing="ignore", covars_prior=0).fit(X) for kind in ("gaussian", "poisson")
    )
    assert_allclose([gaussian.means_[0], poisson.lambdas_[0]], [np.nanmean(X, axis=0)] * 2)
    assert_allclose(gaussian.covars_[0].diagonal(), np.nanvar(X, axis=0))
    assert gaussian.score(np.ma.masked_invalid(X)) == gaussian.score(X)
    with pytest.raises(InputError, match="only missing values in column 1"):
        gaussian.fit(X * [1, np.nan, 1])


def test_a_missing_symbol_is_any_symbol():
    model = fitted("categorical", observations("categorical"))
    assert_allclose(model.score([0, np.nan, 3]), logsumexp([model.score([0, each, 3]) for each in range(5)]))


class Rates(Emissions):
    """Poisson counts, written as a user would. It collects the data, as an estimate without sums would have to."""

    names = ("lambdas_",)

    def start(self, X, n_states, rng):
        return {"lambdas_": rng.uniform(1, 5, (n_states, X.shape[1]))}

    def score(self, parameters, X):
        return stats.poisson.logpmf(X[:, None], parameters["lambdas_"]).sum(axis=2)

    def count(self, parameters, X, posteriors):
        return {"frames": [X], "posteriors": [posteriors]}

    def update(self, parameters, counts):
        X, posteriors = map(np.concatenate, counts.values())
        return {"lambdas_": posteriors.T @ X / posteriors.sum(axis=0)[:, None]}


def test_emissions_of_ones_own_train_as_the_built_in_ones_do(monkeypatch, tmp_path):
    monkeypatch.setattr(hmm_training, "_BATCH_CELLS", 1)
    X, lengths = observations("poisson"), [300, 301]
    own = HMM(3, emission=Rates(), n_init=2, n_iter=1, random_state=0).fit(X).set_params(init_params="", n_iter=4)
    built_in = with_parameters(HMM(3, emission="poisson", init_params="", n_iter=4), **parameters(own))
    assert_allclose(own.fit(X, lengths).lambdas_, built_in.fit(X, lengths).lambdas_, rtol=1e-10)
    assert_allclose(own.bic(X), built_in.bic(X), rtol=1e-10)
    own.save(tmp_path / "model")
    assert_array_equal(HMM.load(tmp_path / "model", emission=Rates()).predict(X), own.predict(X))
    with pytest.raises(ModelError, match="emissions of your own"):
        HMM.load(tmp_path / "model")
    with pytest.raises(InputError, match="Rates has no method `sample`"):
        own.sample(3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"score": lambda *_: np.zeros((5, 3))}, r"Faulty.score has shape \(5, 3\), expected \(601, 3\)"),
        ({"score": lambda *_: np.full((601, 3), np.nan)}, r"log_emissions\[0, 0\] is nan"),
        ({"update": lambda *_: None}, "Faulty.update gave None, expected a dictionary"),
        ({"start": lambda *_: {"rates_": 1}}, r"Faulty.start gave \['rates_'\]"),
        ({"names": "lambdas_"}, "names are 'lambdas_', expected a tuple"),
    ],
)
def test_faulty_emissions_are_named(change, message):
    with pytest.raises(InputError, match=message):
        HMM(3, emission=type("Faulty", (Rates,), change)(), n_init=2).fit(observations("poisson"))
