"""The tokens of a transducer: pieces of written text, with capitals and punctuation."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from cortivox.kernels.search.transducer import SILENT
from cortivox.models.ctc.units import OPENER
from cortivox.models.words.strings import fold

_SPECIAL = re.compile(r"<.+>")
_OPENING_MARKS = "¿¡"  # as much a sign of a language as its letters are
_CLOSING_MARKS = ".,:?!%$€£"


class Tokens:
    """A SentencePiece vocabulary whose last token is the blank. Tokens such as `<unk>` write nothing.

    >>> tokens = Tokens(["<unk>", "▁No", "▁no", "w", ",", "<blank>"])
    >>> [text for text, _ in tokens.words([1, 4, 2, 3])]
    ['No,', 'now']
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.names = ["" if _SPECIAL.fullmatch(name) else name for name in names[:-1]] + [""]
        self.blank = len(names) - 1
        self.continues = np.array([name[:1].isalnum() for name in self.names])

    @cached_property
    def classes(self) -> np.ndarray:
        """(n_tokens,) int32: tokens that differ only in letter case share one, and those that are not spoken too."""
        numbers = {"": SILENT}
        spoken = (name.lower() if any(map(str.isalnum, name)) else "" for name in self.names)
        return np.array([numbers.setdefault(name, len(numbers)) for name in spoken], np.int32)

    def written_with(self, letters: str) -> np.ndarray:
        """(n_tokens,) bool: which tokens need no other letters than these lower-case ones."""
        others = {sign for sign in set("".join(self.names)) if sign.isalpha() or sign in _OPENING_MARKS}
        others = {sign for sign in others if fold(sign) not in letters}
        return np.array([others.isdisjoint(name) for name in self.names])

    def words(self, tokens: Sequence[int]) -> list[tuple[str, list[int]]]:
        """Return each word with its punctuation, and the places in `tokens` of those of its tokens that are spoken."""
        runs: list[list[int]] = []
        for place, token in enumerate(tokens):
            if not runs or self.names[token].startswith(OPENER):
                runs.append([])
            runs[-1].append(place)
        words, opening = list[tuple[str, list[int]]](), ""
        for run in runs:
            text = "".join(self.names[tokens[place]] for place in run).removeprefix(OPENER)
            if spoken := [place for place in run if self.classes[tokens[place]] != SILENT]:
                words.append((opening + text, spoken))
                opening = ""
            elif text.strip(_CLOSING_MARKS):  # a sign that stands apart joins the word that it belongs to
                opening += text
            elif words:
                words[-1] = words[-1][0] + text, words[-1][1]
        return words
