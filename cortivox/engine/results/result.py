"""What recognition, alignment and spotting return."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

from cortivox.engine.results.formats import document
from cortivox.engine.results.record import Record
from cortivox.engine.results.words import Time, Word


@dataclass(frozen=True, kw_only=True)
class Result(Record[Time]):
    """The outcome for one input, or for one utterance of a stream. Times are seconds, as a player shows them.

    The words of a plain `Result` all have times. An alignment is a `Result[float | None]`, whose words may have none.

    Attributes:
        id, path: the input.
        offset, duration: the seconds that it covers; `offset` is zero unless the input is a part of a recording.
        text, words, segments: what was said. With separate channels, all follow the order in which segments start.
        confidence: from 0 to 1, or None without words.
        error: why the input failed. It then has no words.
        warnings: what was wrong with an input that could still be used.
        alternatives: other readings, best first.
        rule, tags, slots: how a grammar matched.
        rejected: the best guess at speech that a grammar turned down, if there are no words.
        wake_word: the hit that woke a `WakeStream`.
        by_rule: the words of an aligned text that no dictionary had.
        cues: those of an aligned subtitle file, at their new times.
        file_and_channel: the recording's names for sclite, from a data folder's `reco2file_and_channel`.

    >>> result = Result.from_words([Word("go", 0.46, 0.63), Word("forward", 0.63, 1.2)], duration=2)
    >>> result.text, result.segments[0].end
    ('go forward', 1.2)
    """

    @classmethod
    def from_words(cls, words: Iterable[Word[Time]], **fields: Any) -> Self:
        """Return a result whose text is its words joined by spaces."""
        words = tuple(words)
        return cls(text=" ".join(word.word for word in words), words=words, **fields)

    def format(self, name: str) -> str:
        """Return the whole file that `--format` writes: text, prose, jsonl, csv, ctm, srt, vtt or textgrid.

        >>> print(Result.from_words([Word("Go!", 0.5, 0.75, 0.9)], id="a").format("csv"), end="")
        id,channel,start,end,confidence,text
        a,,0.500,0.750,0.900,Go!
        """
        return document(self, name)


AnyResult: TypeAlias = Result[float | None]
