"""Each layer's predicted, filtered and smoothed beliefs over a search's active set.

In the tree of pronunciations, a cell stands for all the words below its node. So it counts as much as those words
together, and its belief is shared among them as the language model says.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from cortivox.engine.cortical.search import CorticalSearch
from cortivox.engine.cortical.sums import Sums
from cortivox.engine.scoring.scorer import RowScorer
from cortivox.engine.search.settings import SearchSettings
from cortivox.kernels.cbhmm.word_layer import find_masses
from cortivox.kernels.search.layout import FILLER, NO_WORD, PAUSE, ROOT, Acoustics
from cortivox.models.acoustic.phones import PhoneSet
from cortivox.models.cortical.matrices import ratio
from cortivox.models.cortical.results import LayerBeliefs
from cortivox.models.cortical.speech.words import PAUSE_NAME
from cortivox.models.word_graph import WordGraph

OTHER_NAME = "<other>"  # all the words that were never believed in much
LEAST_PEAK = 0.05  # of the belief in a word that has a label of its own
_FEW_WORDS = 8  # below a node that is believed in, so few are each looked at


class ActiveBeliefs:
    """For one thread."""

    def __init__(self, graph: WordGraph, phones: PhoneSet, acoustics: Acoustics, settings: SearchSettings) -> None:
        self._graph, self._phones, self._acoustics, self._settings = graph, phones, acoustics, settings
        self._search = CorticalSearch(graph, acoustics, settings, is_closed=False)

    def __call__(self, rows: np.ndarray) -> tuple[LayerBeliefs, ...]:
        """Return the layers of words, phones and states over the (n_steps, n_senones) scores of an utterance."""
        scorer, phones, scale = RowScorer(0.0), self._phones, self._settings.language_weight
        scorer.feed(rows, final=True)
        self._search.start()
        self._search.advance(scorer)
        trellis, states = self._search.finished_trellis(), np.s_[1:, 1 : 1 + phones.n_states]
        emissions = trellis.lanes[states] / scale
        sums = Sums(trellis, self._graph, self._acoustics, scale)
        cells, steps = trellis.cells[1:], np.repeat(np.arange(len(rows)), np.diff(trellis.stops[1:]))
        cell_logs = np.log(np.maximum(self._prospects(cells), 1e-30, dtype=np.float32))[:, None]
        filtered = trellis.lanes[states] + cell_logs
        forward = [_normalised(logs, steps, len(rows)) for logs in (filtered - emissions, filtered)]

        by_phone = _pooling(steps * len(phones.names) + cells["phone"], len(rows) * len(phones.names))
        tables = [*(by_phone @ table for table in forward), sums.states[:, : len(phones.names), states[1]]]
        by_state = np.stack([table.reshape(len(rows), len(phones.names), -1) for table in tables])
        names = tuple(f"{phone}.{state + 1}" for phone in phones.names for state in range(phones.n_states))
        return (
            self._word_layer(cells, steps, [table.sum(axis=1) for table in forward], sums),
            LayerBeliefs(tuple(phones.names), *by_state.sum(axis=3)),
            LayerBeliefs(names, *by_state.reshape(3, len(rows), -1)),
        )

    def _prospects(self, cells: np.ndarray) -> np.ndarray:
        """Return the weight that each cell is committed to and has not paid: a pause, or the words below its node."""
        settings, nodes = self._settings, self._graph.kernel.nodes
        masses = self._masses(cells["history"], nodes["first"][cells["node"]], nodes["stop"][cells["node"]])
        masses[cells["word"] == NO_WORD] *= np.exp(settings.word_penalty / settings.language_weight)
        masses[cells["node"] == PAUSE] = np.exp(settings.silence_penalty / settings.language_weight)
        masses[cells["node"] == ROOT] = 1
        return masses

    def _word_layer(self, cells: np.ndarray, steps: np.ndarray, forward: list[np.ndarray], sums: Sums) -> LayerBeliefs:
        graph, n_steps, is_named = self._graph, len(sums.states), cells["word"] >= 0
        firsts = np.where(is_named, cells["word"], graph.kernel.nodes["first"][cells["node"]])
        stops = np.where(is_named, cells["word"] + 1, graph.kernel.nodes["stop"][cells["node"]])
        stops[cells["word"] == FILLER] = firsts[cells["word"] == FILLER]
        is_strong = (np.maximum(*forward) > LEAST_PEAK / _FEW_WORDS) & (stops - firsts <= _FEW_WORDS)
        occurrences = sums.words
        strong = _ranges(firsts[is_strong], stops[is_strong])[1]
        word_ids = np.unique(graph.word_ids[np.append(occurrences["word"], strong)])
        spoken = np.flatnonzero(np.isin(graph.word_ids, word_ids))  # every pronunciation of those words
        columns = np.searchsorted(word_ids, graph.word_ids[spoken])

        believed = np.flatnonzero(np.maximum(*forward) > LEAST_PEAK / 1e4)
        owners, places = _ranges(*(np.searchsorted(spoken, edges[believed]) for edges in (firsts, stops)))
        owners, histories = believed[owners], cells["history"][believed[owners]]
        shares = ratio(
            self._masses(histories, spoken[places], spoken[places] + 1),
            self._masses(histories, firsts[owners], stops[owners]),
        )
        shares[is_named[owners]] = 1
        tables = np.zeros((3, n_steps, len(word_ids)), np.float32)
        for table, beliefs in zip(tables, forward, strict=False):
            np.add.at(table, (steps[owners], columns[places]), beliefs[owners] * shares)
        covering, covered = _ranges(occurrences["start"], occurrences["end"])
        said = np.searchsorted(word_ids, graph.word_ids[occurrences["word"]])
        np.add.at(tables[2], (covered, said[covering]), occurrences["posterior"][covering])

        pauses = [np.bincount(steps, beliefs * (cells["word"] == FILLER), n_steps) for beliefs in forward]
        pause = np.stack([*pauses, sums.states[:, list(self._phones.fillers)].sum(axis=(1, 2))])
        is_shown = tables.max(axis=(0, 1), initial=0) >= LEAST_PEAK
        other = np.maximum(1 - pause - tables[:, :, is_shown].sum(axis=2), 0)
        labels = (*(graph.words[word] for word in word_ids[is_shown].tolist()), OTHER_NAME, PAUSE_NAME)
        tables = np.dstack([tables[:, :, is_shown], other, pause])
        return LayerBeliefs(labels, *ratio(tables, tables.sum(axis=2, keepdims=True)))

    def _masses(self, histories: np.ndarray, firsts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        masses = np.empty(len(histories))
        find_masses(
            self._graph.kernel, self._cumulative, np.column_stack([histories, firsts, stops]).astype(np.int64), masses
        )
        return masses

    @cached_property
    def _cumulative(self) -> np.ndarray:
        return np.append(0, np.exp(self._graph.kernel.log_probs).cumsum(dtype=np.float64))


def _normalised(logs: np.ndarray, steps: np.ndarray, n_steps: int) -> np.ndarray:
    """Turn the (n_cells, n_states) log weights of each step's cells into probabilities."""
    peaks = np.full(n_steps, np.finfo(np.float32).min)
    np.maximum.at(peaks, steps, logs.max(axis=1))
    weights = np.exp(logs - peaks[steps, None])
    return ratio(weights, np.bincount(steps, weights.sum(axis=1), n_steps)[steps, None])


def _pooling(groups: np.ndarray, n_groups: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), (n_groups, len(groups)))


def _ranges(firsts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return every number from each first to its stop, and which range it is from."""
    lengths = stops - firsts
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return owners, np.arange(len(owners)) + (stops - lengths.cumsum())[owners]
