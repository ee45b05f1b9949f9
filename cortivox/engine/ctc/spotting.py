"""Keywords in a CTC network's scores, where the edges of words are written out and need not be guessed from pauses."""

import math
from collections.abc import Iterable, Sequence

from cortivox.engine.ctc.frame_reducer import FrameReducer
from cortivox.engine.spotting.detection import Detection
from cortivox.engine.spotting.search import KeywordSearch
from cortivox.models.ctc.model import BLANK_PHONE, CTCModel
from cortivox.models.ctc.units import OPENER

_NEIGHBOUR_SECONDS = 0.2  # no further than the keyword search has always heard when it reports


class CTCKeywordSearch(FrameReducer[KeywordSearch]):
    """A detection counts as quiet on a side where it is not part of a longer word. No frame is left out."""

    def __init__(self, search: KeywordSearch, phrases: Sequence[str], model: CTCModel) -> None:
        super().__init__(search, model, sure_margin=math.inf)
        self._phrases, self._reach = phrases, round(_NEIGHBOUR_SECONDS / model.frame_seconds)

    def detections(self, final: bool) -> list[Detection]:
        """Return those that are settled and were not returned before, in order of their ends."""
        self._catch_up(final)
        return [self._placed(detection) for detection in self._search.detections(final)]

    def _placed(self, detection: Detection) -> Detection:
        units, first, stop = self._model.units, detection.start, detection.end
        while stop < min(detection.end + self._reach, len(self._winners)) and self._repeats(stop):
            stop += 1  # a phrase may be complete after the first frame of its last unit
        before = _first_token(reversed(self._winners[max(0, first - self._reach) : first]))
        after = _first_token(self._winners[stop : detection.end + self._reach])
        opens = not units.closer or before in self._quiet
        closes = not units.opener or after == BLANK_PHONE or self._model.phones.names[after].startswith(OPENER)
        start, end = self._in_frames(first, stop, detection.n_phones - len(units.closer))
        n_letters = max(detection.n_phones, len(self._phrases[detection.keyword]) + 1)  # a subword counts as several
        return detection._replace(start=start, end=end, n_phones=n_letters, quiet_before=opens, quiet_after=closes)

    def _repeats(self, row: int) -> bool:
        return self._winners[row] == self._winners[row - 1] != BLANK_PHONE


def _first_token(winners: Iterable[int]) -> int:
    return next((phone for phone in winners if phone != BLANK_PHONE), BLANK_PHONE)
