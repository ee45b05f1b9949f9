"""Runs the Python blocks of the README and the docs, page by page, and every script under examples/."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^(<!-- not run -->\n+)?```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
OPTIONAL_MODULE = re.compile(r"No module named '(torch|transformers|dask|distributed)\b|install.*\[(neural|cluster)\]")


def script_of(page):
    """Return the page's runnable blocks, each on its own line numbers so that a traceback points into the page."""
    text, script = page.read_text(encoding="utf-8"), ""
    for block in BLOCK.finditer(text):
        if not block[1]:
            script += "\n" * (text.count("\n", 0, block.start(2)) - script.count("\n")) + block[2]
    return script


PAGES = [page for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))] if script_of(page)]
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))


def run_as_from_the_root(script, folder):
    """Run in a copy of the root made of links, so that the files which examples write stay out of the repository."""
    for name in ("samples", "examples", "docs", "recipes", "README.md"):
        if (ROOT / name).exists():
            (folder / name).symlink_to(ROOT / name)
    environment = os.environ | {"PYTHONPATH": str(ROOT), "MPLBACKEND": "Agg"}
    run = subprocess.run(
        [sys.executable, script], cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if run.returncode and (missing := OPTIONAL_MODULE.search(run.stderr)):
        pytest.skip(f"needs {missing[1] or missing[2]}")
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, tmp_path):
    script = tmp_path / f"page-{page.stem}.py"
    script.write_text(script_of(page), encoding="utf-8")
    run_as_from_the_root(script, tmp_path)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_an_example_script_runs(example, tmp_path):
    run_as_from_the_root(example, tmp_path)


def test_only_blocks_marked_as_such_are_left_out(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\na\n```\n<!-- not run -->\n```python\nb\n```\n```sh\nc\n```\n```python\nd\n```\n")
    lines = script_of(page).splitlines()
    assert {number: line for number, line in enumerate(lines, 1) if line} == {2: "a", 12: "d"}
