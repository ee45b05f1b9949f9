"""The output formats: for each, its suffix and how a result becomes its text."""

import csv
import io
import json
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from cortivox.engine.results.prose import prose
from cortivox.engine.results.record import AnyRecord
from cortivox.engine.results.subtitles import subtitles
from cortivox.engine.results.textgrid import textgrid
from cortivox.errors import InputError

# JSON allows these in a string, but many readers of lines would split there.
_LINE_SEPARATORS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


class Format(NamedTuple):
    """A file is `header` and then the `body` of one result or, if the format `has_lines`, of any number."""

    suffix: str
    body: Callable[[AnyRecord], str]
    has_lines: bool = False
    header: str = ""


def document(result: AnyRecord, name: str) -> str:
    """Return a whole file of one result."""
    if str(name).lower() not in FORMATS:
        raise InputError(f"the format is {name!r}, expected one of {', '.join(FORMATS)}")
    return FORMATS[name.lower()].header + body(result, name.lower())


def body(result: AnyRecord, name: str) -> str:
    """Return what a result adds to a file. Only "jsonl" has anything to say about a failed input."""
    return "" if result.error and name != "jsonl" else FORMATS[name].body(result)


def spelled_id(identifier: str | None, name: str) -> str:
    """Return an id as a format spells it, so that it stays one field of one line."""
    if name == "jsonl":
        return str(identifier)
    parts = (identifier or "audio").encode(errors="backslashreplace").decode().split()  # a file's name may be any bytes
    if name == "ctm":
        return "_".join(parts).replace(";;", "_;") or "_"  # two semicolons begin a comment
    return _text_cell(" ".join(parts)) if name == "csv" else " ".join(parts)


def _jsonl(result: AnyRecord) -> str:
    return json.dumps(result.to_dict(), ensure_ascii=False).translate(_LINE_SEPARATORS) + "\n"


def _csv(result: AnyRecord) -> str:
    rows, key = io.StringIO(), spelled_id(result.id, "csv")
    writer = csv.writer(rows, lineterminator="\n")
    for segment in result.segments:
        numbers = (
            "" if value is None else f"{value:.3f}" for value in (segment.start, segment.end, segment.confidence)
        )
        writer.writerow((key, segment.channel, *numbers, _text_cell(" ".join(segment.text.split()))))
    return rows.getvalue()


def _text_cell(text: str) -> str:
    """Spreadsheets take what follows an apostrophe for text."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def _ctm(result: AnyRecord) -> str:
    """Times count from the start of what the first field names. sclite wants the lines by channel, then by time."""
    name, side = result.file_and_channel or (result.id, None)
    key, origin = spelled_id(name, "ctm"), 0.0 if side else result.offset
    timed = [(w.start, w.end, w) for w in result.words if w.start is not None and w.end is not None]
    lines = []
    for start, end, word in sorted(timed, key=lambda item: (0 if side else item[2].channel or 1, item[0])):
        times = f"{max(start - origin, 0.0):.3f} {end - start:.3f}"
        confidence = "" if word.confidence is None else f" {word.confidence:.3f}"
        lines.append(f"{key} {side or word.channel or 1} {times} {'_'.join(word.word.split())}{confidence}\n")
    return "".join(lines)


FORMATS = {
    "text": Format(".txt", lambda result: f"{result.text}\n", has_lines=True),
    "prose": Format(".md", prose),
    "jsonl": Format(".jsonl", _jsonl, has_lines=True),
    "csv": Format(".csv", _csv, has_lines=True, header="id,channel,start,end,confidence,text\n"),
    "ctm": Format(".ctm", _ctm, has_lines=True),
    "srt": Format(".srt", partial(subtitles, kind="srt")),
    "vtt": Format(".vtt", partial(subtitles, kind="vtt")),
    "textgrid": Format(".TextGrid", textgrid),
}
