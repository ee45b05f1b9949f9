"""Words and phones with their times, which are seconds from the start of the recording."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, Self, TypeAlias, TypeVar

if TYPE_CHECKING:
    import typing_extensions  # type checkers bring it along; `typing` has defaults only from Python 3.13

    Time = typing_extensions.TypeVar("Time", bound=float | None, default=float, covariant=True)
else:
    Time = TypeVar("Time", covariant=True)


@dataclass(frozen=True, slots=True)
class Phone:
    """One phone of a word."""

    phone: str
    start: float
    end: float

    def to_dict(self) -> dict[str, Any]:
        """Return the phone as plain data."""
        return {"phone": self.phone, "start": rounded(self.start), "end": rounded(self.end)}


@dataclass(frozen=True, slots=True)
class Word(Generic[Time]):
    """A recognised or aligned word, or a spotted phrase, from `start` to `end` seconds.

    A plain `Word` always has times. An aligned one is a `Word[float | None]`: it has none if it was not spoken.

    `channel` counts from 1, and is None unless channels were decoded separately. `speaker` and `line` say where an
    aligned word stands in its transcript; subtitles start a new cue with each line, and give the word as `shown` if
    loose punctuation goes with it.

    >>> word = Word("go", 0.25, 0.75)
    >>> word.end - word.start
    0.5
    """

    word: str
    start: Time
    end: Time
    confidence: float | None = None
    phones: tuple[Phone, ...] | None = None
    line: int | None = None
    shown: str | None = None
    channel: int | None = None
    speaker: str | None = None

    def shifted(self, seconds: float) -> Self:
        """Return the word, and its phones, that much later."""
        if self.start is None or self.end is None:
            return self
        phones = self.phones and tuple(Phone(p.phone, p.start + seconds, p.end + seconds) for p in self.phones)
        times: dict[str, Any] = {"start": self.start + seconds, "end": self.end + seconds}
        return replace(self, phones=phones, **times)

    def to_dict(self) -> dict[str, Any]:
        """Return the word as plain data, with `channel`, `speaker` and `phones` only if it has them."""
        fields = {
            "word": self.word,
            "start": rounded(self.start),
            "end": rounded(self.end),
            "confidence": rounded(self.confidence),
            **voice_fields(self),
        }
        return fields if self.phones is None else fields | {"phones": [phone.to_dict() for phone in self.phones]}


AnyWord: TypeAlias = Word[float | None]


def voice_of(word: AnyWord) -> tuple[int | None, str | None]:
    """Return what tells the talker of a word from the others."""
    return word.channel, word.speaker


def voice_fields(word: AnyWord) -> dict[str, Any]:
    """Return the channel and the speaker of a word as plain data, each only if it is known."""
    return {key: value for key, value in (("channel", word.channel), ("speaker", word.speaker)) if value is not None}


def span_of(words: Sequence[AnyWord]) -> tuple[float, float] | None:
    """Return the first and the last time of some words, unless none has any."""
    times = [time for word in words for time in (word.start, word.end) if time is not None]
    return (min(times), max(times)) if times else None


def pause_between(before: AnyWord, after: AnyWord) -> float:
    """Return the seconds between two words; none beside a word without times."""
    return 0.0 if before.end is None or after.start is None else after.start - before.end


def mean_confidence(words: Sequence[AnyWord]) -> float | None:
    """Return the confidence of recognised or spotted words as a whole, or None if there are none."""
    return math.fsum(word.confidence or 0 for word in words) / len(words) if words else None


def rounded(value: float | None) -> float | None:
    """Return a time or a confidence as it is written out."""
    return None if value is None else round(float(value), 4)
