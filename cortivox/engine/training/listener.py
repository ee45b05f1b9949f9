"""The frames that adaptation learns from, labelled by a transcript or by the words that the recogniser is sure of."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cortivox.engine.batch.corpus import Utterance
from cortivox.engine.batch.pipeline import open_recording
from cortivox.engine.decoder import Decoder
from cortivox.engine.neural.labels import FRAME_RATE, MAX_SECONDS, Labeller
from cortivox.engine.scoring.speaker import adapter_for
from cortivox.engine.setup import Setup
from cortivox.engine.training.inputs import readings_of_text, spoken_part
from cortivox.errors import CortivoxError, InputError
from cortivox.frontend.segmenter import whole_utterances
from cortivox.kernels.training import NOWHERE

_LEAST_CONFIDENCE = 0.7


class LabelledFrames(NamedTuple):
    """A stretch of speech, as the features that the model decodes."""

    features: np.ndarray  # (n_frames, n_features)
    senones: np.ndarray  # (n_frames,) NOWHERE in a doubtful word
    is_transcribed: bool


class Listener:
    """Labels utterances; with a `decoder`, also those that have no text. Threads may share it."""

    def __init__(self, setup: Setup, decoder: Decoder | None, sample_rate: int | None) -> None:
        self._setup, self._decoder, self._given_rate = setup, decoder, sample_rate
        self._labeller = Labeller(setup.model, setup.pronouncer)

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
        samples = spoken_part(utterance, self._setup.sample_rate, self._given_rate, MAX_SECONDS)
        if (frames := self._labelled(samples, text, is_transcribed=True)) is None:
            raise InputError("it does not fit its text")
        return frames

    def _require_phones(self, text: str) -> None:
        pronouncer, known = self._setup.pronouncer, set(self._setup.phones.names)
        for readings in readings_of_text(pronouncer, text):
            for word in readings[0]:
                missing = [set(phones) - known for phones in pronouncer.pronunciations(word)]
                if all(missing):
                    raise InputError(f"{word!r} has phones that the model lacks: {' '.join(sorted(missing[0]))}")

    def _recognised(self, utterance: Utterance, decoder: Decoder) -> Iterator[LabelledFrames]:
        rate, frame_rate = self._setup.sample_rate, self._setup.model.features.frame_rate
        for piece in whole_utterances(open_recording(utterance, rate, self._given_rate), rate):
            paths = decoder.paths(self._setup.new_scorer(), piece.samples)
            words = decoder.readings(paths, 0.0, len(piece.samples) / rate)[0].words
            doubtful = [word for word in words if (word.confidence or 0) < _LEAST_CONFIDENCE]
            if len(doubtful) == len(words):
                continue
            if frames := self._labelled(piece.samples, " ".join(word.word for word in words), is_transcribed=False):
                for word in doubtful:
                    first, stop = (round((time or 0) * frame_rate) for time in (word.start, word.end))
                    frames.senones[first:stop] = NOWHERE
                yield frames

    def _labelled(self, samples: np.ndarray, text: str, is_transcribed: bool) -> LabelledFrames | None:
        model, preset = self._setup.model, self._setup.preset
        example = self._labeller.example(samples, text)
        if example is None or example.fit < -preset.rejection.tolerance:
            return None
        features = adapter_for(model).fit(samples, preset.adapt).features(samples)
        labelled = np.arange(len(features)) * FRAME_RATE // model.features.frame_rate
        return LabelledFrames(features, example.senones.take(labelled, mode="clip"), is_transcribed)
