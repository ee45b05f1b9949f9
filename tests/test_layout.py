"""The package's shape: imports point one way and form no cycle, and every public name exists."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import cortivox

PACKAGE = Path(cortivox.__file__).parent
ROOT = PACKAGE.parent
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}
ABOVE = {
    "kernels": "frontend|models|engine|cli|server",
    "frontend": "models|engine|cli|server",
    "models": "engine|cli|server",
    "engine": "cli|server",
}
# What released docs import from inside the package.
RELEASED = {
    "engine.alignment.forced": "all_rows",
    "engine.ctc.presets": "CTC_PRESETS",
    "engine.scoring.quantiser_scorer": "QuantiserScorer",
    "engine.scoring.speaker": "adapter_for",
    "frontend.audio": "read_samples",
    "models.builtin": "builtin_dictionary_path builtin_lm_path",
    "models.cortical.speech": "SpeechLayers",
    "models.words.pronouncer": "Pronouncer",
}


def imports_of(path):
    """Yield our modules that a file imports anywhere: at its top, in a function or for type checking."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in FILES)
        elif isinstance(node, ast.ImportFrom) and node.module in FILES:
            inside = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in FILES else node.module for name in inside)


IMPORTS = {name: set(imports_of(path)) for name, path in FILES.items()}


def reached_from(*names):
    reached, waiting = set(), list(names)
    while waiting:
        fresh = IMPORTS[waiting.pop()] - reached
        reached |= fresh
        waiting += fresh
    return reached


def top_of(package):
    return {name for name, path in FILES.items() if path.parent == PACKAGE / package and path.stem != "__init__"}


@pytest.mark.parametrize("layer", ABOVE)
def test_no_layer_imports_one_above_it(layer):
    own = [name for name in FILES if name.startswith(f"cortivox.{layer}")]
    assert not [name for name in reached_from(*own) if re.match(rf"cortivox\.({ABOVE[layer]})\b", name)]


def test_imports_form_no_cycle():
    assert len(list(TopologicalSorter(IMPORTS).static_order())) == len(FILES)


def test_the_engines_packages_do_not_import_its_public_classes():
    inner = {name for name in FILES if name.startswith("cortivox.engine.")} - top_of("engine")
    assert not {name: IMPORTS[name] & top_of("engine") for name in inner if IMPORTS[name] & top_of("engine")}


def test_decoding_does_not_import_training():
    reached = reached_from("cortivox.engine.recognizer", "cortivox.engine.aligner", "cortivox.engine.spotter")
    assert not [name for name in reached if name.startswith(("cortivox.engine.training", "cortivox.engine.neural"))]


@pytest.mark.parametrize("name", cortivox.__all__)
def test_a_public_name_is_documented(name):
    assert getattr(cortivox, name).__doc__


def test_the_api_reference_lists_every_public_name():
    listed = re.findall(r"^::: cortivox\.(\w+)$", (ROOT / "docs/reference/api.md").read_text("utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted(cortivox.__all__)


@pytest.mark.parametrize("module", RELEASED)
def test_what_released_docs_import_is_still_there_and_public(module):
    names = RELEASED[module].split()
    found = __import__(f"cortivox.{module}", fromlist=names)
    assert all(getattr(found, name) is getattr(cortivox, name) for name in names)


def test_the_docs_import_only_public_names():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md"), *(ROOT / "examples").glob("*.py")]
    inner = [page.name for page in pages if re.search(r"(from|import) cortivox\.", page.read_text("utf-8"))]
    assert set(inner) <= {"architecture.md"}


@pytest.mark.slow
def test_a_users_script_is_checked_strictly(tmp_path):
    pytest.importorskip("mypy")
    script = tmp_path / "script.py"
    script.write_text(
        "import cortivox\n"
        "word = cortivox.Recognizer().transcribe('talk.wav').words[0]\n"
        "seconds: float = word.end - word.start\n"
        "shape: tuple[int, ...] = cortivox.HMM(2).means_.shape\n"
        "cortivox.Recognizer(preset='acurate')\n"
        "cortivox.Recogniser()\n"
        "cortivox.Aligner().align('talk.wav', 'text').words[0].start + 1\n"
    )
    call = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", f"--cache-dir={tmp_path}", script]
    report = subprocess.run(call, cwd=ROOT, capture_output=True, text=True).stdout
    assert re.findall(r"script\.py:(\d+): error", report) == ["5", "6", "7"], report
