"""What a decoder listens to: audio, or rows of scores that were computed elsewhere."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from cortivox.engine.results import Result
from cortivox.engine.scoring.scorer import RowScorer, Scorer
from cortivox.frontend.segmenter import Piece
from cortivox.models.scores import as_rows, checked_scores

_BLOCK_SECONDS = 60
_PAUSE_SECONDS = 1.0  # ends an utterance
_LONG_SECONDS, _LONGEST_SECONDS = 15, 60  # between these ages an ever shorter pause will do, and at last none


class Converter(Protocol):
    """Turns chunks as users give them into the samples or rows of a source."""

    @property
    def seconds(self) -> float:
        """How much it has been fed."""

    def feed(self, chunk: Any) -> np.ndarray:
        """Convert the next chunk."""

    def finish(self) -> np.ndarray:
        """Return what it has held back."""


class Cutter(Protocol):
    """Cuts a signal into the pieces of its utterances."""

    @property
    def patience(self) -> int:
        """How many more samples it takes, at the least, to end an utterance."""

    def feed(self, samples: np.ndarray) -> list[Piece]:
        """Take the next samples or rows."""

    def finish(self) -> list[Piece]:
        """End the signal."""


class Source(Protocol):
    """One kind of signal. Where it is rows of scores, a row counts as a sample."""

    @property
    def sample_rate(self) -> float:
        """Samples in a second."""

    def new_converter(self, sample_rate: float | None) -> Converter:
        """Return a converter for a signal at the given rate, which defaults to the source's."""

    def new_segmenter(self, live: bool) -> Cutter:
        """Return a segmenter. A live one passes pieces on as they come, the other only whole utterances."""

    def new_scorer(self, live: bool = False) -> Scorer:
        """Return a scorer that takes the pieces."""


class ScoreSource(NamedTuple):
    """Rows of scores as a signal."""

    step_seconds: float
    is_quiet: np.ndarray  # (n_columns,) whether a row with this best column may be part of a pause

    @property
    def sample_rate(self) -> float:
        """Rows in a second."""
        return 1 / self.step_seconds

    def new_converter(self, sample_rate: float | None = None) -> Converter:
        """Return a converter that checks each chunk. Rows come at their own rate, whatever that of the audio was."""
        return _RowConverter(self)

    def new_segmenter(self, live: bool) -> Cutter:
        """Return a segmenter. Both kinds cut at the same rows, and drop none."""
        return _RowSegmenter(self, live)

    def new_scorer(self, live: bool = False) -> Scorer:
        """Return a scorer that passes the rows on."""
        return RowScorer(self.step_seconds)

    def result(self, scores: Any, of_utterances: Callable[[Iterator[Piece]], Result]) -> Result:
        """Return what a function makes of the utterances of (T, n_columns) scores, or of an iterator over chunks."""
        converter = self.new_converter()
        result = of_utterances(self._utterances(scores, converter))
        return replace(result, duration=round(converter.seconds, 6))

    def n_rows(self, seconds: float) -> int:
        """Return how many rows last so long."""
        return round(seconds / self.step_seconds)

    def _utterances(self, scores: Any, converter: Converter) -> Iterator[Piece]:
        segmenter, size = self.new_segmenter(live=False), self.n_rows(_BLOCK_SECONDS)
        for chunk in scores if isinstance(scores, Iterator) else [scores]:
            rows = as_rows(chunk, len(self.is_quiet))
            for first in range(0, len(rows), size):
                yield from segmenter.feed(converter.feed(rows[first : first + size]))
        yield from segmenter.finish()


class _RowConverter:
    def __init__(self, source: ScoreSource) -> None:
        self._source, self._n_rows = source, 0

    @property
    def seconds(self) -> float:
        return self._n_rows * self._source.step_seconds

    def feed(self, chunk: Any) -> np.ndarray:
        rows = checked_scores(chunk, len(self._source.is_quiet), first_frame=self._n_rows)
        self._n_rows += len(rows)
        return rows.copy()  # the caller may fill its buffer again while these wait

    def finish(self) -> np.ndarray:
        return self.feed([])


class _RowSegmenter:
    patience = 1

    def __init__(self, source: ScoreSource, live: bool) -> None:
        self._is_quiet, self._live = source.is_quiet, live
        self._pause, self._long, self._longest = map(source.n_rows, (_PAUSE_SECONDS, _LONG_SECONDS, _LONGEST_SECONDS))
        self._start = self._age = 0  # the first row of the open utterance, and how many it has
        self._last_sound = 0  # its age after the last row that was not quiet
        self._held: list[np.ndarray] = []

    def feed(self, samples: np.ndarray) -> list[Piece]:
        pieces: list[Piece] = []
        while len(samples):
            n_taken, ends = self._advance(samples[: self._longest - self._age])
            self._held.append(samples[:n_taken])
            samples = samples[n_taken:]
            if ends or self._live:
                pieces.append(self._release(ends))
        return pieces

    def finish(self) -> list[Piece]:
        return [self._release(True)] if self._age else []

    def _advance(self, rows: np.ndarray) -> tuple[int, bool]:
        """Take rows up to the end of the open utterance; return how many, and whether it ends."""
        ages = np.arange(self._age + 1, self._age + 1 + len(rows))
        last_sounds = np.maximum.accumulate(np.where(self._is_quiet[rows.argmax(axis=1)], self._last_sound, ages))
        patience = np.minimum((self._longest - ages) / (self._longest - self._long), 1)
        ends = (ages - last_sounds >= self._pause * patience) & ((last_sounds > 0) | (ages == self._longest))
        last = int(ends.argmax()) if ends.any() else len(rows) - 1
        self._age, self._last_sound = int(ages[last]), int(last_sounds[last])
        return last + 1, bool(ends[last])

    def _release(self, final: bool) -> Piece:
        held = self._held or [np.zeros((0, len(self._is_quiet)), np.float32)]
        rows, self._held = np.concatenate(held) if len(held) > 1 else held[0], []
        piece = Piece(self._start + self._age - len(rows), rows, final)
        if final:
            self._start, self._age, self._last_sound = self._start + self._age, 0, 0
        return piece
