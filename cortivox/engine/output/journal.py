"""The hidden record beside an output, which says what each of its results was made from.

No output format has room for that, and without it a resumed run could not tell an old result from a current one.
"""

import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from cortivox.engine.batch.corpus import Utterance
from cortivox.errors import InputError
from cortivox.files import atomic_path, file_digest, open_like, writing_to

_SAMPLED_BYTES = 4 << 20
UNKNOWN = "?"  # settings or a source that equal no real ones


class Entry(NamedTuple):
    """One result. All but the key and the last three fields are digests."""

    key: str  # the file's name in a folder; in one file, the input as its lines name it
    settings: str
    source: str  # the recording's content, the part of it and its transcript; empty if the input failed
    seen: str  # the same, by the file's size and times, which spares reading it again
    checksum: str  # of the result's text
    size: int
    draft: str = ""  # the file in which the result waits, if it is not in the output yet
    replaces: bool = False  # whether its run was asked to replace the output


class Journal:
    """Entries as lines of JSON. It is as private as `output`, since it names the inputs."""

    def __init__(self, path: Path, output: Path) -> None:
        self._path, self._output = path, output
        self.entries: list[Entry] = []
        with writing_to(output), suppress(FileNotFoundError), path.open("rb") as file:
            for line in file:
                with suppress(ValueError, TypeError):  # a kill or a full disk cut it short
                    self.entries.append(Entry(*json.loads(line)))

    def append(self, entry: Entry) -> None:
        """Add an entry at the end."""
        with writing_to(self._output), open_like(self._path, self._output) as file:
            file.write(_line(entry))
        self.entries.append(entry)

    def rewrite(self, entries: Iterable[Entry]) -> None:
        """Replace all entries at once."""
        entries = list(entries)
        with atomic_path(self._path) as draft, draft.open("wb") as file:
            file.writelines(map(_line, entries))
        self.entries = entries


class Provenance:
    """What this run's results are made from: its settings, and the recordings as they were when it began."""

    def __init__(self, settings: Mapping[str, object], utterances: Iterable[Utterance], journal: Journal) -> None:
        self.settings = _digest(sorted((name, _described(value)) for name, value in settings.items()))
        self._seen = {id(utterance): _seen(utterance) for utterance in utterances}
        self._sources = {entry.seen: entry.source for entry in journal.entries if entry.seen and entry.source}
        self._content = lru_cache(maxsize=1024)(file_digest)  # the segments of a recording share it

    def entry(self, key: str, utterance: Utterance, text: bytes, has_failed: bool = False) -> Entry:
        """Return the entry for an utterance's result."""
        source = "" if has_failed else self._source(utterance) or UNKNOWN
        seen = "" if source in ("", UNKNOWN) else self._seen[id(utterance)]
        return Entry(key, self.settings, source, seen, checksum(text), len(text))

    def change(self, entries: Sequence[Entry], utterances: Sequence[Utterance]) -> str | None:
        """Return why some results are not what this run would give for these utterances, or None if they are."""
        if any(entry.settings != self.settings for entry in entries):
            return "was made by another command, or with another model or other options"
        sources = Counter(map(self._source, utterances))
        unmatched = Counter[str | None](entry.source for entry in entries) - sources
        if unmatched.total() > sources[None]:  # a recording that is gone keeps its result
            return "was made from another recording or transcript, or before that changed"
        return None

    def _source(self, utterance: Utterance) -> str | None:
        seen = self._seen[id(utterance)]
        if seen and seen not in self._sources:
            with suppress(InputError):
                content = self._content(utterance.usable_path)
                is_as_it_was = _seen(utterance) == seen
                self._sources[seen] = _digest((content, _part(utterance))) if is_as_it_was else UNKNOWN
        return self._sources.get(seen)


def checksum(text: bytes) -> str:
    """Return the checksum that an entry holds of its text."""
    return xxh3_64_hexdigest(text)


def _line(entry: Entry) -> bytes:
    return b"\n" + json.dumps(entry, separators=(",", ":")).encode()  # never joins a line that was cut short


def _digest(value: object) -> str:
    return xxh3_64_hexdigest(ascii(value).encode())


def _part(utterance: Utterance) -> Utterance:
    return replace(utterance, id=None, path=None, speaker=None)


def _seen(utterance: Utterance) -> str:
    """Return nothing for a pipe, or a file that is gone."""
    if utterance.error or not os.path.isfile(utterance.path or ""):  # noqa: PTH113 (never raises)
        return ""
    status = Path(utterance.usable_path).stat()
    return _digest((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, _part(utterance)))


def _described(value: object) -> object:
    """Describe a model, a grammar or a word list by its content. Of a large one, both ends tell enough."""
    if not isinstance(value, Path):
        return value
    if value.is_dir():
        files = sorted(path for path in (*value.glob("[!.]*"), *value.glob("hmm/*")) if path.is_file())
        return [(path.name, _described(path)) for path in files]
    if not value.is_file():
        return os.urandom(8)  # a pipe may bring anything
    try:
        with value.open("rb") as file:
            head, size = file.read(_SAMPLED_BYTES), file.seek(0, os.SEEK_END)
            file.seek(max(size - _SAMPLED_BYTES, len(head)))
            return size, checksum(head), checksum(file.read())
    except OSError as error:
        raise InputError(f"{value}: cannot be read: {error.strerror}") from error
