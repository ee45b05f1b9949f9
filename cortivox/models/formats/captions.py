"""Reading SubRip and WebVTT files as transcripts. Each cue's lines are kept as they were written, markup and all."""

import html
import re
from typing import NamedTuple

_TIME = r"(?:(\d{1,4}):)?(\d{1,2}):(\d{1,2})(?:[.,](\d{1,3}))?"
_TIMING = re.compile(rf"\s*{_TIME}\s*-->\s*{_TIME}(?:\s.*)?")
_HEADER = re.compile(r"\s*WEBVTT\b")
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


def parse_cues(text: str) -> list[Cue] | None:
    """Return the cues of a subtitle file, or None if the text is not one.

    >>> parse_cues("1\\n00:00:01,000 --> 00:00:02,500\\n<i>Go</i> on.\\n")
    [Cue(start=1.0, end=2.5, lines=('<i>Go</i> on.',), markup='srt')]
    """
    kind = "vtt" if _HEADER.match(text) else "srt"
    if kind == "srt" and "-->" not in text:
        return None
    lines = [line.strip() for line in text.split("\n")]
    timings = [(number, match) for number, line in enumerate(lines) if (match := _TIMING.fullmatch(line))]
    if not timings:
        return [] if kind == "vtt" else None
    stops = [number for number, _ in timings[1:]] + [len(lines)]
    cues = []
    for (number, match), stop in zip(timings, stops, strict=True):
        start, end = _seconds(*match.group(1, 2, 3, 4)), _seconds(*match.group(5, 6, 7, 8))
        cues.append(Cue(start, end, _payload(lines[number + 1 : stop], kind, has_next=stop < len(lines)), kind))
    return cues


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return 3600 * int(hours or 0) + 60 * int(minutes) + float(f"{seconds}.{fraction or 0}")


def _payload(lines: list[str], kind: str, has_next: bool) -> tuple[str, ...]:
    """Return a cue's text, without the notes and the next cue's name or number that may come after it."""
    if kind == "vtt" and "" in lines[1:]:
        return tuple(filter(None, lines[: lines.index("", 1)]))
    written = list(filter(None, lines))
    is_numbered = has_next and written and written[-1].isdigit() and (len(written) > 1 or lines[-1])
    return tuple(written[:-1] if is_numbered else written)
