"""Leaving out the "uh" and "um" that were transcribed, and mending the punctuation around them."""

import re
from collections.abc import Sequence
from dataclasses import replace

from cortivox.engine.results.breaks import CONJUNCTIONS, LEADERS, word_set
from cortivox.engine.results.words import AnyWord, voice_of

_FILLER = re.compile(r"([Uu]h+m*|[Uu]m+|[Ee]rm?|[Ää]hm?|[Ee]uh)([,.?!…-]*)")
_ALSO_WORDS = ("um", "er")  # of German, Portuguese, Danish and others
_ENGLISH = word_set("the and you it that what this have with yeah okay my")
_NOT_ENGLISH = word_set("und der das ich nicht ist sie sich ein eine zu que não de é og det een het")


def without_fillers(words: Sequence[AnyWord]) -> list[AnyWord]:
    """Return the words that a reader wants. Those of the user's own text all stay.

    >>> from cortivox import Word
    >>> " ".join(word.word for word in without_fillers([Word(w, 0, 1) for w in "Um, it is, uh, sore, um.".split()]))
    'It is sore.'
    """
    bare = [word.word.lower().rstrip(",.?!") for word in words]
    english = sum(map(_ENGLISH.__contains__, bare)) - sum(map(_NOT_ENGLISH.__contains__, bare))
    is_lower_case = all(word.word == text for word, text in zip(words, bare, strict=True))
    kept: list[AnyWord] = []
    needs_capital = False
    for word, text, following in zip(words, bare, [*bare[1:], ""], strict=False):
        match = _FILLER.fullmatch(word.word) if word.line is None and following not in ("huh", "oh") else None
        if match and (text not in _ALSO_WORDS or english > 0 or (not english and (is_lower_case or match[2] == ","))):
            needs_capital |= word.word[0].isupper() and (not kept or kept[-1].word[-1:] in ".?!")
            if kept and voice_of(kept[-1]) == voice_of(word):
                kept[-1] = replace(kept[-1], word=_mended(kept[-1].word, match[2], following))
        else:
            is_plain = needs_capital and word.word.islower()
            kept.append(replace(word, word=word.word[0].upper() + word.word[1:]) if is_plain else word)
            needs_capital = False
    return kept


def _mended(before: str, marks: str, following: str) -> str:
    """Return the word before a filler, which takes over its full stop, and loses a comma that only set it off."""
    text = before.removesuffix(",")
    if marks in (".", "?", "!") and text[-1:].isalnum():
        return text + marks
    is_own_comma = text.lower() not in LEADERS and (text.istitle() or following in CONJUNCTIONS or following == "i")
    return text if marks == "," and not is_own_comma else before
