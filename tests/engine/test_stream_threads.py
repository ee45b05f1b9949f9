"""Streams that several threads misuse at once. CORTIVOX_MISUSE_SECONDS runs this for longer."""

import os
import random
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from cortivox import InputError, KeywordSpotter, Recognizer
from cortivox.engine.batch import workspaces
from cortivox.frontend.audio import read_samples

SPEECH = read_samples(Path(__file__).parents[2] / "samples" / "sample.flac", 16000)
CHUNKS = np.array_split(SPEECH, 60)


@pytest.fixture(scope="module")
def recognizer():
    return Recognizer()


def test_reading_the_partial_from_another_thread_changes_no_word(recognizer):
    def heard(stream):
        return [result for chunk in CHUNKS for result in stream.feed(chunk)] + stream.finish()

    stream, guesses = recognizer.stream(), set()
    with ThreadPoolExecutor(1) as threads:
        feeding = threads.submit(heard, stream)
        while not feeding.done():
            guesses.add(stream.partial)
            time.sleep(0)
    assert feeding.result() == heard(recognizer.stream()) and guesses


def test_threads_that_feed_read_and_finish_the_same_streams_get_results_or_errors(recognizer):
    makers = [recognizer, recognizer.with_grammar(phrases=["stop", "go on"]), KeywordSpotter(["the", "morning"])]
    streams = [maker.stream() for maker in makers]
    deadline = time.monotonic() + float(os.environ.get("CORTIVOX_MISUSE_SECONDS", 1))

    def misuse(seed):
        rng, n_calls, results = random.Random(seed), 0, []
        while (n_calls := n_calls + 1) < 200 or time.monotonic() < deadline:
            place, chance = rng.randrange(len(streams)), rng.random()
            if chance < 0.02:
                results = results[-100:] + streams[place].finish()
                streams[place] = makers[place].stream()
            elif chance < 0.3:
                getattr(streams[place], "partial", "")
            else:
                with suppress(InputError):  # another thread has just finished it
                    results += streams[place].feed(rng.choice(CHUNKS))
        return results

    with ThreadPoolExecutor(4) as threads:
        words = [word for results in threads.map(misuse, range(4)) for result in results for word in result.words]
    assert words and all(0 <= word.start <= word.end for word in words)


def test_the_memory_of_a_burst_of_streams_is_given_back(monkeypatch):
    monkeypatch.setattr(workspaces, "_MOST_IDLE", 2)
    recognizer = Recognizer()
    recognizer.transcribe(SPEECH, 16000)
    tracemalloc.start()
    streams = [recognizer.stream() for _ in range(20)]
    assert not any(stream.feed(SPEECH[:24000]) for stream in streams)
    taken = tracemalloc.get_traced_memory()[0]
    while streams:
        assert streams.pop().finish()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < taken / 5
