"""The package's shape: imports point one way, and every public name exists."""

import re
from pathlib import Path

import pytest

import cortivox

PACKAGE = Path(cortivox.__file__).parent
ABOVE = {
    "kernels": "frontend|models|engine|cli",
    "frontend": "models|engine|cli",
    "models": "engine|cli",
    "engine": "cli",
}


@pytest.mark.parametrize("layer", ABOVE)
def test_no_layer_imports_one_above_it(layer):
    upward = re.compile(rf"^\s*(from|import) cortivox\.({ABOVE[layer]})\b", re.MULTILINE)
    assert [path.name for path in (PACKAGE / layer).rglob("*.py") if upward.search(path.read_text("utf-8"))] == []


@pytest.mark.parametrize("name", cortivox.__all__)
def test_a_public_name_is_documented_and_known_to_type_checkers(name):
    assert getattr(cortivox, name).__doc__
    assert f"{name} as {name}" in (PACKAGE / "__init__.py").read_text("utf-8")
