"""Which of the words that the search heard to believe: long runs of the text, and short ones that border on them."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from typing import Protocol, TypeVar

_TRUSTED_PHONES = 16  # so many in a row do not match by chance
_NEAR = 3  # how many tokens may be missing between a short run and its neighbour


class Placed(Protocol):
    """A word that was heard."""

    @property
    def place(self) -> int:
        """Where it stands in the text."""

    @property
    def phones(self) -> Sequence[object]:
        """Its phones."""

    @property
    def continues(self) -> bool:
        """Whether it follows the word before it both in the text and in the sound, but for a pause."""


Heard = TypeVar("Heard", bound=Placed)


def runs_of(words: Iterable[Heard]) -> list[list[Heard]]:
    """Cut words, in order of time, wherever one does not continue the one before."""
    runs: list[list[Heard]] = []
    for word in words:
        if not runs or not word.continues:
            runs.append([])
        runs[-1].append(word)
    return runs


def is_trusted(run: Sequence[Placed]) -> bool:
    """Say whether a run is long enough to be believed wherever it stands."""
    return _length(run) >= _TRUSTED_PHONES


def follows(run: Sequence[Placed], place: int) -> bool:
    """Say whether a run begins at or just after a place."""
    return 0 <= run[0].place - place <= _NEAR + 1


def believed(words: Iterable[Heard], n_places: int) -> list[Heard]:
    """Return the words that keep the order of the text, preferring longer runs and, of a repeated one, the later."""
    runs = runs_of(words)
    for earlier, later in pairwise(runs):
        if is_trusted(later) and later[-1].place >= earlier[-1].place:  # a second take replaces the first
            earlier[:] = [word for word in earlier if word.place < later[0].place]
    order, kept = [-1, len(runs)], {}
    limits = {-1: (-1, -1), len(runs): (n_places, n_places)}  # the first and last place of each kept run
    waiting = sorted(range(len(runs)), key=lambda index: (_length(runs[index]), index), reverse=True)
    while True:
        for index in waiting:
            slot = bisect_left(order, index)
            before, after = limits[order[slot - 1]][1], limits[order[slot]][0]
            run = [word for word in runs[index] if before < word.place < after]
            if run and (is_trusted(run) or follows(run, before) or after - run[-1].place <= _NEAR + 1):
                order.insert(slot, index)
                kept[index], limits[index] = run, (run[0].place, run[-1].place)
        if len(waiting) == len(waiting := [index for index in waiting if index not in kept]):
            return [word for index in order[1:-1] for word in kept[index]]


def believed_of_channels(channels: Iterable[Iterable[Heard]], n_places: int) -> list[Heard]:
    """Return the believed words of channels that were each matched with the whole text, in the order of the text.

    A word that several channels seem to say goes to the one that says it in the longest run.
    """
    runs = [run for words in channels for run in runs_of(believed(words, n_places))]
    owners = {word.place: run for run in sorted(runs, key=_length) for word in run}
    return sorted((word for run in runs for word in run if owners[word.place] is run), key=lambda word: word.place)


def without_strays(words: Sequence[Heard], sentences: Sequence[int]) -> list[Heard]:
    """Drop the few words that were heard of a sentence that nobody says. `sentences` has that of each place.

    A recording may begin and end in the middle of a sentence.
    """
    sizes, groups = Counter(sentences), [list(own) for _, own in groupby(words, lambda word: sentences[word.place])]

    def is_said(own: list[Heard]) -> bool:
        return is_trusted(own) or 2 * len({word.place for word in own}) >= sizes[sentences[own[0].place]]

    return [word for own in groups if own is groups[0] or own is groups[-1] or is_said(own) for word in own]


def _length(run: Sequence[Placed]) -> int:
    return sum(len(word.phones) for word in run)
