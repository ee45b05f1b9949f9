"""What the gated and the synchronous recursions have in common, and the smoothing that is built on it."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from cortivox.kernels.cbhmm_arithmetic import exponentiate
from cortivox.models.toolkit.recursions import safe_log

_BLOCK_BELIEFS = 1 << 22  # held at once while smoothing, unless the square root of the frames takes more


class Filtered(NamedTuple):
    """The filter's findings on a run of frames. Rows are in the recursion's own order; as logs if `logs` is true."""

    beliefs: np.ndarray
    logs: bool
    log_likelihoods: np.ndarray  # of each frame, given the earlier ones
    predictions: np.ndarray | None = None
    priors: np.ndarray | None = None
    innovations: np.ndarray | None = None

    def plain(self, field: str = "beliefs", in_place: bool = False) -> np.ndarray:
        """Return a field as probabilities; `in_place` saves a copy and spoils the field."""
        rows = getattr(self, field)
        if self.logs:
            exponentiate(rows := rows if in_place else rows.copy())
        return rows

    def held_as(self, logs: bool) -> np.ndarray:
        """Return the beliefs, converted if they are plain and `logs` is true."""
        return safe_log(self.beliefs) if logs and not self.logs else self.beliefs

    def last(self) -> "Filtered":
        """Return a copy of all that the next frame needs."""
        return Filtered(self.beliefs[-1:].copy(), self.logs, self.log_likelihoods[-1:].copy())


class Ending(NamedTuple):
    """The last frame's belief, given that the sequence ends there."""

    belief: np.ndarray
    log_probability: float
    partial: bool  # it cannot end there, so the end was ignored


class Recursion(Protocol):
    """One mode's steps forward and back in time. `counts`, if not empty, gathers how often each arc is taken."""

    width: int  # of a row of beliefs
    n_counts: int

    def filter(self, log_emissions: np.ndarray, before: Filtered | None, detailed: bool = False) -> Filtered:
        """Filter the frames that follow `before`; if `detailed`, keep the predictions too."""

    def end(self, filtered: Filtered, counts: np.ndarray) -> Ending:
        """End the sequence after the last of the frames."""

    def smooth(self, beliefs: np.ndarray, logs: bool, later: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Smooth filtered beliefs, given the smoothed belief of the frame after them."""

    def split(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """Turn rows of probabilities into one array for each layer."""


NO_COUNTS = np.zeros(0)


def scaled_emissions(log_emissions: np.ndarray, logs: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return emissions whose best in each frame is one, and the log of what each frame was divided by."""
    offsets = log_emissions.max(axis=1)
    offsets[offsets == -np.inf] = 0
    scaled = log_emissions - offsets[:, None]
    if logs:
        return scaled, offsets
    possible = scaled > -np.inf
    np.exp(np.maximum(scaled, -700, out=scaled), out=scaled)  # small enough to call for logs, yet not zero
    return np.multiply(scaled, possible, out=scaled), offsets


class Smoother:
    """The time-reversed pass over a whole sequence, in memory that grows with the square root of its length.

    Creating it runs the filter and keeps one belief per block; `blocks` filters each block again on the way back.
    """

    def __init__(self, recursion: Recursion, log_emissions: np.ndarray, detailed: bool = False) -> None:
        self._recursion, self._log_emissions, self._detailed = recursion, log_emissions, detailed
        n_frames = len(log_emissions)
        size = max(math.isqrt(n_frames), _BLOCK_BELIEFS // recursion.width)
        self._spans = [slice(start, min(start + size, n_frames)) for start in range(0, n_frames, size)]
        self._checkpoints: list[Filtered | None] = [None]
        self.log_likelihood = 0.0
        for span in self._spans:
            self._final = recursion.filter(log_emissions[span], self._checkpoints[-1], detailed)
            self._checkpoints.append(self._final.last())
            self.log_likelihood += float(self._final.log_likelihoods.sum())
        self.ending = recursion.end(self._final, NO_COUNTS)
        self.log_likelihood += self.ending.log_probability

    def blocks(self, counts: np.ndarray = NO_COUNTS) -> Iterator[tuple[slice, Filtered, np.ndarray]]:
        """Yield each block's frames, the filter's findings and the smoothed rows, last block first."""
        recursion, filtered = self._recursion, self._final
        last = recursion.end(filtered, counts).belief
        smoothed = np.vstack([recursion.smooth(filtered.beliefs[:-1], filtered.logs, last, counts), last])
        yield self._spans[-1], filtered, smoothed
        for index in reversed(range(len(self._spans) - 1)):
            span = self._spans[index]
            filtered = recursion.filter(self._log_emissions[span], self._checkpoints[index], self._detailed)
            smoothed = recursion.smooth(filtered.beliefs, filtered.logs, smoothed[0], counts)
            yield span, filtered, smoothed

    def rows(self) -> np.ndarray:
        """Return the smoothed rows of all frames."""
        rows = np.empty((len(self._log_emissions), self._recursion.width))
        for span, _, smoothed in self.blocks():
            rows[span] = smoothed
        return rows


class BeliefStream:
    """A CBHMM's beliefs while frames arrive. Each frame's belief is given once `lag` more frames have been seen.

    Attributes:
        log_likelihood: of the frames so far, whether or not the sequence may end here.
        ending: set by `finish`.
    """

    def __init__(self, recursion: Recursion, lag: int, check: Callable[[np.ndarray], np.ndarray]) -> None:
        self._recursion, self._lag, self._check = recursion, lag, check
        self._recent: Filtered | None = None  # the frames that are owed, or else the last one
        self.log_likelihood = 0.0
        self.ending: Ending | None = None

    def feed(self, frames: np.ndarray) -> tuple[np.ndarray, ...]:
        """Take (T, V) log emissions, or one frame's (V,), and return each layer's (T', N) beliefs that are now due."""
        if not np.size(frames):
            return self._recursion.split(np.empty((0, self._recursion.width)))
        new = self._recursion.filter(self._check(np.atleast_2d(frames)), self._recent)
        if self._recent is None:
            self.log_likelihood, self.ending = 0.0, None
        self.log_likelihood += float(new.log_likelihoods.sum())
        if self._lag == 0:
            self._recent = new.last()
            return self._recursion.split(new.plain())
        if self._recent is not None:
            new = new._replace(beliefs=np.vstack([self._recent.held_as(new.logs), new.beliefs]))
        latest = new.plain()[self._lag :]
        due = np.empty_like(latest)
        for frame, later in enumerate(latest):
            due[frame] = self._recursion.smooth(new.beliefs[frame : frame + self._lag], new.logs, later, NO_COUNTS)[0]
        self._recent = new._replace(beliefs=new.beliefs[len(due) :].copy())
        return self._recursion.split(due)

    def finish(self) -> tuple[np.ndarray, ...]:
        """End the sequence and return the beliefs that are still owed. The next frame starts a new sequence."""
        recent, self._recent = self._recent, None
        owed = np.empty((0, self._recursion.width))
        if recent is not None:
            self.ending = self._recursion.end(recent, NO_COUNTS)
            if self._lag:
                earlier = self._recursion.smooth(recent.beliefs[:-1], recent.logs, self.ending.belief, NO_COUNTS)
                owed = np.vstack([earlier, self.ending.belief])
        return self._recursion.split(owed)
