"""Text for a CTC model: read aloud as for any other, and then spelled."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from cortivox.models.ctc.units import DELIMITER, Spelling, Units
from cortivox.models.words.lexicon import Lexicon
from cortivox.models.words.pronouncer import REMEMBERED_WORDS, Pronouncer
from cortivox.models.words.strings import fold
from cortivox.models.words.text import strip_accents


class Speller(Pronouncer):
    """A pronouncer whose phones are a network's units. `lexicon` and `added` hold spellings that replace the usual.

    `common_words` tells words from abbreviations and acronyms; without it, whatever can be spelled is a word.

    >>> Speller(Units("|ent"), Lexicon({}), "en").phrase_pronunciations("10")
    (('t', 'e', 'n', '|'),)
    """

    def __init__(
        self,
        units: Units,
        lexicon: Lexicon,
        language: str | None,
        added: Mapping[str, Iterable[Spelling]] | None = None,
        common_words: Lexicon | None = None,
    ) -> None:
        super().__init__(lexicon, language, added)
        self._units, self._common_words = units, common_words
        self._spelled = lru_cache(REMEMBERED_WORDS)(self._spell)

    def __reduce__(self) -> tuple[Any, ...]:
        return Speller, (self._units, self.lexicon, self.language, self._added, self._common_words)

    def __contains__(self, word: Any) -> bool:
        is_word = word.replace("'", "").isalpha() if self._common_words is None else word in self._common_words
        return bool(self._listed(word) or (is_word and self._spelled(word)))

    def with_words(self, added: Mapping[str, Iterable[Spelling]]) -> "Speller":
        """Return a speller of the same units with these further words."""
        return Speller(self._units, self.lexicon, self.language, added, self._common_words)

    def pronunciations(self, word: str) -> tuple[Spelling, ...]:
        """Return the spellings of a spoken word, each with the delimiter if there is one."""
        return self.closed(self._listed(word) or self._spelled(word))

    def by_rule(self, words: Iterable[str]) -> list[str]:
        """Spelling is no guess."""
        return []

    def closed(self, spellings: Iterable[Spelling]) -> tuple[Spelling, ...]:
        """Return spellings with the delimiter at their end."""
        return tuple(units if units[-1] == DELIMITER else units + self._units.closer for units in spellings)

    def _spell(self, word: str) -> tuple[Spelling, ...]:
        return self._units.spellings(fold(word)) or self._units.spellings(strip_accents(fold(word)))
