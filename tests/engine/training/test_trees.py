import numpy as np
import pytest

from cortivox.engine.training.flat_start import monophones
from cortivox.engine.training.tree_stats import TreeStats
from cortivox.engine.training.trees import parent_senones, tie_states
from cortivox.models.acoustic.phone_checks import check_phones


@pytest.mark.parametrize("n_phones", [6, 80])
def test_trees_find_the_contexts_that_matter_and_give_unseen_ones_a_leaf(n_phones):
    is_bright = np.arange(n_phones) % 2
    keys = np.array(
        [(0, phone, left, 2, state) for phone in range(n_phones) for left in range(n_phones - 2) for state in range(3)]
    )
    means = 10.0 * is_bright[keys[:, 1]] + 3 * (keys[:, 1] == 1) * (keys[:, 4] == 0) * is_bright[keys[:, 2]]
    means += 0.01 * keys[:, 1]
    stats = TreeStats(keys, 100 * np.column_stack([np.ones(len(keys)), means, means**2 + 5]))
    phones = tie_states(monophones(tuple(map(str, range(n_phones)))), stats, 3 * n_phones + 1)
    check_phones(phones)
    senones = phones.senones[phones.triphones[3, 1, phones.left_contexts, 0]]
    assert (senones[:-2:2] == senones[0]).all() and (senones[1:-2:2] == senones[1]).all()
    assert set(senones[-2:, 0]) <= set(senones[:2, 0])
    assert (senones[0] != senones[1]).tolist() == [True, False, False]
    assert (np.diff(parent_senones(phones)) >= 0).all()  # numbered in order of phone and state
