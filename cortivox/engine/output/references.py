"""Reading the references and hypotheses that `score` compares."""

import json
import re
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from cortivox.engine.batch.corpus import parse_table
from cortivox.engine.batch.manifest import read_manifest
from cortivox.errors import InputError
from cortivox.files import read_text
from cortivox.models.formats.captions import parse_cues
from cortivox.models.formats.transcripts import is_plain, parse_transcript

UNNAMED = ""  # the id of a transcript that is a whole file
_TEXT_SUFFIXES = (".txt", ".lab", ".jsonl")
_TIMED_SUFFIXES = (".srt", ".vtt", ".textgrid")
_TRN_LINE = re.compile(r"(.*)\(([^\s()]+)(?: -?\d+)?\)")  # Sphinx may write a score after the id
_TRN_MARKS = re.compile(r"</?s>|<sil>")
_NO_ID = re.compile(r".*:|\W?\d+:\d\d\b.*")  # a speaker's label or a time stamp
_QUANTITY = re.compile(r"\W*\d[\d.,:]*(?:st|nd|rd|th|s)?\W*")


class UnsureOfIdsError(InputError):
    """The first words of a file's lines may be ids, and may be speech."""


def read_both(reference: Path, hypotheses: Path, ids: bool | None) -> tuple[dict[str, str], dict[str, str]]:
    """Return the texts of both sides by id. Ids that are certain on one side are recognised on the other."""
    read = cache(read_text)  # a pipe can be read only once
    known = set[str]()
    for path in (reference, hypotheses):
        with suppress(UnsureOfIdsError):
            known.update(map(str.casefold, _transcripts(path, read, ids, ())))
    return _transcripts(reference, read, ids, known), _transcripts(hypotheses, read, ids, known)


def _transcripts(path: Path, read: Callable[[Path], str], ids: bool | None, known: Container[str]) -> dict[str, str]:
    """Return the texts by id, from a table, our text or jsonl output, a data folder, or a folder of text files.

    `ids` says whether the lines of a text file begin with ids. If it is None, they must be unmistakable or `known`.
    A file without ids, subtitles and a TextGrid are one transcript, `UNNAMED`.
    """
    if path.is_dir():
        is_data_folder = (path / "text").is_file()
        return _transcripts(path / "text", read, True, ()) if is_data_folder else _folder_transcripts(path, read)
    text = read(path)
    if path.suffix.lower() in (".jsonl", ".json") or text.lstrip().startswith('{"'):
        if '"audio_filepath"' in text.lstrip().partition("\n")[0]:
            return _distinct(
                ((str(entry.id), entry.text or "") for entry in read_manifest(path, needs_text=True)), path
            )
        return _distinct(_json_transcripts(text, path), path)
    if cues := parse_cues(text, path):
        return {UNNAMED: "\n".join(line for cue in cues for line in cue.plain_lines())}
    if not is_plain(text, path):
        return {UNNAMED: "\n".join(line.text for line in parse_transcript(text, path)[0])}
    lines = [line.lstrip() for line in text.split("\n") if line.strip()]
    if ids is False or not lines:
        return {UNNAMED: text}
    table = _tabbed(lines) or _trn(lines, path)
    if table:
        return _distinct(table, path)
    if ids or (path.name == "text" and path.with_name("wav.scp").exists()) or _are_ids(lines, known):
        return parse_table(text, path)
    firsts = [line.split()[0] for line in lines]
    if len(lines) == 1 or any(line.speaker for line in parse_transcript(text)[0]):
        return {UNNAMED: text}
    raise UnsureOfIdsError(
        f"{path}: are the first words of its lines, such as {firsts[0]!r}, ids? Add --ids if so, or else --plain"
    )


def _tabbed(lines: list[str]) -> list[tuple[str, str]]:
    """Return the ids and texts of lines that all have a tab after an id. Our own ids may hold spaces."""
    fields = [line.partition("\t") for line in lines]
    if all(tab and not _NO_ID.fullmatch(name.strip()) for name, tab, _ in fields) and (
        any(words.strip() for _, _, words in fields) or all(len(line.split()) == 1 for line in lines)
    ):
        return [(name.strip(), words) for name, _, words in fields]
    return []


def _trn(lines: list[str], path: Path) -> list[tuple[str, str]]:
    """Return the ids and texts of lines that all end in an id in parentheses, as sclite and Sphinx have them."""
    matches = [match for line in lines if (match := _TRN_LINE.fullmatch(line.strip()))]
    is_named = path.suffix.lower() in (".trn", ".transcription") or "<s>" in lines[0]
    if len(matches) == len(lines) and (is_named or all(_has_digit(match[2]) for match in matches)):
        return [(match[2], _TRN_MARKS.sub(" ", match[1])) for match in matches]
    return []


def _are_ids(lines: list[str], known: Container[str]) -> bool:
    firsts = [line.split()[0].casefold() for line in lines]
    if 2 * sum(first in known for first in firsts) > len(firsts):
        return True
    if len(lines) == 1 and _QUANTITY.fullmatch(firsts[0]):
        return False
    return all(_has_digit(first) and not _NO_ID.fullmatch(first) for first in firsts)


def _has_digit(token: str) -> bool:
    return any(map(str.isdigit, token))


def _folder_transcripts(folder: Path, read: Callable[[Path], str]) -> dict[str, str]:
    below = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    listed = [path for path in below if not any(part.startswith(".") for part in path.parts)]
    files = [path for path in listed if path.suffix.lower() in _TEXT_SUFFIXES]
    files = files or [path for path in listed if path.suffix.lower() in _TIMED_SUFFIXES]
    if not files:
        raise InputError(
            f"{folder}: holds no transcripts: expected a file named text, or .txt, .lab, .jsonl, .srt or .vtt files"
        )
    names = (path.with_suffix("").as_posix() for path in files)
    texts = ("\n".join(_transcripts(folder / path, read, False, ()).values()) for path in files)
    return _distinct(zip(names, texts, strict=True), folder)


def _json_transcripts(text: str, path: Path) -> list[tuple[str, str]]:
    """Return each record's id and text. A stream's utterances, which share an id and move on in time, are joined."""
    transcripts: list[tuple[str, list[str]]] = []
    last_offset = 0.0
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            name, words, offset = _json_record(line, f"{path}, line {number}")
            if not (transcripts and transcripts[-1][0] == name and offset > last_offset):
                transcripts.append((name, []))
            transcripts[-1][1].append(words)
            last_offset = offset
    return [(name, " ".join(parts)) for name, parts in transcripts]


def _json_record(line: str, where: str) -> tuple[str, str, float]:
    """Return the id, the text and the offset in a line of jsonl."""
    with suppress(ValueError, KeyError, TypeError, OverflowError, RecursionError):
        record = json.loads(line)
        if isinstance(record["text"], str):
            return str(record["id"]), record["text"], float(record.get("offset", 0))
    raise InputError(f'{where}: expected one JSON object with "id" and "text"')


def _distinct(transcripts: Iterable[tuple[str, str]], path: Path) -> dict[str, str]:
    texts = {}
    for name, text in transcripts:
        if name in texts:
            raise InputError(f"{path}: the id {name!r} is used twice")
        texts[name] = text
    return texts
