"""Results in one file. They gather in a draft, and reach the file only in a way that loses nothing finished."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from cortivox.engine.batch.corpus import Utterance
from cortivox.engine.output.destination import Destination, Request, encoded, outdated, warn_of_unrecorded
from cortivox.engine.output.draft import PartialFile
from cortivox.engine.output.journal import UNKNOWN, Entry, Journal, Provenance
from cortivox.engine.output.writers import Origin
from cortivox.engine.results import AnyResult
from cortivox.errors import OutputError
from cortivox.files import writing_to
from cortivox.saving import head_of, hidden_beside, is_binary, saving

_log = logging.getLogger(__name__)


class OneFile(Destination):
    """A run replaces the file or, when it resumes, changes only the lines of the inputs that it did.

    Lines are told apart by their *key*: the id, with the path in jsonl. Inputs that share a key are done together.
    """

    can_resume = True

    def __init__(self, path: Path, request: Request) -> None:
        self._path, self._request, (self._writer,) = path, request, request.writers
        self.is_appendable = self._writer.has_lines
        self._header = self._writer.header.encode()
        self._journal = Journal(hidden_beside(path, "cortivox"), path)
        settings = {**request.settings, "format": self._writer.format}
        self._provenance = Provenance(settings, request.utterances, self._journal)
        self._draft = PartialFile(path.resolve(), self._journal, self._header)
        self._chosen: defaultdict[str, list[int]] = defaultdict(list)  # for each key, its results in the draft
        self._keeps_lines = request.skip_existing
        self._may_replace = request.overwrite or (not request.skip_existing and path.exists())
        self.pending = self._unfinished() if request.skip_existing else request.utterances

    def write(self, index: int, *results: AnyResult) -> None:
        utterance, text = self.pending[index], encoded(self._writer, results)
        name = _name(self._writer.origin_of(utterance))
        entry = self._provenance.entry(name, utterance, text, any(result.error for result in results))
        self._draft.append(entry._replace(replaces=self._may_replace), text)
        self._chosen[self._key(name)].append(len(self._draft.entries) - 1)

    def close(self, has_ended: bool) -> None:
        entries = [self._draft.entries[number] for numbers in self._chosen.values() for number in numbers]
        finished = [entry for entry in entries if entry.source]
        is_whole = has_ended and bool(finished) and (len(finished) == len(entries) or self._request.overwrite)
        replaces_all = is_whole and not self._keeps_lines
        keys = set(self._chosen) if replaces_all else self._harmless_keys(has_ended, finished)
        if keys and (finished or any(entry.size for entry in entries)):
            self._publish(keys)
        else:
            keys = set()
        if replaces_all or ((keys or not finished) and not self._has_more_than_published(keys)):
            self._draft.remove()
        elif finished and not keys:
            _log.warning(
                "%s is as it was, since it would lose results. The new ones wait in %s; --skip-existing resumes.",
                *(self._path, self._draft.path.name),
            )

    def _unfinished(self) -> list[Utterance]:
        """Return the utterances that have no current result, and choose the draft's results for the others."""
        settings = self._provenance.settings
        self._may_replace |= any(entry.replaces and entry.settings == settings for entry in self._draft.entries)
        keys = [self._key(_name(self._writer.origin_of(utterance))) for utterance in self._request.utterances]
        groups: defaultdict[str, list[Utterance]] = defaultdict(list)
        for key, utterance in zip(keys, self._request.utterances, strict=True):
            groups[key].append(utterance)
        held = self._resumable_keys()
        published = self._published(held)
        waiting: defaultdict[str, list[int]] = defaultdict(list)
        for number, entry in enumerate(self._draft.entries):
            if entry.source:
                waiting[self._key(entry.key)].append(number)

        unfinished, n_unrecorded = set(), 0
        for key, group in groups.items():
            if self._are_current(published[key], group) or self._take_from_draft(key, waiting[key], group):
                continue
            if key in held and not published[key] and len(group) == 1 and not self._may_replace:
                n_unrecorded += 1
                continue
            earlier = published[key] or [self._draft.entries[number] for number in waiting[key][-1:]]
            if not self._may_replace and (change := self._provenance.change(earlier, group)):
                raise outdated(f"{self._path}: the result for {group[0].path}", change)
            unfinished.add(key)
        self._refuse_moved(unfinished, held.difference(groups))
        warn_of_unrecorded(self._path, n_unrecorded)
        return [utterance for key, utterance in zip(keys, self._request.utterances, strict=True) if key in unfinished]

    def _resumable_keys(self) -> set[str]:
        """Return the keys of the file's results. Stop if it is no file of this format, unless it is to be replaced."""
        lines = Counter((key, is_work) for key, is_work, _ in self._lines())
        is_foreign = (None, True) in lines and all(key is None for key, _ in lines)
        if is_foreign or b"\0" in head_of(self._path) or is_binary(head_of(self._path)):
            if not self._may_replace:
                raise OutputError(
                    f"{self._path}: holds no results as this command writes them, in UTF-8 {self._writer.format}, "
                    "so it cannot be resumed; choose another output, or add --overwrite"
                )
            self._keeps_lines = False
            return set()
        return {key for key, is_work in lines if is_work and key is not None}

    def _are_current(self, entries: list[Entry], group: list[Utterance]) -> bool:
        return len(entries) == len(group) and not self._provenance.change(entries, group)

    def _take_from_draft(self, key: str, numbers: list[int], group: list[Utterance]) -> bool:
        entries = self._draft.entries
        latest = [number for number in numbers if entries[number].settings == self._provenance.settings][-len(group) :]
        if self._are_current([entries[number] for number in latest], group):
            self._chosen[key] = latest
        return key in self._chosen

    def _refuse_moved(self, unfinished: Iterable[str], others: Iterable[str]) -> None:
        """Stop if an input's id has a result whose recording is gone: it may have moved, or be another one."""
        earlier_paths = dict(key.rsplit("\0", 1) for key in others if "\0" in key)
        for identifier, _, path in (key.rpartition("\0") for key in unfinished):
            if (earlier := earlier_paths.get(identifier)) and not os.path.exists(earlier):  # noqa: PTH110
                raise OutputError(
                    f"{self._path} has a result for {earlier!r}, which does not exist and may or may not be {path!r}; "
                    "resume from the folder where the batch began, or choose another output"
                )

    def _harmless_keys(self, has_ended: bool, finished: list[Entry]) -> set[str]:
        """Return the keys whose results can go into the file: only a run that ended replaces work, and only by work."""
        work = {key for key, is_work, _ in self._lines() if is_work} if self._chosen else set()
        published, n_new = self._published(work), Counter(self._key(entry.key) for entry in finished)
        n_wanted = Counter(self._key(_name(self._writer.origin_of(each))) for each in self._request.utterances)
        made_good = {key for key, n in n_new.items() if n >= min(n_wanted[key], len(published[key]) or n_wanted[key])}
        keys = {key for key in self._chosen if key not in work or key in made_good}
        replaced = work & keys if self._keeps_lines and (has_ended or not self._may_replace) else work
        return keys if not replaced or (has_ended and replaced <= made_good) else set()

    def _publish(self, keys: set[str]) -> None:
        numbers = sorted(number for key in keys for number in self._chosen[key])
        new = [self._draft.entries[number]._replace(draft="", replaces=False) for number in numbers]
        new = [entry for entry in new if entry.source]
        done = {self._key(entry.key) for entry in new}
        others = [entry for entry in self._journal.entries if not entry.draft and self._key(entry.key) not in done]
        with saving(self._path) as file:
            if self._keeps_lines:
                file.writelines(line.removesuffix(b"\n") + b"\n" for key, _, line in self._lines() if key not in keys)
            file.write(b"" if file.tell() else self._header)
            file.writelines(self._draft.texts(numbers))
            file.flush()
            # After a kill here the file may have the old results or the new, so neither counts as current.
            self._journal.rewrite([*others, *(entry._replace(settings=UNKNOWN) for entry in new), *self._draft.entries])
        self._journal.rewrite([*(others if self._keeps_lines else ()), *new, *self._draft.entries])

    def _has_more_than_published(self, keys: set[str]) -> bool:
        """Say whether the draft holds work that the file lacks, and that no result with these keys has superseded."""
        published = [entry for entry in self._journal.entries if not entry.draft]
        made = {(self._key(entry.key), entry.settings, entry.source) for entry in published}
        superseded = keys & {key for key, _, _ in made}
        waiting = (
            (self._key(entry.key), entry.settings, entry.source) for entry in self._draft.entries if entry.source
        )
        return any(result not in made and result[0] not in superseded for result in waiting)

    def _published(self, held: Iterable[str | None]) -> defaultdict[str, list[Entry]]:
        """Return the entries of the results that are still in the file. One without words has no lines to find."""
        entries, held = defaultdict(list), set(held)
        for entry in self._journal.entries if self._path.exists() else ():
            if not entry.draft and ((key := self._key(entry.key)) in held or not entry.size):
                entries[key].append(entry)
        return entries

    def _lines(self) -> Iterator[tuple[str | None, bool, bytes]]:
        """Yield each line of the file after its key, if it has one, and whether it is work that must not be lost."""
        with writing_to(self._path), suppress(FileNotFoundError), self._path.open("rb") as file:
            for line in file:
                text = line.decode("utf-8-sig", errors="replace")
                if origin := self._writer.origin(text):
                    yield self._key(_name(origin)), not origin.has_failed, line
                else:
                    yield None, text.strip() not in ("", self._writer.header.strip()), line

    def _key(self, name: str) -> str:
        """Spell a recording's path in one way, whichever way it was given."""
        if not self._writer.names_recordings:
            return name if self._writer.names_inputs else ""
        identifier, _, path = name.rpartition("\0")
        return f"{identifier}\0{os.path.realpath(path)}"


def _name(origin: Origin) -> str:
    return origin.key if origin.path is None else origin.key + "\0" + origin.path.replace("\0", "")
