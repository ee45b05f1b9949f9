"""Paths out of the search's records: the best one, the next best, and how sure each word is."""

import heapq
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cortivox.engine.search.paths import Path, Span
from cortivox.kernels.search import layout
from cortivox.kernels.search.lattice import END_STATE, NO_STATE, START_STATE, build_lattice, describe_path
from cortivox.kernels.search.layout import FILLER, NO_RECORD
from cortivox.models.word_graph import WordGraph

_MAX_EXPANSIONS_PER_PATH = 20_000
_LEAST_POSTERIOR = 1e-4
_HISTOGRAM_BINS = 64
_SPARE_RECORDS, _RECORDS_PER_STEP_AND_NAT = 100, 0.2  # a lattice's density, for each nat of its beam


class Ending(NamedTuple):
    """The records of a finished utterance, and the best way to end it."""

    records: np.ndarray
    costs: np.ndarray  # of stopping after each of the last records, which share one boundary
    best: int  # the last record of the best path
    score: float
    complete: bool


def trace_back(graph: WordGraph, acoustics: layout.Acoustics, records: np.ndarray, last: int) -> list[Span]:
    """Return the spans of the path that ends in a record. Without a lattice, their scores mean nothing."""
    edges, competitors = np.zeros(last + 1, layout.EDGE), np.zeros(0, np.intp)
    return _spans(graph, acoustics.phones, records, edges, competitors, _ancestry(records, last))


class WordLattice:
    """The paths of one utterance that come within `beam` of the best."""

    def __init__(
        self, graph: WordGraph, acoustics: layout.Acoustics, weights: layout.Weights, ending: Ending, beam: float
    ) -> None:
        records = ending.records
        self._graph, self._records, self._phones, self._ending = graph, records, acoustics.phones, ending
        junctions = (records["boundary"][-1] + 1, len(acoustics.phones) + 2)
        most = _SPARE_RECORDS + int(_RECORDS_PER_STEP_AND_NAT * junctions[0] * beam / weights.language_weight)
        room, n_links = 4096 + 32 * junctions[0], -1
        while n_links < 0:
            self._lattice = layout.Lattice(
                edges=np.empty(len(records), layout.EDGE),
                states=np.empty(room, layout.STATE),
                links=np.empty(room, layout.LINK),
                junction_slacks=np.full(junctions, layout.IMPOSSIBLE),
                junction_margins=np.full(junctions, layout.IMPOSSIBLE),
                junction_states=np.full(junctions, NO_STATE, np.int32),
                histogram=np.zeros(_HISTOGRAM_BINS, np.int32),
                counts=np.zeros(2, np.int64),
            )
            scale = 1 / float(weights.language_weight)
            n_links = build_lattice(
                graph.kernel, weights, records, ending.costs, self._lattice, float(beam), most, scale
            )
            room, beam = 2 * room, 0.6 * beam
        self._links = self._lattice.links[:n_links]
        self._competitors = (self._lattice.edges["posterior"] > _LEAST_POSTERIOR).nonzero()[0]

    def best_path(self) -> Path:
        """Return the search's own best path."""
        return self._path(_ancestry(self._records, self._ending.best), self._ending.score)

    def other_paths(self, first: Path, count: int) -> list[Path]:
        """Return the best few paths whose words differ from those of `first` and from each other's."""
        best = [span.word for span in first.spans if span.word is not None]
        others = ((path, score) for path, score in self._distinct_paths(count + 1) if self._words(path) != best)
        return [self._path(path, min(score, first.score)) for path, score in itertools.islice(others, count)]

    def _path(self, path: list[int], score: float) -> Path:
        spans = _spans(self._graph, self._phones, self._records, self._lattice.edges, self._competitors, path)
        return Path(spans, score, self._ending.complete)

    def _words(self, path: list[int]) -> list[str]:
        pronunciations = self._records["word"][path]
        return [self._graph.spoken(number)[0] for number in pronunciations[pronunciations != FILLER].tolist()]

    def _distinct_paths(self, n_best: int) -> Iterator[tuple[list[int], float]]:
        """A* with the exact rest of each state. Only the best way to a state with the same words goes on."""
        leaving: dict[int, list[tuple[int, int, float]]] = {}
        for source, *link in self._links.tolist():
            leaving.setdefault(source, []).append(tuple(link))
        rests = self._lattice.states["best_to_end"][: self._lattice.counts[0]].tolist()
        pronunciations, order, seen = self._records["word"], itertools.count(), set[tuple]()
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
                        said = (*words, self._graph.spoken(pronunciations.item(record))[0])
                    heapq.heappush(
                        queue, (-score - gain - rests[target], -next(order), score + gain, target, said, longer)
                    )


def _ancestry(records: np.ndarray, last: int) -> list[int]:
    previous, path = records["previous"], []
    while last > 0:
        path.append(last)
        last = previous.item(last)
    return path[::-1]


def _spans(
    graph: WordGraph,
    phones: np.ndarray,
    records: np.ndarray,
    edges: np.ndarray,
    competitors: np.ndarray,
    path: list[int],
) -> list[Span]:
    described = np.empty(len(path), layout.SPAN)
    describe_path(graph.word_ids, phones, records, edges, competitors, np.array(path, np.intp), described)
    return [
        Span._make(((None, (row[2],)) if row[0] == FILLER else graph.spoken(row[0])) + row[3:])
        for row in described.tolist()
    ]
