"""The frames that adaptation learns from, labelled by a transcript or by the words that the recogniser is sure of."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from cortivox.engine.alignment.forced import all_rows, senones_along
from cortivox.engine.batch.corpus import Utterance
from cortivox.engine.inputs.sources import open_recording
from cortivox.engine.neural.labels import FRAME_RATE, MAX_SECONDS, Labeller, filler_senones
from cortivox.engine.recognition.graph_decoder import GraphDecoder
from cortivox.engine.scoring.scorer import RowScorer
from cortivox.engine.scoring.speaker import Speaker, adapter_for
from cortivox.engine.training.inputs import readings_of_text, spoken_part
from cortivox.engine.tuning.preset import Preset
from cortivox.errors import CortivoxError, InputError
from cortivox.frontend.segmenter import whole_utterances
from cortivox.kernels.gaussians.counts import UNALIGNED
from cortivox.models.acoustic.model import AcousticModel
from cortivox.models.words.pronouncer import Pronouncer

_LEAST_CONFIDENCE = 0.7


class LabelledFrames(NamedTuple):
    """A stretch of speech, as the features that the model decodes."""

    features: np.ndarray  # (n_frames, n_features)
    senones: np.ndarray  # (n_frames,) UNALIGNED in a doubtful word
    is_transcribed: bool


class Listener:
    """Labels utterances; with a `decoder`, also those that have no text. Threads may share it."""

    def __init__(
        self,
        model: AcousticModel,
        pronouncer: Pronouncer,
        preset: Preset,
        decoder: GraphDecoder | None,
        sample_rate: int | None,
    ) -> None:
        self._model, self._pronouncer, self._preset = model, pronouncer, preset
        self._decoder, self._given_rate, self._labeller = decoder, sample_rate, Labeller(model, pronouncer)

    def frames_or_fault(self, utterance: Utterance) -> list[LabelledFrames] | str:
        """Return the usable stretches of an utterance, or the reason why there is none."""
        try:
            if utterance.error:
                return utterance.error
            if self._decoder and utterance.text is None:
                return list(self._recognised(utterance, self._decoder)) or "no words were recognised with confidence"
            return [self._transcribed(utterance, utterance.text or "")]
        except CortivoxError as error:
            return str(error)

    def _transcribed(self, utterance: Utterance, text: str) -> LabelledFrames:
        self._require_phones(text)
        samples = spoken_part(utterance, self._model.features.sample_rate, self._given_rate, MAX_SECONDS)
        example = self._labeller.example(samples, text)
        if example is None or example.fit < -self._preset.rejection.tolerance:
            raise InputError("it does not fit its text")
        features = self._speaker(samples).features(samples)
        labelled = np.arange(len(features)) * FRAME_RATE // self._model.features.frame_rate
        return LabelledFrames(features, example.senones.take(labelled, mode="clip"), is_transcribed=True)

    def _require_phones(self, text: str) -> None:
        pronouncer, known = self._pronouncer, set(self._model.phones.names)
        for readings in readings_of_text(pronouncer, text):
            for word in readings[0]:
                missing = [set(phones) - known for phones in pronouncer.pronunciations(word)]
                if all(missing):
                    raise InputError(f"{word!r} has phones that the model lacks: {' '.join(sorted(missing[0]))}")

    def _recognised(self, utterance: Utterance, decoder: GraphDecoder) -> Iterator[LabelledFrames]:
        rate = self._model.features.sample_rate
        for piece in whole_utterances(open_recording(utterance, rate, self._given_rate), rate):
            if frames := recognised_frames(decoder, self._speaker(piece.samples), piece.samples):
                yield frames

    def _speaker(self, samples: np.ndarray) -> Speaker:
        return adapter_for(self._model).fit(samples, self._preset.adapt)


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
    return LabelledFrames(features, senones.take(steps, mode="clip"), is_transcribed=False)


def speech_seconds(model: AcousticModel, parts: Iterable[LabelledFrames]) -> float:
    """Return how much of some frames is labelled as speech."""
    unspoken = np.append(filler_senones(model.phones), UNALIGNED)
    return sum(int(np.isin(part.senones, unspoken, invert=True).sum()) for part in parts) / model.features.frame_rate
