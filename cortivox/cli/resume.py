"""What an earlier run finished, as far as its output can tell: jsonl names recordings, other formats only ids."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import click

from cortivox.engine.batch.corpus import Utterance
from cortivox.engine.output.writers import Origin, Writer


@dataclass(frozen=True)
class EarlierFile:
    """The results in an output file, or in the draft of one that a killed run left."""

    writer: Writer
    path: Path
    is_draft: bool

    def missing(self, utterances: Sequence[Utterance]) -> list[Utterance]:
        """Return the utterances that have no result yet.

        Those that the format cannot tell apart are all done again, unless all were finished.
        """
        wanted = [_origin_of(utterance, self.writer) for utterance in utterances]
        finished = Counter(origin for origin, _ in self._records())
        unfinished = Counter(wanted) - finished
        self._refuse_doubtful(list(unfinished), set(finished).difference(wanted))
        return [utterance for utterance, origin in zip(utterances, wanted, strict=True) if origin in unfinished]

    def lines_to_keep(self, pending: Sequence[Utterance]) -> Iterator[bytes]:
        """Yield the lines of the finished inputs, other than those that will be done again."""
        done_again = {_origin_of(utterance, self.writer) for utterance in pending}
        return (lines for origin, lines in self._records() if origin not in done_again)

    def _records(self) -> Iterator[tuple[Origin, bytes]]:
        """Yield the origin and the lines of each finished input."""
        last: tuple[Origin, bytes] | None = None
        with self.path.open("rb") as file:
            whole_lines = (line for line in file if line.endswith(b"\n"))
            for origin, lines in groupby(whole_lines, lambda line: _origin_in(line, self.writer)):
                if last:
                    yield last
                last = (origin, b"".join(lines)) if origin else None
        may_be_cut_short = self.is_draft and self.writer.has_many_lines
        if last and not may_be_cut_short:
            yield last

    def _refuse_doubtful(self, unfinished: list[Origin], others: set[Origin]) -> None:
        """Stop if an input's id has a result whose recording is gone: it may have moved, or be another one."""
        earlier_paths = {origin.key: origin.path for origin in others}
        for key, path in unfinished:
            if (earlier := earlier_paths.get(key)) and not os.path.exists(earlier):  # noqa: PTH110 (never raises)
                raise click.UsageError(
                    f"{self.path} has a result for {earlier!r}, which does not exist and may or may not be {path!r}; "
                    "resume from the folder where the batch began, or choose another --output."
                )


def is_finished(path: Path, utterance: Utterance, writer: Writer) -> bool:
    """Say whether an utterance's own output file is there. Stop if that names another recording."""
    if writer.names_recordings and path.is_file():
        with path.open("rb") as file:
            earlier = _origin_in(file.readline(), writer)
        if earlier and earlier.path != _origin_of(utterance, writer).path:
            raise click.UsageError(
                f"{path} holds the result for {earlier.path!r}, not for {utterance.path!r}; "
                "resume from the folder where the batch began, or choose another --output."
            )
    return os.path.lexists(path)


def _origin_of(utterance: Utterance, writer: Writer) -> Origin:
    return _resolved(Origin(writer.key(utterance.id), utterance.path if writer.names_recordings else None))


def _origin_in(line: bytes, writer: Writer) -> Origin | None:
    origin = writer.origin(line.decode(errors="replace"))
    return _resolved(origin) if origin else None


def _resolved(origin: Origin) -> Origin:
    """Spell the path in one way, whichever way it was given."""
    try:
        return Origin(origin.key, origin.path and os.path.realpath(origin.path))
    except ValueError:  # no file can have this name
        return origin
