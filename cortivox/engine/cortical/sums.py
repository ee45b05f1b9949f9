"""The filter and the smoother of one utterance, over the trellis that its search left."""

import numpy as np

from cortivox.kernels.cbhmm.active_set import BELIEF, Beliefs, Smoother, filter_cells, smooth_cells
from cortivox.kernels.search.layout import FILLER, HMM_LANES, LEAVE, NO_WORD, OCCURRENCE, PAUSE, Acoustics, Trellis
from cortivox.kernels.simd.vectors import aligned_copy
from cortivox.models.word_graph import WordGraph

LEAST_BELIEF = 1e-4  # smaller smoothed beliefs are dropped
_BELIEFS_PER_CELL, _WORDS_PER_STEP = 4, 32  # the room to begin with


class Sums:
    """Sums over all paths of a trellis, in the language model's nats. The filter's sums replace its emissions.

    Attributes:
        words: an OCCURRENCE for each pronunciation, start and end that is believed in.
        states: (n_steps, n_phones, HMM_LANES) the smoothed belief in each state of each phone, from lane 1.
    """

    def __init__(self, trellis: Trellis, graph: WordGraph, acoustics: Acoustics, language_weight: float) -> None:
        scale = 1 / language_weight
        self._trellis, self._moves, self._graph = trellis, aligned_copy(scale * acoustics.moves), graph
        filter_cells(trellis, self._moves, int(trellis.stops[-1]), np.float32(scale))
        labels, lanes = self._last_beliefs()
        n_steps, widest, room = len(trellis.stops) - 2, int(np.diff(trellis.stops).max()), 1
        while True:
            later, earlier = (_new_beliefs(room * _BELIEFS_PER_CELL * widest) for _ in range(2))
            later.labels[: len(labels)], later.lanes[: len(labels)], later.used[0] = labels, lanes, len(labels)
            smoother = _new_smoother(widest, (n_steps, len(acoustics.phones)), room * _WORDS_PER_STEP * (n_steps + 1))
            if smooth_cells(trellis, self._moves, smoother, later, earlier, np.float32(LEAST_BELIEF)):
                break
            room *= 4
        words = smoother.words[: smoother.counts[1]]
        self.words = words.compress(words["word"] != NO_WORD)  # cut off before it had a name
        self.states = smoother.states

    def _last_beliefs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the beliefs in the last cells, given that the utterance ends there, if any path can."""
        numbers = np.arange(max(self._trellis.stops[-2], 1), self._trellis.stops[-1])
        cells, sums = self._trellis.cells[numbers], self._trellis.lanes[numbers]
        sums[:, 0] = -np.inf
        finals = self._graph.kernel.histories["final"][cells["history"]]
        can_end = (cells["node"] <= PAUSE) & (cells["word"] != NO_WORD)
        ending = sums + self._moves[cells["matrix"], LEAVE, :HMM_LANES] + np.where(can_end, finals, -np.inf)[:, None]
        sums = ending if np.isfinite(ending).any() else sums
        labels = np.zeros(len(numbers), BELIEF)
        labels["cell"], labels["end"] = numbers, np.where(cells["word"] == FILLER, 0, len(self._trellis.stops) - 2)
        labels["word"] = cells["word"]
        order = labels["word"].argsort(kind="stable")
        return labels[order], np.exp(sums - sums.max(initial=np.finfo(np.float32).min))[order]


def _new_beliefs(room: int) -> Beliefs:
    return Beliefs(np.zeros(room, BELIEF), np.empty((room, HMM_LANES), np.float32), np.zeros(1, np.int64))


def _new_smoother(n_cells: int, steps_and_phones: tuple[int, int], n_words: int) -> Smoother:
    return Smoother(
        latest=np.zeros(n_cells, np.int32),
        endings=np.zeros(n_cells, np.float32),
        ended=np.empty(n_cells, np.int32),
        states=np.zeros((*steps_and_phones, HMM_LANES), np.float32),
        words=np.empty(n_words, OCCURRENCE),
        counts=np.zeros(2, np.int64),
    )
