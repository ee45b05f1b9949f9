"""Recognition with a transducer: passages go through its encoder and its search, and the built-in model checks them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from statistics import fmean
from typing import cast

import numpy as np

from cortivox.engine.batch.parallel import Map
from cortivox.engine.inputs.sources import Clock, Cut, Source, Sources
from cortivox.engine.recognition.decoder import Decoder, OnlineDecoder
from cortivox.engine.results import Word
from cortivox.engine.results.finishing import Hypothesis
from cortivox.engine.transducer.passages import SHORT_SECONDS, Passage
from cortivox.engine.transducer.search import GREEDY, Beam, TokenPath, TokenSearch
from cortivox.engine.transducer.source import PassageSource
from cortivox.engine.transducer.speech_checks import missed_speech, without_echoes, without_noise
from cortivox.engine.transducer.timing import english_timer
from cortivox.engine.transducer.words import Respeller, Written, written_words
from cortivox.engine.tuning.calibration import Calibration
from cortivox.frontend.samples import NO_SAMPLES

_RETRIES = [GREEDY._replace(blank_cost=cost) for cost in (0.2, 2.5)]  # for speech that got no words
_LEAST_RETRY_CONFIDENCE = 0.4  # a network that is pressed to write makes words up
_RIVALS_NATS, _MOST_RIVALS = 16.0, 64  # clear speech has no close rivals
_PARTIAL_SECONDS, _PARTIAL_SHARE = 0.4, 0.1  # a live utterance is encoded again when it has grown by both


@dataclass(frozen=True)
class TransducerPreset:
    """One trade of speed against errors."""

    beam: Beam
    confidence: Calibration[Written]
    is_fast: bool = False  # whether the encoder takes its cheaper settings


@dataclass(frozen=True, eq=False)
class TransducerDecoder(Decoder):
    """It keeps nothing from one passage to the next, so results do not depend on threads or order."""

    sources: Sources
    search: TokenSearch
    preset: TransducerPreset
    respeller: Respeller

    @property
    def audio(self) -> PassageSource:
        """What runs the encoder."""
        return cast(PassageSource, self.sources.audio)

    def decode(self, source: Source, cuts: Iterable[Cut], n_best: int, each: Map) -> Iterable[list[Hypothesis]]:
        audio = cast(PassageSource, source)  # a copy of its own, which may have threads and passages ready
        twin = replace(self, sources=self.sources._replace(audio=audio))
        return each(partial(twin.hypotheses, n_best), audio.passages(cuts))

    def online(self, source: Source, n_best: int) -> OnlineDecoder:
        return _Online(self, n_best)

    def hypotheses(self, n_best: int, passage: Passage) -> list[Hypothesis]:
        """Return the readings of a passage, best first."""
        encoded = self.audio.rows_of(passage.samples)
        best = self.search.paths(encoded, self.preset.beam)[0]
        if passage.begins and not self._own_words(passage, best) and any(missed_speech(passage, [])):
            # Before the context is given up, and the language with it.
            best = self.search.paths(encoded, _RETRIES[-1])[0]
        recovered = list(self._recovered(passage, self._own_words(passage, best)))
        readings: dict[str, tuple[list[Written], float]] = {}
        for path in [best, *self._rivals(encoded, n_best)]:
            words = self._own_words(passage, path)
            words += [new for new in recovered if all(old.end <= new.start or new.end <= old.start for old in words)]
            words = without_noise(passage, sorted(words, key=attrgetter("start")), self.preset.confidence)
            said = "".join(word.letters for word in words)
            readings.setdefault(said, (words, min(path.score, best.score)))
            if len(readings) == n_best:
                break
        return [Hypothesis(self._finished(passage, words), score) for words, score in readings.values()]

    def guess(self, passage: Passage) -> str:
        """Return the text of a passage that has not ended."""
        words = self._own_words(passage, self.search.paths(self.audio.rows_of(passage.samples), self.preset.beam)[0])
        return " ".join(word.text for word in without_noise(passage, words, self.preset.confidence))

    def _words_of(self, path: TokenPath, offset: float = 0.0) -> list[Written]:
        words = written_words(path.moves, self.search.tokens, self.audio.step_seconds, offset)
        return list(self.respeller.applied(words))

    def _own_words(self, passage: Passage, path: TokenPath) -> list[Written]:
        return [word for word in self._words_of(path) if word.start + word.end >= 2 * passage.begins]

    def _rivals(self, encoded: np.ndarray, n_best: int) -> list[TokenPath]:
        """They come from a search of their own, so that asking for them does not change the best reading."""
        beam = self.preset.beam._replace(width=min(2 * n_best + 2, _MOST_RIVALS), nats=_RIVALS_NATS, keeps_rivals=True)
        return self.search.paths(encoded, beam) if n_best > 1 else []

    def _recovered(self, passage: Passage, words: list[Written]) -> Iterator[Written]:
        """Yield words for the speech that has none. Each stretch is encoded alone, and the blank made dearer."""
        stretches = list(missed_speech(passage, words))
        encodings = self.audio.rows_of_each([passage.between(*stretch) for stretch in stretches]) if stretches else []
        for (start, end), encoded in zip(stretches, encodings, strict=True):
            tries = (self._words_of(self.search.paths(encoded, beam)[0], start) for beam in _RETRIES)
            found = [
                word._replace(end=min(word.end, end)) for word in next(filter(None, tries), []) if word.start < end
            ]
            if found and fmean(map(self.preset.confidence, found)) >= _LEAST_RETRY_CONFIDENCE:
                yield from without_echoes(found, words)

    def _finished(self, passage: Passage, words: list[Written]) -> tuple[Word, ...]:
        language = self.audio.language
        if words and (language == "en" or (language is None and english_timer().is_english(words))):
            words = english_timer().timed(words, passage)
        confidence = self.preset.confidence
        return tuple(Word(word.text, *passage.in_recording(word.start, word.end), confidence(word)) for word in words)


class _Online(OnlineDecoder):
    """The encoder hears an utterance as a whole, and a short one after the speech that came before it."""

    def __init__(self, decoder: TransducerDecoder, n_best: int) -> None:
        self._decoder, self._n_best, self._rate = decoder, n_best, decoder.audio.rate
        self._earlier = self._samples = NO_SAMPLES
        self._guess, self._n_guessed = "", 0

    def feed(self, signal: np.ndarray, final: bool) -> None:
        self._samples = np.concatenate([self._samples, signal])

    def partial(self) -> str:
        if len(self._samples) - self._n_guessed >= max(_PARTIAL_SECONDS * self._rate, _PARTIAL_SHARE * self._n_guessed):
            self._guess = self._decoder.guess(self._passage(0.0, len(self._samples) / self._rate))
            self._n_guessed = len(self._samples)
        return self._guess

    def finish(self, clock: Clock) -> list[Hypothesis]:
        hypotheses = self._decoder.hypotheses(self._n_best, self._passage(clock.start, clock.end))
        if hypotheses[0].words:
            self._earlier = np.concatenate([self._earlier, self._samples])[-round(SHORT_SECONDS * self._rate) :].copy()
        self._samples, self._guess, self._n_guessed = NO_SAMPLES, "", 0
        return hypotheses

    def _passage(self, start: float, end: float) -> Passage:
        context = self._earlier if end - start < SHORT_SECONDS else NO_SAMPLES
        return self._decoder.audio.in_language(Passage([Cut(start, end, self._samples)], self._rate, context))
