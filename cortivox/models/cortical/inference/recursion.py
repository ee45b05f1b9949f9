"""What each mode supplies: steps forward and back in time, over rows of beliefs."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from cortivox.kernels.cbhmm.arithmetic import exponentiate
from cortivox.models.cortical.layer import Layer
from cortivox.models.toolkit.trellis import safe_log

_BLOCK_BELIEFS = 1 << 22  # worked on at once, unless the square root of the frames takes more
_LOWEST_PLAIN_LOG = -700.0  # small enough to call for logs, yet not zero

NO_COUNTS = np.zeros(0)
NO_BELIEF = np.zeros(0)  # comes before the first frame


class Filtered(NamedTuple):
    """The filter's findings on a run of frames. Rows are in the recursion's own order; as logs if `logs` is true."""

    beliefs: np.ndarray
    logs: bool
    log_likelihoods: np.ndarray  # of each frame, given the earlier ones
    predictions: np.ndarray | None = None  # before each frame is heard
    priors: np.ndarray | None = None  # synchronous: each layer's prediction from its own past alone
    innovations: np.ndarray | None = None  # synchronous: each layer's evidence from the frame alone

    def plain(self, field: str = "beliefs", in_place: bool = False) -> np.ndarray:
        """Return a field as probabilities; `in_place` saves a copy and spoils the field."""
        rows = getattr(self, field)
        if self.logs:
            rows = rows if in_place else rows.copy()
            exponentiate(rows)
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

    layers: Sequence[Layer]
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


def block_spans(recursion: Recursion, n_frames: int) -> list[slice]:
    """Cut a sequence into blocks, so that what is worked out for each frame need not be held for all."""
    size = max(math.isqrt(n_frames), _BLOCK_BELIEFS // recursion.width)
    return [slice(start, min(start + size, n_frames)) for start in range(0, n_frames, size)]


def filtered_blocks(
    recursion: Recursion, log_emissions: np.ndarray, detailed: bool = False
) -> Iterator[tuple[slice, Filtered]]:
    """Filter a whole sequence, and yield each block's frames and findings."""
    before = None
    for span in block_spans(recursion, len(log_emissions)):
        filtered = recursion.filter(log_emissions[span], before, detailed)
        before = filtered.last()
        yield span, filtered


def scaled_emissions(log_emissions: np.ndarray, logs: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return float64 emissions whose best in each frame is one, and the log of what each frame was divided by."""
    offsets = log_emissions.max(axis=1).astype(np.float64)
    offsets[offsets == -np.inf] = 0
    with np.errstate(over="ignore"):
        scaled = np.subtract(log_emissions, offsets[:, None], order="C")
    if logs:
        return scaled, offsets
    possible = scaled > -np.inf
    np.exp(np.maximum(scaled, _LOWEST_PLAIN_LOG, out=scaled), out=scaled)
    return np.multiply(scaled, possible, out=scaled), offsets
