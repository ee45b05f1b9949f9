"""One utterance from samples to readings: a scorer feeds a search, for files and streams alike."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from cortivox.engine.readings import Clock, Reading, readings_of
from cortivox.engine.scoring.scorer import Scorer
from cortivox.engine.search.paths import Path, Search
from cortivox.engine.setup import BaseSetup, Setup
from cortivox.engine.vocabulary import Vocabulary
from cortivox.engine.workspaces import Workspaces
from cortivox.errors import InputError

if TYPE_CHECKING:
    from cortivox.engine.cortical.search import CorticalGraph


class Decoder:
    """A model, a vocabulary and a kind of search. Threads may share it."""

    def __init__(self, setup: BaseSetup, vocabulary: Vocabulary, search: str, cortical_mode: str) -> None:
        self.setup = setup.for_commands() if vocabulary.is_closed else setup
        self.vocabulary, self.cortical_mode = vocabulary, cortical_mode
        self.cortical_graph: CorticalGraph | None = None
        self.searches: Workspaces[Search] = Workspaces(self._search_maker(search))
        self.scorers: Workspaces[Scorer] = Workspaces(self._new_scorer)
        self.first_pass: Decoder | None = None
        if (quick := self.setup.preset.first_pass) and not vocabulary.is_closed:
            self.first_pass = Decoder(self.setup.with_preset(quick), vocabulary, "viterbi", cortical_mode)

    @property
    def acoustic_setup(self) -> Setup:
        """The setup, for what knows only models of phones."""
        if not isinstance(self.setup, Setup):
            raise InputError("the cortical search and its beliefs need an acoustic model of phones, not a CTC model")
        return self.setup

    def paths(self, scorer: Scorer, samples: np.ndarray, n_best: int = 1) -> list[Path]:
        """Search one whole utterance."""
        scorer.start()
        scorer.feed(samples, final=True)
        with self.searches.borrowed() as search:
            search.start()
            search.advance(scorer)
            return search.finish(n_best)

    def readings(self, paths: list[Path], start: float, end: float, step: float | None = None) -> list[Reading]:
        """Return the timed and judged words of an utterance between two times; `step` defaults to that of audio."""
        clock = Clock(start, end, step or self.setup.step_seconds)
        return readings_of(paths, clock, self.setup.preset, self.vocabulary)

    def _new_scorer(self) -> Scorer:
        """Commands may have noise between them, so their scorer notes the pauses if it can."""
        endpointer = self.setup.new_endpointer(live=False) if self.vocabulary.is_closed else None
        return endpointer or self.setup.new_scorer()

    def _search_maker(self, search: str) -> Callable[[], Search]:
        if search == "viterbi":
            return partial(self.setup.new_search, self.vocabulary.graph)
        if search == "cortical":  # imported here because it brings SciPy, which a short run can do without
            from cortivox.engine.cortical.search import CorticalSearch
            from cortivox.engine.cortical.vocabulary import cortical_graph

            self.cortical_graph = cortical_graph(self.acoustic_setup, self.vocabulary, self.cortical_mode)
            return partial(CorticalSearch, self.cortical_graph)
        raise InputError(f"search is {search!r}, expected 'viterbi' or 'cortical'")
