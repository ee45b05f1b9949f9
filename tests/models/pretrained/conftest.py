from pathlib import Path

import pytest

from cortivox.frontend.audio import read_samples
from tests.models.pretrained.tiny import save_checkpoint


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CORTIVOX_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def folder(tmp_path, cache):
    return save_checkpoint(tmp_path / "tiny")


@pytest.fixture(scope="session")
def speech():
    return read_samples(Path(__file__).parents[3] / "samples" / "sample.flac", 16000)
