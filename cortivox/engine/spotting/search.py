"""The beam search on a graph of keywords: every phrase that it finishes is a candidate, on the best path or not."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cortivox.engine.search.beam import BeamSearch
from cortivox.engine.search.settings import SearchSettings
from cortivox.engine.spotting.detection import Detection
from cortivox.engine.tuning.preset import Spotting
from cortivox.kernels.search.layout import FILLER, Acoustics
from cortivox.models.grammar.keywords import BACKGROUND, FIRST_END, NEIGHBOURED, Keywords

_HANDICAP_SECONDS = 3.0  # of a perfect fit; a phrase that gains more than this only narrows the beam of the others
_WAIT_SECONDS = 0.16  # for a better end of the same phrase, and to hear whether a pause follows
_LOOKAHEAD_SECONDS = 0.06
_ACTIVE_HMMS, _ACTIVE_PER_KEYWORD = 500, 20


class _End(NamedTuple):
    """A path that has just finished a keyword."""

    boundary: int
    keyword: int
    gain: float  # on the background
    record: int


class KeywordSearch(BeamSearch):
    """One thread's search for keywords. What it finds does not depend on how often it is asked."""

    def __init__(
        self, keywords: Keywords, acoustics: Acoustics, base: SearchSettings, spotting: Spotting, step_seconds: float
    ) -> None:
        self._spotting = spotting
        self._n_keywords, self._wait = len(keywords.phrases), round(_WAIT_SECONDS / step_seconds)
        self._handicap = spotting.garbage_cost * _HANDICAP_SECONDS / step_seconds
        depth = max(1, round(_LOOKAHEAD_SECONDS / step_seconds))
        settings = replace(
            base,
            language_weight=self._handicap,
            language_lookahead=1,
            word_penalty=0,
            garbage_cost=spotting.garbage_cost,
            beam=self._handicap + spotting.beam,
            word_beam=1,
            min_active=0,
            max_active=_ACTIVE_HMMS + _ACTIVE_PER_KEYWORD * self._n_keywords,
            lookahead_steps=depth,
            block_steps=depth,
        )
        super().__init__(keywords.graph, acoustics, settings)

    def start(self, history: int | None = None) -> None:
        """Begin an utterance."""
        super().start(history)
        self._n_read = 0
        self._background = np.zeros(0, np.float32)  # the best score without a keyword, at each boundary
        self._peaks: dict[int, _End] = {}  # by keyword, its best end that is not yet settled

    def detections(self, final: bool) -> list[Detection]:
        """Return those that are settled and were not returned before, in order of their ends."""
        if final:
            self._search(final=True)
        settled = []
        for end in self._new_ends():
            peak = self._peaks.get(end.keyword)
            if peak and end.boundary > peak.boundary + self._wait:
                settled.append(peak)
            elif peak and end.gain <= peak.gain:
                continue
            self._peaks[end.keyword] = end
        due = [peak for peak in self._peaks.values() if final or peak.boundary + self._wait < len(self._background)]
        settled += [self._peaks.pop(peak.keyword) for peak in due]
        return [self._detection(peak.keyword, peak.record) for peak in sorted(settled)]

    def _new_ends(self) -> list[_End]:
        """Read the records of the newly searched boundaries, and return the phrase ends that may be hits."""
        n_searched = int(self._paths.progress["boundary"][0])
        if n_searched == len(self._background):
            return []
        first, records = self._n_read, self._records()[self._n_read :]
        self._n_read += len(records)
        self._extend_background(records, n_searched)

        histories, boundaries, scores = records["history"], records["boundary"], records["score"]
        ends = np.flatnonzero((histories >= FIRST_END) & (histories < FIRST_END + self._n_keywords))
        if not len(ends):
            return []
        gains = scores[ends] + self._handicap - self._background[boundaries[ends]]
        hopeful = (gains > -self._spotting.beam / 2) & (records["word"][ends] != FILLER)
        ends, gains = ends[hopeful], gains[hopeful]
        columns = boundaries[ends], histories[ends] - FIRST_END, gains, first + ends
        return list(map(_End, *(column.tolist() for column in columns)))

    def _extend_background(self, records: np.ndarray, n_searched: int) -> None:
        garbage_alone = np.arange(len(self._background), n_searched, dtype=np.float32) * -self._weights.garbage_cost
        self._background = np.concatenate([self._background, garbage_alone])
        plain = np.flatnonzero(records["history"] == BACKGROUND)
        np.maximum.at(self._background, records["boundary"][plain], records["score"][plain])

    def _detection(self, keyword: int, last: int) -> Detection:
        """Follow a phrase back from its last record to where it left the background."""
        records, words, n_phones = self._records(), [], 0
        record = records[last]
        end = int(record["boundary"])
        while record["history"] not in (BACKGROUND, NEIGHBOURED):
            before = records[record["previous"]]
            if record["word"] != FILLER:
                shortfall = before["score"] - record["score"] - self._handicap * (before["history"] == BACKGROUND)
                words.append((float(shortfall), int(record["boundary"] - before["boundary"])))
                n_phones += len(self._graph.spoken(int(record["word"]))[1])
            record = before
        start = int(record["boundary"])
        return Detection(
            keyword,
            start,
            end,
            n_phones,
            tuple(words[::-1]),
            quiet_before=self._quietness(start - self._wait, start),
            quiet_within=self._quietness(start, end),
            quiet_after=self._quietness(end, end + self._wait),
        )

    def _quietness(self, first: int, last: int) -> float:
        """Return the share of garbage's cost that pauses saved. Beyond the utterance there is only pause."""
        lost = self._background[max(first, 0)] - self._background[min(last, len(self._background) - 1)]
        return min(max(1 - float(lost) / (self._spotting.garbage_cost * (last - first)), 0.0), 1.0)
