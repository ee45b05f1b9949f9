"""After `cortivox prepare`, a user who can write nowhere neither compiles nor builds anything."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cortivox.models import cache

SAMPLES = Path(__file__).parents[2] / "samples"
# An audit hook stands in for permissions, which do not hold for root, and counts what is compiled.
READER = """
import os, shlex, sys

def refuse_writing(event, arguments):
    if (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)) or event in ("os.mkdir", "os.utime"):
        if arguments[0] != os.devnull:
            raise PermissionError(13, "Permission denied")

sys.addaudithook(refuse_writing)
from cortivox.cli.main import cli
for call in sys.argv[1:]:
    cli.main(shlex.split(call), standalone_mode=False)
"""
CALLS = [
    "transcribe sample.flac",
    "transcribe corpus -f jsonl --alternatives 3",
    "transcribe sample.flac --stream -f srt",
    "transcribe sample.flac --words {words}",
    "transcribe command.flac --phrases command.txt",
    "spot sample.flac -k 'quixblorf garden'",
    "align sample.flac sample.txt -f textgrid",
]


@pytest.mark.slow
def test_a_reader_starts_warm(tmp_path):
    (tmp_path / "words").write_text("Quixblorf")
    environment = os.environ | {"CORTIVOX_CACHE": str(tmp_path), "PYTHONPATH": str(SAMPLES.parent)}
    settings = {"env": environment, "cwd": SAMPLES, "capture_output": True, "text": True}
    owner = subprocess.run([sys.executable, "-m", "cortivox", "prepare", "--preset", "balanced"], **settings)
    assert owner.returncode == 0 and "Left out" not in owner.stderr, owner.stderr
    calls = [call.format(words=(tmp_path / "words").as_posix()) for call in CALLS]
    reader = subprocess.run([sys.executable, "-c", READER, *calls], **settings)
    assert reader.returncode == 0 and "turn on the kitchen light" in reader.stdout, reader.stderr
    assert not any(word in reader.stderr for word in ("ompil", "Preparing", "Learning", "slowly")), reader.stderr


def test_entries_are_installed_for_users_with_other_caches(tmp_path, monkeypatch):
    monkeypatch.delenv("CORTIVOX_CACHE", raising=False)
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setattr(cache, "INSTALLED_CACHE", tmp_path / "installed")
    monkeypatch.setattr(cache, "_used", set())
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path / "owner")
    cache.cached_arrays("test", [], lambda: {"ones": np.ones(9)})
    assert cache.install_used_entries() == cache.install_used_entries() == tmp_path / "installed"
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path / "reader")
    assert cache.cached_arrays("test", [], lambda: pytest.fail("built again"))["ones"].sum() == 9
