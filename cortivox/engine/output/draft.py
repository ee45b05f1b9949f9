"""NAME.partial: the results that wait to become the output NAME."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from os.path import lexists
from pathlib import Path

from cortivox.engine.output.journal import Entry, Journal, checksum
from cortivox.files import open_like, writing_to


class PartialFile:
    """A file that only grows, with an entry in the journal for each result. The entry is written first.

    An earlier run's draft is taken over as far as it matches those entries. A file that holds anything else, besides
    half of the last result, is the user's: it is left alone, and the draft takes another name.
    """

    def __init__(self, output: Path, journal: Journal, header: bytes) -> None:
        self._output, self._journal, self._header = output, journal, header
        self.entries: list[Entry] = []
        self._starts = [len(header)]  # of each result, and of the next one
        names = (f"{output.name}{f'.{number}' if number > 1 else ''}.partial" for number in count(1))
        self.path = next(path for path in map(output.with_name, names) if not lexists(path))
        waiting = [entry for entry in journal.entries if entry.draft]
        if waiting:
            with writing_to(output), suppress(FileNotFoundError):
                self._take_over(output.with_name(Path(waiting[0].draft).name), waiting)
        self._has_strays = self.entries != waiting

    def append(self, entry: Entry, text: bytes) -> None:
        """Add a result. If that fails or is interrupted, the next call writes over what it left."""
        if self._has_strays:
            self._record(self.entries)
        self._has_strays = True
        entry = entry._replace(draft=self.path.name)
        self._journal.append(entry)
        with writing_to(self._output), open_like(self.path, self._output) as file:
            file.truncate(self._starts[-1] if self.entries else 0)
            file.seek(0, 2)
            file.write(text if self.entries else self._header + text)
        self._starts.append(self._starts[-1] + len(text))
        self.entries.append(entry)
        self._has_strays = False

    def texts(self, numbers: Iterable[int]) -> Iterator[bytes]:
        """Yield the texts of some of the entries."""
        with self.path.open("rb") as file:
            for number in numbers:
                file.seek(self._starts[number])
                yield file.read(self.entries[number].size)

    def remove(self) -> None:
        """Delete the draft and its entries."""
        if self.entries or self._has_strays:
            with writing_to(self._output):
                self.path.unlink(missing_ok=True)
            self._record([])

    def _record(self, waiting: list[Entry]) -> None:
        self._journal.rewrite([*(entry for entry in self._journal.entries if not entry.draft), *waiting])

    def _take_over(self, earlier: Path, waiting: list[Entry]) -> None:
        with earlier.open("rb") as file:
            size = earlier.stat().st_size
            for entry in waiting if file.read(len(self._header)) == self._header else ():
                if checksum(file.read(entry.size)) != entry.checksum:
                    break
                self.entries.append(entry)
                self._starts.append(file.tell())
        n_surplus = size - self._starts[-1]
        is_cut_short = len(self.entries) == len(waiting) - 1 and n_surplus < waiting[-1].size
        if not size or (self.entries and (n_surplus == 0 or is_cut_short)):
            self.path = earlier
        elif self.entries:
            with earlier.open("rb") as source, open_like(self.path, self._output) as copy:
                copy.write(source.read(self._starts[-1]))
            self.entries = [entry._replace(draft=self.path.name) for entry in self.entries]
            self._record(self.entries)
