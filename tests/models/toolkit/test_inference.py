from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from cortivox import InputError, backward, cortical_filter, forward, forward_backward, viterbi, viterbi_on_posteriors
from cortivox.models.toolkit import recursions
from tests.models.toolkit.reference import (
    enumerate_paths,
    left_to_right,
    log,
    path_score,
    random_problem,
    recurse_in_logs,
)

FORMS = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
FUNCTIONS = [forward, backward, forward_backward, viterbi, cortical_filter, viterbi_on_posteriors]
TEXTBOOK = (
    np.array([0.2, 0.4, 0.4]),
    np.array([[0.5, 0.2, 0.3], [0.3, 0.5, 0.2], [0.2, 0.3, 0.5]]),
    np.log([[0.5, 0.4, 0.7], [0.5, 0.6, 0.3], [0.5, 0.4, 0.7]]),
)


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def assert_matches_reference(initial, transitions, frames, end, form=np.asarray, tolerance=1e-10):
    truth = recurse_in_logs(initial, transitions, frames, end)
    filtered, reverse, smoothed, best = (f(initial, form(transitions), frames, end=end) for f in FUNCTIONS[:4])
    for result in (filtered, reverse, smoothed):
        assert_allclose(result.log_likelihood, truth.log_likelihood, rtol=tolerance, atol=tolerance)
    assert filtered.filtered.dtype == smoothed.posteriors.dtype == reverse.log_backward.dtype == frames.dtype
    assert_allclose(filtered.filtered, truth.filtered, rtol=0, atol=tolerance)
    assert_allclose(reverse.log_backward, truth.log_backward, rtol=tolerance, atol=tolerance)
    assert_allclose(smoothed.posteriors, truth.posteriors, rtol=0, atol=tolerance)
    assert_allclose(dense(smoothed.transition_counts), truth.counts, rtol=tolerance, atol=tolerance)
    assert_allclose(best.log_probability, truth.best, rtol=tolerance, atol=tolerance)
    assert best.has_path == smoothed.has_path == np.isfinite(truth.best)
    if best.has_path:
        assert_allclose(path_score(initial, transitions, frames, end, best.path), truth.best, rtol=tolerance)


@FORMS
@pytest.mark.parametrize("end", [np.ones(3), np.array([0.1, 0.0, 0.7])])
def test_equals_enumeration_of_all_paths(form, end):
    initial, transitions, frames = random_problem(3, 5)
    if end.min() == 0:
        transitions *= 1 - end[:, None]
    truth = enumerate_paths(initial, transitions, frames, end)
    smoothed, best = (f(initial, form(transitions), frames, end=end) for f in (forward_backward, viterbi))
    assert_allclose([smoothed.log_likelihood, best.log_probability], [truth.log_likelihood, truth.best], rtol=1e-12)
    assert_allclose(smoothed.posteriors, truth.posteriors, rtol=0, atol=1e-12)
    assert_allclose(dense(smoothed.transition_counts), truth.counts, rtol=0, atol=1e-12)
    assert_array_equal(best.path, truth.path)


@FORMS
def test_worked_example(form):
    model = TEXTBOOK[0], form(TEXTBOOK[1]), TEXTBOOK[2]
    result, best = forward(*model), viterbi(*model)
    likelihood = np.exp(result.log_likelihood)
    assert_allclose([likelihood, np.exp(best.log_probability)], [0.130218, 0.0147], atol=1e-6)
    assert_allclose(result.filtered[2] * likelihood, [0.041870, 0.035512, 0.052836], atol=1e-6)
    assert_allclose(np.exp(backward(*model).log_backward[0]), [0.2451, 0.2622, 0.2277], atol=1e-6)
    assert best.path.tolist() == [2, 2, 2]
    assert forward_backward(*model).posteriors.argmax(axis=1).tolist() == [2, 1, 2]
    assert_allclose(cortical_filter(*model, closed_loop=False).beliefs[2], [0.306276, 0.257046, 0.436678], atol=1e-6)
    assert_allclose(cortical_filter(*model).beliefs[2], [0.321538, 0.272712, 0.405750], atol=1e-6)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-10), (np.float32, 2e-5)])
