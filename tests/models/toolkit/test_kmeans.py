import numpy as np
from numpy.testing import assert_allclose

from cortivox.models.toolkit import kmeans


def test_kmeans_finds_every_cluster():
    rng = np.random.default_rng(0)
    truth = 1e9 + 20.0 * np.array(list(np.ndindex(3, 3)))
    points = truth.repeat(50, axis=0) + rng.normal(size=(450, 2))
    centres, labels = kmeans.kmeans(points, 9, rng)
    assert_allclose(centres[labels], truth.repeat(50, axis=0), rtol=0, atol=0.6)
