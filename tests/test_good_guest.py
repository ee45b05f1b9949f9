"""What a program that embeds Cortivox may rely on."""

import json
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import pytest

from cortivox import Recognizer
from tests.engine.ctc.networks import LETTERS, LM, scores_of

COMMAND = Path(__file__).parents[1] / "samples" / "command.flac"
PHRASES = ["turn on the kitchen light", "turn off the kitchen light"]

HOST = """
import gc, logging, os, random, signal, sys, threading, warnings
import cortivox
assert not {"numba", "numpy"} & set(sys.modules)

import numba, numpy, scipy.sparse, scipy.special  # their own imports add warning filters

def state():
    ours = [logger for name, logger in logging.root.manager.loggerDict.items() if name.startswith("cortivox")]
    return {
        "logging": (logging.root.level, logging.root.handlers[:], logging.getLoggerClass(), logging.lastResort),
        "loggers": [logger for logger in ours if getattr(logger, "handlers", 0) or getattr(logger, "level", 0)],
        "threads": (threading.enumerate(), threading.excepthook, sys.getswitchinterval()),
        "numba": {name: repr(value) for name, value in vars(numba.config).items() if name.isupper()},
        "numpy": (numpy.geterr(), numpy.get_printoptions(), numpy.random.get_state()[1].tolist()),
        "process": (dict(os.environ), os.getcwd(), signal.getsignal(signal.SIGINT), gc.isenabled(), sys.excepthook),
        "python": (warnings.filters[:], random.getstate(), sys.getrecursionlimit(), sys.path[:]),
    }

before, path, text = state(), sys.argv[1], "turn on the kitchen light"
for name in cortivox.__all__:
    getattr(cortivox, name)
recognizer = cortivox.Recognizer(phrases=[text])
assert [result.text for result in recognizer.transcribe_many([path, path], jobs=2)] == [text, text]
assert cortivox.Aligner().align(path, text).text == text
assert cortivox.Recognizer(cortivox.CTCModel("_|no"), phrases=["no"]).decode(9 * numpy.eye(4)[2:]).text == "no"
after = state()
assert before == after, [name for name in before if before[name] != after[name]]
assert not {"torch", "transformers", "dask", "matplotlib"} & set(sys.modules)
"""


def test_importing_and_using_changes_no_global_state_and_prints_nothing():
    run = subprocess.run([sys.executable, "-c", HOST, COMMAND], capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")


@pytest.fixture(scope="module")
def calls():
    return [
        (Recognizer(phrases=PHRASES).transcribe, COMMAND),
        (Recognizer(LETTERS, lm=LM).decode, scores_of(LETTERS, "the quokka sat")),
    ]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["threads", "fork", "spawn"])
def test_recognisers_give_the_same_results_in_threads_and_processes(calls, method):
    expected = [function(given) for function, given in calls] * 2
    context = None if method == "threads" else multiprocessing.get_context(method)
    with ProcessPoolExecutor(1, context) if context else ThreadPoolExecutor(4) as pool:
        assert [future.result(300) for future in [pool.submit(*call) for call in calls * 2]] == expected
    assert all(result.text for result in expected)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_goes_on_with_its_parents_recogniser(calls):
    expected, context = [function(given) for function, given in calls], multiprocessing.get_context("fork")
    queue = context.Queue()
    child = context.Process(target=lambda: queue.put([function(given) for function, given in calls]), daemon=True)
    child.start()
    assert queue.get(timeout=300) == expected
    child.join()


def test_results_are_plain_data(calls):
    def is_plain(value):
        if type(value) in (dict, list):
            return all(map(is_plain, value.values() if type(value) is dict else value))
        return type(value) in (str, float, int, type(None))

    for function, given in calls:
        result = function(given, alternatives=2)
        plain = result.to_dict()
        assert is_plain(plain) and json.loads(json.dumps(plain, allow_nan=False)) == plain
        assert [word["word"] for word in plain["words"]] == result.text.split()
        assert pickle.loads(pickle.dumps(result)) == result
