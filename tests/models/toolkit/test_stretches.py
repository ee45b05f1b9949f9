"""Long sequences, whose stretches run side by side, against the plain recursion."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cortivox import InputError, forward, viterbi
from cortivox.kernels.hmm.stretches import LEAST_FRAMES
from cortivox.models.toolkit import recursions
from tests.models.toolkit.reference import left_to_right, path_score, random_problem, recurse_in_logs

SIZES = pytest.mark.parametrize("n_states", [3, 17])


def assert_exact(initial, transitions, frames, end):
    truth = recurse_in_logs(initial, transitions, frames, end)
    filtered, best = (function(initial, transitions, frames, end=end) for function in (forward, viterbi))
    assert_allclose([filtered.log_likelihood, best.log_probability], [truth.log_likelihood, truth.best], rtol=1e-13)
    assert_allclose(filtered.filtered, truth.filtered, rtol=1e-9, atol=1e-100)
    if best.has_path:
        assert_allclose(path_score(initial, transitions, frames, end, best.path), truth.best, rtol=1e-13)


@pytest.fixture
def no_other_kernel(monkeypatch):
    for name in ("_sum_small", "_sum_dense", "_sum_in_logs", "_best_small", "_best_dense", "_best_in_logs"):
        monkeypatch.delattr(recursions, name)


@SIZES
@pytest.mark.parametrize("n_frames", [768, 769, 831, 1001])
def test_any_length_with_impossible_emissions_and_starts(n_states, n_frames, no_other_kernel):
    _, transitions, frames = random_problem(n_states, n_frames, spread=3)
    frames[1::3, 0] = -np.inf
    assert_exact(np.eye(n_states)[1], transitions, frames, np.linspace(0, 1, n_states))


@SIZES
def test_each_of_several_sequences_starts_afresh(n_states, no_other_kernel):
    initial, transitions, frames = random_problem(n_states, 1700)
    for function, name in ((forward, "filtered"), (viterbi, "path")):
        apart = [getattr(function(initial, transitions, part), name) for part in np.split(frames, [801])]
        together = function(initial, transitions, frames, lengths=[801, 899])
        assert_array_equal(getattr(together, name), np.concatenate(apart))


@SIZES
def test_ties_go_to_the_lowest_state(n_states, no_other_kernel):
    uniform = np.full((n_states, n_states), 1 / n_states)
    assert not viterbi(uniform[0], uniform, np.zeros((LEAST_FRAMES, n_states))).path.any()


@SIZES
def test_a_sticky_chain_forgets_if_its_frames_tell_the_states_apart(n_states, no_other_kernel):
    initial, moves, frames = random_problem(n_states, 1000, spread=20)
    assert_exact(initial, 0.02 * moves + 0.98 * np.eye(n_states), frames, np.ones(n_states))


@SIZES
@pytest.mark.parametrize("leaving", [0.3, 1e-2, 1e-9, 1e-200, 0])
@pytest.mark.parametrize("spread", [0.01, 1, 400])
def test_chains_that_forget_slowly_or_never(n_states, leaving, spread):
    initial, moves, frames = random_problem(n_states, 900, spread=spread)
    assert_exact(initial, leaving * moves + (1 - leaving) * np.eye(n_states), frames, np.ones(n_states))


@SIZES
def test_left_to_right_chains_and_dead_ends(n_states):
    initial, transitions, frames = random_problem(n_states, 900)
    assert_exact(*left_to_right(n_states), frames, np.ones(n_states))
    frames[-1, 1:] = -np.inf
    assert_exact(initial, transitions, frames, np.eye(n_states)[1])
    frames[500] = -np.inf
    assert_exact(initial, transitions, frames, np.ones(n_states))


@SIZES
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("frame", [0, 113, 899])
def test_nan_is_found_in_any_stretch(n_states, value, frame):
    for state in (0, 1, n_states - 1):
        initial, transitions, frames = random_problem(n_states, 900)
        frames[frame, state] = value
        for function in (forward, viterbi):
            with pytest.raises(InputError, match=rf"log_emissions\[{frame}, {state}\] is {value}"):
                function(initial, transitions, frames)
