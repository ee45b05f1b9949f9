"""What a search is, and what it finds in one utterance."""

import math
from typing import NamedTuple, Protocol

from cortivox.engine.scoring.scorer import Scorer
from cortivox.models.word_graph import WordGraph


class Span(NamedTuple):
    """One word or filler of a path. Times are steps from the start of the utterance."""

    word: str | None  # None for a filler
    phones: tuple[int, ...]
    start: int
    end: int
    history: int  # the automaton's state after it
    posterior: float = 1.0  # the share of all paths that say this word at this time
    acoustic: float = 0.0  # by how much its states trail the best senone, summed over its steps: at most 0
    language: float = 0.0  # the word's log probability


class Path(NamedTuple):
    """One reading of an utterance."""

    spans: list[Span]
    score: float
    complete: bool  # False if no path reached an end, and this is only the best beginning
    speech: float = math.inf  # the speech detector's mean log odds in the words, if one listened


class Search(Protocol):
    """The changing state of a search, for one utterance after another."""

    def start(self) -> None:
        """Begin an utterance."""

    def advance(self, scorer: Scorer) -> None:
        """Take every row that the scorer has ready."""

    def partial(self) -> list[Span]:
        """Return the words of the best path so far."""

    def finish(self, n_best: int = 1) -> list[Path]:
        """End the utterance. Return at least one path and at most `n_best`, with different words, best first."""


class GraphSearch(Search, Protocol):
    """A search that can be given another graph."""

    def use(self, graph: WordGraph) -> None:
        """Search another graph from now on, and begin an utterance."""
