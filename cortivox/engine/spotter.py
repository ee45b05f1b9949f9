"""Finding phrases in recordings and in live sound."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np

from cortivox.engine.batch.corpus import Utterance
from cortivox.engine.batch.pipeline import Pipeline, Progress
from cortivox.engine.ctc.setup import CTCSetup
from cortivox.engine.ctc.spotting import CondensedKeywordSearch
from cortivox.engine.live import LiveSignal
from cortivox.engine.readings import Clock
from cortivox.engine.results import Result, Word, mean_confidence
from cortivox.engine.setup import BaseSetup, Dictionary, Model, setup_of
from cortivox.engine.sources import Source
from cortivox.engine.spotting.score import Sighting, Spotting
from cortivox.engine.spotting.search import KeywordSearch
from cortivox.engine.workspaces import Workspaces
from cortivox.errors import InputError
from cortivox.frontend.audio import Audio
from cortivox.frontend.segmenter import Piece
from cortivox.models.formats.word_list import WordList
from cortivox.models.grammar.keywords import Keywords

_Search = KeywordSearch | CondensedKeywordSearch

_SHARED_EDGE = 0.25  # of its length: how far a phrase that is said again may seem to overlap itself
_REMEMBERED_HITS = 400  # of one keyword: more than an utterance can hold
_BATCH_SECONDS = 0.16  # the quantiser scores this much at a time, and batches that keep in step add no wait to that
_OVERHANG_SECONDS = 0.015  # of a batch's last window


class KeywordSpotter(Pipeline):
    """Finds phrases in speech. Each hit is one of a result's `words`, with times and a score as its `confidence`.

    One spotter may serve many threads, and it pickles small.

    >>> [hit.word for hit in KeywordSpotter(["kitchen light", "garage"]).spot("samples/command.flac").words]
    ['kitchen light']

    Args:
        keywords: a phrase, a list of phrases, or the `pathlib.Path` of a file with one on each line.
        model: "en-us", "en-us-gaussian", a model file, a Sphinx folder, or a CTC model as for `Recognizer`.
        dictionary: pronunciations, in place of the model's.
        words: further pronunciations, as a file or a mapping.
        sensitivity: from 0 to 1. A hit needs a score of one less this, so more finds more, true and false.
        preset: "fast", "balanced" or "accurate": the width of the search, which matters for long lists.
    """

    def __init__(
        self,
        keywords: str | Iterable[str] | PathLike[str],
        model: Model = "en-us",
        *,
        dictionary: Dictionary = None,
        words: WordList | None = None,
        sensitivity: float = 0.5,
        preset: str = "balanced",
    ) -> None:
        if not isinstance(sensitivity, int | float | np.number) or not 0 <= float(sensitivity) <= 1:
            raise InputError(f"sensitivity is {sensitivity!r}, expected a number from 0 to 1")
        self._setup = setup = setup_of(model, dictionary, preset).for_commands()
        pronouncer = setup.pronouncer_with(setup.added_words(self._kept("words", words)))
        listed = Keywords([keywords] if isinstance(keywords, str) else keywords, pronouncer, setup.phones)
        self.sample_rate, self.keywords = setup.sample_rate, listed.phrases
        self._recipe.arguments["keywords"] = listed.phrases  # read once: they may be in a pipe or an iterator
        self._searches = Workspaces(partial(_new_search, listed, setup))
        self._new_hits = partial(_Hits, listed.phrases, setup.preset.spotting, 1 - sensitivity)

    def spot(self, audio: Audio, sample_rate: float | None = None, *, jobs: int | None = None) -> Result:
        """Find the keywords in a path, a binary file, or an array with its `sample_rate`, of any length.

        A CTC model also takes its (T, V) scores, or an iterator over chunks of them.
        """
        if self._setup.is_scores(audio, sample_rate):
            source = self._setup.scores
            return source.result(audio, lambda pieces: self._join([self._hits_in(source, piece) for piece in pieces]))
        return self._run(audio, sample_rate, jobs)

    def spot_many(
        self,
        inputs: Iterable[Audio | Utterance],
        executor: Executor | None = None,
        *,
        jobs: int | None = None,
        sample_rate: float | None = None,
        progress: Progress | None = None,
    ) -> Iterator[Result]:
        """Yield a result for each input in order, on `jobs` threads or any executor. A failure is in its `error`."""
        return self._run_many(inputs, executor, jobs, sample_rate, progress)

    def stream(self, sample_rate: float | None = None, *, scores: bool = False) -> "KeywordStream":
        """Begin listening to live audio at `sample_rate`, which defaults to the model's, or to rows of `scores`."""
        return KeywordStream(self._setup.live_source(scores), sample_rate, self._searches, self._new_hits())

    def _decode_piece(self, piece: Piece) -> list[Word]:
        return self._hits_in(self._setup, piece)

    def _hits_in(self, source: Source, piece: Piece) -> list[Word]:
        scorer = source.new_scorer()
        scorer.feed(piece.samples, final=True)
        with self._searches.borrowed() as search:
            search.start()
            search.advance(scorer)
            sightings = search.sightings(final=True)
        start, end = piece.start_sample, piece.start_sample + len(piece.samples)
        clock = Clock(start / source.sample_rate, end / source.sample_rate, scorer.step_seconds)
        return self._new_hits().among(sorted(sightings, key=self._setup.preset.spotting.score, reverse=True), clock)

    def _join(self, parts: list[list[Word]]) -> Result:
        hits = sorted((hit for part in parts for hit in part), key=lambda hit: (hit.start, hit.end))
        return _result_of([replace(hit, line=number) for number, hit in enumerate(hits)])


