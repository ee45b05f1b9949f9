"""Aligning one recording with its text: find the words of each utterance, time their phones, and judge the whole."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple, Protocol

import numpy as np

from cortivox.engine.alignment.runs import believed_of_channels
from cortivox.engine.alignment.script import Script
from cortivox.engine.alignment.tracker import Finder, Followed, Tracker
from cortivox.engine.alignment.transcript import Transcript
from cortivox.engine.alignment.verdict import Verdict
from cortivox.engine.batch.pipeline import Channels, Job
from cortivox.engine.inputs.sources import Cut, Sources
from cortivox.engine.results import AnyWord, Phone, Word
from cortivox.engine.results.finishing import Draft, Hypothesis
from cortivox.engine.scoring.scorer import Scorer
from cortivox.engine.search.paths import Span
from cortivox.errors import InputError
from cortivox.models.words.pronouncer import Pronouncer


class Boundaries(Protocol):
    """Times the phones of words that have been found. Threads may share it."""

    def phone_edges(self, sounds: Sequence[Span], signal: np.ndarray, start: float, /) -> list[list[float]]:
        """Return the edges of the phones of each word or garbage, in an utterance that begins at `start` seconds."""


class _Timed(NamedTuple):
    """A spoken word that was heard; a token such as "$5" has several."""

    word: str
    place: int
    phones: tuple[Phone, ...]
    continues: bool
    confidence: float
    channel: int | None = None


class _Part(NamedTuple):
    """What one utterance of a recording holds."""

    words: list[_Timed]
    sound_seconds: float  # of everything but pauses and noises


class TextAligner:
    """A model and a dictionary, ready for any text. Threads may share it."""

    def __init__(
        self,
        sources: Sources,
        pronouncer: Pronouncer,
        finder: Finder,
        boundaries: Boundaries,
        confidence: Callable[[Span], float],
    ) -> None:
        self.sources, self._pronouncer, self._finder = sources, pronouncer, finder
        self._boundaries, self._confidence = boundaries, confidence

    def align(self, name: str, text: str, channels: Channels) -> Draft:
        """Align the utterances of the input that messages call `name`."""
        transcript = Transcript(text, self._pronouncer)
        script = Script(transcript.tokens)
        if not script:
            cause = "has no words that the dictionary can pronounce" if transcript.tokens else "is empty"
            raise InputError(f"{name}: its text {cause}")
        return self._judged(name, transcript, script, channels.each(partial(self._parts, script)))

    def _parts(self, script: Script, job: Job) -> list[_Part]:
        tracker, source, cuts, each = Tracker(self._finder, script), job.source, job.cuts(), job.map

        def scored(cut: Cut) -> tuple[float, Scorer, tuple[Scorer, np.ndarray]]:
            scorer = source.scorers.take()
            return cut.start, scorer, self.sources.audio.scored(scorer, cut.signal)

        def followed() -> Iterator[tuple[float, np.ndarray, Followed]]:
            for start, taken, (scorer, signal) in each(scored, cuts):
                path = tracker.follow(scorer, signal)
                source.scorers.give_back(taken)
                yield start, signal, path

        return list(each(partial(self._timed, script), followed()))

    def _timed(self, script: Script, followed: tuple[float, np.ndarray, Followed]) -> _Part:
        start, signal, (sounds, found) = followed
        if not found:
            return _Part([], sum(sound.end - sound.start for sound in sounds) * self.sources.audio.step_seconds)
        times, names = self._boundaries.phone_edges(sounds, signal, start), self._finder.phones.names
        words = []
        for word in found:
            edges, confidence = times[word.sound], self._confidence(sounds[word.sound])
            phones = tuple(map(Phone, map(names.__getitem__, word.phones), edges, edges[1:]))
            words.append(_Timed(script.words[word.arc], word.place, phones, word.continues, confidence))
        return _Part(words, sum(edges[-1] - edges[0] for edges in times))

    def _judged(self, name: str, transcript: Transcript, script: Script, sides: dict[int | None, list[_Part]]) -> Draft:
        parts = [part for side in sides.values() for part in side]
        heard = believed_of_channels(
            (
                [word._replace(channel=channel) for part in side for word in part.words]
                for channel, side in sides.items()
            ),
            len(script),
        )
        by_token = {script.token_numbers[place]: list(said) for place, said in groupby(heard, attrgetter("place"))}
        layout = zip(transcript.tokens, transcript.lines, transcript.shown(), strict=True)
        words = [
            _word(token.written, by_token.get(number, []), line, shown)
            for number, (token, line, shown) in enumerate(layout)
        ]
        word_seconds = sum(word.phones[-1].end - word.phones[0].start for word in heard)
        verdict = Verdict(
            n_tokens=len(words),
            n_heard=len(by_token),
            n_phones=sum(len(word.phones) for word in heard),
            mean_confidence=fmean(word.confidence for word in heard) if heard else 0.0,
            word_seconds=word_seconds,
            other_seconds=max(sum(part.sound_seconds for part in parts) - word_seconds, 0.0),
        )
        fields = {
            "warnings": verdict.check(name),
            "confidence": verdict.confidence,
            "by_rule": tuple(self._pronouncer.by_rule(word.word for word in heard)),
            "cues": transcript.retimed_cues(words),
        }
        return Draft([[Hypothesis(tuple(words))]], fields=fields)


def _word(written: str, said: list[_Timed], line: int, shown: str | None) -> AnyWord:
    if not said:
        return Word(written, None, None, 0.0, (), line, shown)
    phones = tuple(phone for word in said for phone in word.phones)
    confidence = min(word.confidence for word in said)
    return Word(written, phones[0].start, phones[-1].end, confidence, phones, line, shown, said[0].channel)
