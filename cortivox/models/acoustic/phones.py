"""The phones of an acoustic model: which HMM each takes in context, and which senones score its states."""

from dataclasses import dataclass

import numpy as np

from cortivox.kernels.search.layout import BEGIN, END, INSIDE, SINGLE

__all__ = ["BEGIN", "END", "INSIDE", "SINGLE", "PhoneSet"]


@dataclass(frozen=True, eq=False)
class PhoneSet:
    """Left-to-right phone HMMs whose states may stay, move on or skip one.

    Senones are the columns of a block of scores. They are numbered in order of (phone, state), so the senones
    of one state of one phone are a range.
    """

    names: tuple[str, ...]
    fillers: tuple[int, ...]  # phones that may come between any two words; silence is the first
    left_contexts: np.ndarray  # (n_phones,) int32 class of a phone as a left neighbour; fillers share silence's
    right_contexts: np.ndarray  # (n_phones,) int32, likewise
    triphones: np.ndarray  # (4, n_phones, n_left, n_right) int32 HMM, by position in the word, phone and classes
    senones: np.ndarray  # (n_hmms, n_states) int32; HMM number p < n_phones is phone p without context
    matrices: np.ndarray  # (n_hmms,) int32 index into transitions
    transitions: np.ndarray  # (n_matrices, n_states, n_states + 1) float32 probabilities; the last column leaves
    repeats: np.ndarray | None = None  # (n_phones,) int32 HMM of a phone that the same phone follows, for CTC

    @property
    def silence(self) -> int:
        """The phone of a pause."""
        return self.fillers[0]

    @property
    def n_states(self) -> int:
        """The emitting states of each HMM."""
        return self.senones.shape[1]

    @property
    def filler_senones(self) -> np.ndarray:
        """The senones of silence and of the noises."""
        return self.senones[list(self.fillers)].ravel()

    @property
    def n_senones(self) -> int:
        """The scores that each step has."""
        return int(self.senones.max()) + 1
