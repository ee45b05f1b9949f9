import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from cortivox import InputError, Recognizer
from cortivox.frontend.audio import read_samples

RATE = 16000
PATH = Path(__file__).parents[2] / "samples" / "corpus" / "11.flac"
SENTENCE = read_samples(PATH, RATE)
COMMAND = read_samples(PATH.parents[1] / "command.flac", RATE)
WORDS = re.compile(r"the next train \w+ in about five minutes")


@pytest.fixture(scope="module", params=["en-us", "en-us-gaussian"])
def recognizer(request):
    return Recognizer(request.param)


def between_pauses(samples, seconds):
    padded = np.pad(samples, seconds * RATE)
    return np.round(32768 * (padded + np.random.default_rng(0).normal(0, 3e-4, len(padded)))).astype(np.int16)


def streamed(stream, chunks):
    return [result for chunk in chunks for result in stream.feed(chunk)] + stream.finish()


@pytest.fixture(scope="module")
def default():
    return Recognizer()


def spoken(recognizer, samples, n_words=None):
    """Return the samples up to the end of a word."""
    return samples[: round(recognizer.transcribe(samples, RATE).words[:n_words][-1].end * RATE)]


def noise(kind, seconds):
    """Return a sound that energy alone takes for speech, about 6 dB below the samples' voice."""
    time, rng = np.arange(round(seconds * RATE)) / RATE, np.random.default_rng(0)
    hiss, since_beat = rng.normal(size=len(time)), time % 0.25
    pitches = 220 * 2 ** (rng.integers(12, size=len(time))[(time // 0.25).astype(int)] / 12)
    sound = {
        "breaths": np.convolve(hiss, np.hanning(5), "same") * np.sin(2 * np.pi * time) ** 2,
        "knocks": (hiss + 3 * np.sin(2 * np.pi * 400 * time)) * np.exp(-60 * since_beat),
        "fan": np.convolve(hiss, np.ones(8), "same"),
        "tune": sum(np.sin(2 * np.pi * k * pitches * time) / k for k in (1, 2, 3)) * np.exp(-6 * since_beat),
    }[kind]
    return sound / sound.std() * SENTENCE.std() / 2


def arrivals(stream, samples):
    """Return each result that 10 ms chunks give, after the number of seconds that had been fed."""
    firsts = range(0, len(samples), 160)
    return [((first + 160) / RATE, result) for first in firsts for result in stream.feed(samples[first : first + 160])]


def test_times_count_from_the_start_of_the_stream(recognizer):
    once = between_pauses(SENTENCE, 5)
    results = streamed(recognizer.stream(), [once, once])
    in_file = recognizer.transcribe(SENTENCE, RATE).words
    assert [bool(WORDS.fullmatch(result.text)) for result in results] == [True, True]
    for result, offset in zip(results, (5, 5 + len(once) / RATE), strict=True):
        assert [word.start - offset for word in result.words] == pytest.approx([w.start for w in in_file], abs=0.07)
        assert result.offset <= result.words[0].start < result.words[-1].end <= result.offset + result.duration + 1e-6


def test_any_chunks_give_the_same_results(recognizer):
    samples, rng = np.tile(between_pauses(SENTENCE, 1), 2), np.random.default_rng(1)
    whole = streamed(recognizer.stream(alternatives=3), [samples])
    assert len(whole) == 2
    assert len(whole[0].alternatives) == 3
    for n_cuts in (7, 1500):
        chunks = np.split(samples, np.sort(rng.integers(len(samples), size=n_cuts)))
        assert streamed(recognizer.stream(alternatives=3), chunks) == whole
    pcm = samples.tobytes()
    odd_bytes = [pcm[first : first + 333] for first in range(0, len(pcm), 333)]
    assert streamed(recognizer.stream(alternatives=3), odd_bytes) == whole


def test_the_guess_grows_and_the_result_follows_the_speech_promptly(recognizer):
    stream, guesses = recognizer.stream(), []
    for number, chunk in enumerate(np.array_split(samples := between_pauses(SENTENCE, 1), len(samples) // 160), 1):
        if results := stream.feed(chunk):
            assert number / 100 - results[0].words[-1].end < 0.8
            break
        guesses.append(stream.partial)
    assert [bool(WORDS.fullmatch(result.text)) for result in results] == [True]
    assert {"", "the next train"} <= {" ".join(guess.split()[:3]) for guess in guesses}
    assert len(set(guesses)) > 3
    assert (stream.partial, stream.finish()) == ("", [])


def test_a_rustle_after_the_speech_does_not_hold_back_the_result(recognizer):
    rustle = np.random.default_rng(0).normal(0, 2e-3, 3 * RATE) * np.resize(np.repeat([1, 0.2], RATE // 5), 3 * RATE)
    samples, stream = np.concatenate([SENTENCE[: -RATE // 5], rustle]), recognizer.stream()
    (result,) = stream.feed(samples[: len(SENTENCE) + round(0.6 * RATE)])
    assert WORDS.fullmatch(result.text)


@pytest.mark.parametrize("kind", ["breaths", "knocks", "fan", "tune"])
@pytest.mark.parametrize("phrases", [None, ["turn on the kitchen light", "turn off the fan"]])
def test_loud_noise_after_the_speech_does_not_hold_back_the_result(default, phrases, kind):
    recognizer = default.with_grammar(phrases=phrases) if phrases else default
    speech = spoken(default, COMMAND)
    ((time, result),) = arrivals(recognizer.stream(), np.concatenate([speech, noise(kind, 2)]))
    assert result.text == "turn on the kitchen light"
    assert 0.5 < time - len(speech) / RATE < 0.8


@pytest.mark.parametrize("preset", ["fast", "balanced", "accurate"])
def test_cuts_in_noise_lose_no_sound_and_depend_on_neither_chunks_nor_guesses(default, preset):
    recognizer, once = Recognizer(preset=preset), np.concatenate([spoken(default, SENTENCE), noise("tune", 1.5)])
    samples, stream, results = np.tile(once, 3), recognizer.stream(), []
    whole = streamed(recognizer.stream(), [samples])
    assert [result.text.split()[-1] for result in whole] == ["minutes"] * 3
    assert np.diff([result.words[-1].end for result in whole]) == pytest.approx([len(once) / RATE] * 2, abs=0.07)
    for result, following in pairwise(whole):
        assert result.offset + result.duration == pytest.approx(following.offset, abs=1e-6)
    for chunk in np.split(samples, np.sort(np.random.default_rng(0).integers(len(samples), size=300))):
        results += stream.feed(chunk)
        assert stream.partial.islower() or not stream.partial
    assert results + stream.finish() == whole == [result for _, result in arrivals(recognizer.stream(), samples)]


@pytest.mark.parametrize("kind", ["breaths", "knocks", "fan", "tune"])
def test_noise_after_a_command_is_not_a_second_command(default, kind):
    phrases = ["turn on the kitchen light", "yes", "no", "up", "off", "on", "two", "eight", "it"]
    samples = np.concatenate([spoken(default, COMMAND), noise(kind, 4), np.zeros(RATE)])
    results = streamed(default.with_grammar(phrases=phrases).stream(), [samples])
    assert [result.text for result in results] == phrases[:1]


def test_muffled_commands_are_not_taken_for_noise(default, shared_data):
    recognizer = default.with_grammar(phrases=list("0123456789"))
    for path in sorted((shared_data / "fsdd" / "test" / "audio").iterdir()):
        samples = read_samples(path, RATE)
        assert bool(streamed(recognizer.stream(), [samples])) == bool(recognizer.transcribe(samples, RATE).words)


def test_a_noisy_pause_does_not_cut_a_command_in_half(default):
    first_half = spoken(default, COMMAND, 3)
    samples = np.concatenate([first_half, noise("knocks", 2), spoken(default, COMMAND)[len(first_half) :]])
    stream = default.with_grammar(phrases=["turn on the kitchen light"]).stream()
    ((time, result),) = arrivals(stream, np.concatenate([samples, noise("knocks", 2)]))
    assert result.text == "turn on the kitchen light"
    assert time - len(samples) / RATE < 0.8


def test_a_stream_waits_for_the_optional_end_of_a_command(default):
    first_half = spoken(default, COMMAND, 3)
    samples = np.concatenate([first_half, np.zeros(round(0.75 * RATE)), COMMAND[len(first_half) :]])
    stream = default.with_grammar("public <a> = turn on the [kitchen light];").stream()
    assert [result.text for result in streamed(stream, [samples])] == ["turn on the kitchen light"]


@pytest.mark.parametrize("between", [np.zeros(RATE // 2), noise("knocks", 1)], ids=["quiet", "knocks"])
def test_waiting_does_not_join_a_command_to_other_talk_or_to_the_next(default, between):
    command = spoken(default, COMMAND)
    samples = np.concatenate([spoken(default, SENTENCE), between, command, between, command, noise("knocks", 2)])
    stream = default.with_grammar("public <a> = turn on the kitchen light [please];").stream()
    assert [result.text for result in stream.feed(samples)] == ["turn on the kitchen light"] * 2


def test_asking_for_the_guess_changes_no_result(recognizer):
    chunks, stream, results = np.array_split(between_pauses(SENTENCE, 1), 90), recognizer.stream(), []
    for chunk in chunks:
        results += stream.feed(chunk)
        assert stream.partial.islower() or not stream.partial
    assert results + stream.finish() == streamed(recognizer.stream(), chunks)


def test_a_stream_at_another_rate_that_stops_in_a_word_ends_inside_its_audio(recognizer):
    samples = read_samples(PATH, 44100, end=2.0)
    (result,) = streamed(recognizer.stream(44100), np.array_split(np.stack([samples, samples], axis=1), 50))
    assert result.text.startswith("the next train")
    assert result.words[-1].end <= 2.0


def test_streams_of_one_recogniser_do_not_disturb_each_other(recognizer):
    chunks = np.array_split(between_pauses(SENTENCE, 1), 40)
    first, second, results = recognizer.stream(), recognizer.stream(), []
    for chunk, other in zip(chunks, chunks[::-1], strict=True):
        results += first.feed(chunk)
        second.feed(other)
    assert results + first.finish() == streamed(recognizer.stream(), chunks)


def test_a_finished_stream_takes_no_more(recognizer):
    stream = recognizer.stream()
    assert stream.feed(b"") == stream.finish() == stream.finish() == []
    with pytest.raises(InputError, match="has finished"):
        stream.feed(SENTENCE)
