import ast

import numba
import numpy as np
import pytest

from cortivox.kernels import jit
from cortivox.kernels.jit import kernel

FLOATS, INTEGERS = np.array([1.5]), np.array([7])


def doubled(values):
    """Return a fresh kernel's result, and whether its code came from the cache."""

    @kernel
    def double(values):
        return 2 * values[0]

    return double(values), bool(double.stats.cache_hits)


@pytest.fixture
def entries(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert [doubled(values) for values in (FLOATS, INTEGERS, FLOATS)] == [(3, False), (14, False), (3, True)]
    return sorted(tmp_path.rglob("*.nbc"))


def test_damaged_code_is_compiled_again(entries):
    sound = entries[0].read_bytes()
    for damaged in (b"", sound[:-9], sound[:400] + bytes(200) + sound[600:]):
        entries[0].write_bytes(damaged)
        assert [doubled(FLOATS), doubled(FLOATS)] == [(3, False), (3, True)]


def test_code_for_other_arguments_is_not_run(entries):
    entries[0].write_bytes(entries[1].read_bytes())
    assert doubled(FLOATS) == (3, False)


@pytest.mark.parametrize(
    "line",
    [
        "from cortivox.kernels.lanes.sums import total",
        "from cortivox.kernels.lanes import sums as s",
        "from cortivox.kernels.lanes import (\n    other,\n    sums,\n)",
    ],
)
def test_the_fingerprint_follows_imports_into_folders(tmp_path, monkeypatch, line):
    monkeypatch.setattr(jit, "_FOLDER", tmp_path)
    (tmp_path / "lanes").mkdir()
    (tmp_path / "caller.py").write_text(line)
    (tmp_path / "lanes/other.py").write_text("")
    (tmp_path / "lanes/sums.py").write_text("from cortivox.kernels.deep import WIDTH")
    fingerprints = set()
    for width in (4, 8):
        (tmp_path / "deep.py").write_text(f"WIDTH = {width}")
        jit._fingerprint.cache_clear()
        fingerprints.add(jit._fingerprint(tmp_path / "caller.py"))
    assert len(fingerprints) == 2


def test_kernels_import_each_other_only_in_ways_that_the_fingerprint_follows():
    for path in jit._FOLDER.rglob("*.py"):
        tree = ast.parse(path.read_text("utf-8"))
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                assert not any(alias.name.startswith("cortivox") for alias in node.names), path
            elif isinstance(node, ast.ImportFrom):
                assert not node.level and (node in tree.body or not node.module.startswith("cortivox")), path


def test_a_cache_that_cannot_be_written_is_still_read(entries, monkeypatch, caplog):
    def refuse(*arguments, **settings):
        raise PermissionError

    monkeypatch.setattr("tempfile.TemporaryFile", refuse)  # which is how Numba tries a folder
    monkeypatch.setattr(jit._CheckedFiles, "save", refuse)
    jit._notify_once.cache_clear()
    assert doubled(FLOATS) == (3, True) and "slowly" not in caplog.text
    assert doubled(FLOATS.astype(np.float32)) == (3, False) and "slowly" in caplog.text
