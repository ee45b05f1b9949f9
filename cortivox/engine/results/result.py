"""What recognition, alignment and spotting return. Times are seconds from the start of the recording."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from cortivox.models.formats.captions import Cue


@dataclass(frozen=True, slots=True)
class Phone:
    """One phone of a word."""

    phone: str
    start: float
    end: float

    def to_dict(self) -> dict[str, Any]:
        """Return the phone as plain data."""
        return {"phone": self.phone, "start": _rounded(self.start), "end": _rounded(self.end)}


@dataclass(frozen=True, slots=True)
class Word:
    """A recognised or aligned word, or a spotted phrase.

    A word of a transcript that was not spoken has no times. `line` is the transcript's line that an aligned word
    stands on; subtitles start a new cue with each line, and give the word as `shown` if loose punctuation goes with it.
    """

    word: str
    start: float | None
    end: float | None
    confidence: float | None = None
    phones: tuple[Phone, ...] | None = None
    line: int | None = None
    shown: str | None = None

    def shifted(self, seconds: float) -> Self:
        """Return the word, and its phones, that much later."""
        if self.start is None or self.end is None:
            return self
        phones = self.phones and tuple(Phone(p.phone, p.start + seconds, p.end + seconds) for p in self.phones)
        return replace(self, start=self.start + seconds, end=self.end + seconds, phones=phones)

    def to_dict(self) -> dict[str, Any]:
        """Return the word as plain data, with `phones` only if they were asked for."""
        fields = {
            "word": self.word,
            "start": _rounded(self.start),
            "end": _rounded(self.end),
            "confidence": _rounded(self.confidence),
        }
        return fields if self.phones is None else fields | {"phones": [phone.to_dict() for phone in self.phones]}


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """The outcome for one input, or for one utterance of a stream.

    The result covers `duration` seconds from `offset`, which is zero unless the input is a part of a recording.
    A failed input has a message in `error` and no words. `alternatives` are other readings, best first; `rule` and
    `tags` say how a grammar matched; `warnings` name what was wrong with an input that could still be used.
    An alignment lists in `by_rule` the words that no dictionary had, and has `cues` if its text was a subtitle file.

    >>> Result.from_words([Word("go", 0.46, 0.63), Word("forward", 0.63, 1.2)]).text
    'go forward'
    """

    id: str | None = None
    path: str | None = None
    offset: float = 0.0
    duration: float = 0.0
    text: str = ""
    confidence: float | None = None
    error: str | None = None
    words: tuple[Word, ...] = ()
    alternatives: tuple["Result", ...] = ()
    rule: str | None = None
    tags: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    by_rule: tuple[str, ...] = ()
    cues: tuple[Cue, ...] = ()

    @classmethod
    def from_words(cls, words: Iterable[Word], **fields: Any) -> Self:
        """Return a result whose text is its words joined by spaces."""
        words = tuple(words)
        return cls(text=" ".join(word.word for word in words), words=words, **fields)

    def to_dict(self) -> dict[str, Any]:
        """Return the result as plain data that `json.dumps` accepts. Empty optional fields are left out."""
        source = {"id": self.id, "path": self.path, "duration": _rounded(self.duration), "error": self.error}
        optional = {
            "offset": _rounded(self.offset),
            "alternatives": [alternative._reading() for alternative in self.alternatives],
            "warnings": list(self.warnings),
            "by_rule": list(self.by_rule),
        }
        return source | self._reading() | {name: value for name, value in optional.items() if value}

    def _reading(self) -> dict[str, Any]:
        match = {"rule": self.rule, "tags": list(self.tags)} if self.rule or self.tags else {}
        words = [word.to_dict() for word in self.words]
        return {"text": self.text, "confidence": _rounded(self.confidence), **match, "words": words}


def mean_confidence(words: Sequence[Word]) -> float | None:
    """Return the confidence of recognised or spotted words as a whole, or None if there are none."""
    return math.fsum(word.confidence or 0 for word in words) / len(words) if words else None


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(float(value), 4)
