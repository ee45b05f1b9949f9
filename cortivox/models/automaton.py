"""What may be said: the one form that n-gram models, grammars, phrase lists and transcripts all take."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cortivox.kernels.search.layout import NO_HISTORY

__all__ = ["NO_HISTORY", "WordAutomaton"]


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

    @classmethod
    def without_backoff(
        cls,
        words: Sequence[str],
        arcs: Sequence[np.ndarray],
        log_probs: np.ndarray,
        finals: np.ndarray,
        start: int = 0,
    ) -> "WordAutomaton":
        """Return an automaton that has only its own arcs, given as their sources, labels and targets."""
        sources, labels, targets = arcs
        shorter, backoffs = np.full(len(finals), NO_HISTORY, np.int32), np.zeros(len(finals), np.float32)
        return cls(words, sources, labels, targets, log_probs, finals, shorter, backoffs, start)

    def with_unigrams(self, words: Sequence[str], log_probs: np.ndarray) -> "WordAutomaton":
        """Return an n-gram model's automaton with new words, each a loop on history 0, the empty one."""
        loops = np.zeros(len(words), np.int32)
        return replace(
            self,
            words=[*self.words, *words],
            sources=np.append(self.sources, loops),
            labels=np.append(self.labels, len(self.words) + np.arange(len(words), dtype=np.int32)),
            targets=np.append(self.targets, loops),
            log_probs=np.append(self.log_probs, log_probs.astype(np.float32)),
        )

    def or_nothing(self) -> "WordAutomaton":
        """Return a grammar's automaton that may also end before its first word, as likely as its likeliest one."""
        first, start = self.sources == self.start, len(self.finals)  # a new start, since loops may return to the old
        arcs = (
            np.append(self.sources, np.full(first.sum(), start, np.int32)),
            np.append(self.labels, self.labels[first]),
            np.append(self.targets, self.targets[first]),
        )
        log_probs = np.append(self.log_probs, self.log_probs[first])
        finals = np.append(self.finals, self.log_probs[first].max(initial=self.finals[self.start]))
        return self.without_backoff(self.words, arcs, log_probs, finals, start)
