"""What may be said: the one form that n-gram models, grammars, phrase lists and transcripts all take."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

NO_HISTORY = -1


@dataclass(frozen=True, eq=False)
class WordAutomaton:
    """A weighted acceptor of word sequences, without empty arcs. Its states are called histories.

    A word without an arc from a history backs off: it costs `backoffs[history]` plus what it costs from
    `shorter[history]`. Grammars do not back off, and may have several arcs for one word. Weights are natural logs.
    """

    words: Sequence[str]
    sources: np.ndarray  # (n_arcs,) int32 histories, in any order
    labels: np.ndarray  # (n_arcs,) int32 indices into words
    targets: np.ndarray  # (n_arcs,) int32 histories
    log_probs: np.ndarray  # (n_arcs,) float32
    finals: np.ndarray  # (n_histories,) float32 cost of ending here, back-off included; -inf where speech cannot end
    shorter: np.ndarray  # (n_histories,) int32, or NO_HISTORY
    backoffs: np.ndarray  # (n_histories,) float32
    start: int
