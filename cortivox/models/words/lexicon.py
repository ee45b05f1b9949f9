"""The pronunciations of words."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import Self

import numpy as np

from cortivox.errors import InputError, ModelError
from cortivox.files import PathLike, decode_text
from cortivox.models.cache import Arrays, cached_arrays, content_digest
from cortivox.models.formats.archive import check_vectors
from cortivox.models.formats.compressed import read_unpacked
from cortivox.models.formats.dictionary import parse_dictionary
from cortivox.models.words.strings import StringTable, fold

Pronunciation = tuple[str, ...]

_WORTH_CACHING_BYTES = 50_000
_STRESS_MARKS = "012"
_ARRAY_TYPES = {
    "words": np.uint8,  # a sorted StringTable of folded words
    "phones": np.uint8,  # a StringTable of phone names
    "word_starts": np.int32,  # (n_words + 1,) each word's range of pronunciations
    "pronunciation_starts": np.int32,  # (n_pronunciations + 1,) each pronunciation's range of phone_ids
    "phone_ids": np.int32,
}


class Lexicon(Collection[str]):
    """Words and their pronunciations. Look-up ignores letter case and Unicode form; iteration gives folded words.

    A word maps to a list of pronunciations, each a sequence of phones or one string with spaces between them.

    >>> lexicon = Lexicon({"Read": ["R IY D", "R EH D"], "a": [("AH",)]})
    >>> lexicon.pronunciations("READ")
    (('R', 'IY', 'D'), ('R', 'EH', 'D'))
    >>> list(lexicon)
    ['a', 'read']
    """

    def __init__(self, entries: Mapping[str, Iterable[Sequence[str]]]) -> None:
        self._open(_pack(entries))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Open what `to_arrays` gave."""
        check_vectors(arrays, _ARRAY_TYPES, "the dictionary")
        lexicon = cls.__new__(cls)
        lexicon._open({name: arrays[name] for name in _ARRAY_TYPES})
        if not lexicon._is_consistent():
            raise ModelError("the dictionary is damaged: its arrays do not fit together")
        return lexicon

    def to_arrays(self) -> Arrays:
        """Return the lexicon in the form that caches and model files hold."""
        return dict(self._arrays)

    @property
    def phones(self) -> tuple[str, ...]:
        """The phones that the pronunciations use, sorted."""
        return self._phones

    @cached_property
    def digest(self) -> str:
        """A hash of the words and their pronunciations."""
        return content_digest(*self._arrays.values())

    def pronunciations(self, word: str) -> tuple[Pronunciation, ...]:
        """Return a word's distinct pronunciations in the order given; none if it is unknown."""
        position = self._words.find_sorted(fold(word))
        return () if position is None else self._pronunciations_at(position)

    def items(self) -> Iterator[tuple[str, tuple[Pronunciation, ...]]]:
        """Yield each word with its pronunciations; faster than looking all of them up."""
        return ((word, self._pronunciations_at(position)) for position, word in enumerate(self._words))

    def fitted_to(self, phone_names: Iterable[str]) -> Self:
        """Return the lexicon with its phones spelled as a model's, where only letter case or a stress digit differs.

        Phones that match nothing, or several of the model's, keep their names.

        >>> Lexicon({"the": ["dh ah0", "dh ah1"]}).fitted_to(["AH", "DH"]).pronunciations("the")
        (('DH', 'AH'),)
        """
        known = set(phone_names)
        renamed = [model_spelling(phone, known) for phone in self._phones]
        if tuple(renamed) == self._phones:
            return self
        phones, numbers = np.unique(renamed, return_inverse=True)
        phone_ids = numbers.astype(np.int32)[self._arrays["phone_ids"]]
        return self.from_arrays({**self._arrays, "phones": StringTable.of(phones).text, "phone_ids": phone_ids})

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and self._words.find_sorted(fold(word)) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self._words)

    def __len__(self) -> int:
        return len(self._words)

    def _open(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self._words = StringTable(arrays["words"])
        self._phones = tuple(StringTable(arrays["phones"]))

    def _pronunciations_at(self, position: int) -> tuple[Pronunciation, ...]:
        first, last = self._arrays["word_starts"][position : position + 2].tolist()
        bounds = self._arrays["pronunciation_starts"][first : last + 1].tolist()
        phone_ids, name = self._arrays["phone_ids"], self._phones.__getitem__
        # Fitting to a model can make two of them equal.
        return tuple(dict.fromkeys(tuple(map(name, phone_ids[start:end].tolist())) for start, end in pairwise(bounds)))

    def _is_consistent(self) -> bool:
        by_word, by_pronunciation = self._arrays["word_starts"], self._arrays["pronunciation_starts"]
        phone_ids = self._arrays["phone_ids"]
        return (
            len(by_word) == len(self._words) + 1
            and _divides(by_word, len(by_pronunciation) - 1)
            and _divides(by_pronunciation, len(phone_ids))
            and bool(np.all((phone_ids >= 0) & (phone_ids < len(self._phones))))
        )


def read_lexicon(path: PathLike) -> Lexicon:
    """Read a Sphinx, CMUdict or Kaldi dictionary, plain or gzipped. A large one is parsed once and then cached."""
    data = read_unpacked(path)

    def parse() -> Arrays:
        return _pack(parse_dictionary(decode_text(data, path), path))

    if len(data) < _WORTH_CACHING_BYTES:
        return Lexicon.from_arrays(parse())
    return Lexicon.from_arrays(cached_arrays("lexicon", [content_digest(data)], parse))


def model_spelling(phone: str, known: Collection[str]) -> str:
    """Return the one known phone that differs at most in letter case or a stress digit, or else the phone itself."""
    unstressed = phone[:-1] if phone[-1] in _STRESS_MARKS else phone
    for spelling in (phone, unstressed):
        if spelling in known:
            return spelling
        matches = [name for name in known if name.lower() == spelling.lower()]
        if len(matches) == 1:
            return matches[0]
    return phone


def _pack(entries: Mapping[str, Iterable[Sequence[str]]]) -> Arrays:
    merged: dict[str, tuple[Pronunciation, ...]] = {}
    for word, given in entries.items():
        listed = [given] if isinstance(given, str) else given
        variants = tuple(tuple(phones.split() if isinstance(phones, str) else phones) for phones in listed)
        if not (word and variants and all(variants)) or "\0" in word:
            raise InputError(f"the dictionary entry {word!r} needs a word and at least one phone in each pronunciation")
        key = fold(word)
        merged[key] = tuple(dict.fromkeys(merged.get(key, ()) + variants))
    words = sorted(merged)
    by_word = [merged[word] for word in words]
    pronunciations = list(chain.from_iterable(by_word))
    phones = sorted(set(chain.from_iterable(pronunciations)))
    for phone in phones:
        if not phone or "\0" in phone:
            raise InputError(f"{phone!r} cannot be the name of a phone")
    numbers = {phone: number for number, phone in enumerate(phones)}
    return {
        "words": StringTable.of(words).text,
        "phones": StringTable.of(phones).text,
        "word_starts": np.cumsum([0, *map(len, by_word)], dtype=np.int32),
        "pronunciation_starts": np.cumsum([0, *map(len, pronunciations)], dtype=np.int32),
        "phone_ids": np.fromiter(map(numbers.__getitem__, chain.from_iterable(pronunciations)), np.int32),
    }


def _divides(starts: np.ndarray, total: int) -> bool:
    """Say whether `starts` cuts `range(total)` into ranges that are not empty."""
    return bool(len(starts) and starts[0] == 0 and starts[-1] == total and np.all(starts[1:] > starts[:-1]))
