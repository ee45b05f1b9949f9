"""Runs the examples in the docstrings of the text layer, the file formats, the outputs and the batches."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ["engine/batch", "engine/output", "models/formats", "models/grammar", "models/ngram", "models/words"]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for package in PACKAGES
    for path in sorted((ROOT / "cortivox" / package).glob("*.py"))
    if ">>>" in path.read_text("utf-8")
]


@pytest.mark.parametrize("name", MODULES)
def test_a_modules_examples_give_what_they_show(name):
    outcome = doctest.testmod(import_module(name))
    assert outcome.attempted and not outcome.failed
