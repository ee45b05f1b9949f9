import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from cortivox import HMM, MarkovChain, ModelError
from cortivox.models.formats.archive import load_archive, save_archive
from tests.models.toolkit.cases import EVERY_KIND, KINDS, SAVED, observations, parameters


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


def test_scikit_learn_can_clone_and_search():
    model = HMM(2, covariance_type="full", random_state=0)
    assert clone(model).get_params() == model.get_params()
    search = GridSearchCV(model, {"n_components": [1, 3]}, cv=2).fit(observations("gaussian"))
    assert search.best_params_ == {"n_components": 3}
