"""What lies between a CTC network's scores and a search: fewer and narrower rows, and the way back to frames."""

from typing import Generic, TypeVar

import numpy as np

from cortivox.engine.ctc.prefixes import PrefixSearch
from cortivox.engine.scoring.scorer import RowScorer, Scorer, ready_rows
from cortivox.engine.search.beam import BeamSearch
from cortivox.kernels.search.ctc import CARRIED, FLOOR, NO_PHONE, reduce_frames
from cortivox.models.ctc.model import BLANK_PHONE, CTCModel
from cortivox.models.ctc.units import DELIMITER

Inner = TypeVar("Inner", bound=BeamSearch | PrefixSearch)


class FrameReducer(Generic[Inner]):
    """Feeds one thread's search. A frame is left out if it only repeats a token that leads by `sure_margin`."""

    def __init__(self, search: Inner, model: CTCModel, sure_margin: float) -> None:
        self._search, self._model, self._margin = search, model, np.float32(sure_margin)
        names = model.phones.names
        self._delimiter = names.index(DELIMITER) if model.units.closer else NO_PHONE
        self._quiet = (BLANK_PHONE, self._delimiter)
        self._rows = RowScorer(model.frame_seconds)
        self._first_row, self._last_row = rows = np.full((2, 1, len(names)), FLOOR)
        rows[:, 0, BLANK_PHONE] = self._last_row[0, max(self._delimiter, BLANK_PHONE)] = 0
        self.start()

    def start(self) -> None:
        """Begin an utterance."""
        self._search.start()
        self._carried = np.array([(0, NO_PHONE, True)], CARRIED)
        self._frames: list[int] = []  # of each row that was kept
        self._winners: list[int] = []  # its best phone
        self._blocks: list[np.ndarray] = []  # the rows that wait
        self._queue(self._first_row, [0], [BLANK_PHONE])  # every path begins with a pause, so its cost favours none

    def advance(self, scorer: Scorer) -> None:
        """Take every row of token scores that the scorer has ready. They are searched when a result is asked for."""
        model = self._model
        scores = np.ascontiguousarray(ready_rows(scorer, len(model.vocabulary)))
        rows, kept = np.empty((len(scores), len(model.phones.names)), np.float32), np.empty((2, len(scores)), np.int64)
        n_kept = reduce_frames(scores, model.phone_of_token, self._delimiter, self._margin, self._carried, rows, kept)
        self._queue(rows[:n_kept], *kept[:, :n_kept].tolist())

    def _catch_up(self, final: bool) -> None:
        """Search the rows that wait. Networks write no delimiter after the last word, so the last row may be one."""
        if final:
            self._queue(self._last_row, self._carried["frame"].tolist() * 2, [BLANK_PHONE])
        if self._blocks:
            self._rows.feed(np.concatenate(self._blocks), final=False)
            self._blocks = []
            self._search.advance(self._rows)

    def _queue(self, rows: np.ndarray, frames: list[int], winners: list[int]) -> None:
        self._frames += frames
        self._winners += winners
        self._blocks.append(rows)

    def _in_frames(self, first: int, stop: int, n_units: int) -> tuple[int, int]:
        """Return the frames of a word's rows, without the blanks and the delimiter after its last letter."""
        while stop > first + n_units and self._winners[stop - 1] in self._quiet:
            stop -= 1
        return self._frames[first], self._frames[stop]
