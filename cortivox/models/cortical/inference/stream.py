"""Beliefs while frames arrive, at once or after a fixed lag."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from cortivox.models.cortical.inference.recursion import NO_COUNTS, Ending, Filtered, Recursion
from cortivox.models.toolkit.checks import as_floats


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

    def feed(self, frames: ArrayLike) -> tuple[np.ndarray, ...]:
        """Take (T, V) log emissions, or one frame's (V,), and return each layer's (T', N) beliefs that are now due."""
        frames = as_floats("log_emissions", frames)
        if not frames.size:
            return self._recursion.split(np.empty((0, self._recursion.width)))
        new = self._recursion.filter(self._check(np.atleast_2d(frames)), self._recent)
        if self._recent is None:
            self.log_likelihood, self.ending = 0.0, None
        self.log_likelihood += float(new.log_likelihoods.sum())
        if self._lag == 0:
            self._recent = new.last()
            return self._recursion.split(new.plain())
        return self._recursion.split(self._lagged(new))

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

    def _lagged(self, new: Filtered) -> np.ndarray:
        """Smooth each frame that now has `lag` frames after it, and keep the others."""
        if self._recent is not None:
            new = new._replace(beliefs=np.vstack([self._recent.held_as(new.logs), new.beliefs]))
        latest = new.plain()[self._lag :]
        due = np.empty_like(latest)
        for frame, later in enumerate(latest):
            due[frame] = self._recursion.smooth(new.beliefs[frame : frame + self._lag], new.logs, later, NO_COUNTS)[0]
        self._recent = new._replace(beliefs=new.beliefs[len(due) :].copy())
        return due
