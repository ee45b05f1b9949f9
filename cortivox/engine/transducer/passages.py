"""Neighbouring utterances as one signal. The encoder then hears each in context, and reads its weights once for all."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

import numpy as np

from cortivox.engine.inputs.sources import Cut
from cortivox.frontend.samples import NO_SAMPLES

SHORT_SECONDS = 4.0  # less speech than this is too little to tell its language
_USUAL_SECONDS = 20.0  # attention costs more for each second of a longer passage
_PAUSE_SECONDS = 0.125  # around what follows a context, or a closely trimmed word would be lost
_SHORTEST_WORD = 0.01  # seconds


class Passage:
    """Utterances end to end, without the pauses between them. Its own times are seconds of `samples`.

    Speech that is only `context` comes first, and the passage proper `begins` after it.
    """

    def __init__(self, cuts: Sequence[Cut], rate: int, context: np.ndarray = NO_SAMPLES) -> None:
        self.cuts, self.rate, self.begins = cuts, rate, len(context) / rate
        pause = np.zeros(round(_PAUSE_SECONDS * rate) if len(context) else 0, np.float32)
        self.samples = np.concatenate([context, pause, *(cut.signal for cut in cuts), pause])
        counts = accumulate((len(cut.signal) for cut in cuts), initial=len(context) + len(pause))
        self.edges = [count / rate for count in counts]

    def between(self, start: float, end: float) -> np.ndarray:
        """Return the samples between two times."""
        return self.samples[max(0, round(start * self.rate)) : round(end * self.rate)]

    def utterance_of(self, start: float, end: float) -> int:
        """Return the number of the utterance in which most of a stretch lies."""
        return bisect_right(self.edges, (start + end) / 2, 1, len(self.cuts)) - 1

    def in_recording(self, start: float, end: float) -> tuple[float, float]:
        """Return the times of a word in the recording. It stays within one utterance."""
        number = self.utterance_of(start, end)
        cut, shift = self.cuts[number], self.cuts[number].start - self.edges[number]
        start = max(min(start + shift, cut.end - _SHORTEST_WORD), cut.start)
        return round(start, 6), round(min(max(end + shift, start + _SHORTEST_WORD), cut.end), 6)


def passages(cuts: Iterable[Cut], rate: int) -> Iterator[Passage]:
    """Join the utterances of a recording. None that is short stays alone, unless it is the only one."""
    held, group, seconds = list[Cut](), list[Cut](), 0.0
    for cut in cuts:
        if seconds >= SHORT_SECONDS and seconds + cut.end - cut.start > _USUAL_SECONDS:
            held, group, seconds = group, [], 0.0
        group.append(cut)
        seconds += cut.end - cut.start
        if held and seconds >= SHORT_SECONDS:
            yield Passage(held, rate)
            held = []
    if group:
        yield Passage(held + group, rate)
