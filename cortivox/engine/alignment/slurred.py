"""A second look at sound that the search took for garbage, where the text has words that it did not hear.

Hurried speech fits its words too badly for the search, but far better than other words would. So whole stretches of
the text are tried there, all or nothing, against a lower bar.
"""

from collections.abc import Callable, Iterator
from itertools import groupby

import numpy as np

from cortivox.engine.alignment.forced import ForcedAligner
from cortivox.engine.alignment.script import Script
from cortivox.engine.search.paths import Span
from cortivox.models.word_graph import GARBAGE

_MOST_TOKENS, _FEWEST_LOOSE_TOKENS = 30, 3  # a loose stretch touches a heard word at one end only
_TOKEN_SECONDS = 0.1, 0.7


class SlurredWords:
    """Words are the numbers of a script's arcs. `bar` is by how much they may trail the best senone at each step."""

    def __init__(self, script: Script, aligner: ForcedAligner, bar: float, step_seconds: float) -> None:
        self._script, self._aligner, self._bar, self._step_seconds = script, aligner, bar, step_seconds

    def restored(self, sounds: list[Span], last_place: int, rows: Callable[[], np.ndarray]) -> list[Span]:
        """Return an utterance's sounds with such words in the place of garbage. It follows `last_place` in the text."""
        groups = [list(group) for _, group in groupby(sounds, lambda sound: sound.word == GARBAGE)]
        restored = list[Span]()
        for group, following in zip(groups, [*groups[1:], []], strict=False):
            if group and group[0].word == GARBAGE:
                before, after = restored[-1:], following[:1]
                seconds = sum(sound.end - sound.start for sound in group) * self._step_seconds
                for places in self._stretches(before, after, last_place):
                    is_plausible = _TOKEN_SECONDS[0] <= seconds / len(places) <= _TOKEN_SECONDS[1]
                    if is_plausible and (said := self._forced(before, places, group, after, rows())):
                        del restored[-1:], following[:1]
                        group = said
                        break
            restored += group
        return restored

    def _stretches(self, before: list[Span], after: list[Span], last_place: int) -> Iterator[range]:
        """Yield the places between two heard words, and then those from either of them to a sentence's edge."""
        script, (earlier, later) = self._script, (_arcs(before), _arcs(after))
        if (script.targets[earlier] < 0).any() or (script.sources[later] < 0).any():  # inside a reading
            return
        first = script.places.item(earlier[0]) + 1 if before else last_place + 1
        stop = script.places.item(later[0]) if after else len(script)
        if before and after and 0 < stop - first <= _MOST_TOKENS:
            yield range(first, stop)
        for length in range(_FEWEST_LOOSE_TOKENS, min(stop - first - bool(before and after), _MOST_TOKENS) + 1):
            if after and not script.is_inside_sentence[stop - length]:
                yield range(stop - length, stop)
            if before and not script.is_inside_sentence[first + length]:
                yield range(first, first + length)

    def _forced(
        self, before: list[Span], places: range, garbage: list[Span], after: list[Span], rows: np.ndarray
    ) -> list[Span]:
        """Return some places' words with their heard neighbours, if they fit well enough."""
        old, arcs = before + garbage + after, _arcs(before) + self._script.likeliest_arcs(places) + _arcs(after)
        first = old[0].start
        spans = self._aligner.align_words([self._script.words[arc] for arc in arcs], rows[first : old[-1].end])
        said = [span._replace(start=first + span.start, end=first + span.end) for span in spans if span.word]
        loss = sum(span.acoustic for span in before + after) - sum(span.acoustic for span in spans)
        n_steps = sum(span.end - span.start for span in said[len(before) : len(said) - len(after)])
        if not said or loss > self._bar * n_steps:
            return []
        return [span._replace(word=str(arc)) for arc, span in zip(arcs, said, strict=True)]


def _arcs(words: list[Span]) -> list[int]:
    return [int(str(word.word)) for word in words]
