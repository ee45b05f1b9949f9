"""Giving added words back as the user spelled them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from cortivox.engine.results.words import Word, mean_confidence


class Spellings:
    """Names as they were written. The search knows them in lower case, and may hear one as its several words.

    >>> Spellings(["iPhone", "New York"]).in_text("my iphone in new york")
    'my iPhone in New York'
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._written = {name.lower(): name for name in names if name != name.lower()}
        self._most_words: dict[str, int] = defaultdict(int)  # of the names that begin with a word
        for name in self._written:
            first, *rest = name.split()
            self._most_words[first] = max(self._most_words[first], 1 + len(rest))

    def in_words(self, words: tuple[Word, ...]) -> tuple[Word, ...]:
        """Return the words with each name respelled, as one word."""
        if not self._written:
            return words
        return tuple(
            replace(words[at.start], word=text, end=words[at.stop - 1].end, confidence=mean_confidence(words[at]))
            for at, text in self._parts([word.word for word in words])
        )

    def in_text(self, text: str) -> str:
        """Return a text with each name respelled."""
        return " ".join(part for _, part in self._parts(text.split())) if self._written else text

    def _parts(self, texts: Sequence[str]) -> Iterator[tuple[slice, str]]:
        first = 0
        while first < len(texts):
            stop = min(first + self._most_words.get(texts[first].partition(" ")[0], 1), len(texts))
            while stop > first + 1 and " ".join(texts[first:stop]) not in self._written:
                stop -= 1
            text = " ".join(texts[first:stop])
            yield slice(first, stop), self._written.get(text, text)
            first = stop
