import multiprocessing
import os
import pickle
import threading
import tracemalloc
import uuid
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import count, islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from cortivox.engine.batch.corpus import Utterance, find_utterances
from cortivox.engine.batch.parallel import ordered_map
from cortivox.engine.batch.pipeline import Pipeline
from cortivox.engine.inputs.sources import AudioSource, Sources
from cortivox.engine.results import Word
from cortivox.engine.results.finishing import Draft, Hypothesis
from cortivox.errors import AudioError
from cortivox.frontend.audio import read_samples

SAMPLES = Path(__file__).parents[3] / "samples"
PATHS = sorted((SAMPLES / "corpus").glob("*.flac"))
LONG = np.concatenate([np.pad(read_samples(path, 16000), 16000) for path in PATHS])


class Unscored(AudioSource):
    rate = 16000

    def new_scorer(self, live=False):
        raise NotImplementedError


class Summer(Pipeline):
    """Gives one word for each utterance: the sum of its samples."""

    def __init__(self, log=None):
        super().__init__(SimpleNamespace(log=log), Sources(Unscored(), None))
        self.before_each = lambda: None
        if log:
            (log / f"{os.getpid()}-{uuid.uuid4()}").touch()

    def summed(self, cut):
        self.before_each()
        return [Hypothesis((Word(str(np.abs(cut.signal).sum()), cut.start, cut.end),))]

    def _process(self, job):
        return Draft(list(job.map(self.summed, job.cuts())))


@pytest.mark.parametrize("jobs", [2, 5])
def test_threads_give_the_serial_results_in_order(jobs):
    inputs = [LONG, *PATHS, LONG, LONG]
    serial = [Summer()._run(audio, 16000, jobs=1) for audio in inputs]
    assert [result.id for result in serial[:3]] == [None, "01", "02"] and len(serial[0].words) == len(PATHS)
    assert list(Summer()._run_many(inputs, jobs=jobs, sample_rate=16000)) == serial
    assert Summer()._run(LONG, 16000, jobs=jobs) == serial[0]


@pytest.mark.parametrize("many", [False, True])
def test_threads_share_the_utterances_of_one_recording(many):
    summer, meeting, calls = Summer(), threading.Barrier(2, timeout=60), count()
    summer.before_each = lambda: next(calls) < 2 and meeting.wait()  # passes only if two run at once
    result = next(summer._run_many([LONG], jobs=2, sample_rate=16000)) if many else summer._run(LONG, 16000, jobs=2)
    assert result == Summer()._run(LONG, 16000, jobs=1)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_each_worker_process_builds_the_pipeline_once(tmp_path, method, monkeypatch):
    monkeypatch.chdir(SAMPLES)
    summer, inputs = Summer(tmp_path), ["corpus", "missing.wav", "sample.flac"]
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as processes:
        assert list(summer._run_many(inputs, processes)) == list(summer._run_many(inputs))
    builders = [path.name.split("-")[0] for path in tmp_path.iterdir()]
    assert 2 <= len(builders) == len(set(builders)) and len(pickle.dumps(summer)) < 1000


def test_a_failure_belongs_to_its_input(tmp_path):
    broken = Summer()
    broken.before_each = lambda: 1 / 0
    missing, good, nan = Summer()._run_many([tmp_path / "no.wav", PATHS[0], np.full(9, np.nan)], sample_rate=16000)
    assert "no.wav: cannot be read" in missing.error and not missing.words and good.words and "NaN" in nan.error
    assert "ZeroDivisionError" in next(broken._run_many(PATHS, jobs=2)).error
    with pytest.raises(AudioError, match=r"no\.wav"):
        Summer()._run(tmp_path / "no.wav")


def test_times_of_a_segment_count_from_the_start_of_the_recording():
    result = Summer()._run(Utterance("part", str(SAMPLES / "sample.flac"), start=1.0, end=2.5))
    assert (result.id, result.offset, result.duration) == ("part", 1.0, 1.5)
    assert (result.words[0].start, result.words[0].end) == (1.0, 2.5)


def test_progress_adds_up_to_the_whole():
    steps = []
    inputs = [LONG, "missing.wav", *find_utterances(PATHS[0])]
    results = list(Summer()._run_many(inputs, sample_rate=16000, progress=lambda *step: steps.append(step)))
    assert len(steps) > 10
    assert np.sum(steps, axis=0) == pytest.approx([sum(result.duration for result in results), 3])


def test_closing_stops_a_recording_that_never_ends():
    class Endless:
        def read(self, size):
            return (LONG[:size] * 32768).astype("<i2").tobytes()[:size]

    threads_before = threading.active_count()
    results = Summer()._run_many([PATHS[0], Endless()], jobs=2, sample_rate=16000)
    assert next(results).id == "01"
    results.close()
    assert threading.active_count() == threads_before


@pytest.mark.parametrize("own_threads", [False, True])
def test_inputs_are_taken_only_as_there_is_room(own_threads):
    taken = count()
    with ThreadPoolExecutor(2) as threads:
        values = ordered_map(str, taken, None if own_threads else threads, jobs=2)
        assert list(islice(values, 100)) == [str(number) for number in range(100)]
        values.close()
    assert next(taken) <= 116


def test_memory_does_not_grow_with_the_number_of_inputs():
    def peak(n_inputs):
        tracemalloc.start()
        inputs = (np.zeros(400, np.int16) for _ in range(n_inputs))
        assert sum(not result.error for result in Summer()._run_many(inputs, None, 2, 16000)) == n_inputs
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(1500) < peak(150) + 200_000
