"""Paths out of the search's records: the best one, the next best, and how sure each word is."""

import heapq
import itertools
from collections.abc import Iterator

import numpy as np

from cortivox.engine.decoding import Path, Span
from cortivox.kernels import layout
from cortivox.kernels.lattice import END_STATE, NO_STATE, START_STATE, build_lattice
from cortivox.kernels.layout import FILLER, NO_RECORD
from cortivox.models.word_graph import WordGraph

_MAX_EXPANSIONS_PER_PATH = 20_000


def trace_back(graph: WordGraph, records: np.ndarray, last: int) -> list[Span]:
    """Return the spans of the path that ends in a record, without scores."""
    return _spans(graph, records, _ancestry(records, last))


class WordLattice:
    """The paths of one utterance that come within `beam` of the best."""

    def __init__(
        self,
        graph: WordGraph,
        acoustics: layout.Acoustics,
        weights: layout.Weights,
        records: np.ndarray,
        endings: np.ndarray,
        beam: float,
    ) -> None:
        self._graph, self._records, self._phone_costs = graph, records, acoustics.phones["cost"]
        totals = records["score"][-len(endings) :] + endings
        self._last, self._score = len(records) - len(endings) + int(totals.argmax()), float(totals.max())
        junctions = (records["boundary"][-1] + 1, len(acoustics.phones) + 2)
        room, n_links = 4096 + 32 * junctions[0], -1
        while n_links < 0:
            self._lattice = layout.Lattice(
                edges=np.empty(len(records), layout.EDGE),
                states=np.empty(room, layout.STATE),
                links=np.empty(room, layout.LINK),
                junction_slacks=np.full(junctions, layout.IMPOSSIBLE),
                junction_margins=np.full(junctions, layout.IMPOSSIBLE),
                junction_states=np.full(junctions, NO_STATE, np.int32),
                counts=np.zeros(2, np.int64),
            )
            scale = 1 / float(weights.language_weight)
            n_links = build_lattice(graph.kernel, weights, records, endings, self._lattice, float(beam), scale)
            room, beam = 2 * room, 0.6 * beam
        self._links = self._lattice.links[:n_links]

    def best_path(self, complete: bool) -> Path:
        """Return the search's own best path."""
        return self._path(_ancestry(self._records, self._last), self._score, complete)

    def other_paths(self, count: int, complete: bool) -> list[Path]:
        """Return the best few paths whose words differ from the best path's and from each other's."""
        best = self._words(_ancestry(self._records, self._last))
        others = ((path, score) for path, score in self._distinct_paths(count + 1) if self._words(path) != best)
        return [self._path(path, min(score, self._score), complete) for path, score in itertools.islice(others, count)]

    def _path(self, path: list[int], score: float, complete: bool) -> Path:
        edges, records = self._lattice.edges[path], self._records[path]
        acoustic = edges["acoustic"] - np.where(records["word"] == FILLER, self._phone_costs[records["phone"]], 0)
        scores = zip(self._posteriors(path).tolist(), acoustic.tolist(), edges["language"].tolist(), strict=True)
        spans = _spans(self._graph, self._records, path)
        return Path([Span(*span[:5], *own) for span, own in zip(spans, scores, strict=True)], score, complete)

    def _posteriors(self, path: list[int]) -> np.ndarray:
        """For each record of a path, add up the records of the same word that cover its middle."""
        posteriors = self._lattice.edges["posterior"]
        rivals = np.flatnonzero(posteriors > 1e-4)
        words, starts, ends = self._describe(rivals)
        own_words, own_starts, own_ends = (column[:, None] for column in self._describe(np.array(path, int)))
        middles = (own_starts + own_ends) // 2
        agree = (words == own_words) & (starts <= middles) & (middles < ends)
        return np.minimum((agree * posteriors[rivals]).sum(axis=1), 1)

    def _describe(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        records = self._records[indices]
        words = records["word"].copy()
        words[words != FILLER] = self._graph.word_ids[words[words != FILLER]]
        return words, self._records["boundary"][records["previous"]], records["boundary"]

    def _words(self, path: list[int]) -> list[str]:
        return [span.word for span in _spans(self._graph, self._records, path) if span.word is not None]

    def _distinct_paths(self, n_best: int) -> Iterator[tuple[list[int], float]]:
        """A* with the exact rest of each state. Only the best way to a state with the same words goes on."""
        leaving: dict[int, list[tuple[int, int, float]]] = {}
        for source, *link in self._links.tolist():
            leaving.setdefault(source, []).append(tuple(link))
        rests = self._lattice.states["rest"][: self._lattice.counts[0]].tolist()
        pronunciations, order, seen = self._records["word"], itertools.count(), set()
        queue: list[tuple] = [(0.0, 0, 0.0, START_STATE, (), ())]
        while queue and len(seen) < n_best * _MAX_EXPANSIONS_PER_PATH:
            _, _, score, state, words, path = heapq.heappop(queue)
            if (state, words) in seen:
                continue
            seen.add((state, words))
            if state == END_STATE:
                yield list(path), score
            for target, record, gain in leaving.get(state, ()):
                if rests[target] > -np.inf:
                    said, longer = words, path if record == NO_RECORD else (*path, record)
                    if record != NO_RECORD and pronunciations[record] != FILLER:
                        said = (*words, self._graph.words[self._graph.word_ids[pronunciations[record]]])
                    heapq.heappush(
                        queue, (-score - gain - rests[target], -next(order), score + gain, target, said, longer)
                    )


def _ancestry(records: np.ndarray, last: int) -> list[int]:
    previous, path = records["previous"], []
    while last > 0:
        path.append(last)
        last = previous.item(last)
    return path[::-1]


def _spans(graph: WordGraph, records: np.ndarray, path: list[int]) -> list[Span]:
    spans, start = [], 0
    for word, _, end, history, _, phone, _ in records[path].tolist():
        if word == FILLER:
            spans.append(Span(None, (phone,), start, end, history))
        else:
            spans.append(Span(graph.words[graph.word_ids[word]], graph.phones_of(word), start, end, history))
        start = end
    return spans
