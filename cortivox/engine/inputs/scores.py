"""Rows of scores that were computed elsewhere, as a signal."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cortivox.engine.batch.corpus import Utterance
from cortivox.engine.inputs.sources import Converter, Cutter, Reader, Source
from cortivox.engine.scoring.scorer import RowScorer, Scorer
from cortivox.frontend.segmenter import Piece
from cortivox.models.scores import as_rows, checked_scores

_BLOCK_SECONDS = 60
_PAUSE_SECONDS = 1.0  # ends an utterance
_LONG_SECONDS, _LONGEST_SECONDS = 15, 60  # between these ages an ever shorter pause will do, and at last none


class ScoreSource(Source):
    """Rows at their own rate. `is_quiet` (n_columns,) says whether a row with that best column may be in a pause."""

    def __init__(self, step_seconds: float, is_quiet: np.ndarray) -> None:
        self.step_seconds, self.rate, self.is_quiet = step_seconds, 1 / step_seconds, is_quiet

    def open(self, utterance: Utterance, given: Any, sample_rate: float | None) -> Reader:
        return _RowReader(self, given)

    def new_converter(self, sample_rate: float | None) -> Converter:
        return _RowReader(self)

    def new_segmenter(self, live: bool) -> Cutter:
        return _RowSegmenter(self, live)

    def new_scorer(self, live: bool = False) -> Scorer:
        return RowScorer(self.step_seconds)

    def n_rows(self, seconds: float) -> int:
        """Return how many rows last so long."""
        return round(seconds / self.step_seconds)


class _RowReader:
    """Checks the chunks of a stream, or reads (T, n_columns) scores or an iterator over chunks of them."""

    n_channels, expected_duration, warnings = 1, None, ()

    def __init__(self, source: ScoreSource, scores: Any = None) -> None:
        self._source, self._scores, self._n_rows = source, scores, 0

    @property
    def seconds(self) -> float:
        return self._n_rows * self._source.step_seconds

    @property
    def duration(self) -> float:
        return round(self.seconds, 6)

    def __iter__(self) -> Iterator[np.ndarray]:
        size = self._source.n_rows(_BLOCK_SECONDS)
        for chunk in self._scores if isinstance(self._scores, Iterator) else [self._scores]:
            rows = as_rows(chunk, len(self._source.is_quiet))
            yield from (self.feed(rows[first : first + size]) for first in range(0, len(rows), size))

    def feed(self, chunk: Any) -> np.ndarray:
        rows = checked_scores(chunk, len(self._source.is_quiet), first_frame=self._n_rows)
        self._n_rows += len(rows)
        return rows.copy()  # the caller may fill its buffer again while these wait

    def finish(self) -> np.ndarray:
        return self.feed([])


class _RowSegmenter:
    """Live or not, it cuts at the same rows and drops none."""

    patience = 1

    def __init__(self, source: ScoreSource, live: bool) -> None:
        self._is_quiet, self._live = source.is_quiet, live
        self._pause, self._long, self._longest = map(source.n_rows, (_PAUSE_SECONDS, _LONG_SECONDS, _LONGEST_SECONDS))
        self._start = self._age = 0  # the first row of the open utterance, and how many it has
        self._last_sound = 0  # its age after the last row that was not quiet
        self._held: list[np.ndarray] = []

    def feed(self, rows: np.ndarray) -> list[Piece]:
        pieces: list[Piece] = []
        while len(rows):
            n_taken, ends = self._advance(rows[: self._longest - self._age])
            self._held.append(rows[:n_taken])
            rows = rows[n_taken:]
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
