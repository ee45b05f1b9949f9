"""The states of a fixed sequence of words and pauses, and when each is passed, given rough times for the words."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cortivox.engine.decoding import Span
from cortivox.kernels.chain import BLOCK, N_MOVES, Band, smooth_band
from cortivox.models.phones import BEGIN, END, PhoneSet
from cortivox.models.word_graph import GARBAGE

_LEAST_SKIP = 1e-3  # lets a phone be shorter than its states, as it is in fast speech


class Smoothed(NamedTuple):
    """A chain's beliefs given all frames."""

    edges: np.ndarray  # (n_states + 1,) the expected frame at which each state is reached; the last ends the chain
    frames: np.ndarray  # (n_cells,)
    states: np.ndarray  # (n_cells,)
    beliefs: np.ndarray  # (n_cells,) the probability that this frame is in this state


def hmms_of(spans: Sequence[Span], phones: PhoneSet) -> np.ndarray:
    """Return the HMM of each phone of some spans, with a pause before and after them. Garbage counts as a pause."""
    silence = (phones.silence,)
    sounds = np.array([*silence, *(p for s in spans for p in (silence if s.word == GARBAGE else s.phones)), *silence])
    lengths = np.array([len(span.phones) for span in spans])
    positions = np.zeros(len(sounds) - 2, int)
    positions[np.cumsum(lengths) - lengths] |= BEGIN
    positions[np.cumsum(lengths) - 1] |= END
    left, own, right = sounds[:-2], sounds[1:-1], sounds[2:]
    hmms = phones.triphones[positions, own, phones.left_contexts[left], phones.right_contexts[right]]
    if phones.repeats is not None:
        hmms = np.where(own == right, phones.repeats[own], hmms)
    return np.where(np.repeat([span.word in (None, GARBAGE) for span in spans], lengths), own, hmms)


def moves_of(phones: PhoneSet, weight: float) -> np.ndarray:
    """Return the probabilities that each state stays, moves on and skips, to a power: (n_matrices, n_states, 3)."""
    padded = np.pad(phones.transitions.astype(np.float64), [(0, 0), (0, 0), (0, 1)])
    moves = np.stack([np.diagonal(padded, distance, 1, 2) for distance in range(N_MOVES)], axis=2) ** weight
    if phones.n_states >= N_MOVES:  # a shorter phone could be skipped altogether
        moves[..., -1] = np.maximum(moves[..., -1], _LEAST_SKIP)
    return moves


class Chain:
    """The states of some spans that cover `n_frames` without a gap. State `i` belongs to phone `i // n_states`."""

    def __init__(
        self, spans: Sequence[Span], phones: PhoneSet, moves: np.ndarray, frames_per_step: int, n_frames: int
    ) -> None:
        hmms = hmms_of(spans, phones)
        self.senones = phones.senones[hmms].ravel().astype(np.uint32)
        self._moves = moves[phones.matrices[hmms]].reshape(-1, N_MOVES)
        self._n_frames = n_frames
        sizes = phones.n_states * np.array([len(span.phones) for span in spans])
        bounds = np.minimum([0, *(span.end * frames_per_step for span in spans)], n_frames)
        bounds[-1] = n_frames
        self.in_word = np.repeat([span.word not in (None, GARBAGE) for span in spans], sizes)
        self._starts, self._ends = np.repeat(bounds[:-1], sizes), np.repeat(bounds[1:], sizes)
        # No model scores garbage, so its edges stay where the search put them.
        is_garbage = np.array([False, *(span.word == GARBAGE for span in spans), False])
        is_fixed = is_garbage[:-1] | is_garbage[1:]
        self._floors = np.repeat(np.maximum.accumulate(np.where(is_fixed, bounds, 0))[:-1], sizes)
        self._ceilings = np.repeat(np.minimum.accumulate(np.where(is_fixed, bounds, n_frames)[::-1])[-2::-1], sizes)
        self.even_edges = np.interp(np.arange(sizes.sum() + 1), np.append(0, sizes.cumsum()), bounds)

    def band_of_words(self, margin: int) -> Band:
        """Return the band in which each state lies within `margin` frames of its word."""
        return self._band(self._starts - margin, self._ends + margin)

    def band_around(self, edges: np.ndarray, margin: int) -> Band:
        """Return the band in which each state lies within `margin` frames of its place in an earlier alignment."""
        return self._band(edges[:-1] - margin, edges[1:] + margin)

    def smooth(self, band: Band, score: Callable[[Band], np.ndarray], scale: float) -> Smoothed | None:
        """Sum over the paths inside a band, whose scores are (n_rows, BLOCK). Returns None if there is no path."""
        messages, beliefs = np.empty((2, band.cells[-1]))
        if not smooth_band(band, self._moves, score(band), float(scale), messages, beliefs):
            return None
        frames = np.repeat(np.arange(self._n_frames), band.highs - band.lows)
        states = np.arange(len(frames)) - (band.cells[:-1] - band.lows)[frames]
        durations = np.bincount(states, beliefs, len(self.senones))
        return Smoothed(np.append(0, durations.cumsum()), frames, states, beliefs)

    def _band(self, starts: np.ndarray, ends: np.ndarray) -> Band:
        frames = np.arange(self._n_frames)
        lows = np.minimum(ends, self._ceilings).searchsorted(frames, "right")
        highs = np.maximum(starts, self._floors).searchsorted(frames, "right")
        highs[0], lows[-1] = lows[0] + 1, highs[-1] - 1  # a path begins in the first state and ends in the last
        lasts = np.minimum(frames[::BLOCK] + BLOCK, self._n_frames) - 1
        return Band(
            lows, highs, np.append(0, (highs[lasts] - lows[::BLOCK]).cumsum()), np.append(0, (highs - lows).cumsum())
        )
