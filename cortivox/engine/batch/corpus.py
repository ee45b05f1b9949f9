"""Finding the utterances that paths stand for: audio files, folders, Kaldi-style data folders and manifests."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from cortivox.engine.batch.manifest import MANIFEST_SUFFIXES, read_manifest
from cortivox.engine.batch.utterance import LATEST_SECONDS, listed_path
from cortivox.engine.batch.utterance import Utterance as Utterance
from cortivox.errors import InputError
from cortivox.files import PathLike, read_text
from cortivox.frontend.audio import Selection
from cortivox.frontend.containers import CONTAINER_SUFFIXES, HEADERLESS_SUFFIXES

STANDARD_INPUT = "-"
AUDIO_SUFFIXES = CONTAINER_SUFFIXES | HEADERLESS_SUFFIXES
TRANSCRIPT_SUFFIXES = (".txt", ".lab", ".TXT", ".LAB", ".TextGrid", ".textgrid")
_SIDES = {"A": 1, "B": 2, "1": 1, "2": 2}  # of a call, in reco2file_and_channel
_TO_THE_END = -1  # as the end of a segment

_log = logging.getLogger(__name__)


def find_utterances(path: PathLike) -> Iterator[Utterance]:
    """Yield the utterances of an audio file, a folder (searched recursively), a data folder or a manifest.

    >>> [utterance.id for utterance in find_utterances("talks/monday.mp3")]
    ['monday']
    """
    if listing := listing_of(Path(path)):
        try:
            yield from _listed_utterances(listing)
        except InputError as error:
            yield Utterance(Path(path).stem, os.fspath(path), error=str(error))
    elif os.path.isdir(path):  # noqa: PTH112 (unlike Path.is_dir, it never raises)
        yield from _folder_utterances(Path(path))
    else:
        yield Utterance("stdin" if path == STANDARD_INPUT else Path(path).stem, os.fspath(path))


def files_behind(paths: Iterable[PathLike], utterances: Iterable[Utterance]) -> Iterator[Path]:
    """Yield the names of all the files that may have been read to find these utterances in these paths."""
    for path in map(Path, paths):
        yield path
        if listing := listing_of(path):
            yield from map(listing.with_name, ("wav.scp", "text", "utt2spk", "segments", "reco2file_and_channel"))
    for utterance in utterances:
        if utterance.path and not utterance.error:
            yield Path(utterance.path)
            if utterance.text is not None and (transcript := _transcript_beside(utterance.path)):
                yield transcript


def read_corpus(path: PathLike) -> list[Utterance]:
    """Return the utterances of a corpus, each with its `text` and `speaker`.

    A corpus is a Kaldi-style data folder, a NeMo manifest, or a folder of audio files with a `.txt` or `.lab` beside
    each, where each subfolder is a speaker. An utterance without a transcript, or listed wrongly, has an `error`.
    """
    listing = listing_of(Path(path))
    if not listing and not Path(path).is_dir():
        raise InputError(
            f"{path}: is not a corpus: expected a manifest, a folder with wav.scp and text, or one with audio and .txt"
        )
    utterances = _listed_corpus(listing) if listing else list(map(with_transcript, _folder_utterances(Path(path))))
    if all(utterance.text is None for utterance in utterances):
        raise InputError(utterances[0].error if utterances else f"{path}: holds no utterances")
    return utterances


def read_table(path: PathLike) -> dict[str, str]:
    """Return a Kaldi table, such as `text` or `utt2spk`: on each line an id, white space, and the rest."""
    return parse_table(read_text(path), path)


def parse_table(text: str, path: PathLike) -> dict[str, str]:
    """Return the table in the text of a file, as `read_table` does."""
    table = {}
    for number, line in enumerate(text.split("\n"), 1):
        if fields := line.split(maxsplit=1):
            if fields[0] in table:
                raise InputError(f"{path}, line {number}: the id {fields[0]!r} is used twice")
            table[fields[0]] = fields[1].strip() if len(fields) > 1 else ""
    return table


def matched_to(ids: Iterable[str], table: dict[str, str]) -> dict[str, str]:
    """Return the table with each key spelled as in `ids`, where the two differ only in letter case."""
    ids = set(ids)
    unmatched = {name.casefold(): name for name in ids.difference(table)}
    return {key if key in ids else unmatched.pop(key.casefold(), key): value for key, value in table.items()}


def listing_of(path: Path) -> Path | None:
    """Return the `.scp` file or manifest that a path is, or the `wav.scp` that its data folder holds."""
    if path.suffix.lower() in (".scp", *MANIFEST_SUFFIXES) and not os.path.isdir(path):  # noqa: PTH112
        return path
    return path / "wav.scp" if os.path.isfile(path / "wav.scp") else None  # noqa: PTH113


def _folder_utterances(root: Path) -> Iterator[Utterance]:
    visited, found_any = set(), False
    unreadable: list[OSError] = []
    for folder, subfolders, names in os.walk(root, onerror=unreadable.append, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:  # a link back into the tree
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        relative = Path(folder).relative_to(root)
        for name in sorted(names):
            if not name.startswith(".") and Path(name).suffix.lower() in AUDIO_SUFFIXES:
                found_any = True
                identifier = (relative / Path(name).stem).as_posix()
                yield Utterance(identifier, str(Path(folder, name)), speaker=relative.as_posix())
    for error in unreadable:
        yield Utterance(Path(error.filename).name, error.filename, error=f"{error.filename}: {error.strerror}")
    if not found_any and not unreadable:
        yield Utterance(root.name, str(root), error=f"{root}: holds no audio files")


def with_transcript(utterance: Utterance) -> Utterance:
    """Return the utterance with the text of the .txt or .lab file beside it, or with an error."""
    if utterance.error:
        return utterance
    if (transcript := _transcript_beside(utterance.usable_path)) is None:
        return replace(utterance, error=f"{utterance.path}: has no .txt or .lab file beside it, nor a .TextGrid")
    try:
        return replace(utterance, text=read_text(transcript).strip())
    except InputError as error:
        return replace(utterance, error=str(error))


def _transcript_beside(recording: str) -> Path | None:
    return next(filter(os.path.isfile, map(Path(recording).with_suffix, TRANSCRIPT_SUFFIXES)), None)


def _listed_utterances(listing: Path) -> list[Utterance]:
    if listing.suffix.lower() in MANIFEST_SUFFIXES:
        return read_manifest(listing)
    recordings = {name: _recording(name, entry, listing) for name, entry in read_table(listing).items()}
    if not recordings:
        raise InputError(f"{listing}: lists no recordings")
    segments, sides = listing.with_name("segments"), listing.with_name("reco2file_and_channel")
    if listing.name == "wav.scp" and sides.is_file():
        recordings = _with_sides(recordings, sides)
    utterances = list(recordings.values())
    if listing.name == "wav.scp" and segments.is_file():
        utterances = [_segment(name, entry, recordings, listing) for name, entry in read_table(segments).items()]
    # sclite wants the lines of a CTM file in this order.
    return sorted(utterances, key=lambda one: (*one.file_and_channel, one.start) if one.file_and_channel else ())


def _with_sides(recordings: dict[str, Utterance], path: Path) -> dict[str, Utterance]:
    """Name each recording as sclite knows it. Where both sides of a call list one file, each gets its channel."""
    table, named = matched_to(recordings, read_table(path)), {}
    n_listed = Counter(recording.path for recording in recordings.values())
    for name, recording in recordings.items():
        match table.get(name, "").split():
            case [file, side]:
                channel = _SIDES.get(side.upper()) if n_listed[recording.path] > 1 else None
                named[name] = replace(recording, file_and_channel=(file, side), selection=Selection(channel or "auto"))
            case _:
                named[name] = replace(recording, error=f"{path}: needs a line with {name}, a file and a channel")
    return named


def _recording(name: str, entry: str, listing: Path) -> Utterance:
    if entry.endswith("|") or entry.startswith("|"):
        return Utterance(name, entry, error=f"{listing}: {name} is a shell pipeline, which is never run; list a file")
    if not entry:
        return Utterance(name, None, error=f"{listing}: {name} has no path; each line needs an id and a path")
    return Utterance(name, listed_path(entry, listing))


def _segment(name: str, entry: str, recordings: dict[str, Utterance], listing: Path) -> Utterance:
    where = f"{listing.with_name('segments')}: {name}"
    try:
        recording, start_text, end_text, *channel = entry.split(maxsplit=3)
        start, end = float(start_text), float(end_text)
        selection = Selection(int(channel[0]) + 1 if channel else "auto")  # Kaldi counts from 0
    except (ValueError, InputError):
        wanted = "a recording, a start, an end and perhaps a channel from 0"
        return Utterance(name, None, error=f"{where} needs {wanted}, not {entry!r}")
    if recording not in recordings:
        return Utterance(name, None, error=f"{where} is part of {recording}, which {listing.name} does not list")
    if not (0 <= start < LATEST_SECONDS and (end == _TO_THE_END or start < end < LATEST_SECONDS)):
        return Utterance(name, None, error=f"{where} cannot run from {start_text} to {end_text} s")
    return replace(
        recordings[recording].selected(selection), id=name, start=start, end=None if end == _TO_THE_END else end
    )


def _listed_corpus(listing: Path) -> list[Utterance]:
    if listing.suffix.lower() in MANIFEST_SUFFIXES:
        return read_manifest(listing, needs_text=True)
    listed = {str(utterance.id): utterance for utterance in _listed_utterances(listing)}
    text_path = listing.with_name("text")
    texts = matched_to(listed, read_table(text_path))
    speakers = matched_to(listed, _speakers(listing.with_name("utt2spk")))
    if unheard := [name for name in texts if name not in listed]:
        _log.warning("%s: %d transcripts have no recording, such as %s", text_path, len(unheard), unheard[0])
    return [
        replace(
            utterance,
            text=texts.get(name),
            speaker=speakers.get(name) or name,
            error=utterance.error or (None if name in texts else f"{text_path}: has no line for {name}"),
        )
        for name, utterance in listed.items()
    ]


def _speakers(path: Path) -> dict[str, str]:
    """The table is optional, so a faulty one stops nothing."""
    try:
        return read_table(path) if path.is_file() else {}
    except InputError as error:
        _log.warning("%s; each utterance counts as a speaker of its own", error)
        return {}
