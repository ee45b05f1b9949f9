"""Users' words as text in a figure: never a formula, never cut without a sign, and in a font that has their letters."""

import logging
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from matplotlib import font_manager, rcParams
from matplotlib.ft2font import FT2Font

_LONGEST_LABEL = 24
_NO_GLYPH = "\N{REPLACEMENT CHARACTER}"

_log = logging.getLogger(__name__)


class Lettering:
    """How to draw some words. `style` holds the keywords for matplotlib's text."""

    def __init__(self, words: Iterable[str]) -> None:
        self._missing = _lacking(font_manager.findfont(font_manager.FontProperties()), set("".join(words)))
        families = list(rcParams["font.family"])
        for font in font_manager.fontManager.ttflist:
            if not self._missing:
                break
            is_upright = font.style == "normal" and font.weight == 400
            if is_upright and not font.name.startswith("Last Resort"):  # which has a box for every letter
                lacking = _lacking(font.fname, self._missing)
                families += [font.name] if lacking < self._missing else []
                self._missing = lacking
        if letters := sorted(filter(_is_visible, self._missing)):
            _log.warning("No installed font has the letters %s, which are drawn as %s.", "".join(letters), _NO_GLYPH)
        self.style: dict[str, Any] = {"family": families, "parse_math": False, "usetex": False}

    def label(self, word: str) -> str:
        """Return a word as it can be drawn."""
        if len(word) > _LONGEST_LABEL:
            word = word[: _LONGEST_LABEL - 1] + "\N{HORIZONTAL ELLIPSIS}"
        return "".join(letter if _is_visible(letter) and letter not in self._missing else _NO_GLYPH for letter in word)


def _lacking(font_path: str, letters: set[str]) -> set[str]:
    with suppress(OSError, RuntimeError):  # matplotlib's list of fonts may be out of date
        font = FT2Font(font_path)
        return {letter for letter in letters if not font.get_char_index(ord(letter))}
    return letters


def _is_visible(letter: str) -> bool:
    """Control characters and half surrogates would also spoil an SVG file."""
    return unicodedata.category(letter) not in ("Cc", "Cs", "Cn")
