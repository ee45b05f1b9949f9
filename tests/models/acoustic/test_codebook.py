import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

from cortivox import ModelError
from cortivox.kernels.simd.vectors import padded
from cortivox.models.acoustic.codebook import Codebook

LAYOUTS = {"global": [0] * 37, "per phone": [0] * 21 + [1] * 3 + [3] * 40, "per state": list(range(19))}


def random_codebook(books, n_gaussians):
    rng, shape = np.random.default_rng(1), (books[-1] + 1, n_gaussians, 7)
    weights = rng.dirichlet(np.ones(n_gaussians), (len(books), 3))
    return Codebook(rng.normal(size=shape), rng.uniform(0.2, 2, shape), weights, books, [2, 0, 0, 1, 0, 2, 1])


def plain_scores(codebook, features):
    terms = norm.logpdf(features[:, None, None], codebook.means, np.sqrt(codebook.variances))[:, codebook.books]
    scores = 0
    for stream in range(3):
        densities = terms[..., codebook.streams == stream].sum(axis=3)
        kept = densities >= np.sort(densities)[..., -4:][..., :1]
        scores += logsumexp(densities, b=kept * codebook.weights[:, stream], axis=2)
    return scores


FEATURES = np.random.default_rng(2).normal(size=(70, 7)).astype(np.float32)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n_gaussians", [1, 3, 18])
def test_scores_match_the_formula(layout, n_gaussians):
    codebook = random_codebook(LAYOUTS[layout], n_gaussians)
    expected, chosen = plain_scores(codebook, FEATURES), np.array([18, 2, 2])
    np.testing.assert_allclose(codebook.score(FEATURES), expected, atol=1e-4)
    np.testing.assert_allclose(codebook.score(FEATURES, chosen), expected[:, chosen], atol=1e-4)
    rows = np.ones((len(FEATURES), padded(codebook.n_senones)), np.float32)
    codebook.fill(FEATURES, rows, 0.5, add=True)
    np.testing.assert_allclose(rows[:, : codebook.n_senones], 1 + expected / 2, atol=1e-4)


def test_refining_scores_only_the_codebooks_that_other_scores_make_likely():
    codebook = random_codebook(LAYOUTS["per phone"], 18)
    n_senones, books = codebook.n_senones, codebook.books
    held = np.random.default_rng(3).normal(0, 2, (len(FEATURES), padded(n_senones))).astype(np.float32)
    rows, in_parts = held.copy(), held.copy()
    codebook.refine(FEATURES, rows, 0.5, beam=1.0)
    for before, after, scores in zip(held[:, :n_senones], rows, plain_scores(codebook, FEATURES), strict=True):
        is_likely, added = np.isin(books, books[before >= before.max() - 1]), after[:n_senones] - before
        assert np.ptp((added - scores / 2)[is_likely]) < 1e-3
        assert not added[~is_likely].any()
    assert 0.05 < (rows == held)[:, :n_senones].mean() < 0.8
    for part in np.split(np.arange(len(FEATURES)), [1, 8, 41]):
        codebook.refine(FEATURES[part], in_parts[part[0] : part[-1] + 1], 0.5, beam=1.0)
    np.testing.assert_array_equal(in_parts, rows)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_chunking_gives_the_same_bits(layout):
    codebook = random_codebook(LAYOUTS[layout], 18)
    parts = [codebook.score(part) for part in np.split(FEATURES, [1, 8, 8, 41])]
    np.testing.assert_array_equal(np.vstack(parts), codebook.score(FEATURES))


def test_shapes_that_disagree_are_both_named():
    with pytest.raises(ModelError, match=r"\(1, 1, 3\), expected \(1, 1, 2\)"):
        Codebook(np.zeros((1, 2, 1)), np.ones((1, 2, 1)), np.ones((1, 1, 3)), [0], [0])
