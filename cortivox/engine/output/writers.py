"""Writing the results of a batch in one format, and telling from a written line which input it belongs to."""

import csv
import json
from dataclasses import dataclass
from typing import NamedTuple

from cortivox.engine.results import AnyResult, AnyWord
from cortivox.engine.results.formats import FORMATS, body, spelled_id

SUFFIXES = {name: kind.suffix for name, kind in FORMATS.items()}


class Origin(NamedTuple):
    """The input that a written result names: its id as the format spells it, and its path if the format has one."""

    key: str
    path: str | None


@dataclass(frozen=True)
class Writer:
    """One of the formats in `SUFFIXES`. A file is its `header`, and then what `render` gives for each result.

    Two fields shape "text": `with_id` starts each line with the input's id and a tab, and `with_times` gives each word
    a line of its own, with its start, end and confidence. `is_streamed` says that an input has a result per utterance.

    >>> from cortivox import Result, Word
    >>> Writer("ctm").render(Result.from_words([Word("go", 0.46, 0.63, 0.9)], id="a"))
    'a 1 0.460 0.170 go 0.900\\n'
    """

    format: str = "text"
    with_id: bool = False
    with_times: bool = False
    is_streamed: bool = False

    @property
    def header(self) -> str:
        """What a file begins with, however many results it holds."""
        return FORMATS[self.format].header

    @property
    def has_lines(self) -> bool:
        """Whether the texts of several results can follow each other in one file."""
        return FORMATS[self.format].has_lines

    @property
    def has_many_lines(self) -> bool:
        """Whether one input may take several lines of such a file."""
        return self.is_streamed or self.format in ("ctm", "csv") or (self.format == "text" and self.with_times)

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

    def origin(self, line: str) -> Origin | None:
        """Return the input of a line that `render` wrote, unless the line records a failure or is of another format."""
        try:
            if self.format == "jsonl":
                record = json.loads(line)
                return None if record["error"] else Origin(str(record["id"]), str(record["path"]))
            if self.format == "csv":
                cells = next(csv.reader([line]))
                return Origin(cells[0], None) if len(cells) > 1 and line != self.header else None
        except (ValueError, KeyError, TypeError, RecursionError, csv.Error):
            return None
        key, separator, _ = line.partition(" " if self.format == "ctm" else "\t")
        return Origin(key, None) if separator else None


def _timed_line(word: AnyWord) -> str:
    numbers = ("-" if value is None else f"{value:.2f}" for value in (word.start, word.end, word.confidence))
    return "\t".join((*numbers, word.word))
