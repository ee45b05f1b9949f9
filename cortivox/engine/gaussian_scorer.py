"""Senone scores from a model's Gaussian codebook."""

import numpy as np

from cortivox.frontend.cepstra import CepstrumStream, sphinx_recipe
from cortivox.frontend.deltas import DeltaStream
from cortivox.models.acoustic import AcousticModel


class GaussianScorer:
    def __init__(self, model: AcousticModel, stride: int = 1, adapt: bool = True, live: bool = False) -> None:
        self._model, self._stride = model, stride
        self._recipe = sphinx_recipe(model.features)
        self.start()

    @property
    def step_seconds(self) -> float:
        return self._stride * self._model.features.hop / self._model.features.sample_rate

    @property
    def ready(self) -> int:
        return len(self._features)

    def start(self) -> None:
        self._samples: list[np.ndarray] = []
        self._features = np.zeros((0, self._model.features.n_features), np.float32)

    def feed(self, samples: np.ndarray, final: bool) -> None:
        self._samples.append(samples * 32768)
        if final:
            cepstra = CepstrumStream(self._recipe).feed(np.concatenate(self._samples), True)[:, 0]
            cepstra -= cepstra.sum(0) / max(len(cepstra), 1)
            self._features = DeltaStream(self._model.features).feed(cepstra, True)[:: self._stride]

    def fill(self, rows: np.ndarray, weight: float, add: bool) -> None:
        self._model.codebook.fill(self._features[: len(rows)], rows, weight, add)
        self._features = self._features[len(rows) :]