@pytest.mark.parametrize("n_states", [2, 3, 11, 17, 32, 37, 70])
def test_every_size_and_precision_without_leaving_the_scaled_kernels(n_states, dtype, tolerance, monkeypatch):
    monkeypatch.delattr(recursions, "_sum_in_logs")
    monkeypatch.delattr(recursions, "_best_in_logs")
    for n_frames in (1, 2, 3, 4, 135):
        initial, transitions, frames = random_problem(n_states, n_frames, spread=5)
        end = np.linspace(0, 1, n_states)
        assert_matches_reference(initial, transitions, frames.astype(dtype), end, tolerance=tolerance)


@pytest.mark.parametrize(("n_states", "dtype"), [(3, np.float64), (18, np.float64), (18, np.float32)])
def test_true_zeros_alone_do_not_need_logarithms(n_states, dtype, monkeypatch):
    monkeypatch.delattr(recursions, "_sum_in_logs")
    frames = random_problem(n_states, 20, spread=0.5)[2].astype(dtype)
    frames[8, 0] = -np.inf
    assert_matches_reference(*left_to_right(n_states), frames, np.ones(n_states), tolerance=1e-5)


@pytest.mark.parametrize("n_states", [2, 18])
def test_a_state_that_is_never_reached_may_fit_far_better(n_states):
    frames = np.zeros((200, n_states), np.float32)
    frames[:, 0] = -30
    assert_matches_reference(np.eye(n_states)[0], np.eye(n_states), frames, np.ones(n_states), tolerance=1e-6)


def test_a_start_too_small_for_single_precision_still_counts():
    frames = np.zeros((40, 18), np.float32)
    frames[:, 0] = -5
    assert_matches_reference(np.array([1, 1e-60, *[0] * 16]), np.eye(18), frames, np.ones(18), tolerance=1e-5)


@given(
    seed=st.integers(0, 10**6),
    n_states=st.sampled_from([2, 3, 11, 18, 35]),
    spread=st.sampled_from([1, 30, 300]),
    power=st.sampled_from([1, 20, 200]),
    zeros=st.sampled_from([0, 0.3, 0.8]),
    form=st.sampled_from([np.asarray, sparse.csr_array, sparse.coo_matrix]),
    single=st.booleans(),
)
def test_zeros_and_extreme_ranges(seed, n_states, spread, power, zeros, form, single):
    rng = np.random.default_rng(seed)
    weights = rng.random((n_states + 2, n_states)) ** power * (rng.random((n_states + 2, n_states)) >= zeros)
    weights[np.arange(n_states + 2), rng.integers(n_states, size=n_states + 2)] = 1
    weights /= weights.sum(axis=1, keepdims=True)
    frames = rng.normal(0, spread, (25, n_states)).astype(np.float32 if single else np.float64)
    frames[rng.random(frames.shape) < zeros / 4] = -np.inf
    assert_matches_reference(weights[0], weights[2:], frames, weights[1], form, 1e-4 if single else 1e-9)


@FORMS
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_states", [2, 18])
def test_a_state_that_scaling_would_lose_comes_back(n_states, dtype, form):
    frames = np.full((300, n_states), -10.0, dtype)
    frames[:100, 1:] = frames[100:, 0] = 0
    initial, transitions = left_to_right(n_states)
    assert_matches_reference(initial, transitions, frames, np.ones(n_states), form, 1e-5)
    assert forward_backward(initial, form(transitions), frames).posteriors[150, 0] > 0.99


@pytest.mark.parametrize("n_frames", [6, 7])
@pytest.mark.parametrize("gap", [150, 400, 700])
def test_halves_that_disagree_meet_exactly(n_frames, gap):
    """Smoothing works inwards from both ends, and here each end all but rules out the state that the other needs."""
    for early, late in product(range(n_frames), repeat=2):
        frames = np.zeros((n_frames, 2))
        frames[early, 0] -= gap
        frames[late, 1] -= gap + 1
        assert_matches_reference(np.full(2, 0.5), np.eye(2), frames, np.array([0.3, 0.6]))


@pytest.mark.parametrize("n_states", [3, 20])
def test_long_sequences_keep_single_precision_accurate(n_states):
    initial, transitions, frames = random_problem(n_states, 30_000)
    frames = frames.astype(np.float32)
    single, double = (forward_backward(initial, transitions, frames.astype(kind)) for kind in (np.float32, np.float64))
    assert_allclose(single.log_likelihood, double.log_likelihood, rtol=1e-7)
    assert_allclose(single.posteriors, double.posteriors, atol=1e-5)
    assert_allclose(single.transition_counts, double.transition_counts, rtol=1e-5)


