from pathlib import Path

import numpy as np
import pytest

from cortivox import Recognizer
from cortivox.frontend.audio import read_samples

COMMAND = Path(__file__).parents[3] / "samples" / "command.flac"
SPOKEN = "turn on the kitchen light"
PHRASES = [SPOKEN, "turn off the kitchen light", "turn on the bedroom light", "open the door"]
MODEL = "en-us-gaussian"


@pytest.fixture(scope="module")
def samples():
    return read_samples(COMMAND, 16000)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cortical_mode": "fused"},
        {"phrases": PHRASES},
        {"phrases": PHRASES, "search": "cortical", "cortical_mode": "fused"},
    ],
)
def test_beliefs_follow_the_words(options, samples):
    beliefs = Recognizer(MODEL, **options).beliefs(np.concatenate([np.zeros(32000, np.float32), samples]), 16000)
    (kitchen,) = (word for word in beliefs.heard if word.word == "kitchen")
    middle = round((kitchen.start + kitchen.end) / 2 / beliefs.step_seconds)
    for layer, expected in ((beliefs.words, "kitchen"), (beliefs.phones, "CH"), (beliefs.states, "CH.")):
        assert layer.labels[layer.smoothed[middle].argmax()].startswith(expected)
        for table in (layer.predicted, layer.filtered, layer.smoothed):
            assert table.shape == (len(beliefs.words.smoothed), len(layer.labels))
            np.testing.assert_allclose(table.sum(axis=1), 1, atol=1e-5)
    assert beliefs.words.labels[beliefs.words.smoothed[0].argmax()] == "<pause>"


@pytest.mark.parametrize("options", [{}, {"phrases": PHRASES}])
def test_a_known_text_is_pronounced_with_the_added_words(options, samples):
    recognizer = Recognizer(MODEL, words={"zork": "K IH CH AH N"}, **options)
    phones = recognizer.beliefs(samples, 16000, text="turn on the zork light").phones
    assert "CH" in phones.labels and "Z" not in phones.labels


def test_beliefs_go_through_a_known_text_even_if_noise_would_fit_better():
    noise = np.random.default_rng(0).normal(0, 0.05, 16000).astype(np.float32)
    words = Recognizer().beliefs(noise, 16000, text="kitchen").words
    assert words.smoothed[:, words.labels.index("kitchen")].sum() >= 5  # a step for each phone, wherever it lies
