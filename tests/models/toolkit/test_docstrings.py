import doctest

import pytest

from cortivox.models.toolkit import baum_welch, hmm, inference, kmeans, markov_chain


@pytest.mark.parametrize("module", [baum_welch, hmm, inference, kmeans, markov_chain])
def test_examples_run(module):
    outcome = doctest.testmod(module)
    assert outcome.attempted and not outcome.failed
