"""The text layer: from text as people write it to the words that they say."""

import re
import unicodedata
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from cortivox.models.words import spoken_forms
from cortivox.models.words.strings import fold

MAX_READINGS = 8
_LONGEST_TOKEN = 10_000  # a longer run of ASCII is data, not language, and is not taken apart
LONGEST_UNSPACED_WORD = 8

Reading = tuple[str, ...]
T = TypeVar("T")

_MARKUP = frozenset({"<s>", "</s>", "<sil>", "<unk>"})
_SENTENCE_END = "\n"
_SYMBOLS = "".join(spoken_forms.SYMBOLS)
_LETTER = rf"(?:[A-Za-z]|[^\x00-\x7f{_SYMBOLS}])"  # once cleaned, the rest of Unicode is letters and their marks
_WORD = rf"(?P<word>{_LETTER}+(?:'{_LETTER}+)*)"
_ENGLISH_PIECE = re.compile(
    rf"{spoken_forms.NUMERIC} | (?P<ending>(?<=[0-9.])'s\b) | {_WORD} | (?P<symbol>[{re.escape(_SYMBOLS)}])"
    r"| (?P<link>(?<=[0-9])-(?=[0-9$£€]) | (?<=[a-z]{2})\.(?=[a-z]{2}) | (?<=\w)/(?=\w))",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_OTHER_PIECE = re.compile(rf"(?P<digits>[0-9]+)|{_WORD}")
_LINKS = {"-": ["", "to"], ".": ["dot", ""], "/": ["", "slash"]}
_OUTER_PUNCTUATION = '!"()*,:;<>?[\\]^_`{|}~/'
_FULL_STOP = re.compile(r"""[.!?]['")\]|]*$""")
_INITIALS = re.compile(r"(?:[A-Za-z]\.){2,}|[A-HJ-Z]\.")
_ACRONYM = re.compile(r"([A-Z]{2,5})('?s)?|([b-df-hj-np-tv-xz]{2,5})")
_GRAVE_IN_WORD = re.compile(r"(?<=\w)`(?=\w)")
_TELEPHONE = re.compile(r"\d{3}\W+\d{4}$")  # where digits one by one are likelier than a range or a date
_TOKEN = re.compile(r"\S+")

# Where a neighbour changes how a token is said. Each rewrite keeps the number of tokens.
_MONTHS = "January|February|March|April|May|June|July|August|September|October|November|December"
_ENGLISH_CONTEXTS = [
    (re.compile(r"([$£€¥])([0-9][0-9.,]*\s+(?:thousand|[mb]illion|trillion))\b"), r"\2\1"),
    (re.compile(rf"((?:{_MONTHS}) (?:[12]?[1-9]|[123]0|31))(?![0-9A-Za-z%]|[.,:][0-9])"), r"\1th"),
    (re.compile(r"No\.(?= [0-9])"), "#"),
]


class Token(NamedTuple):
    """A stretch of text between spaces: `text[start:end]`, and the ways to say it, likeliest first."""

    written: str
    start: int
    end: int
    readings: tuple[Reading, ...]


class TextReader:
    """Reads text aloud, in lower-case words. A token that `vocabulary` holds as written stays as it is.

    `language` is a tag such as "en" or "de-AT". Only English has readings for money, symbols and abbreviations;
    other languages have whole numbers, and None has neither.

    >>> TextReader(language="en").readings("$1.50,")[:2]
    (('one', 'dollar', 'and', 'fifty', 'cents'), ('one', 'fifty'))
    """

    def __init__(self, vocabulary: Container[str] | None = None, language: str | None = "en") -> None:
        self._vocabulary = vocabulary
        self._language = re.split("[-_]", language.lower())[0] if language else None
        self.is_english = self._language == "en"

    def tokens(self, text: str) -> list[Token]:
        """Return the tokens of `text` that can be spoken, leaving out those that are only punctuation."""
        readings = Memo(self.readings)
        pairs = zip(_TOKEN.finditer(text), self._in_context(text).split(), strict=True)
        return [Token(match[0], *match.span(), readings[token]) for match, token in pairs if readings[token]]

    def sentences(self, text: str) -> Iterator[list[str]]:
        """Yield the likeliest reading of each sentence. A line break ends one, as does a full stop.

        >>> list(TextReader().sentences("Dr. Lee paid $5. Why?"))
        [['doctor', 'lee', 'paid', 'five', 'dollars'], ['why']]
        """
        words_of = Memo(self._likeliest_with_end).__getitem__
        for line in self._in_context(text).split("\n"):
            words = [*chain.from_iterable(map(words_of, line.split())), _SENTENCE_END]
            start = 0
            while start < len(words):
                end = words.index(_SENTENCE_END, start)
                if end > start:
                    yield words[start:end]
                start = end + 1

    def readings(self, token: str) -> tuple[Reading, ...]:
        """Return at most MAX_READINGS ways to say one token, and none if it is only punctuation."""
        lower = fold(token)
        if lower in _MARKUP:
            return ()
        if (not lower.endswith(".") and self._knows(lower)) or (len(lower) > _LONGEST_TOKEN and lower.isascii()):
            return ((lower,),)
        cleaned = clean(token).strip(_OUTER_PUNCTUATION)
        phrases = self._say_whole(cleaned) or self._say_pieces(cleaned.strip("'").strip(_OUTER_PUNCTUATION))
        return tuple(dict.fromkeys(tuple(words) for phrase in phrases if (words := phrase.split())))

    def _knows(self, word: str) -> bool:
        return self._vocabulary is not None and word in self._vocabulary

    def _known_spelling(self, word: str) -> str | None:
        if self._knows(word):
            return word
        return plain if not word.isascii() and self._knows(plain := strip_accents(word)) else None

    def _in_context(self, text: str) -> str:
        for pattern, replacement in _ENGLISH_CONTEXTS if self.is_english else ():
            text = pattern.sub(replacement, text)
        return text

    def _likeliest_with_end(self, token: str) -> Reading:
        words = next(iter(self.readings(token)), ())
        return (*words, _SENTENCE_END) if self._ends_sentence(token) else words

    def _ends_sentence(self, token: str) -> bool:
        cleaned = clean(token)
        if not _FULL_STOP.search(cleaned):
            return token.lower() == "</s>"
        is_abbreviation = (
            self.is_english and cleaned.lower().lstrip(_OUTER_PUNCTUATION)[:-1] in spoken_forms.ABBREVIATIONS
        )
        return not (cleaned.endswith(".") and (is_abbreviation or _INITIALS.fullmatch(cleaned)))

    def _say_whole(self, token: str) -> list[str]:
        """Look a token up with less and less of its punctuation."""
        lower = token.lower()
        bare = lower.strip(_OUTER_PUNCTUATION + ".'-")
        if self.is_english and bare in spoken_forms.ABBREVIATIONS:
            dotted = bare + "."
            if dotted in lower or not self._knows(bare):
                return [dotted] if self._knows(dotted) else spoken_forms.ABBREVIATIONS[bare]
        # A last full stop is punctuation if it can be: "come in." does not end in inches.
        candidates = (lower, lower.rstrip("."), bare) if "." in bare else (lower.rstrip("."), lower, bare)
        for candidate in candidates:
            if candidate == bare and self.is_english and bare[:1].isdigit():
                break  # ".5" and "-5" are not "5"
            if word := self._known_spelling(candidate):
                long_form = spoken_forms.AMBIGUOUS_ABBREVIATIONS.get(word) if self.is_english else None
                return [word, long_form] if long_form and lower.endswith(".") else [word]
        return []

    def _say_pieces(self, token: str) -> list[str]:
        """Read each word, number and symbol of a token in turn."""
        pattern = _ENGLISH_PIECE if self.is_english else _OTHER_PIECE
        options = (list(dict.fromkeys(self._say_piece(piece))) for piece in pattern.finditer(token))
        phrases = [" ".join(phrases).replace(" 's", "'s") for phrases in likeliest_combinations(options)]
        if self.is_english and (groups := spoken_forms.say_digit_groups(token)):
            return (
                [*groups, *phrases][:MAX_READINGS]
                if _TELEPHONE.search(token)
                else [*phrases[: MAX_READINGS - len(groups)], *groups]
            )
        return phrases

    def _say_piece(self, piece: re.Match[str]) -> list[str]:
        if piece["word"]:
            return self._say_word(piece["word"])
        if not self.is_english:
            return self._say_foreign_digits(piece["digits"])
        if piece["ending"]:
            return ["'s"]
        if piece["symbol"]:
            return spoken_forms.SYMBOLS[piece["symbol"]]
        if piece["link"]:
            return _LINKS[piece["link"]]
        if self._knows(piece[0].lower()):
            return [piece[0].lower()]
        phrases = spoken_forms.say_numeric(piece)
        return [phrase for phrase in phrases if all(map(self._knows, phrase.split()))] or phrases

    def _say_foreign_digits(self, digits: str) -> list[str]:
        if self._language is None or self._knows(digits):
            return [digits]
        phrases = spoken_forms.say_foreign_integer(digits, self._language)
        return [" ".join(self._say_word(word)[0] for word in phrase.split()) for phrase in phrases] or [digits]

    def _say_word(self, written: str) -> list[str]:
        word = written.lower()
        if known := self._known_spelling(word):
            return [known]
        if self._vocabulary is not None and unicodedata.east_asian_width(word[0]) == "W":
            return [" ".join(self._split_unspaced(word))]
        if not self.is_english:
            return [word]
        if self._vocabulary is None:
            return [strip_accents(word)]
        if spoken_forms.ROMAN_NUMERAL.fullmatch(written):
            return [*spoken_forms.say_roman(written), " ".join(word)]
        if word in spoken_forms.UNITS:
            return [spoken_forms.UNITS[word] + "s", spoken_forms.UNITS[word], " ".join(word)]
        return self._say_unknown_english(written)

    def _say_unknown_english(self, written: str) -> list[str]:
        """Read a word that the dictionary lacks, which may be an acronym or several words in CamelCase."""
        word = written.lower()
        if acronym := _ACRONYM.fullmatch(written):
            letters = " ".join((acronym[1] or acronym[3]).lower()) + ("'s" if acronym[2] else "")
            return [word, letters] if re.search("[aeiouy]", word) else [letters, word]
        humps = re.sub("(?<=[a-z])(?=[A-Z])", " ", written).lower()
        return [humps] if all(map(self._knows, humps.split())) else [word]

    def _split_unspaced(self, run: str) -> Iterator[str]:
        """Cut a run of a script that is written without spaces into the longest known words."""
        start = 0
        while start < len(run):
            ends = range(min(start + LONGEST_UNSPACED_WORD, len(run)), start, -1)
            end = next((end for end in ends if self._knows(run[start:end])), start + 1)
            yield run[start:end]
            start = end


class Memo(dict[Any, Any]):
    """A function's results by argument. Looking one up is as fast as a dictionary, also through `map`."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __missing__(self, argument: Any) -> Any:
        result = self[argument] = self._function(argument)
        return result


def likeliest_combinations(choices: Iterable[Sequence[T]]) -> list[list[T]]:
    """Take one of each list of options in the MAX_READINGS ways that stray least from the first ones."""
    best: list[tuple[int, Any]] = [(0, None)]  # summed ranks and linked lists, so that time stays linear
    for options in choices:
        longer = [(rank + extra, (chosen, option)) for rank, chosen in best for extra, option in enumerate(options)]
        best = sorted(longer, key=itemgetter(0))[:MAX_READINGS]
    return [_unlink(chosen) for _, chosen in best]


def clean(token: str) -> str:
    """Return a token in composed Unicode, with plain apostrophes, hyphens and digits and no invisible characters."""
    if "`" in token:
        token = _GRAVE_IN_WORD.sub("'", token)
    return token if token.isascii() else unicodedata.normalize("NFC", token.translate(_PLAIN_CHARACTERS))


def strip_accents(word: str) -> str:
    """Return a lower-case word without its accents and ligatures."""
    letters = unicodedata.normalize("NFD", word).translate(_PLAIN_LETTERS)
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", letters))


def _plain_character(code: int) -> str:
    character = chr(code)
    category = unicodedata.category(character)
    if character.isascii() or character in _SYMBOLS:
        return character
    if character in "’‘ʼ´′‛＇":
        return "'"
    if character in "‐‑‒–−":
        return "-"
    if character in "。।":
        return "."
    if category == "Cf":
        return ""
    if category == "Nd":
        return str(unicodedata.digit(character))
    plain = unicodedata.normalize("NFKC", character)
    if "\N{FRACTION SLASH}" in plain:
        return "_" + plain.replace("\N{FRACTION SLASH}", "/")  # keeps 1½ apart from 11/2
    if category[0] in "LM" or category == "Nl" or character in "℃℉":
        return plain
    return plain if plain.isascii() and category[0] != "N" and category != "So" and plain.strip() else "|"


def _unlink(chosen: Any) -> list[Any]:
    backwards = []
    while chosen:
        chosen, option = chosen
        backwards.append(option)
    return backwards[::-1]


_PLAIN_CHARACTERS = Memo(_plain_character)
_PLAIN_LETTERS = str.maketrans(
    {"æ": "ae", "œ": "oe", "ø": "o", "ß": "ss", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "ı": "i"}
)
