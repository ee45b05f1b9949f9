"""Cutting timed words into subtitle cues that can be read, and timing them.

The cuts are those of least cost in all, by dynamic programming, as in Knuth and Plass's breaking of paragraphs.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from cortivox.engine.results.breaks import AFTER_SENTENCE, break_costs
from cortivox.engine.results.fillers import without_fillers
from cortivox.engine.results.punctuation import is_punctuated, written
from cortivox.engine.results.record import AnyRecord
from cortivox.engine.results.words import AnyWord, pause_between, span_of, voice_of
from cortivox.models.formats.captions import Cue

LINE_LENGTH = 42
_SHORTEST_SECONDS, _LONGEST_SECONDS = 1.0, 7.0
_EASY_RATE, _FASTEST_RATE = 15, 20  # characters a second
_EARLIEST_SECONDS = 0.5  # a hurried cue may come this long before its words
_LATEST_SECONDS = 3.0  # and one that interrupts another talker, this long after
_TICK = 0.001  # subtitle files count milliseconds
_PAUSE_SECONDS, _PAUSE_IN_SENTENCE_SECONDS = 1.0, 2.5  # no cue spans more

# Costs, on the scale of `break_costs`.
_CUE = 2.0
_SENTENCE_END_WITHIN = 3.0
_EACH_SECOND_OF_PAUSE, _UNNOTICED_PAUSE_SECONDS = 4.0, 0.4
_EACH_SECOND_TOO_SHORT, _EACH_SECOND_TOO_FAST = 40.0, 3.0
_LINE_BREAK_SHARE, _LOPSIDED_LINES = 0.25, 8.0


def cues(result: AnyRecord) -> list[Cue]:
    """Return cues of at most two lines and seven seconds, which never overlap. A transcript's new line starts one.

    A word without times is shown with its neighbours, and a run of words that were all unspoken is left out.
    A result that has cues of its own keeps them, whatever their size.

    >>> from cortivox import Result, Word
    >>> cues(Result.from_words([Word("go", 0.5, 0.7), Word("on", 0.7, 1.75)], duration=2.0))
    [Cue(start=0.5, end=1.75, lines=('go on',), markup=None)]
    """
    end = result.offset + result.duration if result.duration else math.inf
    if result.cues:
        own = [cue._replace(start=min(cue.start, end - _TICK), end=min(cue.end, end)) for cue in result.cues]
        return list(map(_lingering, own, [*(cue.start for cue in own[1:]), end]))
    words = without_fillers(result.words)
    longest_pause = _PAUSE_IN_SENTENCE_SECONDS if is_punctuated(words) else _PAUSE_SECONDS
    spoken = [cue for phrase in _phrases(words, longest_pause) for cue in _Passage(phrase).cues()]
    return _timed(sorted(spoken, key=lambda cue: cue.start), result.offset, end)


def _phrases(words: Sequence[AnyWord], longest_pause: float) -> Iterator[Sequence[AnyWord]]:
    first = 0
    for index, (before, after) in enumerate(pairwise(words), 1):
        has_paused = after.line is None and pause_between(before, after) >= longest_pause
        if has_paused or before.line != after.line or voice_of(before) != voice_of(after):
            yield words[first:index]
            first = index
    if words:
        yield words[first:]


class _Passage:
    """Words that may share cues. Places are the gaps between them: place `i` lies before word `i`."""

    def __init__(self, words: Sequence[AnyWord]) -> None:
        self._words, self._texts = words, list(map(written, words))
        self._columns = [0, *accumulate(len(text) + 1 for text in self._texts)]
        self._breaks = [0.0, *break_costs(words), 0.0]
        self._bridges = [0.0, *accumulate(map(_bridging_cost, words, words[1:], self._breaks[1:]))]
        now = (span_of(words) or (0.0,))[0]
        self._starts, self._ends = [], []
        for word in words:
            self._starts.append(now if word.start is None else word.start)
            self._ends.append(now := now if word.end is None else word.end)
        self._starts.append(math.inf)

    def cues(self) -> list[Cue]:
        """Return the cues, at the times of their words."""
        best = [(0.0, 0, 0)]  # for each place, the least cost up to it, and the last cue's start and line break
        for stop in range(1, len(self._words) + 1):
            best.append(self._best_ending(stop, best))
        found, stop = [], len(self._words)
        while stop:
            _, first, cut = best[stop]
            if span := span_of(self._words[first:stop]):
                lines = (" ".join(self._texts[first:cut]), " ".join(self._texts[cut:stop]))
                found.append(Cue(*span, tuple(filter(None, lines))))
            stop = first
        return found[::-1]

    def _best_ending(self, stop: int, best: list[tuple[float, int, int]]) -> tuple[float, int, int]:
        winner = (math.inf, 0, 0)
        for first in range(stop - 1, -1, -1):
            length, start = self._length(first, stop), self._starts[first]
            if stop - first > 1 and (length > 2 * LINE_LENGTH + 1 or self._ends[stop - 1] - start > _LONGEST_SECONDS):
                break
            cost = best[first][0] + _CUE + self._breaks[stop] + self._bridges[stop - 1] - self._bridges[first]
            if cost < winner[0]:
                seconds = self._starts[stop] - start
                cost += _EACH_SECOND_TOO_SHORT * max(_SHORTEST_SECONDS - seconds, 0)
                cost += _EACH_SECOND_TOO_FAST * max(length / _FASTEST_RATE - seconds, 0)
                wrapping, cut = (0.0, stop) if length <= LINE_LENGTH or stop - first == 1 else self._wrap(first, stop)
                winner = min(winner, (cost + wrapping, first, cut))
        return winner

    def _wrap(self, first: int, stop: int) -> tuple[float, int]:
        """Return the cost and the place of the best line break; the cost is infinite if the words do not fit."""
        winner = (math.inf, stop)
        for cut in range(first + 1, stop):
            upper, lower = self._length(first, cut), self._length(cut, stop)
            if upper <= LINE_LENGTH and lower <= LINE_LENGTH:
                lopsided = _LOPSIDED_LINES * (2 * (upper - lower) / (upper + lower)) ** 2
                winner = min(winner, (_LINE_BREAK_SHARE * self._breaks[cut] + lopsided, cut))
        return winner

    def _length(self, first: int, stop: int) -> int:
        return self._columns[stop] - self._columns[first] - 1


def _bridging_cost(before: AnyWord, after: AnyWord, break_cost: float) -> float:
    """Return the cost of keeping two words in one cue. The author of a transcript's line wanted them together."""
    if after.line is not None:
        return 0.0
    pause = max(pause_between(before, after) - _UNNOTICED_PAUSE_SECONDS, 0)
    return _EACH_SECOND_OF_PAUSE * pause + _SENTENCE_END_WITHIN * (break_cost == AFTER_SENTENCE)


