"""Writing the results of a batch in one format, and telling from a written line which input it belongs to."""

import csv
import json
import re
from dataclasses import dataclass
from typing import NamedTuple

from cortivox.engine.batch.corpus import Utterance
from cortivox.engine.results import AnyResult, AnyWord
from cortivox.engine.results.formats import FORMATS, body, spelled_id

SUFFIXES = {name: kind.suffix for name, kind in FORMATS.items()}
_LINE_STARTS = {
    "text": re.compile(r"([^\t]*)\t"),
    "ctm": re.compile(r"(\S+) \S+ [\d.]+ [\d.]+ "),
    "csv": re.compile(r'("(?:[^"\r]|""){1,4096}"|[^",\r]{1,4096}),\d*,[\d.]*,[\d.]*,'),
}


class Origin(NamedTuple):
    """The input that a written result names: its id as the format spells it, and its path if the format has one."""

    key: str
    path: str | None
    has_failed: bool = False


@dataclass(frozen=True)
class Writer:
    """One of the formats in `SUFFIXES`. A file is its `header`, and then what `render` gives for each result.

    Two fields shape "text": `with_id` starts each line with the input's id and a tab, and `with_times` gives each word
    a line of its own, with its start, end and confidence.

    >>> from cortivox import Result, Word
    >>> Writer("ctm").render(Result.from_words([Word("go", 0.46, 0.63, 0.9)], id="a"))
    'a 1 0.460 0.170 go 0.900\\n'
    """

    format: str = "text"
    with_id: bool = False
    with_times: bool = False

    @property
    def header(self) -> str:
        """What a file begins with, however many results it holds."""
        return FORMATS[self.format].header

    @property
    def has_lines(self) -> bool:
        """Whether the texts of several results can follow each other in one file."""
        return FORMATS[self.format].has_lines

    @property
    def names_inputs(self) -> bool:
        """Whether each line gives the id of its input."""
        return self.format in ("jsonl", "ctm", "csv") or (self.format == "text" and self.with_id)

    @property
    def names_recordings(self) -> bool:
        """Whether each line also gives the path of its input."""
        return self.format == "jsonl"

    def render(self, result: AnyResult) -> str:
        """Return the result as text. Only "jsonl" has anything to say about a failed input."""
        if self.format != "text" or result.error:
            return body(result, self.format)
        lines = [_timed_line(word) for word in result.words] if self.with_times else [result.text]
        prefix = self.key(result.id) + "\t" if self.with_id else ""
        return "".join(f"{prefix}{line}\n" for line in lines)

    def key(self, identifier: str | None) -> str:
        """Return an id as this format spells it, so that it stays one field of one line."""
        return spelled_id(identifier, self.format)

    def origin_of(self, utterance: Utterance) -> Origin:
        """Return the input that the lines of an utterance's result will name."""
        name = utterance.file_and_channel[0] if utterance.file_and_channel and self.format == "ctm" else utterance.id
        return Origin(self.key(name), str(utterance.path) if self.names_recordings else None)

    def origin(self, line: str) -> Origin | None:
        """Return the input of a line that `render` wrote, and None for any other line."""
        if not self.names_inputs:
            return Origin("", None) if line.strip() else None
        if self.format != "jsonl":
            named = _LINE_STARTS[self.format].match(line)
            return named and Origin(next(csv.reader([named[1]]))[0] if self.format == "csv" else named[1], None)
        try:
            record = json.loads(line)
            return Origin(str(record["id"]), str(record["path"]), bool(record["error"]))
        except (ValueError, KeyError, TypeError, RecursionError):
            return None


def _timed_line(word: AnyWord) -> str:
    numbers = ("-" if value is None else f"{value:.2f}" for value in (word.start, word.end, word.confidence))
    return "\t".join((*numbers, word.word))
