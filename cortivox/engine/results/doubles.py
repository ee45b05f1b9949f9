"""Talk that two channels both gave, as when a different loud noise on each made them pass for two talkers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

from cortivox.engine.results.words import AnyWord

_SAME_TIME = 0.08  # seconds, at both edges of a word; two people hardly ever say one so closely together
_LONGEST_GAP = 3.0  # between such twins, within which the other words are two readings of one sound too
_PUNCTUATION = ".,?!;:"

_Twins = tuple[AnyWord, AnyWord]  # in order of their channels
_Stretch = tuple[float, float]


def doubled_words(words: Iterable[AnyWord]) -> Callable[[AnyWord], bool]:
    """Return a test for whether a word lies where its channel only repeats another one, and with less confidence."""
    repeats: dict[int | None, list[_Stretch]] = defaultdict(list)
    for run in _runs(_twins(words)):
        weaker = min(zip(*run, strict=True), key=lambda side: sum(word.confidence or 0 for word in side))
        repeats[weaker[0].channel].append((weaker[0].start or 0, weaker[-1].end or 0))
    return lambda word: any(start <= (word.start or 0) < end for start, end in repeats.get(word.channel, ()))


def _twins(words: Iterable[AnyWord]) -> Iterator[_Twins]:
    spelled = sorted(
        ((word.word.strip(_PUNCTUATION).casefold(), word) for word in words),
        key=lambda pair: (pair[0], pair[1].start or 0),
    )
    for (text, one), (other_text, other) in pairwise(spelled):
        apart = max(abs((one.start or 0) - (other.start or 0)), abs((one.end or 0) - (other.end or 0)))
        if text == other_text and one.channel != other.channel and apart <= _SAME_TIME:
            yield (one, other) if (one.channel or 0) < (other.channel or 0) else (other, one)


def _runs(twins: Iterable[_Twins]) -> list[list[_Twins]]:
    """Group the twins of each two channels that follow each other closely."""
    runs: list[list[_Twins]] = []
    for one, other in sorted(twins, key=lambda pair: (pair[0].channel, pair[1].channel, pair[0].start)):
        last = runs[-1][-1] if runs else None
        is_alike = last and (last[0].channel, last[1].channel) == (one.channel, other.channel)
        if last and is_alike and (one.start or 0) - (last[0].end or 0) <= _LONGEST_GAP:
            runs[-1].append((one, other))
        else:
            runs.append([(one, other)])
    return runs
