"""Writing a result as paragraphs to read, in Markdown."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from cortivox.engine.results.punctuation import written
from cortivox.engine.results.record import AnyRecord
from cortivox.engine.results.segments import Segment
from cortivox.engine.results.words import pause_between

# The pause that ends a paragraph shrinks as the paragraph grows, from this long to none at all.
_PAUSE_SECONDS = 2.5
_LONGEST_WORDS = 120
_MARKUP = re.compile(r"[\\`*_\[\]<>|~]|&(?=#?\w+;)|^[#+=-]")
_LIST_NUMBER = re.compile(r"^\d+(?=[.)](\s|$))")

_Segments = Sequence[Segment[float | None]]


def prose(result: AnyRecord) -> str:
    """Return paragraphs that end at long pauses and where the talker changes. Several talkers get labels."""
    turns = [(name, list(segments)) for name, segments in groupby(result.segments, _talker)]
    paragraphs = []
    for name, segments in turns:
        label = f"**{_escaped(name)}:** " if name and len(turns) > 1 else ""
        for paragraph in _paragraphs(segments):
            paragraphs.append(label + _escaped(" ".join(written(word) for part in paragraph for word in part.words)))
    return "\n".join(f"{paragraph}\n" for paragraph in paragraphs)


def _talker(segment: Segment[float | None]) -> str:
    return " ".join((segment.speaker or "").split()) or (f"Channel {segment.channel}" if segment.channel else "")


def _paragraphs(segments: _Segments) -> Iterator[_Segments]:
    first = n_words = 0
    for index, (before, after) in enumerate(pairwise(segments), 1):
        n_words += len(before.words)
        if pause_between(before.words[-1], after.words[0]) >= _PAUSE_SECONDS * (1 - n_words / _LONGEST_WORDS):
            yield segments[first:index]
            first, n_words = index, 0
    yield segments[first:]


def _escaped(text: str) -> str:
    return _LIST_NUMBER.sub(r"\g<0>\\", _MARKUP.sub(r"\\\g<0>", text))
