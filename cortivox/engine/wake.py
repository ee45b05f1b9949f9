"""A wake word, then a command: two streams that share one signal."""

import math
import threading
from collections import deque
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from cortivox.engine.recognizer import Recognizer
from cortivox.engine.results import Result, Word
from cortivox.engine.spotter import KeywordSpotter
from cortivox.engine.stream import Stream
from cortivox.errors import InputError
from cortivox.frontend.samples import NO_SAMPLES, SampleConverter

_BLOCK_SECONDS = 0.05  # every decision falls at the end of a block, so that none depends on the chunks
_KEPT_SECONDS = 40.0  # longer than any utterance and the wait for its result
_LAG_SECONDS = 1.0  # from the start of a command to its first partial result
_FADING_SECONDS = 0.2  # what ends this soon after a wake word is only the rest of it


class WakeStream:
    """Sleeps until it hears a wake word, recognises the next utterance, and sleeps again.

    The command is heard from the very end of the wake word, so it may follow without a pause. Each waking gives one
    result, with the hit as its `wake_word`. Its text is empty if nothing was said, or if a grammar `rejected` it.

    >>> from cortivox import read_samples
    >>> stream = WakeStream(KeywordSpotter("turn on"), Recognizer(phrases=["the kitchen light", "the radio"]))
    >>> [result] = stream.feed(read_samples("samples/command.flac", 16000)) + stream.finish()
    >>> result.wake_word.word, result.text
    ('turn on', 'the kitchen light')

    Args:
        spotter: finds the wake words.
        recognizer: hears the command, with or without a grammar. It may be replaced between commands.
        sample_rate: of the audio in hertz; by default the recogniser's.
        timeout: the seconds after a wake word within which the command must begin.
    """

    def __init__(
        self, spotter: KeywordSpotter, recognizer: Recognizer, sample_rate: float | None = None, *, timeout: float = 5.0
    ) -> None:
        if not isinstance(spotter, KeywordSpotter) or not isinstance(recognizer, Recognizer):
            found = f"{type(spotter).__name__} and {type(recognizer).__name__}"
            raise InputError(f"a WakeStream needs a KeywordSpotter and a Recognizer, not {found}")
        if not isinstance(timeout, float | Real) or not timeout > 0:
            raise InputError(f"timeout is {timeout!r}, expected seconds above 0")
        self.recognizer, self._timeout, self._rate = recognizer, timeout, recognizer.sample_rate
        self._converter = SampleConverter(self._rate if sample_rate is None else sample_rate, self._rate)
        self._keywords, self._block = spotter.stream(self._rate, runs_on=True), round(_BLOCK_SECONDS * self._rate)
        self._rest = NO_SAMPLES  # less than a block
        self._blocks: deque[np.ndarray] = deque(maxlen=round(_KEPT_SECONDS / _BLOCK_SECONDS))
        self._n_heard = self._n_passed = 0  # samples; the latter to the command's stream
        self._hits: deque[Word] = deque()  # the first is the one that woke it
        self._command: Stream | None = None
        self._answered = -math.inf  # the time up to which all that was said has had its result
        self._finished = False
        self._turn = threading.RLock()

    @property
    def wake_word(self) -> Word | None:
        """The hit that woke the stream, or None while it sleeps."""
        with self._turn:
            return self._hits[0] if self._command else None

    @property
    def partial(self) -> str:
        """The best guess at the command in progress."""
        with self._turn:
            return self._command.partial if self._command else ""

    def feed(self, chunk: Any) -> list[Result]:
        """Take an array of samples or bytes of 16-bit PCM, and return the results that they complete."""
        with self._turn:
            if self._finished:
                raise InputError("the stream has finished; begin another WakeStream")
            return self._hear_blocks(self._converter.feed(chunk))

    def finish(self) -> list[Result]:
        """End the signal, and return the remaining results."""
        with self._turn:
            if self._finished:
                return []
            results = self._hear_blocks(self._converter.finish())
            self._finished = True
            return results + self._hear(self._rest)

    def _hear_blocks(self, samples: np.ndarray) -> list[Result]:
        samples = np.concatenate([self._rest, samples])
        *blocks, self._rest = np.split(samples, range(self._block, len(samples) + 1, self._block))
        return [result for block in blocks for result in self._hear(block)]

    def _hear(self, block: np.ndarray) -> list[Result]:
        self._blocks.append(block.copy())
        self._n_heard += len(block)
        found = self._keywords.feed(block) + (self._keywords.finish() if self._finished else [])
        self._hits.extend(result.words[0] for result in found)
        results = []
        while self._hits:
            if not self._command and (self._hits[0].start + self._hits[0].end) / 2 < self._answered:
                self._hits.popleft()  # part of a command, or of another wake word
            elif (result := self._answer(self._hits[0])) is None:
                break
            else:
                self._answered = (result.words[-1] if result.words else self._hits[0]).end
                self._hits.popleft()
                results.append(result)
        return results

    def _answer(self, hit: Word) -> Result | None:
        """Pass on all that has been heard since a wake word, and return its result if there is one by now."""
        if not self._command:
            self._command, self._n_passed = (
                self.recognizer.stream(self._rate, rejected=True),
                round(hit.end * self._rate),
            )
        heard = self._command.feed(self._latest(self._n_heard - self._n_passed))
        self._n_passed, waited = self._n_heard, self._n_heard / self._rate - hit.end
        is_over = self._finished or (waited >= self._timeout + _LAG_SECONDS and not heard and not self._command.partial)
        if is_over:
            heard += self._command.finish()
        answer = next(filter(_is_answer, heard), Result(duration=max(waited, 0)) if is_over else None)
        if answer is None:
            return None
        self._command.finish()
        self._command = None
        words = tuple(word.shifted(hit.end) for word in answer.words)
        return replace(answer, words=words, offset=answer.offset + hit.end, wake_word=hit)

    def _latest(self, n_samples: int) -> np.ndarray:
        n_blocks = min(n_samples // self._block + 2, len(self._blocks))
        samples = np.concatenate([self._blocks[-number] for number in range(n_blocks, 0, -1)])
        return samples[max(len(samples) - n_samples, 0) :]


def _is_answer(result: Result) -> bool:
    if result.words:
        return result.words[-1].end > _FADING_SECONDS
    return result.rejected is not None and result.rejected.reason != "no speech"
