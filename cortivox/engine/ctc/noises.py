"""Keeping Parakeet's CTC network from writing words for sound that is not speech."""

import numpy as np

from cortivox.engine.scoring.speech import STEP_SECONDS, speech_probabilities
from cortivox.models.pretrained.ctc_network import ParakeetNetwork

_LIKELY_SPEECH = 0.7
_NEAR_SECONDS = 1.0  # a token may come this far from any step that the detector believes
_OUT_OF_REACH = 100.0  # nats by which the blank then leads


def scores_of_speech(network: ParakeetNetwork, samples: np.ndarray) -> np.ndarray:
    """Return the network's scores, with only the blank where the built-in speech detector hears nothing near."""
    scores = network(samples)
    speech = np.flatnonzero(speech_probabilities(samples) > _LIKELY_SPEECH) * STEP_SECONDS
    times = np.arange(len(scores)) * network.frame_seconds
    is_far = np.searchsorted(speech, times - _NEAR_SECONDS) == np.searchsorted(speech, times + _NEAR_SECONDS)
    scores[is_far, network.blank] = scores[is_far].max(axis=1) + _OUT_OF_REACH
    return scores