def _timed(spoken: list[Cue], earliest: float, end: float) -> list[Cue]:
    """Show cues one at a time, each long enough to be read if the pauses around it allow."""
    starts = [cue.start for cue in spoken[:1]]
    for before, cue in pairwise(spoken):
        start = cue.start
        if start < max(before.end, starts[-1]) - _TICK:  # two talk at once
            start = min(starts[-1] + _reading_seconds(before, _FASTEST_RATE), start + _LATEST_SECONDS, end - _TICK)
        starts.append(max(start, cue.start, starts[-1] + _TICK))
    shown = []
    for cue, start, limit in zip(spoken, starts, [*starts[1:], end], strict=False):
        wanted = min(start + _reading_seconds(cue, _EASY_RATE), start + _LONGEST_SECONDS)
        stop = max(min(max(cue.end, wanted), limit), start + _TICK)
        lack = min(_reading_seconds(cue, _FASTEST_RATE) - (stop - start), _EARLIEST_SECONDS)
        if lack > 0 and start > earliest:
            start = max(start - lack, earliest)
        shown.append(cue._replace(start=start, end=stop))
        earliest = stop
    return shown


def _reading_seconds(cue: Cue, rate: float) -> float:
    return max(sum(map(len, cue.lines)) / rate, _SHORTEST_SECONDS)


def _lingering(cue: Cue, limit: float) -> Cue:
    """Keep a cue on the screen long enough to be read, but not past the limit."""
    end = min(max(cue.end, cue.start + _SHORTEST_SECONDS), limit)
    return cue._replace(end=max(end, cue.start + _TICK))
