"""Reading SubRip and WebVTT files as transcripts. Each cue's lines are kept as they were written, markup and all."""

import html
import re
from typing import NamedTuple

from cortivox.errors import InputError
from cortivox.files import PathLike

_TIME = r"(-)?(?:(\d{1,4}):)?(\d{1,2}):(\d{1,2})(?:[.,](\d{1,3}))?"
_TIMING = re.compile(rf"{_TIME}\s*(?:[-–—]{{1,3}} ?>|→)\s*{_TIME}(?:\s+\w+:\S+)*(?:\s+(.*))?")
_MEANT_AS_TIMING = re.compile(r"(?:-?[\d:.,;\s]{5,30}-->|\d+:\d+:\d+[.,:]\d+\W{1,8}\d+:\d+)|.{0,30}-->\s*-?\d+:\d")
_HEADER = re.compile(r"\s*WEBVTT\b")
_OTHER_BLOCK = re.compile(r"(?:NOTE|STYLE|REGION)(?:\s|$)")
_MARKUP = re.compile(r"</?(?:[biusvc]|font|lang|ruby|rt)(?:[ .][^<>]{0,200})?>|<[\d:.]{5,14}>|\{\\[^{}]{0,200}\}", re.I)


class Cue(NamedTuple):
    """Some lines of text, and the seconds between which they are shown."""

    start: float
    end: float
    lines: tuple[str, ...]
    markup: str | None = None  # "srt" or "vtt" if the lines are written in that format; None for plain text

    def plain_lines(self) -> tuple[str, ...]:
        """Return the lines as a viewer sees them."""
        lines = (_MARKUP.sub("", line) for line in self.lines) if self.markup else self.lines
        return tuple(map(html.unescape, lines) if self.markup == "vtt" else lines)


def parse_cues(text: str, source: PathLike = "the text") -> list[Cue] | None:
    """Return the cues of a subtitle file, or None if the text is not one.

    >>> parse_cues("1\\n00:00:01,000 --> 00:00:02,500\\n<i>Go</i> on.\\n")
    [Cue(start=1.0, end=2.5, lines=('<i>Go</i> on.',), markup='srt')]
    """
    kind = "vtt" if _HEADER.match(text) else "srt"
    if kind == "srt" and ">" not in text and "→" not in text:
        return None
    lines = [line.strip() for line in text.split("\n")]
    timings = {number: match for number, line in enumerate(lines) if (match := _TIMING.fullmatch(line))}
    if kind == "srt" and not timings:
        return None
    for number, line in enumerate(lines):
        if number not in timings and _MEANT_AS_TIMING.match(line):
            raise InputError(f"{source}, line {number + 1}: expected times such as 00:00:01,000 --> 00:00:02,500")
    cues = []
    for (number, match), stop in zip(timings.items(), [*timings, len(lines)][1:], strict=True):
        start, end = _seconds(*match.groups()[:5]), _seconds(*match.groups()[5:10])
        following = [*filter(None, [match[11]]), *lines[number + 1 : stop]]
        cues.append(Cue(start, end, _payload(following, kind, has_next=stop < len(lines)), kind))
    return cues


def _seconds(minus: str | None, hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return 0.0 if minus else 3600 * int(hours or 0) + 60 * int(minutes) + float(f"{seconds}.{fraction or 0}")


def _payload(lines: list[str], kind: str, has_next: bool) -> tuple[str, ...]:
    """Return a cue's text, without the notes and the next cue's name or number that may come after it."""
    if kind == "vtt" and "" in lines:
        lines = lines[:-1] if has_next else lines  # the next cue's name, or the blank line before it
        block = "\n".join(lines).strip("\n").partition("\n\n")[0]
        return () if lines[:1] == [""] and _OTHER_BLOCK.match(block) else tuple(filter(None, block.split("\n")))
    written = list(filter(None, lines))
    is_numbered = has_next and written and written[-1].isdigit() and (len(written) > 1 or lines[-1])
    return tuple(written[:-1] if is_numbered else written)
