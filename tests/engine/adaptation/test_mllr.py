import numpy as np

from cortivox.engine.adaptation import mllr
from cortivox.engine.training.flat_start import monophones
from tests.engine.training.codebooks import counted, random_codebook


def test_mllr_recovers_an_affine_map_even_for_unheard_phones():
    rng, phones = np.random.default_rng(3), monophones(tuple("abcdefgh"))
    codebook = random_codebook(rng, range(24), 1, [0] * 4)
    moved = codebook.means @ np.kron(np.eye(2), [[1.2, 0.3], [-0.2, 0.9]]) + [1, -1, 0.5, 2]
    senones = rng.integers(0, 21, 40_000)
    counts, _ = counted(codebook, rng.normal(moved[senones, 0]), senones)
    np.testing.assert_allclose(mllr.transformed(codebook, counts, phones, 2).means, moved, atol=0.15)
    alone = mllr.most_probable(codebook, counts).means
    np.testing.assert_allclose(alone, np.concatenate([moved[:21], codebook.means[21:]]), atol=0.15)
