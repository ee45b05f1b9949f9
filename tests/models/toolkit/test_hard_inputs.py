"""Data and settings as people really bring them."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cortivox import HMM, InputError, MarkovChain
from tests.models.toolkit.cases import KINDS, observations, parameters, with_parameters
from tests.models.toolkit.reference import left_to_right


def share_right(found, states):
    return max(np.mean(np.take(names, found) == states) for names in permutations(range(max(found.max(), 1) + 1)))


def two_levels(n_frames, outliers):
    rng, states = np.random.default_rng(0), np.arange(n_frames) // 50 % 2
    readings, places = rng.normal(20 + 2 * states, 0.2), rng.choice(n_frames, len(outliers), replace=False)
    readings[places], states[places] = outliers, 2
    return readings[:, None], states


@pytest.mark.parametrize("covariance_type", ["diag", "full", "spherical", "tied"])
@pytest.mark.parametrize(
    ("n_frames", "outliers"),
    [(500, [999999]), (500, [60]), (500, [-1e15]), (20_000, [999999]), (500, [999999] * 100), (900, [-9999, 1e5, 1e6])],
)
def test_outliers_spoil_no_other_state(n_frames, outliers, covariance_type):
    if covariance_type == "tied":  # they have no variance of their own
        outliers = outliers[:1]
    readings, states = two_levels(n_frames, outliers)
    for seed in range(3):
        model = HMM(3, covariance_type=covariance_type, random_state=seed).fit(readings)
        found = model.predict(readings)
        assert share_right(found, states) == 1
        assert_allclose(model.covars_[found[states < 2]], 0.04, rtol=0.25)


@pytest.mark.parametrize("kind", ["gmm-diag", "semicontinuous-diag"])
def test_in_a_mixture_an_outlier_takes_one_gaussian(kind):
    readings, states = two_levels(500, [999999])
    found = HMM(2, **KINDS[kind], random_state=0).fit(readings).predict(readings)
    assert share_right(found[states < 2], states[states < 2]) == 1


@pytest.mark.parametrize(("n_frames", "run"), [(4000, 200), (40_000, 1000), (40_000, 200)])
def test_long_runs_in_dna_are_found_by_default(n_frames, run):
    states = np.arange(n_frames) // run % 2
    shares = np.array([[0.32, 0.18, 0.18, 0.32], [0.18, 0.32, 0.32, 0.18]])
    letters = np.random.default_rng(0).multinomial(1, shares[states]).argmax(axis=1)
    for seed in range(8):
        assert (
            share_right(HMM(2, emission="categorical", random_state=seed).fit(letters).predict(letters), states) > 0.85
        )


def test_states_that_take_turns_are_still_found():
    states = np.arange(3000) % 2
    letters = np.random.default_rng(0).binomial(3, 0.25 + 0.5 * states)
    for seed in range(4):
        model = HMM(2, emission="categorical", n_iter=300, n_init=3, random_state=seed).fit(letters)
        assert share_right(model.predict(letters), states) > 0.99


def test_restarts_never_do_worse_and_threads_change_nothing(monkeypatch):
    X = observations("poisson")
    once, several = (HMM(6, emission="poisson", n_init=n_init, random_state=0).fit(X) for n_init in (1, 6))
    assert several.score(X) > once.score(X)
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    np.testing.assert_equal(parameters(HMM(**several.get_params()).fit(X)), parameters(several))


def test_a_prior_that_is_set_later_is_honoured_and_opens_no_move():
    X, model = observations("gaussian"), HMM(3, random_state=0)
    model.transmat_prior = 1 + 1e6 * np.eye(3)
    assert model.fit(X).transmat_.diagonal().min() > 0.999
    model.startprob_, model.transmat_ = left_to_right(3)
    model.set_params(init_params="", transmat_prior=5, startprob_prior=5).fit(X)
    assert_array_equal(model.transmat_ > 0, left_to_right(3)[1] > 0)
    for prior, message in ((np.ones(2), r"has shape \(2,\), expected a number or \(3, 3\)"), (np.nan, "is nan")):
        with pytest.raises(InputError, match="transmat_prior " + message):
            model.set_params(transmat_prior=prior).fit(X)


@pytest.mark.parametrize(
    ("name", "hint"), [("transmat_priors", "transmat_prior"), ("mean_", "means_"), ("z", "n_iter")]
)
def test_a_setting_that_does_not_exist_is_an_error(name, hint):
    with pytest.raises(InputError, match=f"'{name}' is not a setting.*{hint}"):
        setattr(HMM(2), name, 1)
    assert getattr(with_parameters(type("Mine", (HMM,), {})(2), **{name: 1}), name) == 1


def test_columns_are_checked_by_name_even_after_saving(tmp_path):
    table = pd.DataFrame(observations("gaussian"), columns=["heat", "wind", "rain"])
    HMM(3, transmat_prior=1 + np.eye(3), random_state=0).fit(table).save(tmp_path / "model")
    model, swapped = HMM.load(tmp_path / "model"), table[["wind", "heat", "rain"]]
    assert_array_equal(model.transmat_prior, 1 + np.eye(3))
    assert model.score(table) == model.score(table.to_numpy())
    for call in (model.score, lambda X: model.predict([table, X]), model.set_params(init_params="").fit):
        with pytest.raises(InputError, match=r"has the columns \['wind', 'heat', 'rain'\], expected \['heat'"):
            call(swapped)
    assert model.set_params(init_params="mc").fit(swapped).feature_names_in_.tolist() == ["wind", "heat", "rain"]


def test_the_missing_values_of_pandas():
    table = pd.DataFrame({"calls": pd.array([1, None, 3], "Int64"), "visits": [2.0, 4.0, np.nan]})
    assert HMM(emission="poisson", missing="ignore").fit(table).lambdas_.tolist() == [[2, 3]]


@pytest.mark.parametrize("kind", ["gaussian-diag", "categorical"])
@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, pd.DataFrame])
@pytest.mark.parametrize("lengths", [[1, 400, 199], [300, 300]])
def test_a_list_of_sequences_is_the_same_as_their_lengths(kind, form, lengths):
    X = observations(kind, 600)
    parts = [form(part) for part in np.split(X, np.cumsum(lengths)[:-1])]
    joined, listed = (HMM(3, **KINDS[kind], random_state=0).fit(*data) for data in ((X, lengths), (parts,)))
    assert listed.bic(parts) == joined.bic(X, lengths)
    assert_array_equal(listed.predict(parts), joined.predict(X, lengths))


def test_lists_of_symbols_and_their_faults():
    assert MarkovChain().fit([[0, 0], [1, 1, 1]]).transmat_.tolist() == [[1, 0], [0, 1]]
    assert MarkovChain().fit([[0], [1], [0]]).transmat_.tolist() == [[0, 1], [1, 0]]
    for data, message in (
        (([np.eye(2), np.eye(3)],), r"X\[1\] has shape \(3, 3\)"),
        (([np.eye(2), np.empty((0, 2))],), r"X\[1\] has shape \(0, 2\)"),
        (([np.eye(2)], [2]), "already a list of sequences"),
    ):
        with pytest.raises(InputError, match=message):
            HMM().fit(*data)
