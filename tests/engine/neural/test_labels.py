import numpy as np

from cortivox.engine.backends.senones import SenoneBackend
from cortivox.engine.neural.labels import Labeller


def test_a_quantiser_aligns_much_as_the_gaussians_do(backend, spoken, example):
    realigned = Labeller(SenoneBackend("en-us").model, backend.lang.pronouncer).example(*spoken)
    pauses = [np.isin(labels.senones, backend.lang.phones.filler_senones) for labels in (example, realigned)]
    assert np.mean(pauses[0] == pauses[1]) > 0.9
    assert np.mean((example.senones == realigned.senones)[~pauses[0]]) > 0.5


def test_text_that_cannot_fit_gives_no_example(backend, spoken):
    labeller = Labeller(backend.model, backend.lang.pronouncer)
    assert labeller.example(spoken[0][:3200], spoken[1]) is None
    assert labeller.example(spoken[0], "日本語") is None
