import os
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

from cortivox.errors import InputError
from cortivox.models import cache
from cortivox.models.cache import cached_arrays, content_digest, file_digest

ARRAYS = {
    "odd": np.arange(3, dtype=np.uint8),
    "strided": np.arange(12.0).reshape(3, 4).T,
    "scalar": np.array(7),
    "records": np.array([(1, 0.5)], [("node", "i4"), ("score", "f4")]),
    "empty": np.zeros((0, 2), np.int32),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CORTIVOX_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def is_built(key):
    calls = []
    assert_intact(cached_arrays("test", [key], lambda: calls.append(key) or ARRAYS))
    return bool(calls)


def assert_intact(arrays):
    assert list(arrays) == list(ARRAYS)
    for name, array in arrays.items():
        np.testing.assert_array_equal(array, ARRAYS[name], strict=True)
        assert array.flags.c_contiguous
        assert not array.flags.writeable
        assert array.ctypes.data % 64 == 0


def test_each_key_is_built_once():
    assert [is_built(key) for key in (1, 1, "1", 1, "1")] == [True, False, True, False, False]


def test_damage_to_any_byte_or_to_the_length_causes_a_rebuild(folder):
    is_built(1)
    (entry,) = folder.iterdir()
    good = entry.read_bytes()
    flipped = [good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :] for at in range(len(good))]
    for damaged in (b"", good[:5], good[:-1], good + b"\0", *flipped):
        entry.write_bytes(damaged)
        assert is_built(1)
        assert entry.read_bytes() == good


def test_an_entry_under_the_wrong_name_is_not_used(folder):
    is_built(1)
    is_built(2)
    first, second = folder.iterdir()
    first.write_bytes(second.read_bytes())
    assert is_built(1) != is_built(2)


def test_concurrent_first_runs_leave_one_good_entry(folder):
    all_building = Barrier(4, timeout=120)

    def build():
        all_building.wait()
        return ARRAYS

    with ThreadPoolExecutor(4) as pool:
        for arrays in pool.map(lambda _: cached_arrays("test", [1], build), range(4)):
            assert_intact(arrays)
    assert len(list(folder.iterdir())) == 1
    assert not is_built(1)


def test_the_least_recently_used_entry_goes_first_and_other_files_stay(folder, monkeypatch):
    is_built(1)
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 2 * next(folder.iterdir()).stat().st_size + 10)
    still_open = cached_arrays("test", [2], lambda: ARRAYS)
    (folder / "notes.txt").write_text("mine" * 1000)
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    assert [is_built(key) for key in (1, 3, 1, 3, 2)] == [False, True, False, False, True]
    assert_intact(still_open)
    assert len(list(folder.iterdir())) == 3
    assert (folder / "notes.txt").exists()


def test_an_entry_larger_than_the_cache_is_not_stored(monkeypatch):
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 10)
    assert is_built(1)
    assert is_built(1)


def test_without_a_writable_folder_it_works_with_one_notice(folder, caplog):
    folder.write_text("a file is in the way")
    assert all(is_built(key) for key in (1, 1, 2))
    assert len(caplog.records) == 1
    assert "CORTIVOX_CACHE" in caplog.text


def test_digests_follow_content(tmp_path):
    for name, content in {"a": "x", "b": "x", "c": "y"}.items():
        (tmp_path / name).write_text(content)
    assert file_digest(tmp_path / "a") == file_digest(tmp_path / "b") != file_digest(tmp_path / "c")
    assert content_digest(b"ab", b"c") != content_digest(b"a", b"bc")
    with pytest.raises(InputError, match="missing: cannot be read"):
        file_digest(tmp_path / "missing")
