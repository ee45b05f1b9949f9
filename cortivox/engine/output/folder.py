"""Results in a folder: a file for each input and format, named after the input's id."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from cortivox.engine.batch.corpus import Utterance
from cortivox.engine.output.destination import Destination, Request, encoded, outdated, warn_of_unrecorded
from cortivox.engine.output.journal import Entry, Journal, Provenance, checksum
from cortivox.engine.output.writers import SUFFIXES, Writer
from cortivox.engine.results import AnyResult
from cortivox.errors import OutputError
from cortivox.files import read_bytes
from cortivox.saving import is_stream, refuse_inputs, refuse_recording, saving

JOURNAL_NAME = ".cortivox"
_UNSAFE_IN_NAMES = re.compile(r'[\x00-\x1f\\:*?"<>|]|^\.\.?$')

_Files = dict[str, Writer]  # by their names within the folder


class Folder(Destination):
    """Each file appears whole or not at all. A failed input leaves none, so that resuming tries it again."""

    has_separate_files = True
    can_resume = True

    def __init__(self, path: Path, request: Request) -> None:
        self._path, self._request = path, request
        self._journal = Journal(path / JOURNAL_NAME, path)
        self._provenance = Provenance(request.settings, request.utterances, self._journal)
        self._recorded: defaultdict[str, list[Entry]] = defaultdict(list)
        for entry in self._journal.entries:
            self._recorded[entry.key].append(entry)
        self._n_unrecorded, self._replaced = 0, dict[str, Entry]()

        writers = [replace(writer, with_id=False) for writer in request.writers]
        wanted = [
            (utterance, {name + SUFFIXES[writer.format]: writer for writer in writers})
            for utterance, name in zip(request.utterances, _distinct_names(request.utterances), strict=True)
        ]
        if request.skip_existing:
            wanted = [(utterance, left) for utterance, files in wanted if (left := self._unfinished(utterance, files))]
            warn_of_unrecorded(path, self._n_unrecorded)
        self.pending, self._files = [utterance for utterance, _ in wanted], [files for _, files in wanted]
        self._check_replacing([path / name for files in self._files for name in files if self._is_taken(name)])

    def write(self, index: int, *results: AnyResult) -> None:
        if any(result.error for result in results):
            return
        for name, writer in self._files[index].items():
            text = writer.header.encode() + encoded(writer, results)
            with saving(self._path / name) as file:
                file.write(text)
                file.flush()
                # Before the file takes its place, so that none is ever there without its entry.
                self._journal.append(entry := self._provenance.entry(name, self.pending[index], text))
            if name in self._recorded:
                self._replaced[name] = entry

    def close(self, has_ended: bool) -> None:
        if self._replaced:
            self._journal.rewrite(e for e in self._journal.entries if self._replaced.get(e.key, e) is e)

    def _is_taken(self, name: str) -> bool:
        return os.path.exists(self._path / name) and not is_stream(self._path / name)  # noqa: PTH110 (never raises)

    def _check_replacing(self, taken: Sequence[Path]) -> None:
        refuse_inputs(taken, self._request.inputs)
        if taken and not self._request.overwrite:
            others = f", and so do {len(taken) - 1:,} more outputs" if len(taken) > 1 else ""
            raise OutputError(f"{taken[0]}: exists{others}; give --overwrite to replace, or --skip-existing to keep")
        for path in taken:
            refuse_recording(path)

    def _unfinished(self, utterance: Utterance, files: _Files) -> _Files:
        return {name: writer for name, writer in files.items() if not self._is_finished(utterance, name)}

    def _is_finished(self, utterance: Utterance, name: str) -> bool:
        if not self._is_taken(name):
            return False
        if name not in self._recorded:
            self._n_unrecorded += not self._request.overwrite
            return not self._request.overwrite
        change = self._provenance.change([self._entry_of(name)], [utterance])
        if change and not self._request.overwrite:
            raise outdated(f"{self._path / name}:", change)
        return not change

    def _entry_of(self, name: str) -> Entry:
        """Return the last entry whose text is in the file. If the user has edited that, it came from the last one."""
        entries = self._recorded[name]
        if len(entries) > 1:
            found = checksum(read_bytes(self._path / name))
            entries = [entry for entry in entries if entry.checksum == found] or entries
        return entries[-1]


def _distinct_names(utterances: Sequence[Utterance]) -> Iterator[str]:
    """Yield relative names that stay inside a folder and differ even where letter case does not count."""
    names = list(map(_safe_name, utterances))
    n_uses = Counter(map(str.casefold, names))
    taken = {name for name, n in n_uses.items() if n == 1}
    numbers: defaultdict[str, Iterator[int]] = defaultdict(lambda: count(2))
    for name, utterance in zip(names, utterances, strict=True):
        if n_uses[name.casefold()] > 1:
            name = with_suffix = name + Path(utterance.path or "").suffix
            while name.casefold() in taken:
                name = f"{with_suffix}-{next(numbers[with_suffix])}"
            taken.add(name.casefold())
        yield name


def _safe_name(utterance: Utterance) -> str:
    return "/".join(_UNSAFE_IN_NAMES.sub("_", part) for part in str(utterance.id).split("/") if part) or "_"
