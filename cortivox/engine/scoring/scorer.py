"""The seam between sound and search: anything that turns an utterance into rows of senone scores."""

from typing import Protocol

import numpy as np

from cortivox.kernels.simd.vectors import padded

_HOPELESS = -1e4


class Scorer(Protocol):
    """The changing state of one source of scores, for one utterance after another.

    Scores are natural logs, larger is better, and a constant added to a whole row changes nothing. Row `i` of an
    utterance stands for the time from `i * step_seconds` to `(i + 1) * step_seconds`. Scores never depend on how the
    samples were split among calls to `feed` or the rows among calls to `fill`.
    """

    @property
    def step_seconds(self) -> float:
        """The time between rows."""

    @property
    def ready(self) -> int:
        """How many rows `fill` can give now."""

    def start(self) -> None:
        """Begin an utterance, dropping the rows left of the last one."""

    def feed(self, signal: np.ndarray, /, final: bool) -> None:
        """Take the next part of the signal, such as mono float32 samples in -1..1. `final` ends the utterance."""

    def fill(self, rows: np.ndarray, weight: float, add: bool) -> None:
        """Write `weight` times the next rows of scores into `rows`, or add them to what it holds.

        `rows` is float32, C-contiguous and has at least `padded(n_senones)` columns; the spare ones may be overwritten.
        """


def ready_rows(scorer: Scorer, n_senones: int) -> np.ndarray:
    """Take all the rows that a scorer has ready: (n_steps, n_senones), float32."""
    rows = np.empty((scorer.ready, padded(n_senones)), np.float32)
    scorer.fill(rows, 1.0, False)
    return rows[:, :n_senones]


class RowScorer:
    """A scorer whose input is already scores: `feed` takes (n_steps, n_senones) rows."""

    def __init__(self, step_seconds: float) -> None:
        self.step_seconds = step_seconds
        self.start()

    def start(self) -> None:
        """Begin an utterance."""
        self._waiting = np.zeros((0, 0), np.float32)

    @property
    def ready(self) -> int:
        """How many rows `fill` can give now."""
        return len(self._waiting)

    def feed(self, rows: np.ndarray, final: bool) -> None:
        """Take the next rows."""
        self._waiting = np.concatenate([self._waiting, rows]) if self.ready else rows

    def fill(self, rows: np.ndarray, weight: float, add: bool) -> None:
        """Write or add `weight` times the next rows, with impossible scores made merely hopeless."""
        given, self._waiting = self._waiting[: len(rows)], self._waiting[len(rows) :]
        own, scores = rows[:, : given.shape[1]], np.maximum(weight * given, _HOPELESS)
        own[:] = own + scores if add else scores


class ScoreSum:
    """Several scorers with the same steps and senones, as weighted streams of one."""

    def __init__(self, *streams: tuple[Scorer, float]) -> None:
        self._streams = streams
        self.step_seconds = streams[0][0].step_seconds

    def start(self) -> None:
        """Begin an utterance."""
        for scorer, _ in self._streams:
            scorer.start()

    @property
    def ready(self) -> int:
        """How many rows every stream can give now."""
        return min(scorer.ready for scorer, _ in self._streams)

    def feed(self, samples: np.ndarray, final: bool) -> None:
        """Give the next samples to every stream."""
        for scorer, _ in self._streams:
            scorer.feed(samples, final)

    def fill(self, rows: np.ndarray, weight: float, add: bool) -> None:
        """Write or add `weight` times the weighted sum of the streams' next rows."""
        for place, (scorer, share) in enumerate(self._streams):
            scorer.fill(rows, weight * share, add or place > 0)
