"""What lies between a CTC network's scores and a search: fewer and narrower rows, and the way back to frames."""

from typing import Generic, TypeVar

import numpy as np

from cortivox.engine.scorer import RowScorer, Scorer, ready_rows
from cortivox.engine.search import BeamSearch
from cortivox.kernels.ctc import CARRIED, FLOOR, NO_PHONE, condense
from cortivox.models.ctc import BLANK_PHONE, CTCModel
from cortivox.models.ctc_units import DELIMITER

Inner = TypeVar("Inner", bound=BeamSearch)


class Condenser(Generic[Inner]):
    """Feeds one thread's search. A frame is left out if it only repeats a token that leads by `sure_margin`."""

    def __init__(self, search: Inner, model: CTCModel, sure_margin: float) -> None:
        self._search, self._model, self._margin = search, model, np.float32(sure_margin)
        names = model.phones.names
        self._delimiter = names.index(DELIMITER) if model.units.closer else NO_PHONE
        self._quiet = (BLANK_PHONE, self._delimiter)
        self._rows = RowScorer(model.frame_seconds)
        self._last_row = np.where(np.isin(np.arange(len(names)), self._quiet), np.float32(0), FLOOR)[None]
        self.start()

    def start(self) -> None:
        """Begin an utterance."""
        self._search.start()
        self._carried = np.array([(0, NO_PHONE, True)], CARRIED)
        self._frames: list[int] = []  # of each row that was kept
        self._winners: list[int] = []  # its best phone

    def advance(self, scorer: Scorer) -> None:
        """Take every row of token scores that the scorer has ready."""
        model = self._model
        scores = np.ascontiguousarray(ready_rows(scorer, len(model.vocabulary)))
        rows, kept = np.empty((len(scores), len(model.phones.names)), np.float32), np.empty((2, len(scores)), np.int64)
        n_kept = condense(scores, model.phone_of_token, self._delimiter, self._margin, self._carried, rows, kept)
        self._feed(rows[:n_kept], *kept[:, :n_kept].tolist())

    def _close(self) -> None:
        """Networks write no delimiter after the last word, so an utterance ends with a row that may be one."""
        self._feed(self._last_row, self._carried["frame"].tolist() * 2, [BLANK_PHONE])

    def _feed(self, rows: np.ndarray, frames: list[int], winners: list[int]) -> None:
        self._frames += frames
        self._winners += winners
        self._rows.feed(rows, final=False)
        self._search.advance(self._rows)

    def _in_frames(self, first: int, stop: int, n_units: int) -> tuple[int, int]:
        """Return the frames of a word's rows, without the blanks and the delimiter after its last letter."""
        while stop > first + n_units and self._winners[stop - 1] in self._quiet:
            stop -= 1
        return self._frames[first], self._frames[stop]
