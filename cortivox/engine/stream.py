"""Live recognition: audio in chunks, utterances as they end."""

import math

import numpy as np

from cortivox.engine.inputs.live import LiveSignal
from cortivox.engine.inputs.sources import Clock, Source
from cortivox.engine.recognition.decoder import Decoder
from cortivox.engine.results import Result
from cortivox.engine.results.finishing import Draft, finished
from cortivox.engine.scoring.endpointer import PAUSE_SECONDS
from cortivox.frontend.samples import NO_SAMPLES
from cortivox.frontend.segmenter import STEP_SECONDS, Piece, Segmenter

_BATCH_SECONDS = 0.6  # delays nothing: the end of an utterance, a check for it and `partial` all catch up


class Stream(LiveSignal):
    """Live recognition. `feed` and `finish` return a result for each finished utterance.

    The segmenter ends an utterance when the sound stops, and the endpointer, if the model has one, when only the speech
    does. The sound that goes on then begins the next utterance.

    A chunk is an integer or float array, mono or with several channels, or bytes of mono 16-bit little-endian PCM.
    Times count from the start of the stream, and a result's `offset` and `duration` give the stretch that it covers.
    An utterance without words gives no result.

    Any thread may call it, such as one that shows `partial`.

    >>> from cortivox import Recognizer, read_samples
    >>> stream, samples = Recognizer().stream(), read_samples("samples/command.flac", 16000)
    >>> early = [result for chunk in np.array_split(samples, 20) for result in stream.feed(chunk)]
    >>> [result.text for result in early + stream.finish()]
    ['turn on the kitchen light']
    """

    def __init__(
        self, decoder: Decoder, source: Source, sample_rate: float | None, alternatives: int, rejected: bool = False
    ) -> None:
        self._online, self._alternatives = decoder.online(source, max(alternatives, 1)), alternatives
        self._gives_rejected = rejected
        super().__init__(source, sample_rate, self._online.feed)
        if self._online.is_patient and isinstance(self._segmenter, Segmenter):
            self._segmenter.wait_longer()
        self._held: list[np.ndarray] = []  # chunks that can end no utterance wait, since small ones are costly
        self._patience = 0  # how many more samples may end one
        self._n_released = self._next_check = 0  # samples

    @property
    def partial(self) -> str:
        """The best guess at the words of the utterance in progress."""
        with self._turn:
            self._release()
            self._catch_up()
            return "" if self._start is None else self._online.partial()

    def _is_batch_due(self, searched: float, heard: float) -> bool:
        return heard - searched >= _BATCH_SECONDS

    def _results(self, clock: Clock, final: bool) -> list[Result]:
        if not final:
            return []
        results = (
            finished(Draft([hypotheses], self._alternatives), offset=part.start, duration=part.end - part.start)
            for part, hypotheses in self._online.finish_parts(clock)
        )
        return [result for result in results if result.words or (result.rejected and self._gives_rejected)]

    def _hear(self, samples: np.ndarray) -> list[Result]:
        self._held.append(samples)
        self._patience -= len(samples)
        return self._release() if self._patience <= 0 or self._finished else []

    def _release(self) -> list[Result]:
        """Pass on the held samples. Stop at the very sample of each check, so that none depends on the chunks."""
        if not self._held:
            return []
        samples, self._held, results = np.concatenate(self._held), [], []
        while self._online.has_endpointer and len(samples) >= (n_before := self._next_check - self._n_released):
            results += super()._hear(samples[:n_before])
            samples, self._n_released = samples[n_before:], self._next_check
            results += self._check()
        if len(samples):
            results += super()._hear(samples)
        self._n_released += len(samples)
        self._patience = self._segmenter.patience
        if self._online.has_endpointer:
            self._patience = min(self._patience, self._next_check - self._n_released)
        return results

    def _check(self) -> list[Result]:
        """End the utterance in progress if its speech is over, and plan the next check."""
        self._check_in(PAUSE_SECONDS)
        if self._start is None:
            return []
        self._catch_up()
        if wait := self._online.seconds_to_endpoint((self._n_released - self._start) / self._rate):
            self._check_in(wait)
            return []
        return self._take([Piece(self._end, NO_SAMPLES, final=True)])

    def _check_in(self, seconds: float) -> None:
        """Plan the next check for the end of a step, when the segmenter has judged all that it was given."""
        self._next_check = self._n_released + math.ceil(seconds / STEP_SECONDS) * round(STEP_SECONDS * self._rate)
