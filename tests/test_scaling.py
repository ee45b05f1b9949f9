"""The scaling benchmark has a job for everything public, and tells steep growth from linear. Nothing is timed."""

import inspect
import re
from functools import cached_property

import pytest

import cortivox
from benchmarks.scaling import SIZES, Cost, cells
from benchmarks.scaling_inputs import AMOUNTS, Inputs
from benchmarks.scaling_jobs import CALLS, JOBS
from cortivox.cli.main import cli

NO_WORK = {
    "get_params",
    "set_params",
    "checked_parameters",
    "adopt_parameters",
    "emission_family",
    "name_of",
    "selected",
    "numbers",
    "widened",
}
PART_OF = {
    "Grammar.compile": "Recognizer.with_grammar",
    "Lexicon.from_arrays": "read_lexicon",
    "Lexicon.to_arrays": "train",
    "NGramModel.advance": "NGramModel.log_prob",
    "NGramModel.from_arrays": "load_model",
    "NGramModel.from_listing": "read_ngrams",
    "NGramModel.listing": "NGramModel.write_arpa",
    "NGramModel.running_log_probs": "NGramModel.log_prob",
    "NGramModel.to_arrays": "AcousticModel.save",
    "NGramModel.word_ids": "NGramModel.log_prob",
    "Phone.to_dict": "Result.to_dict",
    "Rejection.to_dict": "Result.to_dict",
    "Segment.to_dict": "Result.to_dict",
    "Word.to_dict": "Result.to_dict",
}
# The steps of other jobs, which are public for pipelines of the user's own.
STEPS = {
    "Emissions": "HMM.fit",
    "Pronouncer": "cortivox align",
    "QuantiserScorer": "cortivox transcribe",
    "SpeechLayers": "Recognizer.beliefs",
    "Writer": "Result.format",
    "adapter_for": "cortivox transcribe",
    "all_rows": "cortivox transcribe",
    "builtin_dictionary_path": "read_lexicon",
    "builtin_lm_path": "read_ngrams",
    "read_samples": "cortivox transcribe",
}
NEEDS_A_DOWNLOAD = {"CTCModel.from_pretrained"}


def public_callables():
    for name in cortivox.__all__:
        value = getattr(cortivox, name)
        if name in STEPS or not callable(value):
            continue
        if not inspect.isclass(value):
            yield name
        elif not issubclass(value, Exception):
            for method, member in inspect.getmembers(value, inspect.isroutine):
                if not (method.startswith("_") or method in NO_WORK or isinstance(member, cached_property)):
                    yield f"{name}.{method}"


def test_every_command_has_a_job():
    """The server has a benchmark of its own."""
    assert set(cli.list_commands(None)) - {"serve"} <= {name.split()[1] for name in JOBS.keys() - CALLS.keys()}


def test_every_public_callable_has_a_job():
    wanted = {PART_OF.get(name, name) for name in public_callables()} - NEEDS_A_DOWNLOAD
    assert wanted - set(re.findall(r"[\w.]+", " ".join(CALLS))) == set()


def test_every_input_is_used_and_has_a_maker():
    assert {name for job in JOBS.values() for name in job.inputs} == AMOUNTS.keys() <= set(dir(Inputs))


@pytest.mark.parametrize(("seconds", "note"), [((1, 1, 1), ""), ((1, 2, 11), ""), ((1, 1.1, 11), "STEEP")])
def test_start_up_does_not_hide_steep_growth(seconds, note):
    assert cells({size: Cost(cpu, cpu, 100) for size, cpu in zip(SIZES, seconds, strict=True)})[-1] == note


def test_a_failure_shows_in_its_own_cell():
    row = cells({"usual": Cost(1, 2, 300), "large": "over 120 s"})
    assert row == ["", "1 / 2 / 300", "FAILED", "", "", "over 120 s"]
