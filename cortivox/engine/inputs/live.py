"""What all live streams share: a signal arrives in chunks, is cut into utterances, and is decoded in batches."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from cortivox.engine.inputs.sources import Clock, Source
from cortivox.engine.results import Result
from cortivox.errors import InputError
from cortivox.frontend.segmenter import Piece


class LiveSignal(ABC):
    """One live signal. Results do not depend on how it is cut into chunks, and calls from several threads take turns.

    `decode` takes each batch of an utterance, and whether that is the last.
    """

    def __init__(self, source: Source, sample_rate: float | None, decode: Callable[[np.ndarray, bool], None]) -> None:
        self._converter, self._segmenter = source.new_converter(sample_rate), source.new_segmenter(live=True)
        self._rate, self._step_seconds, self._decode = source.rate, source.step_seconds, decode
        self._start: int | None = None  # the place in the signal of the utterance in progress
        self._searched = self._end = 0  # the places after the latest part that has been searched, and that has come
        self._waiting: list[np.ndarray] = []
        self._finished = False
        self._turn = threading.RLock()

    def feed(self, chunk: Any) -> list[Result]:
        """Take an array of samples, bytes of 16-bit PCM or rows of scores; return the results that they complete."""
        with self._turn:
            if self._finished:
                raise InputError("the stream has finished; begin another with stream()")
            return self._hear(self._converter.feed(chunk))

    def finish(self) -> list[Result]:
        """End the signal, and return the remaining results."""
        with self._turn:
            if self._finished:
                return []
            self._finished = True
            return self._hear(self._converter.finish()) + self._take(self._segmenter.finish())

    @abstractmethod
    def _results(self, clock: Clock, final: bool) -> list[Result]:
        """Return what is newly settled in the utterance, which has been searched to the end of the clock."""

    @abstractmethod
    def _is_batch_due(self, searched: float, heard: float) -> bool:
        """Say whether to search now, given how many seconds of the utterance have been searched and heard.

        The scorers work much faster on blocks than on single frames.
        """

    def _hear(self, signal: np.ndarray) -> list[Result]:
        return self._take(self._segmenter.feed(signal))

    def _take(self, pieces: list[Piece]) -> list[Result]:
        results = []
        for first, signal, final in pieces:
            if self._start is None:
                if not len(signal):
                    continue
                self._start = self._searched = first
            self._waiting.append(signal)
            self._end = first + len(signal)
            searched, heard = (self._searched - self._start) / self._rate, (self._end - self._start) / self._rate
            if final or self._is_batch_due(searched, heard):
                self._catch_up(final)
                end = min(self._end / self._rate, self._converter.seconds)  # resampling may round the length up
                results += self._results(Clock(self._start / self._rate, end, self._step_seconds), final)
            if final:
                self._start = None
        return results

    def _catch_up(self, final: bool = False) -> None:
        """Search the signal that waits."""
        if self._waiting:
            signal, self._waiting, self._searched = np.concatenate(self._waiting), [], self._end
            self._decode(signal, final)
