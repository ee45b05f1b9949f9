"""Runs the shell blocks of the README and the docs, with stand-ins for the reader's own files and microphone."""

import gzip
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "samples"
BLOCK = re.compile(r"^(<!-- not run -->\n+)?```sh\n(.*?)^```", re.MULTILINE | re.DOTALL)
FUNCTIONS = f"""
cortivox() {{ {shlex.quote(sys.executable)} -m cortivox "$@"; }}
arecord() {{ cat microphone.raw; }}
"""
# The content of a file decides its format, so FLAC will do under any name.
COPIES = {
    "sample.flac": ["meeting.m4a", "chapter.mp3", "talk.wav"],
    "sample.txt": ["chapter.txt", "notes.txt", "held-out.txt"],
    "command.txt": ["commands.txt"],
}


def script_of(page):
    return "".join(block[2] for block in BLOCK.finditer(page.read_text(encoding="utf-8")) if not block[1])


PAGES = [page for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))] if script_of(page)]


@pytest.fixture
def readers_folder(tmp_path):
    shutil.copytree(SAMPLES, tmp_path / "samples")
    for name in ("recordings", "corpus"):
        shutil.copytree(SAMPLES / "corpus", tmp_path / name)
    for source, names in COPIES.items():
        for name in names:
            shutil.copy(SAMPLES / source, tmp_path / name)
    (tmp_path / "manuals.txt.gz").write_bytes(gzip.compress((SAMPLES / "command.txt").read_bytes()))
    soundfile.read(SAMPLES / "command.flac", dtype="int16")[0].tofile(tmp_path / "microphone.raw")
    return tmp_path


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_commands_succeed_in_order(page, readers_folder):
    run = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", FUNCTIONS + script_of(page)],
        cwd=readers_folder,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
