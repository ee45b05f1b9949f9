"""Live recognition: audio in chunks, utterances as they end."""

from typing import Any

import numpy as np

from cortivox.engine.decoder import Decoder
from cortivox.engine.readings import result_of
from cortivox.engine.results import Result
from cortivox.engine.sources import Source
from cortivox.errors import InputError
from cortivox.frontend.segmenter import Piece

_BATCH_SECONDS = 0.15  # the scorers work much faster on blocks than on single frames


class Stream:
    """One live signal, for one thread at a time. Results do not depend on how the signal is cut into chunks."""

    def __init__(self, decoder: Decoder, source: Source, sample_rate: float | None, alternatives: int) -> None:
        self._decoder, self._alternatives, self._rate = decoder, alternatives, source.sample_rate
        self._converter, self._segmenter = source.new_converter(sample_rate), source.new_segmenter(live=True)
        self._scorer, self._search = source.new_scorer(live=True), decoder.searches.take()
        self._start: int | None = None  # the first sample of the utterance in progress
        self._scored = 0  # the sample up to which it has been scored
        self._waiting: list[np.ndarray] = []
        self._finished = False

    def feed(self, chunk: Any) -> list[Result]:
        """Take an array of samples, bytes of 16-bit PCM or rows of scores, and return the utterances that they complete."""
        if self._finished:
            raise InputError("the stream has finished; begin another with Recognizer.stream")
        return self._take(self._segmenter.feed(self._converter.feed(chunk)))

    @property
    def partial(self) -> str:
        """The best guess at the words of the utterance in progress."""
        return "" if self._start is None else " ".join(span.word for span in self._search.partial() if span.word)

    def finish(self) -> list[Result]:
        """End the signal, and return the remaining utterances."""
        if self._finished:
            return []
        self._finished = True
        results = self._take(self._segmenter.feed(self._converter.finish()) + self._segmenter.finish())
        self._decoder.searches.give_back(self._search)
        return results

    def _take(self, pieces: list[Piece]) -> list[Result]:
        results = []
        for piece in pieces:
            if self._start is None:
                self._start = self._scored = piece.start_sample
                self._scorer.start()
                self._search.start()
            self._waiting.append(piece.samples)
            end = piece.start_sample + len(piece.samples)
            if piece.final or end - self._scored >= _BATCH_SECONDS * self._rate:
                self._scorer.feed(np.concatenate(self._waiting), piece.final)
                self._search.advance(self._scorer)
                self._waiting, self._scored = [], end
            if piece.final:
                results.append(self._result(self._start / self._rate, min(end / self._rate, self._converter.seconds)))
                self._start = None
        return [result for result in results if result.words]

    def _result(self, start: float, end: float) -> Result:
        readings = self._decoder.readings(self._search.finish(max(self._alternatives, 1)), start, end)
        return result_of([readings], self._alternatives, offset=start, duration=end - start)
