"""The two steps of Baum-Welch for an `HMM`, over batches of whole sequences."""

from itertools import pairwise
from typing import Any

import numpy as np

from cortivox.kernels.hmm.dense import count_arcs
from cortivox.models.toolkit.checks import TOLERANCE
from cortivox.models.toolkit.emissions import Counts, Emissions, Parameters, checked_scores, trained
from cortivox.models.toolkit.markov_model import CHAIN
from cortivox.models.toolkit.recursions import sum_paths
from cortivox.models.toolkit.settings import BuiltIn, Settings, most_probable
from cortivox.models.toolkit.trellis import Trellis
from cortivox.models.toolkit.workspace import Workspace

_BATCH_CELLS = 1 << 17  # scores of a batch, which should stay within the cache
_LEAST_BATCH_FRAMES = 256

Batches = list[tuple[Any, np.ndarray]]  # each one's frames, and the bounds of its sequences


def batches_of(settings: Settings, emissions: Emissions, frames: np.ndarray, bounds: np.ndarray) -> Batches:
    """Return runs of the sequences that start within the same stretch of frames, prepared for scoring."""
    # Each batch prepares and counts a whole table of symbols, so it needs about as many frames to pay for that.
    n_symbols = int(frames.max()) + 1 if frames.ndim == 1 and len(bounds) > 2 else 0
    size = max(_BATCH_CELLS // (settings.n_components * settings.n_mix), _LEAST_BATCH_FRAMES, n_symbols)
    firsts = np.flatnonzero(np.diff(bounds[:-1] // size, prepend=-1)).tolist() if bounds[-2] >= size else [0]
    runs = (bounds[first : last + 1] for first, last in pairwise([*firsts, len(bounds) - 1]))
    return [(emissions.batch(frames[run[0] : run[-1]]), run - run[0]) for run in runs]


class TrainingSteps:
    """The workspace of one thread's training."""

    def __init__(self, settings: Settings, emissions: Emissions, batches: Batches) -> None:
        self._settings, self._emissions, self._batches = settings, emissions, batches
        self._workspace, self._end = Workspace(), np.ones(settings.n_components)
        self.visits = np.empty(0)  # the frames that the counts of the last update gave each state (N,)

    def expect(self, parameters: Parameters) -> tuple[float, list[Counts]]:
        """Return the log-likelihood of all the data, and the expected counts of the chain and of the emissions."""
        log_likelihood, *totals = self._count(parameters, *self._batches[0])
        for batch in self._batches[1:]:
            batch_likelihood, *parts = self._count(parameters, *batch)
            log_likelihood += batch_likelihood
            totals = [{name: old[name] + new[name] for name in old} for old, new in zip(totals, parts, strict=True)]
        return log_likelihood, totals

    def maximise(self, parameters: Parameters, counts: list[Counts]) -> Parameters:
        """Return the parameters that these counts call for. No prior opens a start or a move that is closed."""
        settings, (chain, emitted) = self._settings, counts
        new = trained(self._emissions, parameters, emitted, settings.params)
        for name in CHAIN:
            if name[0] in settings.params:
                new[name] = most_probable(settings, name + "prior", chain[name], parameters[name], keeps_zeros=True)
        self.visits = chain["startprob_"] + chain["transmat_"].sum(axis=0)
        return new

    def _count(self, parameters: Parameters, frames: Any, bounds: np.ndarray) -> tuple[float, Counts, Counts]:
        initial, transitions = parameters["startprob_"], parameters["transmat_"]
        scores = checked_scores(self._emissions, parameters, frames, (int(bounds[-1]), len(initial)))
        n_arcs, weakest_arc = count_arcs(initial, transitions, self._end, False, TOLERANCE)
        trellis = Trellis(initial, transitions, self._end, scores, bounds, n_arcs, weakest_arc)
        log_likelihoods, posteriors, moves = sum_paths(trellis, smooth=True, workspace=self._workspace)
        starts = posteriors[0].copy() if len(bounds) == 2 else posteriors.take(bounds[:-1], axis=0).sum(axis=0)
        if not isinstance(self._emissions, BuiltIn):  # a user's counts may keep them, and the workspace is used again
            posteriors = posteriors.copy()
        emitted = self._emissions.count(parameters, frames, posteriors)
        return sum(log_likelihoods.tolist()), {"startprob_": starts, "transmat_": moves}, emitted
