"""Any text can be said: dictionary words as listed, all others by rule."""

import json
import threading
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from cortivox.models.cache import Arrays, cached_arrays
from cortivox.models.words.lexicon import Lexicon, Pronunciation
from cortivox.models.words.strings import fold
from cortivox.models.words.text import Memo, Reading, TextReader, Token, clean, likeliest_combinations

if TYPE_CHECKING:
    from cortivox.models.words.g2p import SpellingRules

REMEMBERED_WORDS = 1 << 16

_WORTH_CACHING = 1000  # phrases, which take a fifth of a second by rule
_SIBILANTS = frozenset({"S", "Z", "SH", "ZH", "CH", "JH"})
_VOICELESS = frozenset({"P", "T", "K", "F", "TH"})


class Pronouncer:
    """The text layer over one dictionary. Threads may share it.

    `added` maps further words to their pronunciations, which come before the dictionary's.

    >>> pronouncer = Pronouncer(Lexicon({"ten": [("T", "EH", "N")]}), "en")
    >>> pronouncer.tokens("10!")[0].readings
    (('ten',),)
    """

    def __init__(
        self,
        lexicon: Lexicon,
        language: str | None = "en",
        added: Mapping[str, Iterable[Pronunciation]] | None = None,
    ) -> None:
        self.lexicon = lexicon
        self.language = language
        self._added = {fold(word): tuple(listed) for word, listed in (added or {}).items()}
        self._reader = TextReader(self, language)
        self._rules: SpellingRules | None = None
        self._learning = threading.Lock()
        self._listed = lru_cache(REMEMBERED_WORDS)(self._look_up)
        self._guessed = lru_cache(REMEMBERED_WORDS)(self._guess)

    def __reduce__(self) -> tuple[Any, ...]:
        return Pronouncer, (self.lexicon, self.language, self._added)

    def __contains__(self, word: object) -> bool:
        """Tell whether a word is listed, so that it needs no rule."""
        return bool(self._listed(word))

    def with_words(self, added: Mapping[str, Iterable[Pronunciation]]) -> "Pronouncer":
        """Return a pronouncer of the same dictionary with these further words."""
        return Pronouncer(self.lexicon, self.language, {**self._added, **added})

    def pronunciations(self, word: str) -> tuple[Pronunciation, ...]:
        """Return the phones of a spoken word; none if it has letters that the dictionary never uses."""
        return self._listed(word) or self._guessed(word)

    def by_rule(self, words: Iterable[str]) -> list[str]:
        """Return those of the spoken words that are not listed, each once."""
        return [word for word in dict.fromkeys(words) if word not in self]

    def tokens(self, text: str) -> list[Token]:
        """Return the tokens of `text` that are more than punctuation.

        Every word of every reading has a pronunciation. A token in a script that the dictionary lacks has no readings.
        """
        sayable = Memo(self._sayable)  # most tokens keep all their readings, and copying them would take longest
        return [
            token if sayable[token.readings] == token.readings else token._replace(readings=sayable[token.readings])
            for token in self._reader.tokens(text)
        ]

    def phrase_pronunciations(self, text: str) -> tuple[Pronunciation, ...]:
        """Return the likeliest few ways to say a short text as if it were one word; none if a part cannot be said."""
        choices = [
            [phones for reading in token.readings for phones in _concatenations(map(self.pronunciations, reading))]
            for token in self.tokens(text)
        ]
        return _concatenations(choices) if choices else ()

    def of_phrases(self, texts: list[str]) -> list[tuple[Pronunciation, ...]]:
        """Return the `phrase_pronunciations` of each text. Those of a long list are kept in the cache."""
        if len(texts) < _WORTH_CACHING:
            return list(map(self.phrase_pronunciations, texts))

        def pronounce() -> Arrays:
            return {"json": np.frombuffer(json.dumps(list(map(self.phrase_pronunciations, texts))).encode(), np.uint8)}

        kept = cached_arrays("phrases", (self.lexicon.digest, self.language, self._added, texts), pronounce)
        return [tuple(map(tuple, pronunciations)) for pronunciations in json.loads(kept["json"].tobytes())]

    def _sayable(self, readings: tuple[Reading, ...]) -> tuple[Reading, ...]:
        return tuple(reading for reading in readings if all(map(self.pronunciations, reading)))

    def _look_up(self, word: str) -> tuple[Pronunciation, ...]:
        listed = self.lexicon.pronunciations(word)
        added = self._added.get(fold(word))
        return tuple(dict.fromkeys(added + listed)) if added else listed

    def _guess(self, word: str) -> tuple[Pronunciation, ...]:
        word = clean(word).lower()
        return self._listed(word) or self._inflect(word) or self._spell_out(word)

    def _inflect(self, word: str) -> tuple[Pronunciation, ...]:
        """Pronounce an English possessive, or the plural of a listed word, from its stem."""
        if not self._reader.is_english or not {"S", "Z", "IH"} <= set(self.lexicon.phones):
            return ()
        stems: tuple[Pronunciation, ...] = ()
        if word.endswith("'s"):
            stems = self._listed(word[:-2]) or self._spell_out(word[:-2])
        elif len(word) > 4 and word.endswith("s") and not word.endswith("ss"):
            stems = self._listed(word[:-1])
            if not stems and word.endswith(("ses", "xes", "zes", "ches", "shes")):
                stems = self._listed(word[:-2])
        return tuple(stem + _s_ending(stem[-1]) for stem in stems)

    def _spell_out(self, word: str) -> tuple[Pronunciation, ...]:
        if not self.lexicon:
            return ()
        if self._rules is None:
            from cortivox.models.words.g2p import SpellingRules

            with self._learning:
                self._rules = self._rules or SpellingRules.cached(self.lexicon)
        return self._rules.pronunciations(word)


def _s_ending(last_phone: str) -> Pronunciation:
    if last_phone in _SIBILANTS:
        return ("IH", "Z")
    return ("S",) if last_phone in _VOICELESS else ("Z",)


def _concatenations(choices: Iterable[Any]) -> tuple[Pronunciation, ...]:
    return tuple(dict.fromkeys(tuple(chain.from_iterable(parts)) for parts in likeliest_combinations(choices)))
