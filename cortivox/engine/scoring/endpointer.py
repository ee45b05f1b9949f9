"""Hearing when a speaker has stopped, whatever other sound goes on.

The network tells speech from noise far better than energy does, but its rows trail the sound by 0.4 to 0.5 s, and the
search trails those. So when the rows end in a pause, a copy of the network is flushed to hear the rest of it:

    sound   words words words words . . . . . . . . . . . . . .| now
    rows    settled, and searched - - - - - - -|previewed - - -|
                                   |<---------- pause -------->|
"""

import re
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from cortivox.engine.scoring.scorer import Scorer

PAUSE_SECONDS = 0.65  # longer than the live segmenter's, so that in a quiet room the segmenter decides
_RECHECK_SECONDS = 0.7  # while the rows end in speech; any sooner, and the network would get half as much at a time
_SHORTEST_SPEECH_SECONDS = 0.3  # no word ends sooner after the start of its utterance
_SPEECH_LEAD = 4.0  # nats by which a row's best senone must beat the best filler
_SPEECH_ROWS = bytes([True] * 3)  # so many in a row; a knock may pass for one or two


class Endpointer:
    """A `Scorer` that notes which of its rows are speech. Times are seconds from the start of the utterance.

    Args:
        scorer: gives the rows.
        preview: returns the rest of the rows, as if the utterance ended now.
        is_filler: (n_senones,) whether a senone is silence or noise.
    """

    def __init__(self, scorer: Scorer, preview: Callable[[], np.ndarray], is_filler: np.ndarray) -> None:
        self.scorer, self._preview = scorer, preview
        self._n_senones, self._fillers = len(is_filler), np.flatnonzero(is_filler)
        self.step_seconds = scorer.step_seconds
        self.start()

    @property
    def ready(self) -> int:
        """How many rows `fill` can give now."""
        return self.scorer.ready

    @property
    def samples(self) -> np.ndarray:
        """All that the utterance has been fed."""
        return np.concatenate(self._chunks)

    def start(self) -> None:
        """Begin an utterance."""
        self.scorer.start()
        self._chunks: list[np.ndarray] = []
        self._leads = np.zeros(0, np.float32)  # of the rows that were taken

    def feed(self, samples: np.ndarray, final: bool) -> None:
        """Take the next mono float32 samples, which must not change afterwards."""
        self._chunks.append(samples)
        self.scorer.feed(samples, final)

    def fill(self, rows: np.ndarray, weight: float, add: bool) -> None:
        """Pass on the next rows of scores, which must be wanted as they are: with weight 1, and added to nothing."""
        self.scorer.fill(rows, weight, add)
        self._leads = self._leads_with(rows)

    def earliest_end(self, now: float) -> float:
        """Return when to ask again, or a time up to `now` if speech has been followed by a whole pause.

        Any time between the last sample that was fed and `now` counts as pause.
        """
        end = self._end_after(self._leads)
        if end <= now:
            end = self._end_after(self._leads_with(self._preview()))
        return end

    def pauses(self, seconds: float) -> list[float]:
        """Return the middle of each stretch without speech, between two with, that lasts at least so long."""
        is_speech = (self._leads > _SPEECH_LEAD).tobytes()
        runs = pairwise(re.finditer(re.escape(_SPEECH_ROWS) + b"+", is_speech))
        gaps = ((before.end() * self.step_seconds, after.start() * self.step_seconds) for before, after in runs)
        return [(start + end) / 2 for start, end in gaps if end - start >= seconds]

    def _end_after(self, leads: np.ndarray) -> float:
        found = (leads > _SPEECH_LEAD).tobytes().rfind(_SPEECH_ROWS)
        if found < 0:
            return max(len(leads) * self.step_seconds, _SHORTEST_SPEECH_SECONDS) + _RECHECK_SECONDS
        speech_end = found + len(_SPEECH_ROWS)
        return speech_end * self.step_seconds + (PAUSE_SECONDS if speech_end < len(leads) else _RECHECK_SECONDS)

    def _leads_with(self, rows: np.ndarray) -> np.ndarray:
        """Return by how much the best senone beats the best filler, in the rows that were taken and then in these."""
        leads = rows[:, : self._n_senones].max(axis=1) - rows[:, self._fillers].max(axis=1)
        return np.concatenate([self._leads, leads])
