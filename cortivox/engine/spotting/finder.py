"""From the detections of a keyword search to hits, for files and streams alike."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Protocol

from cortivox.engine.batch.workspaces import Workspaces
from cortivox.engine.inputs.sources import Clock, Cut, Source, Sources
from cortivox.engine.results import Word
from cortivox.engine.search.scored import ScoredSearch, Searching
from cortivox.engine.spotting.detection import Detection

_SHARED_EDGE = 0.25  # of its length: how far a phrase that is said again may seem to overlap itself
_REMEMBERED_HITS = 400  # of one keyword: more than an utterance can hold


class DetectionSearch(Searching, Protocol):
    """One thread's search for keywords."""

    def detections(self, final: bool) -> list[Detection]:
        """Return those that are settled and were not returned before, in order of their ends."""


class KeywordFinder:
    """A model and some phrases, ready for searching. Threads may share it."""

    def __init__(
        self,
        sources: Sources,
        phrases: tuple[str, ...],
        new_search: Callable[[], DetectionSearch],
        score: Callable[[Detection], float],
    ) -> None:
        self.sources, self.phrases, self.score, self.searches = sources, phrases, score, Workspaces(new_search)

    def hits_in(self, source: Source, threshold: float, cut: Cut) -> list[Word]:
        """Return the hits of a whole utterance in order of time. Of two that overlap, the better is kept."""
        with source.scorers.borrowed() as scorer:
            scored = ScoredSearch(scorer, self.searches)
            scored.feed(cut.signal, final=True)
            found = scored.search.detections(final=True)
            scored.end()
        clock = Clock(cut.start, cut.end, source.step_seconds)
        hits = Hits(self, threshold).among(sorted(found, key=self.score, reverse=True), clock)
        return sorted(hits, key=lambda hit: (hit.start, hit.end))


class Hits:
    """Picks the hits among the detections of one signal. Of two that overlap, the one offered first is kept."""

    def __init__(self, finder: KeywordFinder, threshold: float) -> None:
        self._finder, self._threshold = finder, threshold
        self._taken: dict[int, deque[tuple[float, float]]] = defaultdict(partial(deque, maxlen=_REMEMBERED_HITS))

    def among(self, detections: Iterable[Detection], clock: Clock) -> list[Word]:
        """Return the new hits, in the order of their detections."""
        hits = []
        for found in detections:
            score, start, end = self._finder.score(found), clock.time(found.start), clock.time(found.end)
            taken = self._taken[found.keyword]
            overlaps = (min(end, last) - max(start, first) for first, last in taken)
            if score >= self._threshold and max(overlaps, default=0) <= _SHARED_EDGE * (end - start):
                hits.append(Word(self._finder.phrases[found.keyword], start, end, score))
                taken.append((start, end))
        return hits