@FORMS
@pytest.mark.parametrize("n_states", [3, 18])
def test_many_sequences_equal_separate_calls(n_states, form):
    initial, transitions, frames = random_problem(n_states, 90)
    transitions[1:, 0] = 0
    transitions = form(transitions / transitions.sum(axis=1, keepdims=True))
    frames[3, 0], frames[50] = -2000, -np.inf  # the second sequence underflows, and the third is impossible
    lengths = [1, 45, 7, 37]
    fields = {"filtered", "log_backward", "posteriors", "path", "beliefs", "log_likelihoods", "log_probabilities"}
    for function in FUNCTIONS:
        together = function(initial, transitions, frames, lengths=lengths)
        apart = [function(initial, transitions, part) for part in np.split(frames, np.cumsum(lengths)[:-1])]
        for field in fields & set(vars(together)):
            assert_allclose(getattr(together, field), np.concatenate([getattr(one, field) for one in apart]))
        if function is forward_backward:
            assert_allclose(dense(together.transition_counts), sum(dense(one.transition_counts) for one in apart))
            assert_allclose(together.transition_counts.sum(), 44 + 36)


@FORMS
@pytest.mark.parametrize("n_states", [3, 18])
def test_no_path_is_a_stated_outcome(n_states, form):
    initial, transitions = left_to_right(n_states)
    dead = np.zeros((30, n_states))
    dead[4] = -np.inf
    for frames, end in ((np.zeros((2, n_states)), np.eye(n_states)[-1]), (dead, None)):
        results = [f(initial, form(transitions), frames, end=end) for f in FUNCTIONS if f is not cortical_filter]
        assert not any(result.has_path for result in results)
        assert results[0].log_likelihood == results[3].log_probability == -np.inf
        assert not results[2].posteriors.any() and not dense(results[2].transition_counts).any()
        assert (results[3].path == -1).all()


@FORMS
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_states", [3, 18])
def test_the_lowest_float_stands_in_for_minus_infinity(n_states, dtype, form):
    initial, transitions = left_to_right(n_states)
    frames = random_problem(n_states, 9)[2].astype(dtype)
    frames[3:6, -1] = -np.inf
    finite = np.nan_to_num(frames)
    for function in (forward, backward, forward_backward):
        ours, truth = (function(initial, form(transitions), values) for values in (finite, frames))
        assert_allclose(ours.log_likelihood, truth.log_likelihood, rtol=1e-6)


def test_cortical_filter_carries_its_prediction_over_a_dead_frame():
    initial, transitions, frames = random_problem(3, 6)
    frames[2] = -np.inf
    result = cortical_filter(initial, transitions, frames)
    frames[2] = 0
    assert result.dead_frames.tolist() == [2]
    assert_allclose(result.beliefs, forward(initial, transitions, frames).filtered, atol=1e-12)
    assert_allclose(result.predictions[1:], result.beliefs[:-1] @ transitions, atol=1e-12)


@pytest.mark.parametrize("closed_loop", [False, True])
def test_viterbi_on_posteriors_decodes_the_beliefs(closed_loop):
    initial, transitions, frames = random_problem(3, 6, seed=4)
    beliefs = cortical_filter(initial, transitions, frames, closed_loop=closed_loop).beliefs
    truth = enumerate_paths(initial, transitions, log(beliefs), np.ones(3))
    result = viterbi_on_posteriors(initial, transitions, frames, closed_loop=closed_loop)
    assert_array_equal(result.path, truth.path)
    assert_allclose(result.log_probability, truth.best, rtol=1e-12)


@FORMS
def test_scaling_a_frame_changes_no_belief(form):
    initial, transitions, frames = random_problem(3, 40)
    shifts = np.log(np.logspace(-20, 20, 40))[:, None]
    plain, scaled = (forward_backward(initial, form(transitions), frames + shift) for shift in (0, shifts))
    assert_allclose(scaled.posteriors, plain.posteriors, rtol=0, atol=1e-12)
    assert_allclose(scaled.log_likelihood, plain.log_likelihood + shifts.sum(), rtol=1e-12)


