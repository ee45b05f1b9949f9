import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from cortivox.kernels.simd.softmax import softmax_rows


@pytest.mark.parametrize("width", [1, 2, 3, 7, 8, 9, 40])
def test_shares_and_totals_match_scipy(width):
    rng = np.random.default_rng(width)
    logs = rng.normal(size=(43, width)) * 30 + rng.normal(size=(43, 1)) * 1e4
    logs[rng.random(logs.shape) < 0.2] = logs[[3, -1]] = -np.inf
    shares, totals = logs.copy(), np.empty(len(logs))
    softmax_rows(shares, totals)
    expected = logsumexp(logs, axis=1)
    assert_allclose(totals, expected, rtol=1e-14)
    assert_allclose(shares, np.exp(logs - np.nan_to_num(expected, neginf=0)[:, None]), rtol=1e-10, atol=1e-250)