class KeywordStream(LiveSignal[_Search]):
    """Live spotting, for one thread at a time. `feed` and `finish` return a result for each hit, pause or no pause."""

    def __init__(self, source: Source, sample_rate: float | None, searches: Workspaces[_Search], hits: "_Hits") -> None:
        super().__init__(source, sample_rate, source.new_scorer(live=True), searches)
        self._hits = hits

    def _is_batch_due(self, searched: float, heard: float) -> bool:
        return (heard - _OVERHANG_SECONDS) // _BATCH_SECONDS > (searched - _OVERHANG_SECONDS) // _BATCH_SECONDS

    def _results(self, clock: Clock, final: bool) -> list[Result]:
        hits = self._hits.among(self._search.sightings(final), clock)
        return [_result_of([hit], offset=hit.start, duration=(hit.end or 0) - (hit.start or 0)) for hit in hits]


class _Hits:
    """Picks the hits among the sightings of one signal. Of two that overlap, the one offered first is kept."""

    def __init__(self, phrases: tuple[str, ...], spotting: Spotting, threshold: float) -> None:
        self._phrases, self._spotting, self._threshold = phrases, spotting, threshold
        self._taken: dict[int, deque[tuple[float, float]]] = defaultdict(partial(deque, maxlen=_REMEMBERED_HITS))
        self._count = 0

    def among(self, sightings: Iterable[Sighting], clock: Clock) -> list[Word]:
        hits = []
        for sighting in sightings:
            score, start, end = self._spotting.score(sighting), clock.time(sighting.start), clock.time(sighting.end)
            taken = self._taken[sighting.keyword]
            overlaps = (min(end, last) - max(start, first) for first, last in taken)
            if score >= self._threshold and max(overlaps, default=0) <= _SHARED_EDGE * (end - start):
                hits.append(Word(self._phrases[sighting.keyword], start, end, score, line=self._count))
                taken.append((start, end))
                self._count += 1
        return hits


def _new_search(keywords: Keywords, setup: BaseSetup) -> _Search:
    search = KeywordSearch(keywords, setup)
    return CondensedKeywordSearch(search, keywords.phrases, setup.model) if isinstance(setup, CTCSetup) else search


def _result_of(hits: list[Word], **fields: Any) -> Result:
    return Result.from_words(hits, confidence=mean_confidence(hits), **fields)
