"""The cortical search: the beam search chooses the active set, and the CBHMM sums over every path through it."""

import numpy as np

from cortivox.engine.cortical.sums import Sums
from cortivox.engine.search import buffers
from cortivox.engine.search.beam import BeamSearch
from cortivox.engine.search.paths import Path, Span
from cortivox.engine.search.settings import SearchSettings
from cortivox.engine.search.word_lattice import Ending
from cortivox.kernels.cbhmm.word_layer import CANDIDATE, NO_CANDIDATE, choose_words, follow_words, weigh_candidates
from cortivox.kernels.search.layout import FILLER, IMPOSSIBLE, Acoustics, Trellis
from cortivox.models.word_graph import WordGraph

_FIRST_CELLS = 1 << 14
_FEW_WORDS = 3000
_NARROWEST_BEAM = 1.0  # of a lattice that only has to describe the best path


class CorticalSearch(BeamSearch):
    """Its words are those with the fewest expected errors, and their posteriors are the smoothed word layer's.

    The words are those of the best path if `is_closed`, since a grammar's sentence is right or wrong as a whole, and
    among few words, whose language model is often too flat to hold back the insertions that sums favour.
    """

    def __init__(self, graph: WordGraph, acoustics: Acoustics, settings: SearchSettings, is_closed: bool) -> None:
        super().__init__(graph, acoustics, settings)
        self._keeps_best_path = is_closed or len(graph.words) <= _FEW_WORDS
        self._trellis = buffers.new_trellis(_FIRST_CELLS)
        self._trellis.cells["word"][0], self._trellis.lanes[0] = FILLER, IMPOSSIBLE  # the start

    def finished_trellis(self) -> Trellis:
        """End the utterance, and return its trellis in place of its paths."""
        self._search(final=True)
        stops = self._trellis.stops[: self._n_rows + 2]
        return self._trellis._replace(
            cells=self._trellis.cells[: stops[-1]], lanes=self._trellis.lanes[: stops[-1]], stops=stops
        )

    def _search(self, final: bool) -> None:
        while len(self._trellis.stops) < self._n_rows + 2:
            self._trellis = self._trellis._replace(stops=buffers.doubled(self._trellis.stops))
        super()._search(final)

    def _first_path(self, ending: Ending) -> Path:
        sums = Sums(self.finished_trellis(), self._graph, self._acoustics, self._settings.language_weight)
        path = self._lattice(ending, _NARROWEST_BEAM).best_path()
        spans = path.spans if self._keeps_best_path else self._likeliest_words(sums, path)
        return path._replace(spans=self._with_beliefs(spans, sums))

    def _likeliest_words(self, sums: Sums, best: Path) -> list[Span]:
        """Return words without the pauses between them. Each fits the sound as the best path does during its span."""
        graph, candidates = self._graph, self._candidates(sums.words)
        chain, last = [], choose_words(candidates, np.empty(self._n_rows + 1, np.int32))
        while last != NO_CANDIDATE:
            chain.append(last)
            last = candidates["previous"].item(last)
        chosen = candidates.take(chain[::-1])
        follow_words(graph.kernel, graph.start, chosen)
        ends, gains = ([0, *(getattr(span, field) for span in best.spans)] for field in ("end", "acoustic"))
        fits = np.interp(np.arange(self._n_rows + 1), ends, np.cumsum(gains)).tolist()
        return [
            Span(*graph.spoken(spoken), start, end, history, 1.0, fits[end] - fits[start], language)
            for spoken, _, start, end, _, history, *_, language in chosen.tolist()
        ]

    def _candidates(self, occurrences: np.ndarray) -> np.ndarray:
        """Return the occurrences that are worth choosing from, in order of their ends."""
        candidates = np.zeros(len(occurrences), CANDIDATE)
        candidates["pronunciation"], candidates["word"] = occurrences["word"], self._graph.word_ids[occurrences["word"]]
        for field in ("start", "end", "posterior"):
            candidates[field] = occurrences[field]
        candidates = candidates.take(candidates["word"].argsort(kind="stable"))
        weigh_candidates(candidates)
        candidates = candidates.compress(candidates["belief"] > 0)
        return candidates.take(candidates["end"].argsort(kind="stable"))

    def _with_beliefs(self, spans: list[Span], sums: Sums) -> list[Span]:
        """Give each word, as its posterior, the highest smoothed belief in it during its span."""
        rows = {word: row for row, word in enumerate(dict.fromkeys(span.word for span in spans if span.word))}
        changes = np.zeros((len(rows) + 1, self._n_rows + 1))  # the last row takes all other words
        spoken, places = np.unique(sums.words["word"], return_inverse=True)
        owners = np.array([rows.get(self._graph.spoken(number)[0], -1) for number in spoken.tolist()], np.intp)[places]
        np.add.at(changes, (owners, sums.words["start"]), sums.words["posterior"].astype(float))
        np.subtract.at(changes, (owners, sums.words["end"]), sums.words["posterior"].astype(float))
        beliefs = changes.cumsum(axis=1).clip(0, 1)
        return [
            span._replace(posterior=beliefs[rows[span.word], span.start : span.end].max().item()) if span.word else span
            for span in spans
        ]
