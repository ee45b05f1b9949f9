"""Aligning one recording with its text: find the words of each utterance, time their phones, and judge the whole."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import groupby
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple, Protocol

import numpy as np

from cortivox.engine.alignment.runs import believed_of_channels, runs_of, without_strays
from cortivox.engine.alignment.script import Script
from cortivox.engine.alignment.text_fit import TextFit
from cortivox.engine.alignment.tracker import Followed, ScriptFinder, Tracker
from cortivox.engine.alignment.transcript import Transcript, Turn
from cortivox.engine.batch.pipeline import Channels
from cortivox.engine.inputs.sources import Sources
from cortivox.engine.results import AnyWord, Phone, Word
from cortivox.engine.results.finishing import Draft, Hypothesis
from cortivox.engine.scoring.scorer import Scorer
from cortivox.engine.search.paths import Span
from cortivox.errors import InputError
from cortivox.models.words.pronouncer import Pronouncer

_SHORTEST_SECONDS = 0.1  # of the part of an utterance that lies in an interval


class Boundaries(Protocol):
    """Times the phones of words that have been found. Threads may share it."""

    def phone_edges(self, sounds: Sequence[Span], signal: np.ndarray, start: float, /) -> list[list[float]] | None:
        """Return the edges of the phones of each word or garbage, in an utterance that begins at `start` seconds.

        None says that the phones do not fit.
        """


class _Timed(NamedTuple):
    """A spoken word that was heard; a token such as "$5" has several."""

    word: str
    place: int
    start: float
    end: float
    phones: tuple[int, ...]
    timed_phones: tuple[Phone, ...]  # none if they could not be timed
    continues: bool
    confidence: float
    channel: int | None = None


class _Share(NamedTuple):
    """What one utterance of a recording has in one turn of the transcript.

    The text of a call is followed twice: through all channels, which finds the short replies, and through each channel
    `alone`, which is not thrown by overlap.
    """

    turn: int
    channel: int
    alone: int | None  # the channel again, or None for all
    start: float


class _Part(NamedTuple):
    """What a share holds."""

    share: _Share
    words: list[_Timed]
    sound_seconds: float  # of everything but pauses and noises


class TextAligner:
    """A model and a dictionary, ready for any text. Threads may share it."""

    def __init__(
        self,
        sources: Sources,
        pronouncer: Pronouncer,
        finder: ScriptFinder,
        boundaries: Boundaries,
        confidence: Callable[[Span], float],
    ) -> None:
        self.sources, self._pronouncer, self._finder = sources, pronouncer, finder
        self._boundaries, self._confidence = boundaries, confidence

    def align(self, text: str, channels: Channels) -> Draft:
        """Align the utterances of one input."""
        whole = channels.utterance
        name = (whole.path if whole.end is None and not whole.start else whole.id) or "the audio"
        transcript = Transcript(text, self._pronouncer, name)
        turns = transcript.turns()
        scripts = [Script(transcript.tokens, turn.numbers, transcript.sentences) for turn in turns]
        if not any(scripts):
            cause = "has no words that the dictionary can pronounce" if transcript.tokens else "is empty"
            raise InputError(f"{name}: its text {cause}")
        parts = self._parts(turns, scripts, channels)
        sound_seconds = sum(part.sound_seconds for part in parts if part.share.alone is None)
        return self._judged(name, transcript, _believed_by_token(scripts, parts, channels), sound_seconds)

    def _parts(self, turns: list[Turn], scripts: list[Script], channels: Channels) -> list[_Part]:
        source, tracker_of = channels.source, cache(lambda turn, _: Tracker(self._finder, scripts[turn]))

        def scored(item: tuple[_Share, np.ndarray]) -> tuple[_Share, Scorer, tuple[Scorer, np.ndarray]]:
            (share, signal), scorer = item, source.scorers.take()
            return share, scorer, self.sources.audio.scored(scorer, signal)

        def followed() -> Iterator[tuple[_Share, np.ndarray, Followed]]:
            shares = (item for item in _shares(channels, turns) if scripts[item[0].turn])
            for share, taken, (scorer, signal) in channels.map(scored, shares):
                path = tracker_of(share.turn, share.alone).follow(scorer, signal)
                source.scorers.give_back(taken)
                yield share, signal, path

        return list(channels.map(partial(self._timed, scripts), followed()))

    def _timed(self, scripts: list[Script], followed: tuple[_Share, np.ndarray, Followed]) -> _Part:
        share, signal, (sounds, found) = followed
        turn, start = share.turn, share.start
        names, step = self._finder.phones.names, self.sources.audio.step_seconds
        exact = self._boundaries.phone_edges(sounds, signal, start) if found else None
        times = exact or [[round(start + step * edge, 4) for edge in (sound.start, sound.end)] for sound in sounds]
        words = []
        for word in found:
            edges, confidence = times[word.sound], self._confidence(sounds[word.sound])
            phones = tuple(map(Phone, map(names.__getitem__, word.phones), edges, edges[1:])) if exact else ()
            said = scripts[turn].words[word.arc]
            words.append(_Timed(said, word.place, edges[0], edges[-1], word.phones, phones, word.continues, confidence))
        return _Part(share, words, sum(edges[-1] - edges[0] for edges in times))

    def _judged(
        self, name: str, transcript: Transcript, by_token: dict[int, list[_Timed]], sound_seconds: float
    ) -> Draft:
        layout = enumerate(
            zip(transcript.tokens, transcript.lines, transcript.shown(), transcript.speakers, strict=True)
        )
        words = [_word(token.written, by_token.get(n, []), line, shown, who) for n, (token, line, shown, who) in layout]
        heard = [word for said in by_token.values() for word in said]
        word_seconds = sum(word.end - word.start for word in heard)
        fit = TextFit(
            n_tokens=len(words),
            n_heard=len(by_token),
            n_phones=sum(len(word.phones) for word in heard),
            mean_confidence=fmean(word.confidence for word in heard) if heard else 0.0,
            word_seconds=word_seconds,
            other_seconds=max(sound_seconds - word_seconds, 0.0),
        )
        warnings = fit.check(name)
        if n_rough := sum(word.start is not None and not word.phones for word in words):
            warnings += (f"{name}: {n_rough:,} words have rough times and no phones, which did not fit between them",)
        fields = {
            "warnings": warnings,
            "confidence": fit.confidence,
            "by_rule": tuple(self._pronouncer.by_rule(word.word for word in heard)),
            "cues": transcript.retimed_cues(words),
        }
        return Draft([[Hypothesis(tuple(words))]], fields=fields)


def _shares(channels: Channels, turns: list[Turn]) -> Iterator[tuple[_Share, np.ndarray]]:
    """Yield the part of each utterance that lies in each turn. Speakers who overlap both get that sound."""
    (starts, ends), rate = np.array([turn[1:] for turn in turns]).T, channels.source.rate
    for channel, cut in channels.in_order():
        for turn in np.flatnonzero((starts < cut.end) & (ends > cut.start)).tolist():
            times = max(starts[turn], cut.start), min(ends[turn], cut.end)
            first, stop = (round((time - cut.start) * rate) for time in times)
            if stop - first >= min(_SHORTEST_SECONDS * rate, len(cut.signal)):
                for alone in (None, channel) if len(channels.heard) > 1 else (None,):
                    yield _Share(turn, channel, alone, cut.start + first / rate), cut.signal[first:stop]


def _believed_by_token(scripts: list[Script], parts: list[_Part], channels: Channels) -> dict[int, list[_Timed]]:
    by_turn: dict[int, dict[int | None, list[_Timed]]] = defaultdict(lambda: defaultdict(list))
    for share, words, _ in parts:
        by_turn[share.turn][share.alone] += (word._replace(channel=channels.label(share.channel)) for word in words)
    by_token: dict[int, list[_Timed]] = {}
    for turn, passes in by_turn.items():
        script = scripts[turn]
        heard = without_strays(believed_of_channels(map(_by_start, passes.values()), len(script)), script.sentences)
        by_token |= {script.token_numbers[place]: list(said) for place, said in groupby(heard, attrgetter("place"))}
    return by_token


def _by_start(words: list[_Timed]) -> list[_Timed]:
    """Put a short reply between the runs of the long utterance that it interrupts."""
    return [word for run in sorted(runs_of(words), key=lambda run: run[0].start) for word in run]


def _word(written: str, said: list[_Timed], line: int, shown: str | None, speaker: str | None) -> AnyWord:
    if not said:
        return Word(written, None, None, 0.0, (), line, shown, speaker=speaker)
    are_timed = all(word.timed_phones for word in said)
    phones = tuple(phone for word in said for phone in word.timed_phones) if are_timed else ()
    confidence = min(word.confidence for word in said)
    return Word(written, said[0].start, said[-1].end, confidence, phones, line, shown, said[0].channel, speaker)
