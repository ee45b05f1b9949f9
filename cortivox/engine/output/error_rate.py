"""Counting word errors, and reading the transcripts to count them in."""

import json
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cortivox.engine.batch.corpus import TRANSCRIPT_SUFFIXES, parse_table
from cortivox.errors import InputError
from cortivox.files import PathLike, read_text
from cortivox.models.formats.captions import parse_cues

UNNAMED = ""  # the id of a transcript that is a whole file of plain text
_SUBTITLE_SUFFIXES = (".srt", ".vtt")


class Edit(NamedTuple):
    """A run of reference words and what was heard instead. Equal sides are correct; an empty one is a gap."""

    reference: tuple[str, ...]
    hypothesis: tuple[str, ...]


@dataclass(frozen=True)
class ErrorCounts:
    """The words of the reference, and the errors among them. Counts can be added."""

    words: int = 0
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0

    def __add__(self, other: "ErrorCounts") -> "ErrorCounts":
        return ErrorCounts(
            self.words + other.words,
            self.substitutions + other.substitutions,
            self.deletions + other.deletions,
            self.insertions + other.insertions,
        )

    @property
    def errors(self) -> int:
        """All the errors."""
        return self.substitutions + self.deletions + self.insertions

    @property
    def rate(self) -> float:
        """The errors for each word of the reference."""
        return self.errors / max(self.words, 1)


def comparable_words(text: str) -> list[str]:
    """Return the words without letter case or punctuation, other than an apostrophe within a word.

    >>> comparable_words("“Well-known,” he’d say.")
    ['well', 'known', "he'd", 'say']
    """
    text = unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
    marks = {ord(mark): " " for mark in set(text) - {"'"} if unicodedata.category(mark).startswith("P")}
    return [word for token in text.translate(marks).split() if (word := token.strip("'"))]


def compare(reference: str, hypothesis: str) -> tuple[ErrorCounts, list[Edit]]:
    """Align two texts with the fewest edits.

    >>> compare("Go forward ten meters.", "go ten metres")[0]
    ErrorCounts(words=4, substitutions=1, deletions=1, insertions=0)
    """
    import jiwer

    said, heard = comparable_words(reference), comparable_words(hypothesis)
    if not said:
        return ErrorCounts(insertions=len(heard)), [Edit((), tuple(heard))]
    found = jiwer.process_words(" ".join(said), " ".join(heard))
    edits = [
        Edit(tuple(said[run.ref_start_idx : run.ref_end_idx]), tuple(heard[run.hyp_start_idx : run.hyp_end_idx]))
        for run in found.alignments[0]
    ]
    return ErrorCounts(len(said), found.substitutions, found.deletions, found.insertions), edits


def count_errors(references: Iterable[str], hypotheses: Iterable[str]) -> ErrorCounts:
    """Return the total over pairs of texts."""
    return sum((compare(*pair)[0] for pair in zip(references, hypotheses, strict=True)), ErrorCounts())


def read_transcripts(path: PathLike, plain: bool = False) -> dict[str, str]:
    """Return the texts by id, from a Kaldi table, our text or jsonl output, a data folder, or a folder of text files.

    With `plain`, or if it is one line that starts with an ordinary word, a text file is one transcript, `UNNAMED`.
    So is a subtitle file.
    """
    path = Path(path)
    if path.is_dir():
        return read_transcripts(path / "text") if (path / "text").is_file() else _folder_transcripts(path)
    text = read_text(path)
    lines = [line for line in text.split("\n") if line.strip()]
    if path.suffix.lower() in (".jsonl", ".json") or text.lstrip().startswith('{"'):
        return _distinct(_json_transcripts(text, path), path)
    if (cues := parse_cues(text)) is not None:
        return {UNNAMED: " ".join(line for cue in cues for line in cue.plain_lines())}
    if not plain and all("\t" in line for line in lines) and any("\t" in line.strip() for line in lines):
        fields = (line.lstrip().partition("\t") for line in lines)  # our own ids may hold spaces
        return _distinct(((name.strip(), words) for name, _, words in fields), path)
    if plain or (len(lines) == 1 and all(map(_is_ordinary_word, lines[0].split()[:1]))):
        return {UNNAMED: text}
    try:
        return parse_table(text, path)
    except InputError as error:
        raise InputError(f"{error}; for a text without ids, add --plain") from error


def _is_ordinary_word(token: str) -> bool:
    return token.strip('"“”.,;:!?').replace("'", "").replace("’", "").isalpha()


def _folder_transcripts(folder: Path) -> dict[str, str]:
    below = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    listed = [path for path in below if not any(part.startswith(".") for part in path.parts)]
    files = [path for path in listed if path.suffix in (*TRANSCRIPT_SUFFIXES, ".jsonl")]
    files = files or [path for path in listed if path.suffix in _SUBTITLE_SUFFIXES]
    if not files:
        raise InputError(
            f"{folder}: holds no transcripts: expected a file named text, or .txt, .lab, .jsonl, .srt or .vtt files"
        )
    names = (path.with_suffix("").as_posix() for path in files)
    texts = (" ".join(read_transcripts(folder / path, plain=True).values()) for path in files)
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
