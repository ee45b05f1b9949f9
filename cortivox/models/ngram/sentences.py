"""Sentences as arrays of word numbers, for counting and scoring n-grams."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple, Self

import numpy as np

from cortivox.errors import InputError
from cortivox.models.formats.ngram_rows import MARKERS, SENTENCE_END, SENTENCE_START

START_ID, END_ID = MARKERS.index(SENTENCE_START), MARKERS.index(SENTENCE_END)


class Sentences(NamedTuple):
    """A text as `<s> word ... </s> <s> ...`. Its vocabulary begins with the markers."""

    words: list[str]
    word_ids: np.ndarray  # (n_tokens,) int32

    @classmethod
    def of(cls, sentences: Iterable[Iterable[str]]) -> Self:
        """Number the words of sentences, which come without `<s>` and `</s>`, in alphabetical order.

        >>> Sentences.of([["yes"], ["no", "yes"]]).word_ids.tolist()
        [0, 4, 1, 0, 3, 4, 1]
        """
        numbers: defaultdict[str, int] = defaultdict(count().__next__)
        tokens, ends = array("i"), array("q")
        for sentence in sentences:
            if isinstance(sentence, str):
                raise InputError(f"a sentence must be a list of words, not the string {sentence[:40]!r}")
            tokens.extend(map(numbers.__getitem__, sentence))
            ends.append(len(tokens))
        words = sorted(numbers)
        ranks = np.argsort([numbers[word] for word in words]).astype(np.int32)
        return cls.of_ids(words, ranks[np.asarray(tokens)], np.diff(ends, prepend=0))

    @classmethod
    def of_ids(cls, words: Sequence[str], word_ids: np.ndarray, lengths: np.ndarray) -> Self:
        """Mark off sentences of (n_sentences,) lengths in (n_words,) positions in `words`."""
        for word in words:
            if word in (SENTENCE_START, SENTENCE_END) or word.split() != [word] or "\0" in word:
                raise InputError(f"{word!r} cannot be a word of a sentence")
        numbers = {word: number for number, word in enumerate(dict.fromkeys([*MARKERS, *words]))}
        renumbered = np.array([numbers[word] for word in words], np.int32)[word_ids]
        ends = np.cumsum(lengths, dtype=np.int64)
        bounds = np.column_stack([ends - lengths, ends]).ravel()
        return cls(list(numbers), np.insert(renumbered, bounds, np.tile([START_ID, END_ID], len(ends))))

    @property
    def n_sentences(self) -> int:
        """The number of sentences."""
        return int(np.count_nonzero(self.word_ids == START_ID))

    @property
    def n_words(self) -> int:
        """The number of running words, without the markers."""
        return len(self.word_ids) - 2 * self.n_sentences
