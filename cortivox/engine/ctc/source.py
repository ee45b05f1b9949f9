"""Audio as a CTC network scores it."""

import numpy as np

from cortivox.engine.inputs.batching import BatchingSource
from cortivox.engine.inputs.sources import AudioSource
from cortivox.engine.scoring.scorer import RowScorer, Scorer, ready_rows
from cortivox.engine.scoring.speech import STEP_SECONDS, speech_probabilities
from cortivox.errors import InputError
from cortivox.models.ctc.model import CTCModel, Network
from cortivox.models.pretrained.ctc_network import ParakeetNetwork
from cortivox.models.scores import checked_scores

_LIKELY_SPEECH = 0.7
_NEAR_SECONDS = 1.0  # a token may come this far from any step that the detector believes
_OUT_OF_REACH = 100.0  # nats by which the blank then leads


def network_source(model: CTCModel) -> AudioSource:
    """Return the source for a model's network."""
    network = model.network
    return _ParakeetSource(model, network) if isinstance(network, ParakeetNetwork) else _NetworkSource(model)


class _NetworkSource(AudioSource):
    def __init__(self, model: CTCModel) -> None:
        self._model, self.rate, self.step_seconds = model, model.sample_rate, model.frame_seconds

    def new_scorer(self, live: bool = False) -> Scorer:
        if self._model.network is None:
            raise InputError("the CTC model has no network and so takes scores, not audio")
        return _NetworkScorer(self._model.network, self._model)

    def scored(self, scorer: Scorer, signal: np.ndarray) -> tuple[Scorer, np.ndarray]:
        """Run the network once, and go on with its scores."""
        super().scored(scorer, signal)
        return super().scored(RowScorer(self.step_seconds), ready_rows(scorer, len(self._model.vocabulary)))


class _ParakeetSource(_NetworkSource, BatchingSource):
    def __init__(self, model: CTCModel, network: ParakeetNetwork) -> None:
        _NetworkSource.__init__(self, model)
        BatchingSource.__init__(self, network.batch)
        self._blank = network.blank

    def new_scorer(self, live: bool = False) -> Scorer:
        return _NetworkScorer(self._scores, self._model)

    def _scores(self, samples: np.ndarray) -> np.ndarray:
        return blank_without_speech(self.rows_of(samples), samples, self.step_seconds, self._blank)


def blank_without_speech(scores: np.ndarray, samples: np.ndarray, step_seconds: float, blank: int) -> np.ndarray:
    """Return scores that leave only the blank where the built-in speech detector hears nothing near."""
    speech = np.flatnonzero(speech_probabilities(samples) > _LIKELY_SPEECH) * STEP_SECONDS
    times, scores = np.arange(len(scores)) * step_seconds, scores.copy()
    is_far = np.searchsorted(speech, times - _NEAR_SECONDS) == np.searchsorted(speech, times + _NEAR_SECONDS)
    scores[is_far, blank] = scores[is_far].max(axis=1) + _OUT_OF_REACH
    return scores


class _NetworkScorer(RowScorer):
    """Keeps an utterance's samples until its end, since a network may listen to all of them at once."""

    def __init__(self, network: Network, model: CTCModel) -> None:
        self._network, self._n_tokens = network, len(model.vocabulary)
        super().__init__(model.frame_seconds)

    def start(self) -> None:
        super().start()
        self._samples: list[np.ndarray] = []

    def feed(self, samples: np.ndarray, final: bool) -> None:
        self._samples.append(samples)
        if final:
            super().feed(checked_scores(self._network(np.concatenate(self._samples)), self._n_tokens), final)
