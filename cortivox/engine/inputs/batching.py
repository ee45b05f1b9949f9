"""Audio for a large network, which takes as long to read its weights as to compute seconds of speech."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from typing import Self

import numpy as np

from cortivox.engine.batch.workspaces import Workspaces
from cortivox.engine.inputs.sources import AudioSource, Cut
from cortivox.engine.scoring.scorer import Scorer

BatchNetwork = Callable[[Sequence[np.ndarray], int], list[np.ndarray]]  # from signals and threads to the rows of each


class BatchingSource(AudioSource):
    """Runs short signals through the network together, and a lone one on several threads. The rows are the same."""

    group_seconds = 40.0

    def __init__(self, network: BatchNetwork) -> None:
        self._network, self._n_threads = network, 1
        self._running: list[None] = []  # an item for each call of the network, shared with all copies
        self._ready: dict[bytes, np.ndarray] = {}  # rows, by their signal

    @property
    def scorers(self) -> Workspaces[Scorer]:
        """They are cheap, and each copy of the source needs its own."""
        return Workspaces(self.new_scorer)

    def on_threads(self, n_threads: int) -> Self:
        twin = copy(self)
        twin._n_threads = n_threads
        return twin

    def primed(self, recordings: list[list[Cut]]) -> Self:
        twin, signals = copy(self), [signal for cuts in recordings for signal in self.signals_in(cuts)]
        twin._ready = dict(zip(map(np.ndarray.tobytes, signals), self.rows_of_each(signals), strict=True))
        return twin

    def signals_in(self, cuts: list[Cut]) -> Iterable[np.ndarray]:
        """Return what the network will be given of one recording."""
        return (cut.signal for cut in cuts)

    def rows_of(self, signal: np.ndarray) -> np.ndarray:
        """Return the network's output."""
        ready = self._ready.get(signal.tobytes()) if self._ready else None
        return self.rows_of_each([signal])[0] if ready is None else ready

    def rows_of_each(self, signals: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Run the network on the threads that its other calls leave."""
        self._running.append(None)
        try:
            return self._network(signals, max(self._n_threads // len(self._running), 1))
        finally:
            self._running.pop()
