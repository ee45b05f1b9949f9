"""Words as arrays, and the spelling under which they are compared."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

_END = "\0"
_VARIANT_MARK = re.compile(r"(?<=\S)\([0-9]+\)$")


def fold(word: str) -> str:
    """Return the spelling that words are looked up by: lower case, composed, with plain apostrophes.

    >>> fold("L’E\u0301té")
    "l'été"
    """
    if word.isascii():
        return word.lower()
    return unicodedata.normalize("NFC", word.lower()).replace("’", "'")


def without_variant_mark(word: str) -> str:
    """Return a word without the number that tells its pronunciations apart: "read(2)" is "read"."""
    return _VARIANT_MARK.sub("", word) if word.endswith(")") else word


class StringTable(Sequence[str]):
    """A list of strings held as one array of NUL-terminated UTF-8, so that it opens without making any of them.

    >>> StringTable(StringTable.of(["no", "yes"]).text)[1]
    'yes'
    """

    def __init__(self, text: np.ndarray) -> None:
        self._bytes = text.tobytes()
        self.text = np.frombuffer(self._bytes, np.uint8)
        self.starts = np.concatenate([[0], np.flatnonzero(self.text == 0) + 1])  # (n_strings + 1,) int64

    @classmethod
    def of(cls, strings: Iterable[str]) -> Self:
        """Pack strings, none of which may hold NUL."""
        return cls(np.frombuffer(_END.join([*strings, ""]).encode(), np.uint8))

    def find_sorted(self, string: str) -> int | None:
        """Return the position of a string in a sorted table, if it is there."""
        wanted = string.encode(errors="surrogatepass")
        position = bisect_left(range(len(self)), wanted, key=self._encoded)
        return position if position < len(self) and self._encoded(position) == wanted else None

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __iter__(self) -> Iterator[str]:
        return iter(self._bytes.decode(errors="replace").split(_END)[:-1])

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(self)[index]
        return self._encoded(range(len(self))[index]).decode(errors="replace")

    def _encoded(self, position: int) -> bytes:
        return self._bytes[self.starts.item(position) : self.starts.item(position + 1) - 1]
