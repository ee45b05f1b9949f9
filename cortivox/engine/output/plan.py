"""Choosing where a run's results go, and in which formats, before any work is done."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import IO

from cortivox.engine.output.destination import Destination, Request
from cortivox.engine.output.folder import JOURNAL_NAME, Folder
from cortivox.engine.output.one_file import OneFile
from cortivox.engine.output.writers import SUFFIXES
from cortivox.engine.results import AnyResult
from cortivox.errors import OutputError
from cortivox.files import writing_to
from cortivox.saving import claimed, head_of, is_binary, is_stream, locked, open_stream

STANDARD_OUTPUT = "-"
_FORMAT_OF_SUFFIX = {suffix.lower(): name for name, suffix in SUFFIXES.items()} | {".json": "jsonl", "": "text"}


def formats_of(output: str, named: Sequence[str]) -> list[str]:
    """Return the formats that were named, or else the one that the output's suffix implies.

    >>> formats_of("talk.SRT", []), formats_of("texts/", ["srt", "text"])
    (['srt'], ['srt', 'text'])
    """
    implied = None if _is_folder(output) else _FORMAT_OF_SUFFIX.get(Path(output).suffix.lower())
    return list(dict.fromkeys(named)) or [implied or "text"]


@contextmanager
def destination_of(output: str, request: Request, has_named_format: bool = True) -> Iterator[Destination]:
    """Yield the destination, and keep other runs off it. Raises `OutputError` if writing there could lose something."""
    path, writer = Path(output), request.writers[0]
    if _is_folder(output):
        with locked(path / f"{JOURNAL_NAME}.lock", output):
            yield Folder(path, request)
    elif len(request.writers) > 1:
        raise OutputError("several formats need a folder to go to; give --output FOLDER/")
    elif len(request.utterances) > 1 and not writer.has_lines:
        count = len(request.utterances)
        raise OutputError(f"one {writer.format} file holds one recording; for {count}, give --output FOLDER/")
    elif output == STANDARD_OUTPUT or is_stream(path):
        if request.skip_existing:
            raise OutputError("--skip-existing needs a file or a folder as --output")
        yield _Stream(output, request)
    else:
        with claimed(path, request.inputs):
            if not has_named_format and path.suffix.lower() not in _FORMAT_OF_SUFFIX:
                known = ", ".join(SUFFIXES.values())
                raise OutputError(f"{output}: no format has the suffix {path.suffix}; use {known}, or give --format")
            if is_binary(head_of(path)) and not request.overwrite:
                raise OutputError(f"{output}: exists and is not text; give --overwrite to replace it")
            yield OneFile(path, request)


def _is_folder(output: str) -> bool:
    is_new_without_suffix = not Path(output).suffix and not os.path.exists(output) and not is_stream(output)  # noqa: PTH110
    is_named_so = os.path.isdir(output) or output.endswith(("/", os.sep))  # noqa: PTH112 (never raises)
    return output != STANDARD_OUTPUT and (is_named_so or is_new_without_suffix)


class _Stream(Destination):
    """Standard output, a device or a pipe, which gets each result at once."""

    def __init__(self, output: str, request: Request) -> None:
        self.pending, (self._writer,) = request.utterances, request.writers
        self.is_appendable = self._writer.has_lines
        self._name = "standard output" if output == STANDARD_OUTPUT else output
        self._header, self._opened = self._writer.header, ExitStack()
        self._file: IO[str] | None = None
        if output != STANDARD_OUTPUT:
            with writing_to(output):
                file = TextIOWrapper(open_stream(output), "utf-8", "backslashreplace", newline="\n")
            self._file = self._opened.enter_context(file)

    def write(self, index: int, *results: AnyResult) -> None:
        file = self._file or sys.stdout  # a progress bar replaces it for a while
        with writing_to(self._name):
            file.write(self._header + "".join(map(self._writer.render, results)))
            file.flush()
        self._header = ""

    def close(self, has_ended: bool) -> None:
        with writing_to(self._name):
            self._opened.close()
