"""Words to add to a recogniser's vocabulary: names and jargon, each with an optional pronunciation and boost."""

import logging
import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from cortivox.errors import InputError
from cortivox.files import PathLike
from cortivox.models.formats.phrases import listed_lines
from cortivox.models.grammar.network import quoted
from cortivox.models.words.lexicon import Pronunciation, model_spelling
from cortivox.models.words.pronouncer import Pronouncer
from cortivox.models.words.strings import fold, without_variant_mark

MAX_BOOST = 1e6
LONGEST_ENTRY = 1000  # characters

_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:[.,][0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?", re.IGNORECASE)
_SEPARATOR = re.compile(r"[\t|]")
_LIKELY_SEPARATOR = re.compile(r";|(?<![0-9]),|,(?![0-9])| {2,}")  # these also occur inside names
_INITIALS = re.compile(r"[b-df-hj-np-tv-z]( [b-df-hj-np-tv-z])*", re.IGNORECASE)  # phones too, but with no vowel
_HEADING = re.compile(r"words?(\W+(pronunciations?|phones|boost))+\W*", re.IGNORECASE)

_log = logging.getLogger(__name__)

WordList = PathLike | Mapping[str, Any] | Iterable[Any]


class AddedWord(NamedTuple):
    """A word or name as written, how it is said as one unit, and a factor on its probability."""

    word: str
    pronunciations: tuple[Pronunciation, ...]
    boost: float = 1.0
    written: str | None = None  # as the user spelled it, once `word` has been put in lower case


def read_word_list(words: WordList, pronouncer: Pronouncer | None, phones: Collection[str]) -> list[AddedWord]:
    """Read a file, a list of its lines or of tuples, or a mapping from word to pronunciation, boost or both.

    `phones` are the model's. Entries for one word are merged; a word with no pronunciation given gets the pronouncer's.
    A model that writes letters needs no pronouncer.

    >>> from cortivox.models.words.lexicon import Lexicon
    >>> pronouncer = Pronouncer(Lexicon({"go": ["G OW"]}))
    >>> read_word_list({"Go Go": 3, "Oh": "ow"}, pronouncer, ["G", "OW"])[0][:3]
    ('Go Go', (('G', 'OW', 'G', 'OW'),), 3.0)
    """
    entries: dict[str, _Entry] = {}
    for where, written, details in _rows(words, phones):
        if not isinstance(written, str) or not 0 < len(written.strip()) <= LONGEST_ENTRY or "\0" in written:
            raise InputError(f"{where}: expected a word or a short name, found {quoted(str(written))}")
        word = unicodedata.normalize("NFC", " ".join(without_variant_mark(written.strip()).split()))
        entry = entries.setdefault(fold(word), _Entry(word, where))
        for detail in details:
            entry.add(detail, where, phones)
    if pronouncer:
        unspoken = [entry for entry in entries.values() if not entry.pronunciations]
        for entry, found in zip(unspoken, pronouncer.of_phrases([entry.word for entry in unspoken]), strict=True):
            if not found:
                raise InputError(f"{entry.where}: cannot pronounce {quoted(entry.word)}; give its phones")
            entry.pronunciations += found
    return [AddedWord(one.word, tuple(dict.fromkeys(one.pronunciations)), one.boost) for one in entries.values()]


def joined_lists(*lists: WordList | None) -> list[Any]:
    """Return one word list that stands for several of any form."""
    items: list[Any] = []
    for words in (words for words in lists if words is not None):
        words = Path(words).absolute() if isinstance(words, str | os.PathLike) else words
        items += words if isinstance(words, Iterable) and not isinstance(words, Mapping) else [words]
    return items


class _Entry:
    def __init__(self, word: str, where: str) -> None:
        self.word, self.where = word, where
        self.pronunciations: list[Pronunciation] = []
        self.boost = 1.0

    def add(self, detail: Any, where: str, phones: Collection[str]) -> None:
        """Take a boost or a pronunciation, told apart by their form."""
        if isinstance(detail, str) and _NUMBER.fullmatch(detail.strip()):
            detail = float(detail.replace(",", "."))
        if isinstance(detail, Real):
            if not 0 < float(detail) <= MAX_BOOST:
                raise InputError(f"{where}: a boost is a factor above 0 and up to {MAX_BOOST:,.0f}, not {detail}")
            self.boost = float(detail)
        elif isinstance(detail, str):
            self._add_pronunciation(detail, where, phones)
        elif detail is not None:
            raise InputError(f"{where}: expected phones in one string or a boost, found {type(detail).__name__}")

    def _add_pronunciation(self, text: str, where: str, phones: Collection[str]) -> None:
        spelled = _in_model_spelling(text, phones)
        if unknown := [phone for phone in spelled if phone not in phones]:
            some = " ".join(sorted(phones)[:60])
            raise InputError(f"{where}: {quoted(unknown[0])} is not one of the model's phones ({some})")
        if spelled:
            self.pronunciations.append(spelled)


def _rows(words: WordList, phones: Collection[str]) -> Iterator[tuple[str, Any, list[Any]]]:
    """Yield where each entry stands, its word, and its pronunciations and boost in any order."""
    if isinstance(words, str | os.PathLike):
        for line, place in listed_lines(words):
            if line.strip(",;|\t ") and not _HEADING.fullmatch(line):
                yield f"{place.source}, line {place.line}", *_split_line(line, phones)
    elif isinstance(words, Mapping):
        for word, details in words.items():
            yield f"words[{quoted(str(word))}]", word, _flatten(details)
    elif isinstance(words, Iterable) and not isinstance(words, bytes):
        for index, item in enumerate(words):
            if isinstance(item, os.PathLike | Mapping):  # a list of its own
                yield from _rows(item, phones)
                continue
            if isinstance(item, tuple | list) and item:
                word, details = item[0], _flatten(item[1:])
            else:
                word, details = _split_line(item, phones) if isinstance(item, str) else (item, [])
            yield f"words[{index}]", word, details
    else:
        raise InputError(f"words must be a path, a list or a mapping, not {type(words).__name__}")


def _flatten(details: Any) -> list[Any]:
    """List what is given for a word. Several strings without a space among them are the phones of one pronunciation."""
    if isinstance(details, Mapping):
        details = list(details.values())
    if not isinstance(details, tuple | list):
        return [details]
    if all(isinstance(part, str) and " " not in part and not _NUMBER.fullmatch(part) for part in details):
        return [" ".join(details)]
    return [detail for part in details for detail in _flatten(part)]


def _split_line(line: str, phones: Collection[str]) -> tuple[str, list[Any]]:
    if _SEPARATOR.search(line) or len(line) > LONGEST_ENTRY:
        word, *details = _fields(_SEPARATOR, line)
        return word, details
    word, *details = _fields(_LIKELY_SEPARATOR, line)
    are_details = all(_NUMBER.fullmatch(field) or _are_phones(field, phones) for field in details)
    if details and are_details and not any(map(_INITIALS.fullmatch, details)):
        return word, details
    return _split_dictionary_line(line, phones)


def _fields(separator: re.Pattern[str], line: str) -> list[str]:
    """Split a line, dropping the quotes that spreadsheets put around fields."""
    return [re.sub(r'^"([^"]*)"$', r"\1", field.strip()) for field in separator.split(line)]


def _split_dictionary_line(line: str, phones: Collection[str]) -> tuple[str, list[Any]]:
    """Split "word W ER D 2". It takes two phones to make a pronunciation, so "Plan B" and "Apollo 13" stay whole."""
    tokens = line.split()
    end = len(tokens) - 1 if tokens and _NUMBER.fullmatch(tokens[-1]) else len(tokens)
    start = end
    while start > 1 and _are_phones(tokens[start - 1], phones):
        start -= 1
    if end - start < 2 or _INITIALS.fullmatch(" ".join(tokens[start:end])):
        if 0 < end < len(tokens):
            _log.info("Reading %s as one name. If the number is a boost, put a tab or | before it.", quoted(line))
        return line, []
    while start > 1 and tokens[start - 1].isupper() and len(tokens[start - 1]) <= 3:
        start -= 1  # a mistyped phone, which must be reported and not taken into the name
    return " ".join(tokens[:start]), [" ".join(tokens[start:end]), *tokens[end:]]


def _are_phones(text: str, phones: Collection[str]) -> bool:
    return all(phone in phones for phone in _in_model_spelling(text, phones))


def _in_model_spelling(text: str, phones: Collection[str]) -> Pronunciation:
    return tuple(model_spelling(phone, phones) for phone in text.split())
