"""The states of a fixed sequence of words and pauses, and when each is passed, given rough times for the words."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from cortivox.engine.search.paths import Span
from cortivox.kernels.alignment.smoothing import Band
from cortivox.models.acoustic.phones import BEGIN, END, PhoneSet
from cortivox.models.state_graph import graph_of_moves
from cortivox.models.word_graph import GARBAGE

STAY, MOVE, SKIP, LEAP = range(N_MOVES := 4)  # a leap passes over an optional pause
_LEAST_SKIP = 1e-3  # lets a phone be shorter than its states, as it is in fast speech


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


def moves_of(phones: PhoneSet) -> np.ndarray:
    """Return the probability of each kind of move inside the HMMs: (n_matrices, n_states, N_MOVES)."""
    padded = np.pad(phones.transitions.astype(np.float64), [(0, 0), (0, 0), (0, N_MOVES)])
    moves = np.stack([np.diagonal(padded, distance, 1, 2) for distance in range(N_MOVES)], axis=2)
    moves[..., LEAP] = 0
    if phones.n_states > SKIP:  # a shorter phone could be skipped altogether
        moves[..., SKIP] = np.maximum(moves[..., SKIP], _LEAST_SKIP)
    return moves


class Chain:
    """The states of some words or garbage, with an optional pause before, between and after them.

    So the even spans are pauses. State `i` belongs to phone `i // n_states`. An alignment is the (n_states + 1,) edges,
    in frames, at which each state is reached and the last one left.
    """

    def __init__(
        self, sounds: Sequence[Span], phones: PhoneSet, moves: np.ndarray, frames_per_step: int, n_frames: int
    ) -> None:
        spans = _with_pauses(sounds, phones.silence, -(-n_frames // frames_per_step))
        lengths = np.array([len(span.phones) for span in spans])
        hmms = np.full(lengths.sum(), phones.silence)
        heard = [span.end > span.start for span in spans]  # only these are contexts
        hmms[np.repeat(heard, lengths)] = hmms_of(list(compress(spans, heard)), phones)
        self.first_phones = _starts_of(lengths)  # of each span, and the end
        first_states, self._n_states = self.first_phones * phones.n_states, phones.n_states
        self._span_of, self._frames = np.arange(len(spans)).repeat(lengths * phones.n_states), np.arange(n_frames)
        self._bounds = np.minimum([0, *(span.end * frames_per_step for span in spans)], n_frames)

        weights, last_states = moves[phones.matrices[hmms]].reshape(-1, N_MOVES), first_states[2:-1:2] - 1
        weights[last_states, LEAP] = weights[last_states, MOVE]
        leap = phones.n_states + 1
        self.graph = graph_of_moves(phones.senones[hmms].ravel(), (0, 1, 2, leap), weights, leap, leap)

        # No model scores garbage, so its edges stay where the search put them.
        is_garbage = np.array([False, *(span.word == GARBAGE for span in spans), False])
        is_fixed = is_garbage[:-1] | is_garbage[1:]
        self.is_modelled = ~is_garbage[1:][self._span_of]
        self._floors = np.maximum.accumulate(np.where(is_fixed, self._bounds, 0))[self._span_of]
        self._ceilings = np.minimum.accumulate(np.where(is_fixed, self._bounds, n_frames)[::-1])[-2::-1][self._span_of]

    def band_of_words(self, margin: int, stride: int = 1) -> Band:
        """Return the band in which a word may grow by `margin` frames on each side, and a pause into its words."""
        starts, ends = self._bounds[:-1] - margin, self._bounds[1:] + margin
        starts[2::2], ends[:-1:2] = starts[1::2], ends[1::2]
        return self._band(starts[self._span_of], ends[self._span_of], stride)

    def band_around(self, edges: np.ndarray, margin: int) -> Band:
        """Return the band in which each state lies within `margin` frames of its place in an earlier alignment."""
        return self._band(edges[:-1] - margin, edges[1:] + margin, 1)

    def _band(self, starts: np.ndarray, ends: np.ndarray, stride: int) -> Band:
        lows = np.minimum(ends, self._ceilings).searchsorted(self._frames, "right")
        highs = np.maximum(starts, self._floors).searchsorted(self._frames, "right")
        # Paths begin and end in the outer pauses, or in the states next to them.
        highs[0] = min(highs[0], lows[0] + self._n_states + 1)
        lows[-1] = max(lows[-1], highs[-1] - self._n_states - 1)
        return Band(lows, highs, _starts_of(highs - lows), stride)


def _starts_of(sizes: np.ndarray) -> np.ndarray:
    starts = np.zeros(len(sizes) + 1, np.int64)
    sizes.cumsum(out=starts[1:])
    return starts


def _with_pauses(sounds: Sequence[Span], silence: int, n_steps: int) -> list[Span]:
    spans, end = [], 0
    for sound in sounds:
        spans += [Span(None, (silence,), end, sound.start, 0), sound]
        end = sound.end
    return [*spans, Span(None, (silence,), end, n_steps, 0)]
