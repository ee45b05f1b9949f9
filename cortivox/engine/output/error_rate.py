"""Counting word errors, between texts that are normalised as in published figures or taken as they are."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from cortivox.models.formats.transcripts import spoken_lines

Normaliser = Callable[[str], list[str]]

_UNSPACED_LANGUAGES = frozenset({"zh", "yue", "ja", "th", "lo", "my"})
_APOSTROPHES = dict.fromkeys(map(ord, "’‘ʼ´`′"), "'")
_LONG_NUMBER = re.compile(r"(?:\d[.,]?){200}")  # Whisper's normaliser fails on thousands of digits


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
    text = _plain(text).casefold()
    marks = {ord(mark): " " for mark in set(text) - {"'"} if unicodedata.category(mark).startswith("P")}
    return [word for token in text.translate(marks).split() if (word := token.strip("'"))]


def normalised_words(text: str, language: str = "en") -> list[str]:
    """Return the words after Whisper's normaliser (Radford and others, 2022, appendix C), without speaker labels.

    In English it settles numbers, contractions and spellings, and drops fillers; in any language, what is in brackets.
    A language that is written without spaces comes as characters.

    >>> normalised_words("Agent: Um, it's twenty-five dollars [noise]")
    ['it', 'is', '$25']
    """
    lines = spoken_lines(_plain(text).split("\n"), doubt_lone_label=False)
    spoken = _LONG_NUMBER.sub(r"\g<0> ", " ".join(line.text for line in lines))
    return _whisper(re.split("[-_]", language.lower())[0])(spoken).split()


@cache
def _whisper(language: str) -> Callable[[str], str]:
    from whisper_normalizer.basic import BasicTextNormalizer
    from whisper_normalizer.english import EnglishTextNormalizer

    if language == "en":
        return EnglishTextNormalizer()
    return BasicTextNormalizer(split_letters=language in _UNSPACED_LANGUAGES, preserve_marks=True)


def _plain(text: str) -> str:
    """Return a text with plain apostrophes, and without soft hyphens and other invisible characters."""
    invisible = {ord(character): None for character in set(text) if unicodedata.category(character) == "Cf"}
    return unicodedata.normalize("NFKC", text.translate(invisible | _APOSTROPHES))


def compare(reference: str, hypothesis: str, words_of: Normaliser = comparable_words) -> tuple[ErrorCounts, list[Edit]]:
    """Align two texts with the fewest edits.

    >>> compare("Go forward ten meters.", "go ten metres")[0]
    ErrorCounts(words=4, substitutions=1, deletions=1, insertions=0)
    """
    import jiwer

    said, heard = words_of(reference), words_of(hypothesis)
    if not said:
        return ErrorCounts(insertions=len(heard)), [Edit((), tuple(heard))]
    found = jiwer.process_words(" ".join(said), " ".join(heard))
    edits = [
        Edit(tuple(said[run.ref_start_idx : run.ref_end_idx]), tuple(heard[run.hyp_start_idx : run.hyp_end_idx]))
        for run in found.alignments[0]
    ]
    return ErrorCounts(len(said), found.substitutions, found.deletions, found.insertions), edits


def count_errors(
    references: Iterable[str], hypotheses: Iterable[str], words_of: Normaliser = comparable_words
) -> ErrorCounts:
    """Return the total over pairs of texts."""
    return sum((compare(*pair, words_of)[0] for pair in zip(references, hypotheses, strict=True)), ErrorCounts())
