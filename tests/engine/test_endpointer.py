from pathlib import Path

import numpy as np
import pytest

from cortivox import Aligner
from cortivox.engine.backends.senones import SenoneBackend
from cortivox.engine.scoring.endpointer import PAUSE_SECONDS
from cortivox.engine.scoring.scorer import ready_rows
from cortivox.frontend.audio import read_samples

RATE = 16000
PATH = Path(__file__).parents[2] / "samples" / "sample.flac"
SENTENCE = read_samples(PATH, RATE)
HISS = np.random.default_rng(0).normal(0, SENTENCE.std() / 2, 2 * RATE).astype(np.float32)


@pytest.fixture(scope="module")
def source():
    backend = SenoneBackend()
    return backend.sources(backend.speech).audio


def listen(source, samples):
    """Ask for the end after every tenth of a second. Return the times at which it had come, and all the rows."""
    endpointer, ends, rows = source.new_endpointer(live=True), [], []
    for number, chunk in enumerate(np.split(samples, range(RATE // 10, len(samples), RATE // 10)), 1):
        endpointer.feed(chunk, final=False)
        rows.append(ready_rows(endpointer, len(source.scores.is_quiet)))
        if endpointer.earliest_end(number / 10) <= number / 10:
            ends.append(number / 10)
    return ends, np.concatenate(rows)


def test_the_end_comes_one_pause_after_the_last_aligned_word(source):
    speech_end = Aligner().align(PATH, PATH.with_suffix(".txt")).words[-1].end
    ends, _ = listen(source, np.concatenate([SENTENCE[: round(speech_end * RATE)], HISS]))
    assert ends[0] == pytest.approx(speech_end + PAUSE_SECONDS, abs=0.12)


def test_noise_alone_has_no_end(source):
    assert listen(source, HISS)[0] == []


def test_previews_change_no_score(source):
    samples, plain = np.concatenate([SENTENCE, HISS, SENTENCE]), source.new_scorer(live=True)
    ends, rows = listen(source, samples)
    plain.feed(samples, final=False)
    assert ends
    np.testing.assert_array_equal(rows, ready_rows(plain, len(source.scores.is_quiet)))
