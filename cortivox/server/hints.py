"""What clients say may be spoken, in their protocols' terms, as words and grammars of ours."""

import math
import re
import unicodedata
from collections.abc import Sequence
from functools import cache

from cortivox.models.builtin import builtin_lm_path
from cortivox.models.grammar.model import Grammar
from cortivox.models.ngram.model import NGramModel, read_ngrams

_WORD = re.compile(r"[^\W\d_](?:[\w'’&.-]*\w)")
_COMMON = math.log(3e-5)  # some 2,500 words are likelier than this
_OPENING_WORD = re.compile(r"(?:^|(?<=[.!?] ))[^\w\s]{0,3}\w+ ")
_RARE_LENGTH = 7  # letters


def rare_words(prompt: str, languages: Sequence[str] = ("en",)) -> tuple[str, ...]:
    """Return the words of a prompt that are worth adding. Common ones need no help, and would take on its capitals.

    Only English has a list of common words. Elsewhere, names and long words are kept, unless they open a sentence.

    >>> rare_words("The next patient, Zoë Kravitz, of 北京 takes 20 metformin.")
    ('Zoë', 'Kravitz', 'metformin')
    >>> rare_words("Das ist ein Gespräch mit Zoë. Sie nimmt metformin.", ["de"])
    ('Gespräch', 'Zoë', 'metformin')
    """
    is_english = not languages or any(code.startswith("en") for code in languages)
    if is_english and len(languages) == 1:  # it could pronounce no other script
        prompt = " ".join(filter(_is_latin, prompt.split()))
    listed = _WORD.findall(prompt if is_english else _OPENING_WORD.sub("", " ".join(prompt.split())))
    words = dict.fromkeys(word for word in listed if is_english or not word.islower() or len(word) >= _RARE_LENGTH)
    return tuple(word for word in words if _english().log_prob([word.lower().replace("’", "'")]) < _COMMON)


def _is_latin(text: str) -> bool:
    return all(unicodedata.name(letter, "").startswith("LATIN") for letter in text if letter.isalpha())


@cache
def _english() -> NGramModel:
    return read_ngrams(builtin_lm_path())


def word_loop(phrases: tuple[str, ...]) -> Grammar:
    """Return what a phrase list means to Vosk: any sequence of its words, and for choice its phrases."""
    weights = {word: 1 for phrase in phrases for word in phrase.split()} | dict.fromkeys(phrases, 10)
    choices = (f"/{weight}/ {_quoted(text)}" for text, weight in weights.items() if text.strip())
    return Grammar.from_jsgf(f"public <phrases> = ({' | '.join(choices)})+;")


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", " ".join(text.split())) + '"'
