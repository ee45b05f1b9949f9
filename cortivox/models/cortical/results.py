"""What a CBHMM's methods return."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True, eq=False)
class FilterResult:
    """Each layer's (T, N) belief given the frames up to each one.

    Attributes:
        log_evidence: (T,) the log-likelihood of each frame, given the earlier ones.
        log_likelihood: their sum and the end. Only the gated mode, or a single layer, makes it a true likelihood.
        partial: whether the sequence cannot end here, so that the end was left out.
    """

    filtered: tuple[np.ndarray, ...]
    log_evidence: np.ndarray
    log_likelihood: float
    partial: bool

    @property
    def dead_frames(self) -> np.ndarray:
        """The frames that every predicted state finds impossible; there the belief is the prediction."""
        return np.flatnonzero(self.log_evidence == -np.inf)


@dataclass(frozen=True, eq=False)
class SmoothResult:
    """Each layer's (T, N) belief given later frames too; the other fields are those of `FilterResult`."""

    posteriors: tuple[np.ndarray, ...]
    log_likelihood: float
    partial: bool


@dataclass(frozen=True, eq=False)
class LayerBeliefs:
    """One layer's (T, n_labels) beliefs in each label: before a frame is heard, after it, and after all frames."""

    labels: tuple[str | int, ...]
    predicted: np.ndarray
    filtered: np.ndarray
    smoothed: np.ndarray


class Segment(NamedTuple):
    """One stay in a state, over the frames `start:end`. Its confidence is the mean smoothed belief in its label."""

    state: int
    label: str | int
    start: int
    end: int
    confidence: float


@dataclass(frozen=True, eq=False)
class Decoded:
    """The best path of each layer. Gated layers share one route; synchronous layers may disagree.

    Attributes:
        paths: for each layer, the (T,) state at each frame; -1 throughout if there is no path.
        segments: for each layer, its stays in order. A gated layer tells a state that its own transitions repeat from
            a long one.
        log_probability: of the route and the frames; in synchronous modes, the bottom layer's.
        partial: whether no path could end, so that the best unfinished one is given.
    """

    paths: tuple[np.ndarray, ...]
    segments: tuple[tuple[Segment, ...], ...]
    log_probability: float
    partial: bool

    @property
    def labels(self) -> tuple[list[str | int], ...]:
        """The label sequence of each layer."""
        return tuple([segment.label for segment in segments] for segments in self.segments)

    @property
    def has_path(self) -> bool:
        """Whether any path, finished or not, fits the frames."""
        return self.log_probability > -np.inf
