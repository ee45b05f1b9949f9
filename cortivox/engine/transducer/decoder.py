"""Recognition with a transducer: passages go through its encoder and its search, and the built-in model checks them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from operator import attrgetter
from statistics import fmean

import numpy as np

from cortivox.engine.batch.parallel import Map
from cortivox.engine.inputs.sources import Clock, Cut, Source, Sources
from cortivox.engine.recognition.decoder import Decoder, OnlineDecoder
from cortivox.engine.results import Word
from cortivox.engine.results.finishing import Hypothesis
from cortivox.engine.transducer.passages import SHORT_SECONDS, Passage, passages
from cortivox.engine.transducer.search import GREEDY, Beam, TokenPath, TokenSearch
from cortivox.engine.transducer.speech_checks import missed_speech, without_echoes, without_noise
from cortivox.engine.transducer.timing import english_timer
from cortivox.engine.transducer.words import Respeller, Written, written_words
from cortivox.engine.tuning.calibration import Calibration
from cortivox.frontend.audio import read_samples
from cortivox.frontend.samples import NO_SAMPLES
from cortivox.models.builtin import builtin_sample_path
from cortivox.models.pretrained.encoder import Encoder

_RETRIES = [GREEDY._replace(blank_cost=cost) for cost in (0.2, 2.5)]  # for speech that got no words
_LEAST_RETRY_CONFIDENCE = 0.4  # a network that is pressed to write makes words up
_WORD_OR_TWO_SECONDS = 1.5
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
    encoder: Encoder
    search: TokenSearch
    preset: TransducerPreset
    respeller: Respeller
    language: str | None
    n_threads: int = 1
    _in_encoder: list[None] = field(default_factory=list)  # an item for each passage that is being encoded
    _ready: dict[bytes, np.ndarray] = field(default_factory=dict)  # encoded passages, by their samples
    group_seconds = 40.0

    def on_threads(self, n_threads: int) -> Decoder:
        return replace(self, n_threads=n_threads)

    def primed(self, recordings: list[list[Cut]]) -> Decoder:
        signals = [passage.samples for cuts in recordings for passage in self._passages(cuts)]
        return replace(self, _ready=dict(zip(map(np.ndarray.tobytes, signals), self._encode(signals), strict=True)))

    def decode(self, source: Source, cuts: Iterable[Cut], n_best: int, each: Map) -> Iterable[list[Hypothesis]]:
        return each(partial(self.hypotheses, n_best), self._passages(cuts))

    def online(self, source: Source, n_best: int) -> OnlineDecoder:
        return _Online(self, n_best)

    def hypotheses(self, n_best: int, passage: Passage) -> list[Hypothesis]:
        """Return the readings of a passage, best first."""
        encoded = self._encoded(passage)
        best = self.search.paths(encoded, self.preset.beam)[0]
        if passage.begins and not self._own_words(passage, best) and any(missed_speech(passage, [])):
            best = self.search.paths(encoded, _RETRIES[-1])[
                0
            ]  # before the context is given up, and the language with it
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
        words = self._own_words(passage, self.search.paths(self._encoded(passage), self.preset.beam)[0])
        return " ".join(word.text for word in without_noise(passage, words, self.preset.confidence))

    def in_language(self, passage: Passage) -> Passage:
        """Return a lone word or two that are known to be English after a sentence of English, as loud as they are."""
        if self.language != "en" or passage.edges[-1] >= _WORD_OR_TWO_SECONDS:
            return passage
        return Passage(passage.cuts, passage.rate, _english_speech(passage.rate) * passage.samples.std())

    def _passages(self, cuts: Iterable[Cut]) -> Iterator[Passage]:
        return map(self.in_language, passages(cuts, self.encoder.sample_rate))

    def _words_of(self, path: TokenPath, offset: float = 0.0) -> list[Written]:
        words = written_words(path.moves, self.search.tokens, self.encoder.step_seconds, offset)
        return list(self.respeller.applied(words))

    def _own_words(self, passage: Passage, path: TokenPath) -> list[Written]:
        return [word for word in self._words_of(path) if word.start + word.end >= 2 * passage.begins]

    def _encoded(self, passage: Passage) -> np.ndarray:
        ready = self._ready.get(passage.samples.tobytes()) if self._ready else None
        return self._encode([passage.samples])[0] if ready is None else ready

    def _encode(self, signals: list[np.ndarray]) -> list[np.ndarray]:
        """Take the threads that the other passages leave."""
        self._in_encoder.append(None)
        try:
            return self.encoder.encode(signals, max(self.n_threads // len(self._in_encoder), 1))
        finally:
            self._in_encoder.pop()

    def _rivals(self, encoded: np.ndarray, n_best: int) -> list[TokenPath]:
        """They come from a search of their own, so that asking for them does not change the best reading."""
        beam = self.preset.beam._replace(width=min(2 * n_best + 2, _MOST_RIVALS), nats=_RIVALS_NATS, keeps_rivals=True)
        return self.search.paths(encoded, beam) if n_best > 1 else []

    def _recovered(self, passage: Passage, words: list[Written]) -> Iterator[Written]:
        """Yield words for the speech that has none. Each stretch is encoded alone, and the blank made dearer."""
        stretches = list(missed_speech(passage, words))
        encodings = self._encode([passage.between(*stretch) for stretch in stretches]) if stretches else []
        for (start, end), encoded in zip(stretches, encodings, strict=True):
            tries = (self._words_of(self.search.paths(encoded, beam)[0], start) for beam in _RETRIES)
            found = [
                word._replace(end=min(word.end, end)) for word in next(filter(None, tries), []) if word.start < end
            ]
            if found and fmean(map(self.preset.confidence, found)) >= _LEAST_RETRY_CONFIDENCE:
                yield from without_echoes(found, words)

    def _finished(self, passage: Passage, words: list[Written]) -> tuple[Word, ...]:
        if words and (self.language == "en" or (self.language is None and english_timer().is_english(words))):
            words = english_timer().timed(words, passage)
        confidence = self.preset.confidence
        return tuple(Word(word.text, *passage.in_recording(word.start, word.end), confidence(word)) for word in words)


@cache
def _english_speech(rate: int) -> np.ndarray:
    samples = read_samples(builtin_sample_path(), rate)
    return samples / samples.std()


class _Online(OnlineDecoder):
    """The encoder hears an utterance as a whole, and a short one after the speech that came before it."""

    def __init__(self, decoder: TransducerDecoder, n_best: int) -> None:
        self._decoder, self._n_best, self._rate = decoder, n_best, decoder.encoder.sample_rate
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
        return self._decoder.in_language(Passage([Cut(start, end, self._samples)], self._rate, context))
