import os
from pathlib import Path

import pytest

from cortivox.errors import InputError
from cortivox.files import MAX_FILE_BYTES, atomic_path, read_bytes, read_text


def test_a_file_may_fill_the_limit_but_not_pass_it(tmp_path):
    path, content = tmp_path / "blocks", bytes(range(256)) * 10_000
    path.write_bytes(content)
    assert read_bytes(path, len(content)) == content
    with pytest.raises(InputError, match="blocks: larger than the limit"):
        read_bytes(path, len(content) - 1)


def test_a_huge_file_is_refused_as_text(tmp_path):
    path = tmp_path / "film.mp4"
    path.touch()
    os.truncate(path, MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit"):
        read_text(path)


@pytest.mark.skipif(not Path("/dev/zero").exists(), reason="needs an endless device")
def test_an_endless_device_is_refused():
    with pytest.raises(InputError, match="larger than the limit of 3,000,000 bytes"):
        read_bytes("/dev/zero", 3_000_000)


def test_a_write_sweeps_only_abandoned_drafts(tmp_path):
    abandoned, in_progress, not_ours = ".draft-0123456789ab.srt", ".draft-ba9876543210.srt", ".draft-of-my-novel.txt"
    for name in (abandoned, in_progress, not_ours):
        (tmp_path / name).touch()
    for name in (abandoned, not_ours):
        os.utime(tmp_path / name, (0, 0))
    with atomic_path(tmp_path / "new.srt") as draft:
        draft.write_text("new")
    assert {path.name for path in tmp_path.iterdir()} == {in_progress, not_ours, "new.srt"}
