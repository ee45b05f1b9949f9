"""The tokens of a CTC network as units of spelling, and the ways to write a word with them."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from cortivox.models.words.strings import fold

BLANK = "<blank>"
DELIMITER = "|"
OPENER = "▁"  # leads the name of a unit that opens a word

Spelling = tuple[str, ...]

_DELIMITERS = frozenset({"|", " ", "<space>", "<SPACE>", "<sp>"})
_OPENING_MARKS = "▁Ġ "
_CONTINUATION_MARK = "##"
_SPECIAL = re.compile(r"<.+>|\[.+\]")
_LIKELY_SPELLINGS = 3
_LIKELY_MARGIN = 3.0  # nats
_ZIPF_OFFSET = 10


def unit_names(tokens: Sequence[str], blank: int, delimiter: str | None = None) -> list[str]:
    """Return what each token spells, in one convention for all: `BLANK`, `DELIMITER`, or text that `OPENER` may lead.

    >>> unit_names(["[PAD]", "[UNK]", "Go", "##ing"], 0)
    ['<blank>', '<blank>', '▁Go', 'ing']
    """
    names = [BLANK if index == blank or _is_special(token) else token for index, token in enumerate(tokens)]
    if delimiter is None and any(len(name) > 1 and name[0] in _OPENING_MARKS for name in names):
        return [OPENER + name[1:] if name[0] in _OPENING_MARKS else name for name in names]
    if delimiter is None and any(len(name) > 2 and name.startswith(_CONTINUATION_MARK) for name in names):
        return [name if name == BLANK else (OPENER + name).removeprefix(OPENER + _CONTINUATION_MARK) for name in names]
    delimiters = {delimiter} if delimiter else _DELIMITERS | set(_OPENING_MARKS)
    return [
        DELIMITER if index != blank and token in delimiters else name
        for index, (token, name) in enumerate(zip(tokens, names, strict=True))
    ]


def spoken_name(name: str) -> str:
    """Return the unit that the search hears for a name: letter case is folded, and punctuation counts as a blank."""
    text = name.removeprefix(OPENER)
    if name in (BLANK, DELIMITER, OPENER) or text in ("'", "’", "-"):
        return fold(name)
    return fold(name) if any(unicodedata.category(character)[0] in "LMN" for character in text) else BLANK


class Units:
    """Pieces of text, commonest first, as tokenisers number them.

    >>> Units(["▁the", "re", "▁t", "he", "r", "e"]).spellings("there")[0]
    ('▁the', 're')
    """

    def __init__(self, names: Iterable[str]) -> None:
        names = list(dict.fromkeys(names))
        self._ranks = {name: rank for rank, name in enumerate(names) if name not in (BLANK, DELIMITER)}
        self._longest = max(map(len, self._ranks), default=1)
        self.opener = OPENER if any(name.startswith(OPENER) for name in names) else ""
        self.closer: Spelling = (DELIMITER,) if DELIMITER in names and not self.opener else ()

    @property
    def are_subwords(self) -> bool:
        """Whether the units are pieces of words, which a network can only learn together with their language."""
        return bool(self.opener) and self._longest > len(OPENER) + 1

    def __iter__(self) -> Iterator[str]:
        return iter(self._ranks)

    def spellings(self, word: str) -> tuple[Spelling, ...]:
        """Return the few ways in which a network is likely to write a word, without a delimiter; likeliest first."""
        text = self.opener + word
        if not word or (self._longest == 1 and not self._ranks.keys() >= set(text)):
            return ()
        if self._longest == 1:
            return (tuple(text),)
        # Byte-pair, unigram and WordPiece tokenisers each cut words in their own way.
        found = (_merged(text, self._ranks), *self._likeliest(text), self._longest_first(text))
        return tuple(dict.fromkeys(spelling for spelling in found if spelling))

    def log_prob(self, name: str) -> float:
        """Guess a unit's probability from its rank, by Zipf's law."""
        return -math.log((self._ranks[name] + _ZIPF_OFFSET) * math.log1p(len(self._ranks) / _ZIPF_OFFSET))

    def _likeliest(self, text: str) -> list[Spelling]:
        best: list[list[tuple[float, Spelling]]] = [[(0.0, ())]]
        for end in range(1, len(text) + 1):
            pieces = ((start, text[start:end]) for start in range(max(0, end - self._longest), end))
            longer = [
                (cost - self.log_prob(piece), (*spelling, piece))
                for start, piece in pieces
                if piece in self._ranks
                for cost, spelling in best[start]
            ]
            best.append(sorted(longer)[:_LIKELY_SPELLINGS])
        return [spelling for cost, spelling in best[-1] if cost <= best[-1][0][0] + _LIKELY_MARGIN]

    def _longest_first(self, text: str) -> Spelling:
        pieces = []
        while text:
            piece = next((text[:size] for size in range(self._longest, 0, -1) if text[:size] in self._ranks), None)
            if piece is None:
                return ()
            pieces.append(piece)
            text = text[len(piece) :]
        return tuple(pieces)


def _merged(text: str, ranks: Mapping[str, int]) -> Spelling:
    """Join neighbours again and again, the pair that makes the commonest unit first."""
    pieces = list(text)
    while joins := [(ranks[a + b], place) for place, (a, b) in enumerate(pairwise(pieces)) if a + b in ranks]:
        place = min(joins)[1]
        pieces[place : place + 2] = [pieces[place] + pieces[place + 1]]
    return tuple(pieces) if all(piece in ranks for piece in pieces) else ()


def _is_special(token: str) -> bool:
    return not token or "\0" in token or bool(_SPECIAL.fullmatch(token))
