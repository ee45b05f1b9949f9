"""A transcript as the user wrote it, plain or as subtitles, and what becomes of its layout once words have times."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise

from cortivox.engine.results import AnyWord
from cortivox.models.formats.captions import Cue, parse_cues
from cortivox.models.words.pronouncer import Pronouncer

_LINE_BREAK = re.compile("\r\n?|[\x85\u2028\u2029]")


class Transcript:
    """The tokens of a text that can be spoken. `lines[i]` is the line, or the subtitle cue, of token `i`."""

    def __init__(self, text: str, pronouncer: Pronouncer) -> None:
        text = _LINE_BREAK.sub("\n", text).replace("\ufeff", "")
        self._cues = parse_cues(text)
        lines = text.split("\n") if self._cues is None else [" ".join(cue.plain_lines()) for cue in self._cues]
        self._text = "\n".join(lines)
        self._line_ends = list(accumulate(len(line) + 1 for line in lines))
        self.tokens = pronouncer.tokens(self._text)
        self.lines = [bisect_right(self._line_ends, token.start) for token in self.tokens]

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
