"""From a path through a grammar to what it means: its rule, its tags and the values of its slots."""

import re
from collections.abc import Callable, Iterable, Sequence

from cortivox.models.grammar.network import Match, Meaning

_SIGN = re.compile("[=:]")


def match_of(path: Iterable[tuple[Meaning, int]], words: Sequence[str], spelled: Callable[[str], str]) -> Match:
    """Combine the meanings of a path's arcs, each given with the number of `words` that are said by its end."""
    rule = phrase = None
    tags: list[str] = []
    slots: dict[str, str | int] = {}
    numbers: dict[tuple[int, int], int] = {}  # by their first word and the one after their last
    open_items: list[int] = []  # their first words
    start = 0
    for meaning, end in path:
        rule, phrase = meaning.rule or rule, meaning.phrase or phrase
        open_items += [start] * meaning.n_opened
        if meaning.number is not None:
            numbers[start, end] = meaning.number
        for tag in meaning.tags:
            first = open_items.pop()
            slots |= _slot(tag, numbers.get((first, end), spelled(" ".join(words[first:end]))))
        tags += meaning.tags
        start = end
    return Match(rule, tuple(tags), phrase, slots)


def _slot(tag: str, said: str | int) -> dict[str, str | int]:
    """Return `{name: said}`, or the tag's own value if it gives one. An item that was skipped fills no slot."""
    name, *given = (part.strip() for part in _SIGN.split(tag, maxsplit=1))
    value = given[0] if given else said
    return {name: value} if name and (given or said != "") else {}
