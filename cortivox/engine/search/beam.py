"""The beam search: Python owns its buffers and feeds it rows of scores; the kernels do the rest."""

import logging
from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from cortivox.engine.scoring.scorer import Scorer
from cortivox.engine.search import buffers
from cortivox.engine.search.paths import Path, Span
from cortivox.engine.search.settings import SearchSettings
from cortivox.engine.search.word_lattice import Ending, WordLattice, trace_back
from cortivox.kernels.search import layout
from cortivox.kernels.search.beam import advance_search
from cortivox.kernels.search.layout import ACTIVE_HMMS, DROPPED_HMMS, NO_RECORD, NO_WORD, PAUSE, ROOT
from cortivox.kernels.search.phone_loop import find_best_senones
from cortivox.models.word_graph import WordGraph

_ALTERNATIVES_BEAM = 4  # times the lattice beam: clear speech has no close competitors

_log = logging.getLogger(__name__)


class SearchStatistics(NamedTuple):
    """The work that an utterance has taken so far, summed over its steps."""

    steps: int
    active_hmms: int  # that were left after pruning
    word_ends: int
    dropped_hmms: int  # far past `max_active`, though tied with the best; no path is lost for want of memory


class BeamSearch:
    """One utterance after another, for one thread at a time."""

    def __init__(self, graph: WordGraph, acoustics: layout.Acoustics, settings: SearchSettings) -> None:
        self._acoustics, self._settings = acoustics, settings
        self._weights = _weights(settings)
        self._scores = buffers.new_score_ring(acoustics, settings)
        self._lookahead = buffers.new_lookahead(acoustics, settings.block_steps)
        self._active, self._paths = buffers.new_active(settings.max_active), buffers.new_paths()
        self._trellis = buffers.new_trellis(0)
        self.use(graph)

    @property
    def statistics(self) -> SearchStatistics:
        """The counts of the utterance in progress, or of the one just finished."""
        counts, n_word_ends = self._paths.counts.tolist(), len(self._records()) - 1
        return SearchStatistics(self._n_rows, counts[ACTIVE_HMMS], n_word_ends, counts[DROPPED_HMMS])

    def use(self, graph: WordGraph) -> None:
        """Search another graph from now on, and begin an utterance."""
        self._graph, self._arc_caches = graph, buffers.ArcCaches(graph, self._acoustics, self._weights)
        self.start()

    def start(self, history: int | None = None) -> None:
        """Begin an utterance, after a pause, in the given history or the graph's own start."""
        history = self._graph.start if history is None else history
        silence = self._acoustics.fillers[0]
        self._n_rows = 0
        self._paths.counts[:] = 0
        self._paths.progress[0] = (0, 0, 1, 0, False, 1, 0, 0, 0, 0)  # one token, and one record
        self._paths.records[0] = (layout.FILLER, NO_RECORD, 0, history, ROOT, silence, 0)
        self._paths.tokens[0] = (0, 0, history, ROOT, silence, 0, NO_WORD, 0, 0)

    def advance(self, scorer: Scorer) -> None:
        """Take every row that the scorer has ready."""
        rows = self._scores.rows
        while ready := scorer.ready:
            oldest_needed = max(0, int(self._paths.progress["boundary"][0]) - 1)
            first = self._n_rows % len(rows)
            count = min(ready, len(rows) - first, len(rows) - (self._n_rows - oldest_needed))
            scorer.fill(rows[first : first + count], 1.0, False)
            find_best_senones(self._acoustics, self._scores, first, first + count, self._weights.garbage_cost)
            self._n_rows += count
            self._search(final=False)

    def partial(self) -> list[Span]:
        """Return the finished words of the best path so far."""
        return trace_back(self._graph, self._acoustics, self._records(), self._leading_record())

    def finish(self, n_best: int = 1) -> list[Path]:
        """End the utterance. Return at least one path and at most `n_best`, with different words, best first."""
        self._search(final=True)
        ending = self._ending()
        paths = [self._first_path(ending)]
        if n_best > 1:  # from a lattice of their own, so that asking for them changes no confidence
            lattice = self._lattice(ending, _ALTERNATIVES_BEAM * self._settings.lattice_beam)
            paths += lattice.other_paths(paths[0], n_best - 1)
        return paths

    def _first_path(self, ending: Ending) -> Path:
        return self._lattice(ending, self._settings.lattice_beam).best_path()

    def _lattice(self, ending: Ending, beam: float) -> WordLattice:
        return WordLattice(self._graph, self._acoustics, self._weights, ending, beam)

    def _ending(self) -> Ending:
        records = self._records()
        last = records[bisect_left(records["boundary"], self._n_rows) :]
        finals = self._weights.language_weight * self._graph.kernel.histories["final"][last["history"]]
        costs = np.where(last["node"] <= PAUSE, finals, layout.IMPOSSIBLE)
        complete = bool(np.isfinite(last["score"] + costs).any())
        if not complete:  # the sound stops inside a word, or where the grammar cannot
            records, costs = records[: self._leading_record() + 1], np.zeros(1, np.float32)
        totals = records["score"][-len(costs) :] + costs
        return Ending(records, costs, len(records) - len(costs) + int(totals.argmax()), float(totals.max()), complete)

    def _search(self, final: bool) -> None:
        arcs = self._arc_caches.take()
        fixed = self._graph.kernel, self._acoustics, self._weights, self._scores, self._lookahead, arcs
        growing = self._active, self._paths, self._trellis
        while not advance_search(layout.SearchState(*fixed, *growing), self._n_rows, final):
            self._active, self._paths, self._trellis = growing = buffers.with_more_room(*growing)
        self._arc_caches.give_back(arcs)
        if final and (n_dropped := self._paths.counts[DROPPED_HMMS]):
            _log.warning("The scores tell too few paths apart: %d that tied with the best were dropped.", n_dropped)

    def _records(self) -> np.ndarray:
        return self._paths.records[: self._paths.progress["n_records"][0]]

    def _leading_record(self) -> int:
        slots = self._active.slots[: self._paths.progress["n_active"][0]]
        scores = self._active.scores[slots, 1:] + self._active.hmms["language_lookahead"][slots, None]
        return int(self._active.backpointers[slots, 1:].flat[scores.argmax()]) if np.isfinite(scores).any() else 0


def _weights(settings: SearchSettings) -> layout.Weights:
    return layout.Weights(
        language_weight=np.float32(settings.language_weight),
        word_penalty=np.float32(settings.word_penalty),
        language_lookahead=np.float32(settings.language_lookahead),
        garbage_cost=np.float32(settings.garbage_cost),
        beam=np.float32(settings.beam),
        word_beam=np.float32(settings.word_beam),
        min_active=min(settings.min_active, settings.max_active),
        max_active=settings.max_active,
        lookahead_steps=settings.lookahead_steps,
    )
