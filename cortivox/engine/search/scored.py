"""The one way in which a scorer feeds a search: whole utterances from a file, or parts of them from a stream."""

from typing import Generic, Protocol, TypeVar

import numpy as np

from cortivox.engine.batch.workspaces import Workspaces
from cortivox.engine.scoring.scorer import Scorer


class Searching(Protocol):
    """What all searches have in common."""

    def start(self) -> None:
        """Begin an utterance."""

    def advance(self, scorer: Scorer) -> None:
        """Take every row that the scorer has ready."""


AnySearch = TypeVar("AnySearch", bound=Searching)


class ScoredSearch(Generic[AnySearch]):
    """One utterance after another. A search is large, so it is borrowed only while an utterance lasts."""

    search: AnySearch

    def __init__(self, scorer: Scorer, searches: Workspaces[AnySearch]) -> None:
        self.scorer, self._searches, self.is_open = scorer, searches, False

    def feed(self, signal: np.ndarray, final: bool) -> None:
        """Score and search the next part of an utterance, which this begins if none is open."""
        if not self.is_open:
            self.search = self._searches.take()
            self.scorer.start()
            self.search.start()
            self.is_open = True
        self.scorer.feed(signal, final)
        self.search.advance(self.scorer)

    def end(self) -> None:
        """Give the search back, once its outcome has been read."""
        self.is_open = False
        self._searches.give_back(vars(self).pop("search"))
