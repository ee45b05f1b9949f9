"""Grouping words into segments: sentences where the words are punctuated, and otherwise stretches between pauses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic

from cortivox.engine.results.punctuation import ends_clause, ends_sentence, is_punctuated
from cortivox.engine.results.words import (
    AnyWord,
    Time,
    Word,
    mean_confidence,
    pause_between,
    rounded,
    span_of,
    voice_fields,
    voice_of,
)

_PAUSE_SECONDS = 0.5
_PAUSE_IN_SENTENCE_SECONDS = 3.0
_LONGEST_SECONDS = 30.0
_CLAUSE_WORTH_SECONDS = 0.5  # of pause, in choosing where to cut a segment that is too long


@dataclass(frozen=True, slots=True)
class Segment(Generic[Time]):
    """A sentence, or a stretch between pauses, of one channel and speaker, from `start` to `end` seconds.

    `confidence` is the mean of its words'. A sentence of an aligned text has no times if none of it was spoken.
    """

    start: Time
    end: Time
    text: str
    confidence: float | None
    channel: int | None
    speaker: str | None
    words: tuple[Word[Time], ...]

    def to_dict(self) -> dict[str, Any]:
        """Return the segment as plain data, without its words."""
        times = {"start": rounded(self.start), "end": rounded(self.end)}
        return times | {"text": self.text, "confidence": rounded(self.confidence)} | voice_fields(self.words[0])


def segments_of(words: Sequence[Word[Time]]) -> tuple[Segment[Time], ...]:
    """Return the segments of words, in the order of the words.

    >>> words = [Word("Yes.", 0.0, 0.3), Word("Go", 0.3, 0.5), Word("on.", 1.5, 1.8)]
    >>> [segment.text for segment in segments_of(words)]
    ['Yes.', 'Go on.']
    """
    return tuple(map(_segment, _groups(words, is_punctuated(words))))


def interleaved(words: Sequence[Word[Time]]) -> Sequence[Word[Time]]:
    """Put the words of several channels in order: each segment stays whole, and the segments start in order.

    The words of an aligned text keep the order in which they were written.
    """
    channels = {word.channel for word in words}
    if len(channels) < 2 or words[0].phones is not None:
        return words
    has_sentences = is_punctuated(words)
    apart = ([word for word in words if word.channel == channel] for channel in sorted(channels, key=lambda n: n or 0))
    groups = [group for own in apart for group in _groups(own, has_sentences)]
    return [word for group in sorted(groups, key=lambda group: span_of(group) or (0, 0)) for word in group]


def _groups(words: Sequence[Word[Time]], has_sentences: bool) -> Iterator[Sequence[Word[Time]]]:
    first = 0
    for index in range(1, len(words)):
        if _is_boundary(words[index - 1], words[index], has_sentences):
            yield from _shortened(words[first:index])
            first = index
    yield from _shortened(words[first:])


def _is_boundary(before: AnyWord, after: AnyWord, has_sentences: bool) -> bool:
    if voice_of(before) != voice_of(after):
        return True
    pause, n_line_ends = pause_between(before, after), abs((after.line or 0) - (before.line or 0))
    if has_sentences:  # a single line end may be only the margin
        return ends_sentence(before, after) or pause >= _PAUSE_IN_SENTENCE_SECONDS or n_line_ends > 1
    return pause >= _PAUSE_SECONDS or n_line_ends > 0


def _shortened(words: Sequence[Word[Time]]) -> Iterator[Sequence[Word[Time]]]:
    """Cut words that go on for too long, each time at the best place after the first third."""

    def merit(cut: int) -> tuple[float, int]:
        return pause_between(words[cut - 1], words[cut]) + _CLAUSE_WORTH_SECONDS * ends_clause(words[cut - 1]), cut

    first = 0
    start: float | None = None
    for index, word in enumerate(words):
        start = word.start if start is None else start
        if index > first and start is not None and word.end is not None and word.end > start + _LONGEST_SECONDS:
            cut = max(range(first + 1 + (index - first) // 3, index + 1), key=merit)
            yield words[first:cut]
            first, start = cut, words[cut].start
    if words:
        yield words[first:]


def _segment(words: Sequence[Word[Time]]) -> Segment[Time]:
    span: Any = span_of(words) or (None, None)
    confidence = None if all(word.confidence is None for word in words) else mean_confidence(words)
    text = " ".join(word.word for word in words)
    return Segment(span[0], span[1], text, confidence, *voice_of(words[0]), tuple(words))
