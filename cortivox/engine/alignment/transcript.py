"""A transcript as the user wrote it: its tokens, who says them and when, and its layout once words have times."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from cortivox.engine.results import AnyWord
from cortivox.models.formats.captions import Cue
from cortivox.models.formats.transcripts import parse_transcript
from cortivox.models.words.pronouncer import Pronouncer

_SENTENCE_END = re.compile(r"[.!?…。！？؟।]\W{0,3}$")
_SLACK_SECONDS = 0.2  # by which speech may stick out of its interval


class Turn(NamedTuple):
    """The numbers of some tokens that are said one after another, between two times."""

    numbers: list[int]
    start: float
    end: float


class Transcript:
    """The tokens that can be spoken. Token `i` is in sentence `sentences[i]`, and in line or cue `lines[i]`."""

    def __init__(self, text: str, pronouncer: Pronouncer, name: str) -> None:
        self._lines, self._cues = parse_transcript(text, f"{name}: its text")
        self._text = "\n".join(line.text for line in self._lines)
        self._line_ends = list(accumulate(len(line.text) + 1 for line in self._lines))
        self.tokens = pronouncer.tokens(self._text)
        self.lines = [bisect_right(self._line_ends, token.start) for token in self.tokens]
        self.speakers = [self._lines[line].speaker for line in self.lines]
        ends = (
            line != following or bool(_SENTENCE_END.search(token.written[-4:]))
            for token, (line, following) in zip(self.tokens, pairwise(self.lines), strict=False)
        )
        self.sentences = list(accumulate(ends, initial=0))

    def turns(self) -> list[Turn]:
        """Return the intervals of a TextGrid by their start, joining a speaker's close ones. Other text is one turn."""
        turns, latest = list[Turn](), dict[str | None, int]()
        for number, tokens in groupby(range(len(self.tokens)), self.lines.__getitem__):
            line = self._lines[number]
            speaker = line.speaker if line.is_timed else None
            start, end = line.start - _SLACK_SECONDS, line.end + _SLACK_SECONDS
            if speaker in latest and start < (turn := turns[latest[speaker]]).end:
                turn.numbers.extend(tokens)
                turns[latest[speaker]] = turn._replace(end=max(turn.end, end))
            else:
                latest[speaker] = len(turns)
                turns.append(Turn(list(tokens), start, end))
        return turns

    def shown(self) -> list[str | None]:
        """Return each token with the loose punctuation beside it on its line, such as a dash; None if it has none."""
        cuts = []
        for index, (token, line) in enumerate(zip(self.tokens, self.lines, strict=True)):
            is_first = index == 0 or self.lines[index - 1] != line
            is_last = index + 1 == len(self.tokens) or self.lines[index + 1] != line
            start = (self._line_ends[line - 1] if line else 0) if is_first else token.start
            cuts.append(self._text[start : self._line_ends[line] if is_last else self.tokens[index + 1].start].strip())
        return [None if cut == token.written else cut for cut, token in zip(cuts, self.tokens, strict=True)]

    def retimed_cues(self, words: Sequence[AnyWord]) -> tuple[Cue, ...]:
        """Return the cues of a subtitle file at the times of their words. One of which none was heard moves along."""
        if not self._cues:
            return ()
        spans: dict[int | None, tuple[float, float]] = {}
        for word in words:
            if word.start is not None and word.end is not None:
                spans[word.line] = (spans.get(word.line, (word.start,))[0], word.end)
        heard = [line for line in spans if line is not None]
        cues = list(self._cues)
        for before, after in pairwise([-1, *heard, len(cues)]):
            anchor = after if before < 0 else before
            shift = spans[anchor][0] - self._cues[anchor].start
            earliest, latest = spans.get(before, (0.0, 0.0))[1], spans.get(after, (float("inf"),))[0]
            for line in range(before + 1, after):
                start, end = (min(max(time + shift, earliest), latest) for time in cues[line][:2])
                cues[line] = cues[line]._replace(start=start, end=end)
        for line in heard:
            cues[line] = cues[line]._replace(start=spans[line][0], end=spans[line][1])
        return tuple(cues)
