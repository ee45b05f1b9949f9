"""Text for a CTC model: read aloud as for any other, and then spelled."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from cortivox.models.automaton import NO_HISTORY, WordAutomaton
from cortivox.models.ctc_units import DELIMITER, OPENER, Spelling, Units
from cortivox.models.lexicon import Lexicon
from cortivox.models.pronouncer import REMEMBERED_WORDS, Pronouncer
from cortivox.models.strings import fold
from cortivox.models.text import strip_accents

FRAGMENT = "\x1f"  # leads a pseudo-word that is one unit of a word outside the vocabulary

_BETWEEN, _INSIDE = range(2)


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


def fragments(units: Units, word_cost: float, unit_weight: float) -> WordAutomaton:
    """Return an automaton that leaves history 0 to spell any word, a `FRAGMENT` at a time, and comes back.

    A word costs `word_cost`, and each of its units `unit_weight` times the log of their number.
    """
    names = [*units, *units.closer]
    unit_cost = unit_weight * np.log(len(names))
    if units.opener:
        arcs = [(_BETWEEN if name.startswith(OPENER) else _INSIDE, label, _INSIDE) for label, name in enumerate(names)]
    elif units.closer:
        arcs = [(source, label, _INSIDE) for source in (_BETWEEN, _INSIDE) for label in range(len(names) - 1)]
        arcs.append((_INSIDE, len(names) - 1, _BETWEEN))
    else:
        arcs = [(_BETWEEN, label, _BETWEEN) for label in range(len(names))]
    sources, labels, targets = np.array(arcs, np.int32).T
    automaton = WordAutomaton(
        words=[FRAGMENT + name for name in names],
        sources=sources,
        labels=labels,
        targets=targets,
        log_probs=-(unit_cost + word_cost * (sources == _BETWEEN)).astype(np.float32),
        finals=np.array([0, -np.inf], np.float32),
        shorter=np.array([NO_HISTORY, NO_HISTORY], np.int32),
        backoffs=np.zeros(2, np.float32),
        start=_BETWEEN,
    )
    if units.opener:  # nothing marks the end of a word, so it may end after any unit
        return replace(automaton, finals=np.zeros(2, np.float32), shorter=np.array([NO_HISTORY, _BETWEEN], np.int32))
    return automaton
