"""Recognition with a transducer: passages go through its encoder and its search, and the built-in model checks them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from cortivox.engine.batch.parallel import Map
from cortivox.engine.inputs.sources import Clock, Cut, Source, Sources
from cortivox.engine.recognition.decoder import Decoder, OnlineDecoder
from cortivox.engine.results import Word
from cortivox.engine.results.finishing import Hypothesis
from cortivox.engine.transducer.passages import SHORT_SECONDS, Passage, passages
from cortivox.engine.transducer.search import Beam, TokenPath, TokenSearch
from cortivox.engine.transducer.timing import english_timer
from cortivox.engine.transducer.words import Spellings, Written, written_words
from cortivox.engine.tuning.calibration import Calibration
from cortivox.frontend.samples import NO_SAMPLES
from cortivox.models.pretrained.encoder import Encoder
from cortivox.models.words.strings import fold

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
    spellings: Spellings
    language: str | None
    n_threads: int = 1
    _in_encoder: list[None] = field(default_factory=list)  # an item for each passage that is being encoded
    _ready: dict[bytes, np.ndarray] = field(default_factory=dict)  # encoded passages, by their samples
    group_seconds = 40.0

    def on_threads(self, n_threads: int) -> Decoder:
        return replace(self, n_threads=n_threads)

    def primed(self, recordings: list[list[Cut]]) -> Decoder:
        signals = [passage.samples for cuts in recordings for passage in passages(cuts, self.encoder.sample_rate)]
        return replace(self, _ready=dict(zip(map(np.ndarray.tobytes, signals), self._encode(signals), strict=True)))

    def decode(self, source: Source, cuts: Iterable[Cut], n_best: int, each: Map) -> Iterable[list[Hypothesis]]:
        return each(partial(self.hypotheses, n_best), passages(cuts, self.encoder.sample_rate))

    def online(self, source: Source, n_best: int) -> OnlineDecoder:
        return _Online(self, n_best)

    def hypotheses(self, n_best: int, passage: Passage, first_utterance: int = 0) -> list[Hypothesis]:
        """Return the readings of a passage, best first. Its utterances before `first_utterance` are only context."""
        encoded = self._encoded(passage)
        best = self.search.paths(encoded, self.preset.beam)[0]
        begins = passage.edges[first_utterance]
        readings: dict[str, tuple[list[Written], float]] = {}
        for path in [best, *self._rivals(encoded, n_best)]:
            words = self.words_of(path)
            said = "".join(filter(str.isalnum, fold("".join(word.text for word in _after(begins, words)))))
            readings.setdefault(said, (words, min(path.score, best.score)))
            if len(readings) == n_best:
                break
        return [Hypothesis(self._finished(passage, words, begins), score) for words, score in readings.values()]

    def words_of(self, path: TokenPath, offset: float = 0.0) -> list[Written]:
        """Return the written words of a path that begins `offset` seconds into its passage."""
        words = written_words(path.moves, self.search.tokens, self.encoder.step_seconds, offset)
        return list(self.spellings.applied(words))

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
        beam = Beam(min(2 * n_best + 2, _MOST_RIVALS), _RIVALS_NATS, keeps_rivals=True)
        return self.search.paths(encoded, beam) if n_best > 1 else []

    def _finished(self, passage: Passage, words: list[Written], begins: float) -> tuple[Word, ...]:
        words = _after(begins, words)
        if words and (self.language == "en" or (self.language is None and english_timer().is_english(words))):
            words = english_timer().timed(words, passage, begins)
        confidence = self.preset.confidence
        return tuple(Word(word.text, *passage.in_recording(word.start, word.end), confidence(word)) for word in words)


def _after(moment: float, words: list[Written]) -> list[Written]:
    return [word for word in words if word.start + word.end >= 2 * moment]


class _Online(OnlineDecoder):
    """The encoder hears an utterance as a whole, and a short one after the speech that came before it."""

    def __init__(self, decoder: TransducerDecoder, n_best: int) -> None:
        self._decoder, self._n_best, self._rate = decoder, n_best, decoder.encoder.sample_rate
        self._earlier = NO_SAMPLES
        self._begin()

    def feed(self, signal: np.ndarray, final: bool) -> None:
        self._samples = np.concatenate([self._samples, signal])

    def partial(self) -> str:
        decoder, n_new = self._decoder, len(self._samples) - self._n_guessed
        if n_new >= max(_PARTIAL_SECONDS * self._rate, _PARTIAL_SHARE * self._n_guessed):
            passage = self._passage(0.0, len(self._samples) / self._rate)
            best = decoder.search.paths(decoder.encoder.encode([passage.samples])[0], decoder.preset.beam)[0]
            words = _after(passage.edges[1], decoder.words_of(best))
            self._guess, self._n_guessed = " ".join(word.text for word in words), len(self._samples)
        return self._guess

    def finish(self, clock: Clock) -> list[Hypothesis]:
        hypotheses = self._decoder.hypotheses(self._n_best, self._passage(clock.start, clock.end), first_utterance=1)
        if hypotheses[0].words:
            self._earlier = np.concatenate([self._earlier, self._samples])[-round(SHORT_SECONDS * self._rate) :].copy()
        self._begin()
        return hypotheses

    def _begin(self) -> None:
        self._samples, self._guess, self._n_guessed = NO_SAMPLES, "", 0

    def _passage(self, start: float, end: float) -> Passage:
        context = self._earlier if end - start < SHORT_SECONDS else NO_SAMPLES
        cuts = Cut(start - len(context) / self._rate, start, context), Cut(start, end, self._samples)
        return Passage(cuts, self._rate)
