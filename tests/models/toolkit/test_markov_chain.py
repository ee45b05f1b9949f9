import numpy as np
import pytest
from numpy.testing import assert_allclose

from cortivox import InputError, MarkovChain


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


def test_a_matrix_too_large_to_hold_is_refused():
    with pytest.raises(InputError, match="n_components is 1000000, expected at most 11585"):
        MarkovChain(10**6).fit([0, 1])


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.uint64, ">i4", np.float32, object])
def test_states_of_any_type(dtype):
    chain = MarkovChain().fit(np.array([0, 0, 1, 0, 1, 0], dtype))
    assert_allclose(chain.transmat_, [[1 / 3, 2 / 3], [1, 0]])
