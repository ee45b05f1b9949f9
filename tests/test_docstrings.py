"""Runs the examples in the docstrings of every module."""

import doctest
import shutil
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "cortivox").rglob("*.py"))
    if ">>>" in path.read_text("utf-8")
]


@pytest.mark.parametrize("name", MODULES)
def test_a_modules_examples_give_what_they_show(name, tmp_path, monkeypatch):
    try:
        module = import_module(name)
    except ModuleNotFoundError as error:
        if error.name.startswith("cortivox"):
            raise
        pytest.skip(f"needs {error.name}")
    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    monkeypatch.chdir(tmp_path)
    outcome = doctest.testmod(module)
    assert outcome.attempted and not outcome.failed
