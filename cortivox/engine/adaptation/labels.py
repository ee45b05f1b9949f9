"""The frames that adaptation learns from, labelled by the words that a decoder is sure of."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cortivox.engine.alignment.forced import all_rows, senones_along
from cortivox.engine.recognition.graph_decoder import GraphDecoder
from cortivox.engine.scoring.scorer import RowScorer
from cortivox.engine.scoring.speaker import Speaker
from cortivox.kernels.gaussians.counts import UNALIGNED
from cortivox.models.acoustic.model import AcousticModel

_LEAST_CONFIDENCE = 0.7


class LabelledFrames(NamedTuple):
    """A stretch of speech, as the features that the model decodes."""

    features: np.ndarray  # (n_frames, n_features)
    senones: np.ndarray  # (n_frames,) UNALIGNED in a doubtful word


def recognised_frames(decoder: GraphDecoder, speaker: Speaker, samples: np.ndarray) -> LabelledFrames | None:
    """Label an utterance with the words that a decoder is sure of; None if there are none."""
    source, phones, settings = decoder.sources.audio, decoder.vocabulary.lang.phones, decoder.preset.search
    with source.scorers.borrowed() as scorer:
        rows = all_rows(scorer, samples, phones.n_senones)
    (path,) = decoder.paths(RowScorer(source.step_seconds), rows)
    words = [span for span in path.spans if span.word]
    doubtful = [word for word in words if decoder.preset.confidence(word) < _LEAST_CONFIDENCE]
    if len(doubtful) == len(words) or (senones := senones_along(path.spans, rows, phones, settings)) is None:
        return None
    for word in doubtful:
        senones[word.start : word.end] = UNALIGNED
    features = speaker.features(samples)
    steps = np.arange(len(features)) // settings.frames_per_step
    return LabelledFrames(features, senones.take(steps, mode="clip"))


def speech_seconds(model: AcousticModel, parts: Iterable[LabelledFrames]) -> float:
    """Return how much of some frames is labelled as speech."""
    unspoken = np.append(model.phones.filler_senones, UNALIGNED)
    return sum(int(np.isin(part.senones, unspoken, invert=True).sum()) for part in parts) / model.features.frame_rate
