"""Alignment with a CTC model: the times of the units within each word."""

from collections.abc import Sequence

import numpy as np

from cortivox.engine.search.paths import Span
from cortivox.models.ctc.model import BLANK_PHONE, CTCModel
from cortivox.models.state_graph import best_path, ctc_graph
from cortivox.models.word_graph import GARBAGE


class TokenBoundaries:
    """A unit lasts from the frame in which the network writes it until the next one, or the end of its word."""

    def __init__(self, model: CTCModel) -> None:
        self._seconds, self._by_phone = model.frame_seconds, np.argsort(model.phone_of_token, kind="stable")
        self._firsts = model.phone_of_token[self._by_phone].searchsorted(np.arange(len(model.phones.names)))

    def phone_edges(self, sounds: Sequence[Span], scores: np.ndarray, start: float) -> list[list[float]]:
        """Return the times between the units of each word, given the (T, V) scores of an utterance from `start`."""
        rows = np.maximum.reduceat(scores[:, self._by_phone], self._firsts, axis=1)
        edges = (sound.start + _unit_edges(sound, rows[sound.start : sound.end]) for sound in sounds)
        return [(start + self._seconds * frames).round(4).tolist() for frames in edges]


def _unit_edges(sound: Span, rows: np.ndarray) -> np.ndarray:
    edges = np.linspace(0, len(rows), len(sound.phones) + 1)
    if sound.word != GARBAGE and len(sound.phones) > 1:
        states = best_path(ctc_graph(np.array(sound.phones), BLANK_PHONE), rows)
        if states is not None:
            edges[1:-1] = states.searchsorted(2 * np.arange(1, len(sound.phones)) + 1)
    return edges
