"""The seam between sound and search: anything that turns an utterance into rows of senone scores."""

from typing import Protocol

import numpy as np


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

    def feed(self, samples: np.ndarray, final: bool) -> None:
        """Take the next mono float32 samples, at the model's rate and in -1..1. `final` ends the utterance."""

    def fill(self, rows: np.ndarray, weight: float, add: bool) -> None:
        """Write `weight` times the next rows of scores into `rows`, or add them to what it holds.

        `rows` is float32, C-contiguous and has at least `padded(n_senones)` columns; the spare ones may be overwritten.
        """
