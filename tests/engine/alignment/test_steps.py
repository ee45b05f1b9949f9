from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cortivox import forward_backward, load_model
from cortivox.engine.alignment.chain import Chain, moves_of
from cortivox.engine.alignment.runs import believed
from cortivox.engine.alignment.timing import FrameClock, sound_edges
from cortivox.engine.search.paths import Span
from cortivox.frontend.features import utterance_features
from cortivox.frontend.settings import FeatureSettings
from cortivox.models.state_graph import expected_durations
from cortivox.models.word_graph import GARBAGE

MODEL = load_model("en-us-gaussian")
N_FRAMES = 53


def chain_of(*sounds):
    spans = [Span(word, phones, start, end, 0) for word, phones, start, end in sounds]
    return Chain(spans, MODEL.phones, moves_of(MODEL.phones), 2, N_FRAMES)


def durations_of(chain, band, features):
    return expected_durations(chain.graph, band, MODEL.codebook.lazy_scores(features), 0.2)


@pytest.fixture
def chain():
    return chain_of(("a", (5, 9), 2, 9), ("b", (12,), 9, 13), ("c", (7, 20, 5), 16, 27))


@pytest.mark.parametrize(("seed", "margin", "stride"), list(product(range(3), (0, 4, 99), (1, 2))))
def test_smoothing_agrees_with_the_forward_backward_algorithm(chain, seed, margin, stride):
    graph, band, n_states = chain.graph, chain.band_of_words(margin, stride), len(chain.graph.senones)
    features = np.random.default_rng(seed).normal(0, 5, (-(-N_FRAMES // stride), 39)).astype(np.float32)
    scores = 0.2 * MODEL.codebook.score(features)[:, graph.senones].repeat(stride, axis=0)
    log_emissions = np.full((N_FRAMES, n_states + 1), -np.inf)  # the spare state takes what makes each row sum to 1
    for frame, states in enumerate(map(slice, band.lows, band.highs)):
        log_emissions[frame, states] = scores[frame, states]
    transitions, targets = np.zeros((n_states + 1, n_states + 1)), np.arange(n_states).repeat(np.diff(graph.arc_starts))
    transitions[targets - graph.lengths, targets] = np.exp(graph.weights) / 4
    transitions[:, -1] = 1 - transitions.sum(axis=1)
    posteriors = forward_backward(np.full(n_states + 1, 1 / (n_states + 1)), transitions, log_emissions).posteriors
    np.testing.assert_allclose(durations_of(chain, band, features), posteriors.sum(axis=0)[:-1], atol=1e-3)


def test_garbage_keeps_its_edges_and_a_crowded_word_has_no_path():
    chain, silence = (
        chain_of(("a", (5, 9), 0, 9), (GARBAGE, (42,), 9, 15), ("c", (7,), 15, 27)),
        np.zeros((N_FRAMES, 39)),
    )
    ends = durations_of(chain, chain.band_of_words(9), silence).cumsum()
    np.testing.assert_allclose(ends[3 * chain.first_phones[3:5] - 1], [18, 30])

    chain = chain_of(("a", (5, 9, 7, 5), 0, 1), (GARBAGE, (42,), 1, 27))
    assert durations_of(chain, chain.band_of_words(9), silence) is None


def test_a_change_of_spectrum_is_timed_without_bias():
    settings, generator, errors = FeatureSettings(remove_noise=False), np.random.default_rng(0), []
    for change in range(8000, 8160, 10):
        noise = generator.normal(0, 0.1, 16001)
        bright, dull = np.diff(noise), noise[1:] + noise[:-1]
        first, second = (bright, dull) if change % 20 else (dull, bright)
        features = utterance_features(np.append(first[:change], second[change:]).astype(np.float32), settings)
        tilt = features[:, 1] - (features[:40, 1].mean() + features[60:, 1].mean()) / 2
        edge = np.sum(np.sign(tilt[40:60]) == np.sign(tilt[20])) + 40
        errors.append(FrameClock(settings).seconds(np.array([edge], float), features)[0] - change / 16000)
    assert abs(np.mean(errors)) < 0.002


@given(st.lists(st.floats(-1, 3), min_size=9, max_size=9), st.floats(0.01, 2))
def test_any_times_are_put_in_order(times, duration):
    first, second = sound_edges(np.array(times), np.array([0, 4, 7]), 0.0, duration)
    assert (len(first), len(second)) == (4, 3)
    assert 0 <= first[0] <= first[-1] <= second[0] <= second[-1] <= duration + 1e-4
    assert all(before < after for edges in (first, second) for before, after in pairwise(edges))


class Heard(NamedTuple):
    run: int
    place: int
    continues: bool
    phones: str = "abcd"


def kept(*runs):
    words = [Heard(index, place, place > run[0]) for index, run in enumerate(runs) for place in run]
    return [(word.run, word.place) for word in believed(words, 100)]


def test_a_short_run_is_believed_only_next_to_another():
    assert kept(range(20, 24), [50], [26], [28], [70, 71]) == [(0, 20), (0, 21), (0, 22), (0, 23), (2, 26), (3, 28)]
    assert kept([0], [99]) == [(0, 0), (1, 99)]


def test_of_two_takes_the_later_one_is_kept():
    assert kept(range(7, 14), range(10, 14)) == [(int(place >= 10), place) for place in range(7, 14)]


@given(st.lists(st.tuples(st.integers(0, 90), st.integers(1, 9)), max_size=12))
def test_believed_words_keep_the_order_of_time_and_of_the_text(runs):
    words = kept(*(range(start, start + length) for start, length in runs))
    assert all(before[0] <= after[0] and before[1] < after[1] for before, after in pairwise(words))
