import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from cortivox.engine.adaptation.counts import no_counts
from cortivox.engine.training.reestimation import SPARE_MEAN, reestimate
from cortivox.models.acoustic.codebook import Codebook
from tests.engine.training.codebooks import counted, random_codebook


def test_counts_are_those_of_the_posteriors():
    rng, streams = np.random.default_rng(1), np.array([1, 0, 0, 1, 1])
    codebook = random_codebook(rng, [0, 0, 1], 4, streams)
    features, senones = rng.normal(0, 2, (37, 5)).astype("f4"), rng.integers(-1, 3, 37)
    expected, log_likelihood = no_counts(codebook), 0
    for frame, senone in zip(features[senones >= 0], senones[senones >= 0], strict=True):
        book = codebook.books[senone]
        densities = norm.logpdf(frame, codebook.means[book], np.sqrt(codebook.variances[book]))
        joint = np.log(codebook.weights[senone]) + [densities[:, streams == stream].sum(1) for stream in (0, 1)]
        posteriors, log_likelihood = softmax(joint, axis=1), log_likelihood + logsumexp(joint, axis=1).sum()
        expected.frames[senone] += posteriors
        expected.sums[book] += posteriors[streams].T * frame
        expected.squares[book] += posteriors[streams].T * frame**2
    counts, found = counted(codebook, features, senones)
    assert found == pytest.approx(log_likelihood, rel=1e-5)
    for array, reference in zip(counts, expected, strict=True):
        np.testing.assert_allclose(array, reference, atol=1e-2)


def test_splitting_finds_clusters_and_what_is_unseen_keeps_its_values():
    rng = np.random.default_rng(2)
    codebook = Codebook(np.full((3, 1, 2), 7.0), np.full((3, 1, 2), 9.0), np.ones((3, 1, 1)), range(3), [0, 0])
    features = np.vstack([rng.normal(-5, 1, (300, 2)), rng.normal(5, 1, (900, 2)), np.ones((10, 2))])
    senones = np.repeat([0, 1], [1200, 10])
    for _ in range(25):
        codebook = reestimate(codebook, counted(codebook, features, senones)[0], np.arange(3), 2)
    order = np.argsort(codebook.weights[0, 0])
    np.testing.assert_allclose(codebook.means[0, order], [[-5, -5], [5, 5]], atol=0.2)
    np.testing.assert_allclose(codebook.weights[0, 0, order], [0.25, 0.75], atol=0.01)
    assert codebook.means[1].tolist() == [[1, 1], [SPARE_MEAN] * 2] and (codebook.variances[1, 0] > 0.1).all()
    assert codebook.means[2, 0].tolist() == [7, 7] and codebook.variances[2, 0].tolist() == [9, 9]
