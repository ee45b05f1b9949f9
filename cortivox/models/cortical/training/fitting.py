"""The steps of a CBHMM's training, for the toolkit's one EM loop."""

import logging
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cortivox.models.cortical.inference.gated import GatedRecursion
from cortivox.models.cortical.inference.smoothing import Smoother
from cortivox.models.cortical.inference.synchronous import SynchronousRecursion
from cortivox.models.cortical.layer import Layer, checked_layers
from cortivox.models.cortical.matrices import pooled
from cortivox.models.cortical.training.counts import GatedCounts, SynchronousCounts
from cortivox.models.cortical.training.emissions import TrainedEmissions
from cortivox.models.toolkit.baum_welch import Training, baum_welch

_log = logging.getLogger(__name__)


class Estimate(NamedTuple):
    """The parameters at one step. Without `emissions`, the frames keep the scores that they came with."""

    layers: Sequence[Layer]
    emissions: TrainedEmissions | None


class _Expectation(NamedTuple):
    counts: GatedCounts | SynchronousCounts
    posteriors: np.ndarray  # (T, V) the smoothed belief in each column; no rows unless emissions are trained


class Trainer:
    """One run of EM over the sequences that `bounds` cut from checked (T, V) log emissions."""

    def __init__(
        self,
        recursion_of: Callable[[Sequence[Layer]], GatedRecursion | SynchronousRecursion],
        log_emissions: np.ndarray,
        bounds: np.ndarray,
    ) -> None:
        self._recursion_of, self._log_emissions, self._bounds = recursion_of, log_emissions, bounds
        self._best: tuple[float, Estimate] | None = None
        self._most_skipped = 0

    def run(self, start: Estimate, iterations: int, tolerance: float | None) -> tuple[Estimate, Training]:
        """Return the likeliest estimate of all steps, and how training went."""
        fitted = baum_welch(start, self._expect, self._maximise, iterations=iterations, tolerance=tolerance)
        self._expect(fitted.model)  # the loop has not scored its last step
        assert self._best is not None
        return self._best[1], fitted.training

    def _expect(self, estimate: Estimate) -> tuple[float, _Expectation]:
        """Smooth each sequence that has a path, and count."""
        recursion, trained = self._recursion_of(estimate.layers), estimate.emissions
        log_emissions = self._log_emissions if trained is None else trained.log_emissions
        counts = GatedCounts(recursion) if isinstance(recursion, GatedRecursion) else SynchronousCounts(recursion)
        columns, n_columns = estimate.layers[-1].numbers("columns"), log_emissions.shape[1]
        posteriors = np.zeros((0 if trained is None else len(log_emissions), n_columns))
        log_likelihoods = []
        for first, end in pairwise(self._bounds):
            smoother = Smoother(recursion, log_emissions[first:end], detailed=isinstance(counts, SynchronousCounts))
            if smoother.log_likelihood == -np.inf or smoother.ending.partial:
                continue
            log_likelihoods.append(smoother.log_likelihood)
            for span, filtered, smoothed in smoother.blocks(counts.arcs):
                counts.add(span, filtered, smoothed)
                if trained is not None:
                    posteriors[first:end][span] = pooled(smoothed[:, -len(columns) :], columns, n_columns)
        self._report_skipped(len(self._bounds) - 1 - len(log_likelihoods))
        log_likelihood = sum(log_likelihoods) if log_likelihoods else -np.inf
        if self._best is None or log_likelihood > self._best[0]:
            self._best = log_likelihood, estimate
        return log_likelihood, _Expectation(counts, posteriors)

    def _maximise(self, estimate: Estimate, found: _Expectation) -> Estimate:
        emissions = None if estimate.emissions is None else estimate.emissions.trained(found.posteriors)
        return Estimate(checked_layers(found.counts.layers()), emissions)

    def _report_skipped(self, n_skipped: int) -> None:
        if n_skipped > self._most_skipped:
            self._most_skipped = n_skipped
            _log.warning("No path fits %d of %d sequences, which are skipped.", n_skipped, len(self._bounds) - 1)
