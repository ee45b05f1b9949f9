import numpy as np
import pytest

from cortivox import InputError, KeywordSpotter, Recognizer, WakeStream, read_samples
from tests.engine.test_stream import COMMAND, PATH, RATE, SENTENCE, noise, streamed

WAKE_WORD = "in the afternoon"
GRAMMAR = "public <switch> = turn (on | off) {state} the (kitchen | hall) {room} light;"
SLOTS = {"state": "on", "room": "kitchen"}


@pytest.fixture(scope="module")
def spotter():
    return KeywordSpotter([WAKE_WORD, "afternoon"])


@pytest.fixture(scope="module")
def recognizer():
    return Recognizer(grammar=GRAMMAR)


@pytest.fixture(scope="module")
def waking(spotter):
    samples = read_samples(PATH.parents[1] / "sample.flac", RATE)
    return samples[: round(spotter.spot(samples, RATE).words[0].end * RATE)]


def pause(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


@pytest.mark.parametrize("seconds", [0, 0.3, 1.5, 4.5])
def test_the_command_may_follow_at_once_or_after_a_pause(spotter, recognizer, waking, seconds):
    first = recognizer.transcribe(COMMAND, RATE).words[0].start
    samples = np.concatenate([COMMAND, waking, pause(seconds), COMMAND[round(first * RATE) :], pause(1), COMMAND])
    [result] = streamed(WakeStream(spotter, recognizer), [samples])
    assert (result.text, result.slots) == ("turn on the kitchen light", SLOTS)
    assert result.wake_word.end == pytest.approx((len(COMMAND) + len(waking)) / RATE, abs=0.1)
    assert result.words[0].start == pytest.approx(result.wake_word.end + seconds, abs=0.15)
    assert result.to_dict()["wake_word"]["word"].endswith("afternoon")


def test_each_waking_has_one_result_whatever_the_chunks(spotter, recognizer, waking):
    silent, wrong = [waking, noise("tune", 3.5)], [waking, SENTENCE, pause(1.5)]
    samples = np.concatenate([*silent, *wrong, waking, COMMAND], dtype=np.float32)
    results = streamed(WakeStream(spotter, recognizer, timeout=2), [samples])
    assert [(result.slots, bool(result.rejected)) for result in results] == [({}, False), ({}, True), (SLOTS, False)]
    chunks = np.split(samples, np.sort(np.random.default_rng(0).integers(len(samples), size=300)))
    assert streamed(WakeStream(spotter, recognizer, timeout=2), chunks) == results


def test_a_wake_word_inside_the_command_is_part_of_it(waking):
    stream = WakeStream(KeywordSpotter([WAKE_WORD, "kitchen light"]), Recognizer(), 8000)
    samples = read_samples(np.concatenate([waking, pause(0.2), COMMAND]), 8000, RATE)
    assert [result.text for result in streamed(stream, [samples])] == ["turn on the kitchen light"]


def test_it_shows_when_it_is_awake(spotter, recognizer, waking):
    stream = WakeStream(spotter, recognizer)
    assert (stream.feed(COMMAND), stream.wake_word, stream.partial) == ([], None, "")
    stream.feed(np.concatenate([waking, pause(1), COMMAND]))
    assert stream.wake_word.word.endswith("afternoon")
    assert stream.partial.startswith("turn on")
    assert (len(stream.finish()), stream.wake_word, stream.finish()) == (1, None, [])
    with pytest.raises(InputError, match="has finished"):
        stream.feed(COMMAND)


def test_bad_arguments_are_named(spotter, recognizer):
    with pytest.raises(InputError, match="not str and Recognizer"):
        WakeStream("computer", recognizer)
    with pytest.raises(InputError, match="timeout is 0"):
        WakeStream(spotter, recognizer, timeout=0)
