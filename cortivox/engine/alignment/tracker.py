"""Following a recording through its text, one utterance after another, and finding the place again when it is lost."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from cortivox.engine.alignment.forced import ForcedAligner
from cortivox.engine.alignment.runs import follows, is_trusted, runs_of
from cortivox.engine.alignment.script import Script
from cortivox.engine.alignment.slurred import SlurredWords
from cortivox.engine.batch.workspaces import Workspaces
from cortivox.engine.scoring.scorer import Scorer, ready_rows
from cortivox.engine.search.paths import GraphSearch, Span
from cortivox.engine.search.settings import SearchSettings
from cortivox.engine.tuning.preset import ScriptCosts
from cortivox.models.acoustic.phones import PhoneSet
from cortivox.models.word_graph import GARBAGE, Pronounce, WordGraph, compile_graph

_TOKENS_PER_SECOND = 5  # faster than people speak
_TOKENS_BEHIND, _TOKENS_AHEAD = 20, 80  # what a window holds beyond that
_LOST_SECONDS = 1.5  # so much unexplained speech at the end of an utterance starts a search of the whole text
_CONFIRMING_WORDS = 200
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


class ScriptFinder:
    """What the searches of all recordings share. Threads may share it."""

    def __init__(
        self,
        phones: PhoneSet,
        pronounce: Pronounce,
        costs: ScriptCosts,
        settings: SearchSettings,
        new_search: Callable[[WordGraph], GraphSearch],
    ) -> None:
        self.phones, self._pronounce, self.costs, self._settings = phones, pronounce, costs, settings
        nothing = self.window_graph(Script([]), [range(0)], None)
        self._searches = Workspaces(partial(new_search, nothing))

    def window_graph(self, script: Script, ranges: Sequence[range], last_arc: int | None) -> WordGraph:
        """Return the graph of `Script.window`."""
        automaton = script.window(ranges, last_arc, self.costs)
        return compile_graph(automaton, lambda arc: self._pronounce(script.words[int(arc)]), self.phones)

    def bigram_graph(self, script: Script) -> WordGraph:
        """Return a graph that recognises any part of a script."""
        return compile_graph(script.bigrams(self.costs.bigram_weight), self._pronounce, self.phones)

    @cached_property
    def forced(self) -> ForcedAligner:
        """An aligner that never leaves its text."""
        return ForcedAligner(self.phones, self._pronounce, self._settings)

    def search(self, graph: WordGraph, scorer: Scorer) -> list[Span]:
        """Return the words and garbage of the utterance that a scorer has been fed."""
        with self._searches.borrowed() as search:
            search.use(graph)
            search.advance(scorer)
            return [span for span in search.finish()[0].spans if span.word is not None]


class _Mark(NamedTuple):
    """How far a recording has come in the text."""

    arc: int | None = None  # of the last word that was believed
    place: int = -1
    in_step: bool = True  # whether nothing else was heard since


class Tracker:
    """The search of one recording. Each utterance is matched with a window of the text, so time stays linear.

    Speech that matches a distant place is only a lead at first, since an aside may quote a later page. Until the lead
    has held for a while, the old place is tried before it.
    """

    def __init__(self, finder: ScriptFinder, script: Script) -> None:
        self._finder, self._script = finder, script
        self._home = _Mark()
        self._lead: _Mark | None = None
        self._n_led = 0  # the words heard since home last matched

    def follow(self, scorer: Scorer, sound: np.ndarray) -> Followed:
        """Search the next utterance with a scorer that has been fed its `sound`."""

        def fed_again() -> Scorer:
            scorer.start()
            scorer.feed(sound, final=True)
            return scorer

        reach = round(_TOKENS_PER_SECOND * scorer.ready * scorer.step_seconds) + _TOKENS_AHEAD
        home = range(self._home.place - (0 if self._lead else _TOKENS_BEHIND), self._home.place + reach)
        path, mark = self._search([home], self._home, scorer), self._home
        if (home.start > 0 or home.stop < len(self._script)) and (tail := _unexplained_tail(path)):
            if len(tail) < len(path.sounds):  # the utterance began at home
                self._lead, self._n_led = None, 0
            windows = [range(self._lead.place - _TOKENS_BEHIND, self._lead.place + reach)] if self._lead else []
            if sum(sound.end - sound.start for sound in tail) * scorer.step_seconds >= _LOST_SECONDS:
                heard = self._finder.search(self._whole_text, fed_again())
                places = self._places_of([str(word.word) for word in heard if word.end > tail[0].start])
                near = (range(place - _VOTING_TOKENS, place + _VOTING_TOKENS) for place in places)
                windows += [window for window in near if window.stop not in home]
            if windows:
                mark = self._lead or self._home
                path = self._search([home, *windows], mark, fed_again())
        if bar := self._finder.costs.slurred:
            rows = cache(lambda: ready_rows(fed_again(), self._finder.phones.n_senones))
            slurred = SlurredWords(self._script, self._finder.forced, bar, scorer.step_seconds)
            path = self._followed(slurred.restored(path.sounds, mark.place, rows), mark)
        self._move_on(path, home)
        return path

    def _search(self, windows: Sequence[range], mark: _Mark, scorer: Scorer) -> Followed:
        sounds = self._finder.search(self._finder.window_graph(self._script, windows, mark.arc), scorer)
        return self._followed(sounds, mark)

    def _followed(self, sounds: list[Span], mark: _Mark) -> Followed:
        script, words = self._script, []
        state = (0 if mark.arc is None else script.targets.item(mark.arc)) if mark.in_step else None
        for index, span in enumerate(sounds):
            if span.word == GARBAGE:
                state = None
            else:
                arc = int(str(span.word))
                words.append(Found(index, arc, script.places.item(arc), span.phones, script.sources.item(arc) == state))
                state = script.targets.item(arc)
        return Followed(sounds, words)

    def _move_on(self, path: Followed, home: range) -> None:
        if path.sounds:
            self._home = self._home._replace(in_step=False)
        for run in runs_of(path.words):
            mark = _Mark(run[-1].arc, run[-1].place, run[-1].sound == len(path.sounds) - 1)
            if run[0].place in home and is_trusted(run):
                self._home, self._lead, self._n_led = mark, None, 0
            elif is_trusted(run) or (self._lead and follows(run, self._lead.place)):
                self._lead, self._n_led = mark, self._n_led + len(run)
            elif follows(run, self._home.place):
                self._home = mark
        if self._lead and self._n_led >= _CONFIRMING_WORDS:
            self._home, self._lead, self._n_led = self._lead, None, 0

    def _places_of(self, words: list[str]) -> list[int]:
        """Return the places that several triples of the words point to; one that recurs means its next occurrence."""
        votes, here = defaultdict(list), (self._lead or self._home).place
        for clue in _clues(words):
            if places := self._places_of_clues.get(clue):
                place = places[min(bisect_left(places, here), len(places) - 1)]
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


def _unexplained_tail(path: Followed) -> list[Span]:
    """Return the sounds after the last run that is long or goes on from the utterance before."""
    ends = [run[-1].sound + 1 for run in runs_of(path.words) if is_trusted(run) or run[0].continues]
    return path.sounds[max(ends, default=0) :]


def _clues(words: Sequence[str]) -> list[tuple[str, ...]]:
    return list(zip(*(words[shift:] for shift in range(_CLUE_WORDS)), strict=False))
