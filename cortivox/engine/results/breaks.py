"""How badly a break between two words reads, at the end of a subtitle or of its first line."""

import re
from collections.abc import Sequence

from cortivox.engine.results.punctuation import ends_clause, ends_sentence, is_initial, is_title, written
from cortivox.engine.results.words import AnyWord, pause_between

AFTER_SENTENCE, _AFTER_CLAUSE = 0.0, 2.5
_BEFORE_CLAUSE, _BEFORE_PHRASE, _ANYWHERE = 9.0, 11.0, 13.0  # without punctuation
_AFTER_LEADER = 18.0  # a word that leans on the next, such as "the"
_WITHIN_NAME = 80.0
_CLEAR_PAUSE_SECONDS = 0.8  # does away with `_PAUSE_SHARE` of the cost
_PAUSE_SHARE = 0.7


def word_set(text: str) -> frozenset[str]:
    """Return the words of a list that is written with spaces."""
    return frozenset(text.split())


CONJUNCTIONS = word_set(
    "and but or so because although though if when whenever while which who where that until unless since whether"
)
_PREPOSITIONS = word_set("about after as at before between by during for from in into like of on over to with")
LEADERS = CONJUNCTIONS | _PREPOSITIONS | word_set("a an the my your his our their any some very i we they he she")
_PARTICLES = word_set("al bin da de del della der di du el la le of van von")
_NUMBER = re.compile(
    r"\W*\d.*|(zero|oh|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|point|hundred|thousand"
    r"|(twen|thir|for|fif|six|seven|eigh|nine)ty(-\w+)?|[mb]illion|first|second|third|\w+(?<=ur|if|ix|en|gh|in)th)\W*",
    re.IGNORECASE,
)


def break_costs(words: Sequence[AnyWord]) -> list[float]:
    """Return the cost of a break after each word but the last.

    >>> from cortivox import Word
    >>> break_costs([Word(text, 0, 0) for text in "Yes. Well, ask Dr. Ann Lee".split()])[:2]
    [0.0, 2.5]
    """
    texts = ["", *map(written, words), ""]
    return [_cost(words[at], words[at + 1], texts[at : at + 4]) for at in range(len(words) - 1)]


def _cost(before: AnyWord, after: AnyWord, texts: list[str]) -> float:
    if ends_sentence(before, after):
        return AFTER_SENTENCE
    if is_title(before) or is_initial(before):
        return _WITHIN_NAME
    if ends_clause(before):
        return _AFTER_CLAUSE
    if _is_in_name(*texts) or _is_in_number(*texts):
        return _WITHIN_NAME
    last, first = texts[1].lower(), texts[2].lower().rstrip(",")
    cost = _BEFORE_CLAUSE if first in CONJUNCTIONS else _BEFORE_PHRASE if first in LEADERS else _ANYWHERE
    heard = min(max(pause_between(before, after), 0) / _CLEAR_PAUSE_SECONDS, 1)
    return (_AFTER_LEADER if last in LEADERS else cost) * (1 - _PAUSE_SHARE * heard)


def _is_in_name(earlier: str, last: str, first: str, later: str) -> bool:
    if _is_name(last):
        return _is_name(first) or (first in _PARTICLES and (_is_name(later) or later in _PARTICLES))
    return last in _PARTICLES and _is_name(first) and (_is_name(earlier) or earlier in _PARTICLES)


def _is_in_number(earlier: str, last: str, first: str, later: str) -> bool:
    """A number also keeps its unit, and the name or month before it."""
    if last == "and":
        return earlier in ("hundred", "thousand") and bool(_NUMBER.fullmatch(first))
    if first == "and":
        return last in ("hundred", "thousand") and bool(_NUMBER.fullmatch(later))
    if _NUMBER.fullmatch(last):
        return first.lower() not in LEADERS
    return _is_name(last) and first[:1].isdigit()


def _is_name(text: str) -> bool:
    return text.lstrip("\"'“‘(")[:1].isupper() and not re.match(r"I\b", text)
