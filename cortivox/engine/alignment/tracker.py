"""Following a recording through its text, one utterance after another, and finding the place again when it is lost."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from cortivox.engine.alignment.runs import follows, is_trusted, runs_of
from cortivox.engine.alignment.script import Script
from cortivox.engine.alignment.tuning import Tuning
from cortivox.engine.decoding import Span
from cortivox.engine.scorer import Scorer
from cortivox.engine.setup import BaseSetup
from cortivox.engine.workspaces import Workspaces
from cortivox.models.word_graph import GARBAGE, Pronounce, WordGraph, compile_graph

_TOKENS_PER_SECOND = 5  # faster than people speak
_TOKENS_BEHIND, _TOKENS_AHEAD = 20, 80  # what a window holds beyond that
_LOST_SECONDS = 1.5  # so much speech outside trusted runs starts a search of the whole text
_CLUE_WORDS = 3
_VOTING_TOKENS, _FEWEST_VOTES = 50, 2


class Found(NamedTuple):
    """A word of the script in the path of an utterance."""

    sound: int  # its index among the sounds
    arc: int
    place: int
    phones: tuple[int, ...]
    continues: bool


class Followed(NamedTuple):
    """The words and garbage of one utterance, and which of them are words of the script."""

    sounds: list[Span]
    words: list[Found]


class Finder:
    """What the searches of all recordings share. Threads may share it."""

    def __init__(self, setup: BaseSetup, tuning: Tuning, pronounce: Pronounce) -> None:
        self.tuning, self.step_seconds = tuning, setup.step_seconds
        self._phones, self._pronounce = setup.phones, pronounce
        nothing = self.window_graph(Script([]), [range(0)], None)
        self._searches = Workspaces(partial(setup.new_search, nothing))

    def window_graph(self, script: Script, ranges: Sequence[range], last_arc: int | None) -> WordGraph:
        """Return the graph of `Script.window`."""
        automaton = script.window(ranges, last_arc, self.tuning.costs)
        return compile_graph(automaton, lambda arc: self._pronounce(script.words[int(arc)]), self._phones)

    def bigram_graph(self, script: Script) -> WordGraph:
        """Return a graph that recognises any part of a script."""
        return compile_graph(script.bigrams(self.tuning.bigram_weight), self._pronounce, self._phones)

    def search(self, graph: WordGraph, scorer: Scorer) -> list[Span]:
        """Return the words and garbage of the utterance that a scorer has been fed."""
        with self._searches.borrowed() as search:
            search.use(graph)
            search.advance(scorer)
            return [span for span in search.finish()[0].spans if span.word is not None]


class Tracker:
    """The search of one recording. Each utterance is matched with a window of the text, so time stays linear."""

    def __init__(self, finder: Finder, script: Script) -> None:
        self._finder, self._script = finder, script
        self._last_arc: int | None = None  # of the last word that was believed
        self._in_step = True  # whether nothing else was heard since

    def follow(self, scorer: Scorer, sound: np.ndarray) -> Followed:
        """Search the next utterance with a scorer that has been fed its `sound`."""

        def fed_again() -> Scorer:
            scorer.start()
            scorer.feed(sound, final=True)
            return scorer

        n_steps = scorer.ready
        reach = round(_TOKENS_PER_SECOND * n_steps * self._finder.step_seconds)
        window = range(self._place - _TOKENS_BEHIND, self._place + reach + _TOKENS_AHEAD)
        path = self._search_windows([window], scorer)
        if window.start > 0 or window.stop < len(self._script):
            places = self._places_of(self._unexplained_words(path, n_steps, fed_again))
            if any(not window.start <= place < window.stop - _VOTING_TOKENS for place in places):
                others = [range(place - _VOTING_TOKENS, place + _VOTING_TOKENS) for place in places]
                path = self._search_windows([window, *others], fed_again())
        self._move_on(path)
        return path

    @property
    def _place(self) -> int:
        return -1 if self._last_arc is None else int(self._script.places[self._last_arc])

    def _search_windows(self, windows: Sequence[range], scorer: Scorer) -> Followed:
        script = self._script
        spans, words = self._finder.search(self._finder.window_graph(script, windows, self._last_arc), scorer), []
        state = (0 if self._last_arc is None else script.targets.item(self._last_arc)) if self._in_step else None
        for index, span in enumerate(spans):
            if span.word == GARBAGE:
                state = None
            else:
                arc = int(str(span.word))
                words.append(Found(index, arc, script.places.item(arc), span.phones, script.sources.item(arc) == state))
                state = script.targets.item(arc)
        return Followed(spans, words)

    def _move_on(self, path: Followed) -> None:
        last_believed = -1
        for run in runs_of(path.words):
            if is_trusted(run) or follows(run, self._place):
                self._last_arc, last_believed = run[-1].arc, run[-1].sound
        if path.sounds:
            self._in_step = last_believed == len(path.sounds) - 1

    def _unexplained_words(self, path: Followed, n_steps: int, fed_again: Callable[[], Scorer]) -> list[str]:
        """Recognise an utterance with the whole text's bigrams, and return what lay outside its trusted runs."""
        runs = (run for run in runs_of(path.words) if is_trusted(run) or run[0].continues)
        explained = {word.sound for run in runs for word in run}
        unexplained = np.zeros(n_steps, bool)
        for index, sound in enumerate(path.sounds):
            unexplained[sound.start : sound.end] = index not in explained
        if unexplained.sum() * self._finder.step_seconds < _LOST_SECONDS:
            return []
        heard = self._finder.search(self._whole_text, fed_again())
        return [str(word.word) for word in heard if unexplained[word.start : word.end].any()]

    def _places_of(self, words: list[str]) -> list[int]:
        """Return the places that several triples of the words point to; one that recurs means its next occurrence."""
        votes = defaultdict(list)
        for clue in _clues(words):
            if places := self._places_of_clues.get(clue):
                place = places[min(bisect_left(places, self._place), len(places) - 1)]
                votes[place // _VOTING_TOKENS].append(place)
        return [places[-1] for places in votes.values() if len(places) >= _FEWEST_VOTES]

    @cached_property
    def _whole_text(self) -> WordGraph:
        return self._finder.bigram_graph(self._script)

    @cached_property
    def _places_of_clues(self) -> dict[tuple[str, ...], list[int]]:
        words, places = zip(*self._script.likeliest_words(), strict=True)
        found = defaultdict(list)
        for clue, place in zip(_clues(words), places, strict=False):
            found[clue].append(place)
        return found


def _clues(words: Sequence[str]) -> list[tuple[str, ...]]:
    return list(zip(*(words[shift:] for shift in range(_CLUE_WORDS)), strict=False))
