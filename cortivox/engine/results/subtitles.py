"""Cutting timed words into subtitle cues that can be read, and writing those as SubRip or WebVTT."""

import html
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from cortivox.engine.results.record import AnyRecord
from cortivox.engine.results.words import AnyWord
from cortivox.models.formats.captions import Cue

LINE_LENGTH = 42
_LONGEST_SECONDS = 7.0
_SHORTEST_SECONDS = 1.0
_TICK = 0.001  # subtitle files count milliseconds
_PAUSE_SECONDS = 0.7
_CLAUSE_BONUS_SECONDS = 0.3
_CLAUSE_END = re.compile(r"[.,;:!?…]\W*$")
# SubRip has no escapes. An invisible word joiner keeps players from reading these as markup or as a time line.
_MARKUP_START = re.compile(r"[<{\\]|--(?=>)")


def cues(result: AnyRecord) -> list[Cue]:
    """Return cues of at most two lines and seven seconds, cut at pauses or where a transcript has a new line.

    A word without times is shown with its neighbours, and a run of words that were all unspoken is left out.
    A result that has cues of its own keeps them, whatever their size.

    >>> from cortivox import Result, Word
    >>> cues(Result.from_words([Word("go", 0.5, 0.7), Word("on", 0.7, 1.75)], duration=2.0))
    [Cue(start=0.5, end=1.75, lines=('go on',), markup=None)]
    """
    end = result.offset + result.duration
    if result.cues:
        spoken = [cue._replace(start=min(cue.start, end - _TICK), end=min(cue.end, end)) for cue in result.cues]
    else:
        groups = (group for phrase in _phrases(result.words) for group in _fitting(phrase))
        spoken = [Cue(*span, _wrapped(group)) for group in groups if (span := _span(group))]
    limits = [*(cue.start for cue in spoken[1:]), end]
    return list(map(_lingering, spoken, limits))


def subtitles(result: AnyRecord, kind: str) -> str:
    """Return a whole subtitle file of the kind "srt" or "vtt"."""
    import pysubs2

    document = pysubs2.SSAFile()
    for cue in cues(result):
        text = r"\N".join(cue.lines if cue.markup == kind else (_escaped(line, kind) for line in cue.plain_lines()))
        document.append(pysubs2.SSAEvent(start=round(1000 * cue.start), end=round(1000 * cue.end), text=text))
    return document.to_string(kind, keep_ssa_tags=True)


def _lingering(cue: Cue, limit: float) -> Cue:
    """Keep a cue on the screen long enough to be read, but not past the limit."""
    end = min(max(cue.end, cue.start + _SHORTEST_SECONDS), limit)
    return cue._replace(end=max(end, cue.start + _TICK))


def _escaped(line: str, kind: str) -> str:
    return _MARKUP_START.sub("\\g<0>\u2060", html.escape(line, quote=False) if kind == "vtt" else line)


def _phrases(words: Sequence[AnyWord]) -> Iterator[Sequence[AnyWord]]:
    first = 0
    for index, (before, after) in enumerate(pairwise(words), 1):
        if before.line != after.line or (after.line is None and _pause(before, after) >= _PAUSE_SECONDS):
            yield words[first:index]
            first = index
    yield words[first:]


def _fitting(words: Sequence[AnyWord]) -> Iterator[Sequence[AnyWord]]:
    """Halve the words, again and again, until each part fits in a cue."""
    start, end = _span(words) or (0.0, 0.0)
    if len(words) < 2 or (end - start <= _LONGEST_SECONDS and max(map(len, _wrapped(words))) <= LINE_LENGTH):
        yield words
        return

    def merit(cut: int) -> float:
        before, after = words[cut - 1], words[cut]
        imbalance = (2 * cut / len(words) - 1) ** 2
        return _pause(before, after) + _CLAUSE_BONUS_SECONDS * bool(_CLAUSE_END.search(before.word)) - imbalance / 2

    margin = max(1, len(words) // 8)
    cut = max(range(margin, len(words) - margin + 1), key=merit)
    yield from _fitting(words[:cut])
    yield from _fitting(words[cut:])


def _wrapped(words: Sequence[AnyWord]) -> tuple[str, ...]:
    texts = [" ".join((word.shown or word.word).split()) for word in words]
    ends = list(accumulate(len(text) + 1 for text in texts))
    if len(texts) == 1 or ends[-1] - 1 <= LINE_LENGTH:
        return (" ".join(texts),)
    cut = min(range(1, len(texts)), key=lambda index: abs(2 * ends[index - 1] - ends[-1]))
    return " ".join(texts[:cut]), " ".join(texts[cut:])


def _span(words: Sequence[AnyWord]) -> tuple[float, float] | None:
    times = [time for word in words for time in (word.start, word.end) if time is not None]
    return (min(times), max(times)) if times else None


def _pause(before: AnyWord, after: AnyWord) -> float:
    return 0.0 if before.end is None or after.start is None else after.start - before.end
