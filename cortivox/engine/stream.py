"""Live recognition: audio in chunks, utterances as they end."""

import math

import numpy as np

from cortivox.engine.decoder import Decoder
from cortivox.engine.endpointer import PAUSE_SECONDS, Endpointer
from cortivox.engine.live import LiveSignal
from cortivox.engine.readings import Clock, result_of
from cortivox.engine.results import Result
from cortivox.engine.search.paths import Search
from cortivox.engine.sources import Source
from cortivox.frontend.samples import NO_SAMPLES
from cortivox.frontend.segmenter import STEP_SECONDS, Piece

_BATCH_SECONDS = 0.6  # delays nothing: the end of an utterance, a check for it and `partial` all catch up


class Stream(LiveSignal[Search]):
    """Live recognition, for one thread at a time. `feed` and `finish` return a result for each finished utterance.

    The segmenter ends an utterance when the sound stops, and the endpointer, if the model has one, when only the speech
    does. The sound that goes on then begins the next utterance.
    """

    def __init__(self, decoder: Decoder, source: Source, sample_rate: float | None, alternatives: int) -> None:
        self._endpointer = decoder.setup.new_endpointer(live=True) if source is decoder.setup else None
        super().__init__(source, sample_rate, self._endpointer or source.new_scorer(live=True), decoder.searches)
        self._decoder, self._alternatives = decoder, alternatives
        self._held: list[np.ndarray] = []  # chunks that can end no utterance wait, since small ones are costly
        self._patience = 0  # how many more samples may end one
        self._n_released = self._next_check = 0  # samples

    @property
    def partial(self) -> str:
        """The best guess at the words of the utterance in progress."""
        self._release()
        self._catch_up()
        return "" if self._start is None else " ".join(span.word for span in self._search.partial() if span.word)

    def _is_batch_due(self, searched: float, heard: float) -> bool:
        return heard - searched >= _BATCH_SECONDS

    def _results(self, clock: Clock, final: bool) -> list[Result]:
        if not final:
            return []
        readings = self._decoder.readings(self._search.finish(max(self._alternatives, 1)), *clock)
        result = result_of([readings], self._alternatives, offset=clock.start, duration=clock.end - clock.start)
        return [result] if result.words else []

    def _hear(self, samples: np.ndarray) -> list[Result]:
        self._held.append(samples)
        self._patience -= len(samples)
        return self._release() if self._patience <= 0 or self._finished else []

    def _release(self) -> list[Result]:
        """Pass on the held samples. Stop at the very sample of each check, so that none depends on the chunks."""
        if not self._held:
            return []
        samples, self._held, results = np.concatenate(self._held), [], []
        while self._endpointer and len(samples) >= (n_before := self._next_check - self._n_released):
            results += super()._hear(samples[:n_before])
            samples, self._n_released = samples[n_before:], self._next_check
            results += self._check(self._endpointer)
        if len(samples):
            results += super()._hear(samples)
        self._n_released += len(samples)
        self._patience = self._segmenter.patience
        if self._endpointer:
            self._patience = min(self._patience, self._next_check - self._n_released)
        return results

    def _check(self, endpointer: Endpointer) -> list[Result]:
        """End the utterance in progress if its speech is over, and plan the next check."""
        self._check_in(PAUSE_SECONDS)
        if self._start is None:
            return []
        self._catch_up()
        now = (self._n_released - self._start) / self._rate
        if (wait := endpointer.earliest_end(now) - now) > 0:
            self._check_in(wait)
        elif self._decoder.vocabulary.is_closed and not self._is_whole_command(endpointer.samples, self._start):
            endpointer.wait_for_more(now)
        else:
            return self._take([Piece(self._end, NO_SAMPLES, final=True)])
        return []

    def _check_in(self, seconds: float) -> None:
        """Plan the next check for the end of a step, when the segmenter has judged all that it was given."""
        self._next_check = self._n_released + math.ceil(seconds / STEP_SECONDS) * round(STEP_SECONDS * self._rate)

    def _is_whole_command(self, samples: np.ndarray, start: int) -> bool:
        """Decode the utterance afresh, since the stream's own search could not go on once it had finished."""
        with self._decoder.scorers.borrowed() as scorer:
            paths = self._decoder.paths(scorer, samples)
        return bool(self._decoder.readings(paths, *self._clock(start))[0].words)
