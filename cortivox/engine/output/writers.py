"""Turning a result into the text of each output format."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from cortivox.engine.output.subtitles import subtitles
from cortivox.engine.results import Result, Word

SUFFIXES = {"text": ".txt", "jsonl": ".jsonl", "srt": ".srt", "vtt": ".vtt", "ctm": ".ctm", "textgrid": ".TextGrid"}
_SHORTEST_INTERVAL = 0.001
# JSON allows these in a string, but many readers of lines would split there.
_LINE_SEPARATORS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}

_Interval = tuple[float, float, str]


class Origin(NamedTuple):
    """The input that a written result names: its id as the format spells it, and its path if the format has one."""

    key: str
    path: str | None


@dataclass(frozen=True)
class Writer:
    """One of the formats in `SUFFIXES`.

    Two fields shape "text": `with_id` starts each line with the input's id and a tab, and `with_times` gives each word
    a line of its own, with its start, end and confidence. `is_streamed` says that an input has a result per utterance.

    >>> Writer("ctm").render(Result.from_words([Word("go", 0.46, 0.63, 0.9)], id="a"))
    'a 1 0.460 0.170 go 0.900\\n'
    """

    format: str = "text"
    with_id: bool = False
    with_times: bool = False
    is_streamed: bool = False

    @property
    def has_lines(self) -> bool:
        """Whether the texts of several results can follow each other in one file."""
        return self.format in ("text", "jsonl", "ctm")

    @property
    def has_many_lines(self) -> bool:
        """Whether one input may take several lines of such a file."""
        return self.is_streamed or self.format == "ctm" or (self.format == "text" and self.with_times)

    @property
    def names_inputs(self) -> bool:
        """Whether each line gives the id of its input."""
        return self.format in ("jsonl", "ctm") or (self.format == "text" and self.with_id)

    @property
    def names_recordings(self) -> bool:
        """Whether each line also gives the path of its input."""
        return self.format == "jsonl"

    def render(self, result: Result) -> str:
        """Return the result as text. Only "jsonl" has anything to say about a failed input."""
        if self.format == "jsonl":
            return json.dumps(result.to_dict(), ensure_ascii=False).translate(_LINE_SEPARATORS) + "\n"
        if result.error:
            return ""
        if self.format == "text":
            lines = [_timed_line(word) for word in result.words] if self.with_times else [result.text]
            prefix = self.key(result.id) + "\t" if self.with_id else ""
            return "".join(f"{prefix}{line}\n" for line in lines)
        if self.format == "ctm":
            return "".join(_ctm_line(self.key(result.id), word, result.offset) for word in result.words)
        return _textgrid(result) if self.format == "textgrid" else subtitles(result, self.format)

    def key(self, identifier: str | None) -> str:
        """Return an id as this format spells it, so that it stays one field of one line."""
        if self.format == "jsonl":
            return str(identifier)
        encodable = (identifier or "audio").encode(errors="backslashreplace").decode()  # a file's name may be any bytes
        return ("_" if self.format == "ctm" else " ").join(encodable.split())

    def origin(self, line: str) -> Origin | None:
        """Return the input of a line that `render` wrote, unless the line records a failure or is of another format."""
        if self.format != "jsonl":
            key, separator, _ = line.partition(" " if self.format == "ctm" else "\t")
            return Origin(key, None) if separator else None
        try:
            record = json.loads(line)
            return None if record["error"] else Origin(str(record["id"]), str(record["path"]))
        except (ValueError, KeyError, TypeError, RecursionError):
            return None


def _timed_line(word: Word) -> str:
    numbers = ("-" if value is None else f"{value:.2f}" for value in (word.start, word.end, word.confidence))
    return "\t".join((*numbers, word.word))


def _ctm_line(key: str, word: Word, offset: float) -> str:
    """The first field names the utterance, so the times count from its start."""
    if word.start is None or word.end is None:
        return ""
    confidence = "" if word.confidence is None else f" {word.confidence:.3f}"
    start = max(word.start - offset, 0.0)
    return f"{key} 1 {start:.3f} {word.end - word.start:.3f} {'_'.join(word.word.split())}{confidence}\n"


def _textgrid(result: Result) -> str:
    from praatio.utilities.textgrid_io import getTextgridAsStr

    start, end = result.offset, result.offset + max(result.duration, _SHORTEST_INTERVAL)
    words = [(w.start, w.end, w.word) for w in result.words if w.start is not None and w.end is not None]
    phones = [(phone.start, phone.end, phone.phone) for word in result.words for phone in word.phones or ()]
    labels = {"words": words, "phones": phones} if any(w.phones is not None for w in result.words) else {"words": words}
    tiers = [
        {"class": "IntervalTier", "name": name, "xmin": start, "xmax": end, "entries": _tiling(entries, start, end)}
        for name, entries in labels.items()
    ]
    grid = {"xmin": start, "xmax": end, "tiers": tiers}
    return getTextgridAsStr(grid, "long_textgrid", includeBlankSpaces=False)


def _tiling(labels: Iterable[_Interval], start: float, end: float) -> list[_Interval]:
    """Cover the time from `start` to `end` exactly, as Praat demands, with intervals that each have some length."""
    intervals = []
    covered, latest = start, end - _SHORTEST_INTERVAL  # no interval may begin after `latest`
    for first, last, label in sorted(labels, key=lambda interval: interval[0]):
        first = round(float(first), 4)
        if min(first, covered) >= latest:
            break
        first = min(first, latest)
        if first - covered >= _SHORTEST_INTERVAL:
            intervals.append((covered, first, ""))
            covered = first
        last = round(max(float(last), covered + _SHORTEST_INTERVAL), 4)
        last = end if last > latest else last
        if last > covered:
            intervals.append((covered, last, label))
            covered = last
    return [*intervals, (covered, end, "")] if covered < end else intervals
