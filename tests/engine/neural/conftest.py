from pathlib import Path

import pytest

from cortivox.engine.backends.senones import SenoneBackend
from cortivox.engine.neural.labels import Labeller
from cortivox.frontend.audio import read_samples

SAMPLES = Path(__file__).parents[3] / "samples"


@pytest.fixture(scope="module")
def backend():
    return SenoneBackend("en-us-gaussian")


@pytest.fixture(scope="module")
def spoken():
    return read_samples(SAMPLES / "sample.flac", 16000), (SAMPLES / "sample.txt").read_text()


@pytest.fixture(scope="module")
def example(backend, spoken):
    return Labeller(backend.model, backend.lang.pronouncer).example(*spoken)