@FORMS
@pytest.mark.parametrize("n_states", [3, 20])
def test_ties_go_to_the_lowest_state(n_states, form):
    uniform = np.full((n_states, n_states), 1 / n_states)
    assert not viterbi(uniform[0], form(uniform), np.zeros((5, n_states))).path.any()


@pytest.mark.parametrize("leftover", [np.nan, np.inf])
@pytest.mark.parametrize("frame", [0, 20, 49])
def test_viterbi_ignores_what_its_memory_held(frame, leftover, monkeypatch):
    """With 16-byte registers, 17 states leave a whole register of padding."""

    def used_memory(shape, dtype=np.float64):
        array = np.zeros(shape, dtype)
        array[frame : frame + 1] = leftover
        return array

    monkeypatch.setattr(recursions, "aligned_empty", used_memory)
    monkeypatch.delattr(recursions, "_best_in_logs")
    problem, end = random_problem(17, 50), np.ones(17)
    assert_allclose(path_score(*problem, end, viterbi(*problem).path), recurse_in_logs(*problem, end).best, rtol=1e-12)


def test_inputs_of_any_layout_are_left_unchanged_and_threads_agree():
    initial, transitions, frames = random_problem(20, 50)
    expected = forward_backward(initial, transitions, frames).posteriors
    frames = np.asfortranarray(frames)
    frames.flags.writeable = transitions.flags.writeable = False
    forms = [transitions, transitions.tolist(), sparse.csc_matrix(transitions), sparse.dok_array(transitions)] * 2
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda matrix: forward_backward(initial, matrix, frames), forms):
            assert_allclose(result.posteriors, expected, atol=1e-12)


@FORMS
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"initial": [[0.5, 0.5]]}, r"initial has shape \(1, 2\), expected \(n_states,\)"),
        ({"initial": [0.5, 0.6]}, "initial sums to 1.1, expected 1"),
        ({"initial": [1.5, -0.5]}, r"initial\[1\] is -0.5, expected a probability"),
        ({"initial": ["a", "b"]}, "initial holds values of type <U1, expected real numbers"),
        ({"transitions": np.eye(3)}, r"transitions has shape \(3, 3\), expected \(2, 2\)"),
        ({"transitions": [[1, 0], [0.2, 0.7]]}, r"transitions\[1\] sums to 0.9, expected 1"),
        ({"transitions": [[1, 0], [1.2, -0.2]]}, r"transitions\[1, 1\] is -0.2"),
        ({"transitions": [[1, np.nan], [0, 1]]}, r"transitions\[0, 1\] is nan"),
        ({"transitions": [[1, 0], [0, 0.5]], "end": [0, 0.2]}, "sums to 0.5, expected 1, or 1 minus"),
        ({"log_emissions": np.zeros((4, 3))}, r"shape \(4, 3\), expected \(n_frames, 2\)"),
        ({"log_emissions": np.zeros((0, 2))}, "at least one frame"),
        ({"log_emissions": [[0, 0], [0]]}, "not a rectangular array"),
        ({"lengths": [1, 2]}, "lengths sums to 3, expected the number of frames, 4"),
        ({"lengths": [5, -1]}, r"lengths\[1\] is -1, expected a whole number"),
        ({"lengths": [1.5, 2.5]}, r"lengths\[0\] is 1.5"),
        ({"end": [1]}, r"end has shape \(1,\), expected \(2,\)"),
        ({"end": [1, 2]}, r"end\[1\] is 2, expected a probability"),
    ],
)
def test_bad_arguments_are_named(change, message, form):
    arguments = {"initial": [0.5, 0.5], "transitions": np.eye(2), "log_emissions": np.zeros((4, 2))} | change
    arguments["transitions"] = form(arguments["transitions"])
    for function in FUNCTIONS:
        with pytest.raises(InputError, match=message):
            function(**arguments)


@FORMS
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(("n_states", "dtype"), [(3, np.float64), (19, np.float64), (19, np.float32)])
def test_nan_is_found_wherever_it_is(n_states, dtype, value, form):
    initial, transitions, clean = random_problem(n_states, 4)
    for frame, state in np.ndindex(4, 3):
        frames = clean.astype(dtype)
        frames[frame, -state] = value
        for function in FUNCTIONS:
            with pytest.raises(InputError, match=rf"log_emissions\[{frame}, {-state % n_states}\] is {value}"):
                function(initial, form(transitions), frames)
