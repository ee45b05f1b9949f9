"""Hearing the end of one utterance again before the next, so that no keyword is lost at the cut between them."""

from collections import deque

import numpy as np

from cortivox.frontend.segmenter import Piece

_LONGEST_GAP_SECONDS = 0.45  # with the quiet that both utterances keep, a pause of about a second
_QUIET_SECONDS = 0.1  # at the end of an utterance that a gap follows


class LeadIn:
    """Follows the pieces of one signal, at `rate` samples or rows a second, and remembers the last `seconds`."""

    def __init__(self, rate: float, seconds: float) -> None:
        self._length, self._longest_gap = round(seconds * rate), _LONGEST_GAP_SECONDS * rate
        self._n_quiet = max(round(_QUIET_SECONDS * rate), 1)
        self._recent: deque[np.ndarray] = deque()  # the latest parts of the latest utterance
        self._n_recent = self._end = 0
        self._is_open = False
        self.seam = 0  # where the utterance before the latest one ended, if the latest repeats its tail

    def extended(self, piece: Piece) -> Piece:
        """Return the next piece, lengthened at its start if it begins an utterance soon after another."""
        if not self._is_open:
            if not len(piece.samples):
                return piece
            piece = self._opening(piece)
        first, signal, final = piece
        self._recent.append(signal)
        self._n_recent, self._end, self._is_open = self._n_recent + len(signal), first + len(signal), not final
        while self._n_recent - len(self._recent[0]) >= self._length:
            self._n_recent -= len(self._recent.popleft())
        return piece

    def _opening(self, piece: Piece) -> Piece:
        recent, gap = self._recent, piece.start_sample - self._end
        self._recent, self._n_recent, self.seam = deque(), 0, 0
        if not recent or gap > self._longest_gap:
            return piece
        tail, self.seam = np.concatenate(recent)[-self._length :], self._end
        pause = tail[-1 - np.arange(gap) % min(self._n_quiet, len(tail))]  # the real one is gone
        return Piece(self._end - len(tail), np.concatenate([tail, pause, piece.samples]), piece.final)
