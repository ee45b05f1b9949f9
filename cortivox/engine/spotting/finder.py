"""From the detections of a keyword search to hits, for files and streams alike."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Protocol

import numpy as np

from cortivox.engine.batch.parallel import Map
from cortivox.engine.batch.workspaces import Workspaces
from cortivox.engine.inputs.sources import Clock, Cut, Source, Sources
from cortivox.engine.results import Word
from cortivox.engine.scoring.speech import speech_in
from cortivox.engine.search.scored import ScoredSearch, Searching
from cortivox.engine.spotting.detection import Detection
from cortivox.engine.spotting.lead_in import LeadIn
from cortivox.engine.tuning.calibration import probability
from cortivox.engine.tuning.preset import Spotting
from cortivox.frontend.segmenter import Piece
from cortivox.models.grammar.keywords import Keywords

_SHARED_EDGE = 0.25  # of its length: how far a phrase that is said again may seem to overlap itself
_PHONE_SECONDS, _SETTLING_SECONDS, _LONGEST_SECONDS = (
    0.12,
    0.5,
    8.0,
)  # what it takes to hear a keyword that is said slowly
_SEAM_SECONDS = 0.1  # a phrase that ended so near a cut was not heard with what follows it
_REMEMBERED_HITS = 400  # of one keyword: more than an utterance can hold


class DetectionSearch(Searching, Protocol):
    """One thread's search for keywords."""

    def detections(self, final: bool) -> list[Detection]:
        """Return those that are settled and were not returned before, in order of their ends."""


class KeywordFinder:
    """A model and some phrases, ready for searching. Threads may share it."""

    def __init__(
        self, sources: Sources, keywords: Keywords, new_search: Callable[[], DetectionSearch], spotting: Spotting
    ) -> None:
        self.sources, self.phrases, self.searches = sources, keywords.phrases, Workspaces(new_search)
        self._spotting = spotting
        self._longest_seconds = min(_SETTLING_SECONDS + _PHONE_SECONDS * keywords.most_phones, _LONGEST_SECONDS)

    def score(self, found: Detection) -> float:
        """Return how surely a detection is its keyword, from 0 to 1: no more surely than that it is speech."""
        return min(self._spotting.score(found), probability(found.speech - self._spotting.least_speech))

    def new_lead_in(self, source: Source) -> LeadIn:
        """Return what repeats enough of an utterance to hold any of the keywords."""
        return LeadIn(source.rate, self._longest_seconds)

    def hits_in(self, source: Source, threshold: float, cuts: Iterable[Cut], each: Map) -> list[Word]:
        """Return the hits of a recording in order of time. Of two that overlap in an utterance, the better is kept."""
        lead_in, hits = self.new_lead_in(source), Hits(self, threshold)

        def extended() -> Iterator[tuple[Cut, float]]:
            for cut in cuts:
                first, signal, _ = lead_in.extended(Piece(round(cut.start * source.rate), cut.signal, True))
                yield Cut(first / source.rate, cut.end, signal), lead_in.seam / source.rate

        found = each(lambda part: (self._detections(source, part[0].signal), *part), extended())
        words = [
            hit
            for detections, cut, seam in found
            for hit in hits.among(detections, Clock(cut.start, cut.end, source.step_seconds), seam)
        ]
        return sorted(words, key=lambda hit: (hit.start, hit.end))

    def _detections(self, source: Source, signal: np.ndarray) -> list[Detection]:
        with source.scorers.borrowed() as scorer:
            scored = ScoredSearch(scorer, self.searches)
            scored.feed(signal, final=True)
            return sorted(new_detections(scored, final=True), key=self.score, reverse=True)


def new_detections(scored: ScoredSearch[DetectionSearch], final: bool) -> list[Detection]:
    """Return those that have been settled since the last call. `final` ends the utterance."""
    found = scored.search.detections(final)
    if final:
        scored.end()
    return [one._replace(speech=speech_in(scored.scorer, [(one.start, one.end)])) for one in found]


class Hits:
    """Picks the hits among the detections of one signal. Of two that overlap, the one offered first is kept."""

    def __init__(self, finder: KeywordFinder, threshold: float) -> None:
        self._finder, self._threshold = finder, threshold
        self._taken: dict[int, deque[tuple[float, float]]] = defaultdict(partial(deque, maxlen=_REMEMBERED_HITS))

    def among(self, detections: Iterable[Detection], clock: Clock, seam: float) -> list[Word]:
        """Return the new hits, in the order of their detections. Up to the time `seam`, all was searched before."""
        hits = []
        for found in detections:
            score, start, end = self._finder.score(found), clock.time(found.start), clock.time(found.end)
            if score < self._threshold or end < seam - _SEAM_SECONDS:
                continue
            taken = self._taken[found.keyword]
            overlaps = (min(end, last) - max(start, first) for first, last in taken)
            if max(overlaps, default=0) <= _SHARED_EDGE * (end - start):
                hits.append(Word(self._finder.phrases[found.keyword], start, end, score))
                taken.append((start, end))
        return hits
