"""From a path of tokens to written words, with their rough times and the evidence for them."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from cortivox.models.ctc.units import OPENER
from cortivox.models.pretrained.boosts import plain_spelling
from cortivox.models.pretrained.tokens import Tokens

_LEAST_DOUBT = 1e-5
_AROUND_LETTERS = re.compile(r"(\W*)(.*?)((?:'s)?\W*)", re.DOTALL)


class Written(NamedTuple):
    """A word with its capitals and punctuation. Times are seconds of its passage."""

    text: str
    start: float
    end: float
    doubt: float  # one less the probability of its tokens
    nearby: float  # the mean doubt of all words of its passage
    n_tokens: int

    @property
    def letters(self) -> str:
        """The word without its capitals and punctuation."""
        return "".join(filter(str.isalnum, self.text.lower()))


def written_words(moves: np.ndarray, tokens: Tokens, step_seconds: float, offset: float = 0.0) -> list[Written]:
    """Return the words of a path's moves, which begin at `offset` seconds. They follow each other without overlap."""
    moves = moves[moves["token"] != tokens.blank]
    starts, ends, log_probs = (moves[field].tolist() for field in ("start", "end", "log_prob"))
    spelled, words, now = tokens.words(moves["token"].tolist()), [], 0.0
    doubts = [-math.expm1(sum(log_probs[place] for place in places)) for _, places in spelled]
    nearby = sum(doubts) / max(len(doubts), 1)
    for (text, places), doubt in zip(spelled, doubts, strict=True):
        first = max(now, starts[places[0]])
        now = max(ends[places[-1]], first + 0.5)  # several words may be written at one step
        times = offset + first * step_seconds, offset + now * step_seconds
        words.append(Written(text, *times, doubt, nearby, len(places)))
    return words


class Respeller:
    """Gives added words the user's spelling, whatever their accents and the punctuation around them.

    >>> words = [Written(text, 0, 1, 0, 0, 1) for text in ("Zoe", "kravitz's,", "zoe")]
    >>> [word.text for word in Respeller(["Zoë Kravitz"]).applied(words)]
    ["Zoë Kravitz's,", 'zoe']
    """

    def __init__(self, added: Iterable[str]) -> None:
        self._spellings = {plain_spelling(word): word for word in added}
        self._most_words = max((plain.count(OPENER) + 1 for plain in self._spellings), default=0)

    def applied(self, words: list[Written]) -> Iterator[Written]:
        """Yield the words, with the longest added word in place of each run that spells one."""
        while words:
            runs = (words[:count] for count in range(min(self._most_words, len(words)), 0, -1))
            run, text = next(((run, text) for run in runs if (text := self._respelled(run))), (words[:1], ""))
            yield run[0]._replace(text=text or run[0].text, end=run[-1].end, doubt=max(word.doubt for word in run))
            words = words[len(run) :]

    def _respelled(self, run: list[Written]) -> str:
        text = " ".join(word.text for word in run)
        before, letters, after = _AROUND_LETTERS.fullmatch(text).groups()  # type: ignore[union-attr]
        for size in range(len(after), -1, -1):  # the end of an added word may look like punctuation
            if spelling := self._spellings.get(plain_spelling(letters + after[:size])):
                return before + spelling + after[size:]
        return ""


def log_doubt(word: Written) -> float:
    """How far the network was from writing just these tokens at just these steps."""
    return math.log(word.doubt + _LEAST_DOUBT)


def log_nearby(word: Written) -> float:
    """How hard the speech around the word is."""
    return math.log(word.nearby + _LEAST_DOUBT)


def log_tokens(word: Written) -> float:
    """A word of many tokens gathers doubt about their steps, which is no sign of an error."""
    return math.log(word.n_tokens)
