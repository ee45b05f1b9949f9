"""What all live streams share: audio arrives in chunks, is cut into utterances, and is scored in batches."""

from abc import ABC, abstractmethod
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from cortivox.engine.results import Result
from cortivox.engine.scoring.scorer import Scorer
from cortivox.engine.sources import Source
from cortivox.engine.workspaces import Workspaces
from cortivox.errors import InputError
from cortivox.frontend.segmenter import Piece


class _Fed(Protocol):
    def start(self) -> None: ...

    def advance(self, scorer: Scorer) -> None: ...


AnySearch = TypeVar("AnySearch", bound=_Fed)


class LiveSignal(ABC, Generic[AnySearch]):
    """One live signal, for one thread at a time. Results do not depend on how the signal is cut into chunks."""

    _BATCH_SECONDS: float  # how much sound may wait: the scorers work much faster on blocks than on single frames

    def __init__(self, source: Source, sample_rate: float | None, searches: Workspaces[AnySearch]) -> None:
        self._converter, self._segmenter = source.new_converter(sample_rate), source.new_segmenter(live=True)
        self._rate, self._scorer = source.sample_rate, source.new_scorer(live=True)
        self._searches, self._search = searches, searches.take()
        self._start: int | None = None  # the first sample of the utterance in progress
        self._waiting: list[Piece] = []
        self._finished = False

    def feed(self, chunk: Any) -> list[Result]:
        """Take an array of samples, bytes of 16-bit PCM or rows of scores; return the results that they complete."""
        if self._finished:
            raise InputError("the stream has finished; begin another with stream()")
        return self._take(self._segmenter.feed(self._converter.feed(chunk)))

    def finish(self) -> list[Result]:
        """End the signal, and return the remaining results."""
        if self._finished:
            return []
        self._finished = True
        results = self._take(self._segmenter.feed(self._converter.finish()) + self._segmenter.finish())
        self._searches.give_back(self._search)
        return results

    @abstractmethod
    def _results(self, start: float, end: float, final: bool) -> list[Result]:
        """Return what is newly settled in an utterance that has been searched between two times."""

    def _take(self, pieces: list[Piece]) -> list[Result]:
        results = []
        for piece in pieces:
            if self._start is None:
                self._start = piece.start_sample
                self._scorer.start()
                self._search.start()
            self._waiting.append(piece)
            end = piece.start_sample + len(piece.samples)
            if piece.final or end - self._waiting[0].start_sample >= self._BATCH_SECONDS * self._rate:
                self._catch_up()
                heard = min(end / self._rate, self._converter.seconds)
                results += self._results(self._start / self._rate, heard, piece.final)
            if piece.final:
                self._start = None
        return results

    def _catch_up(self) -> None:
        """Search the sound that waits."""
        if pieces := self._waiting:
            self._waiting = []
            self._scorer.feed(np.concatenate([piece.samples for piece in pieces]), pieces[-1].final)
            self._search.advance(self._scorer)
