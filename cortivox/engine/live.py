"""What all live streams share: audio arrives in chunks, is cut into utterances, and is scored in batches."""

from abc import ABC, abstractmethod
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from cortivox.engine.readings import Clock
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

    def __init__(
        self, source: Source, sample_rate: float | None, scorer: Scorer, searches: Workspaces[AnySearch]
    ) -> None:
        self._converter, self._segmenter = source.new_converter(sample_rate), source.new_segmenter(live=True)
        self._rate, self._scorer = source.sample_rate, scorer
        self._searches, self._search = searches, searches.take()
        self._start: int | None = None  # the first sample of the utterance in progress
        self._searched = self._end = 0  # the sample after the latest that has been searched, and that has come
        self._waiting: list[np.ndarray] = []
        self._finished = False

    def feed(self, chunk: Any) -> list[Result]:
        """Take an array of samples, bytes of 16-bit PCM or rows of scores; return the results that they complete."""
        if self._finished:
            raise InputError("the stream has finished; begin another with stream()")
        return self._hear(self._converter.feed(chunk))

    def finish(self) -> list[Result]:
        """End the signal, and return the remaining results."""
        if self._finished:
            return []
        self._finished = True
        results = self._hear(self._converter.finish()) + self._take(self._segmenter.finish())
        self._searches.give_back(self._search)
        return results

    @abstractmethod
    def _results(self, clock: Clock, final: bool) -> list[Result]:
        """Return what is newly settled in the utterance, which has been searched to the end of the clock."""

    @abstractmethod
    def _is_batch_due(self, searched: float, heard: float) -> bool:
        """Say whether to search now, given how many seconds of the utterance have been searched and heard.

        The scorers work much faster on blocks than on single frames.
        """

    def _hear(self, samples: np.ndarray) -> list[Result]:
        return self._take(self._segmenter.feed(samples))

    def _take(self, pieces: list[Piece]) -> list[Result]:
        results = []
        for piece in pieces:
            if self._start is None:
                if not len(piece.samples):
                    continue
                self._start = self._searched = piece.start_sample
                self._scorer.start()
                self._search.start()
            self._waiting.append(piece.samples)
            self._end = piece.start_sample + len(piece.samples)
            searched, heard = (self._searched - self._start) / self._rate, (self._end - self._start) / self._rate
            if piece.final or self._is_batch_due(searched, heard):
                self._catch_up(piece.final)
                results += self._results(self._clock(self._start), piece.final)
            if piece.final:
                self._start = None
        return results

    def _catch_up(self, final: bool = False) -> None:
        """Search the sound that waits."""
        if self._waiting:
            samples, self._waiting, self._searched = np.concatenate(self._waiting), [], self._end
            self._scorer.feed(samples, final)
            self._search.advance(self._scorer)

    def _clock(self, start: int) -> Clock:
        end = min(self._end / self._rate, self._converter.seconds)  # resampling may round the length up
        return Clock(start / self._rate, end, self._scorer.step_seconds)
