"""The two steps of Baum-Welch for an `HMM`, over batches of whole sequences."""

from itertools import pairwise
from typing import Any

import numpy as np

from cortivox.kernels.hmm.dense import count_arcs
from cortivox.models.toolkit.baum_welch import normalise_counts
from cortivox.models.toolkit.checks import TOLERANCE
from cortivox.models.toolkit.emissions import Emissions, Parameters
from cortivox.models.toolkit.recursions import sum_paths
from cortivox.models.toolkit.trellis import Trellis
from cortivox.models.toolkit.workspace import Workspace

CHAIN_LETTERS = {"startprob_": "s", "transmat_": "t"}
_BATCH_CELLS = 1 << 17  # scores of a batch, which should stay within the cache
_LEAST_BATCH_FRAMES = 256


class TrainingSteps:
    """The data and the workspace of one fit. `letters` names the parameters that it trains."""

    def __init__(
        self, emissions: Emissions, frames: np.ndarray, bounds: np.ndarray, n_features: int, letters: str
    ) -> None:
        self._emissions, self._letters, self._workspace = emissions, letters, Workspace()
        self._end = np.ones(emissions.n_states)
        # Each batch prepares and counts a whole table of symbols, so it needs about as many frames to pay for that.
        size = max(_BATCH_CELLS // (emissions.n_states * emissions.n_mix), _LEAST_BATCH_FRAMES, n_features)
        self._batches = [(emissions.batch(frames[run[0] : run[-1]]), run - run[0]) for run in _runs(bounds, size)]
        self._counts: Parameters = {}

    def expect(self, parameters: Parameters) -> tuple[float, Parameters]:
        """Return the log-likelihood and the expected counts of all the data."""
        log_likelihood, totals = self._count(parameters, *self._batches[0])
        for batch in self._batches[1:]:
            batch_likelihood, counts = self._count(parameters, *batch)
            log_likelihood += batch_likelihood
            totals = {name: total + counts[name] for name, total in totals.items()}
        self._counts = totals
        return log_likelihood, totals

    def maximise(self, parameters: Parameters, counts: Parameters) -> Parameters:
        """Return the parameters that these counts call for."""
        new = self._emissions.trained(parameters, counts, self._letters)
        for name, letter in CHAIN_LETTERS.items():
            if letter in self._letters:
                new[name] = normalise_counts(counts[name], parameters[name])
        return new

    def visits(self) -> np.ndarray:
        """Return the frames that the last `expect` gave each state (N,); empty before the first."""
        return self._counts["startprob_"] + self._counts["transmat_"].sum(axis=0) if self._counts else np.empty(0)

    def _count(self, parameters: Parameters, frames: Any, bounds: np.ndarray) -> tuple[float, Parameters]:
        scores = self._emissions.score(parameters, frames, self._workspace)
        initial, transitions = parameters["startprob_"], parameters["transmat_"]
        n_arcs, weakest_arc = count_arcs(initial, transitions, self._end, False, TOLERANCE)
        trellis = Trellis(initial, transitions, self._end, scores.emissions, bounds, n_arcs, weakest_arc)
        log_likelihoods, posteriors, moves = sum_paths(trellis, smooth=True, workspace=self._workspace)
        starts = posteriors[0].copy() if len(bounds) == 2 else posteriors.take(bounds[:-1], axis=0).sum(axis=0)
        return sum(log_likelihoods.tolist()), {"startprob_": starts, "transmat_": moves, **scores.tally(posteriors)}


def _runs(bounds: np.ndarray, size: int) -> list[np.ndarray]:
    """Split the bounds of sequences into those of runs that start within the same `size` frames."""
    if bounds[-2] < size:
        return [bounds]
    firsts = np.flatnonzero(np.diff(bounds[:-1] // size, prepend=-1)).tolist()
    return [bounds[first : last + 1] for first, last in pairwise([*firsts, len(bounds) - 1])]
