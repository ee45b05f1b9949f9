"""Trains an `HMM` from several starts, on threads, and keeps the best outcome."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import reduce
from threading import Event
from typing import NamedTuple

import numpy as np

from cortivox.models.toolkit.baum_welch import Training, baum_welch
from cortivox.models.toolkit.emissions import Emissions, Parameters, checked_estimates
from cortivox.models.toolkit.hmm_training import Batches, TrainingSteps
from cortivox.models.toolkit.markov_model import CHAIN, check_fitted_states, checked_chain
from cortivox.models.toolkit.settings import Settings
from cortivox.models.toolkit.starts import lasting_start, mixing_chain, states_last

_ROUNDING = 1e-6


class Outcome(NamedTuple):
    """Where one start led."""

    parameters: Parameters
    training: Training
    visits: np.ndarray  # (N,) frames; empty if no iteration ran
    log_likelihood: float = 0.0  # worked out only where outcomes compete


@dataclass(frozen=True)
class Restarts:
    """One call of `fit`. `given` has the parameters that every start shares."""

    settings: Settings
    new_emissions: Callable[[], Emissions]  # each thread needs its own
    given: Parameters
    frames: np.ndarray
    batches: Batches
    _stop: Event = field(default_factory=Event)

    def best(self, new_generator: Callable[[], np.random.Generator]) -> Outcome:
        """Return the best of `n_init` restarts. Each has its own random numbers, so threads change nothing."""
        emissions = self.new_emissions()
        if self.given.keys() >= {*CHAIN, *emissions.names}:
            return self._train(emissions, TrainingSteps(self.settings, emissions, self.batches), self.given)
        check_fitted_states(self.settings.n_components)
        seeds = new_generator().integers(2**63, size=self.settings.n_init).tolist()
        if len(seeds) == 1:
            return self._restart(seeds[0])
        with ThreadPoolExecutor(min(len(seeds), os.cpu_count() or 1)) as threads:
            try:
                return reduce(self._better, threads.map(self._restart, seeds))
            finally:
                self._stop.set()  # after an error or Ctrl-C

    def _restart(self, seed: int) -> Outcome:
        """Train from a chain that moves freely and, unless that finds lasting states, from one that stays."""
        settings, emissions, rng = self.settings, self.new_emissions(), np.random.default_rng(seed)
        steps, first = TrainingSteps(settings, emissions, self.batches), mixing_chain(settings.n_components, rng)
        if not self.given.keys() >= set(emissions.names):
            first |= checked_estimates(emissions, "start", emissions.start(self.frames, settings.n_components, rng))
        outcomes = [self._train(emissions, steps, first | self.given)]
        is_free = self.given.keys() <= {"startprob_"} and settings.n_iter > 0
        if is_free and not states_last(outcomes[0].parameters):
            outcomes.append(
                self._train(emissions, steps, lasting_start(emissions, first, self.frames, rng) | self.given)
            )
        if len(outcomes) * settings.n_init > 1:
            outcomes = [each._replace(log_likelihood=steps.expect(each.parameters)[0]) for each in outcomes]
        return reduce(self._better, outcomes)

    def _train(self, emissions: Emissions, steps: TrainingSteps, start: Parameters) -> Outcome:
        settings = self.settings
        start = checked_chain(start, settings.n_components) | emissions.checked({n: start[n] for n in emissions.names})
        fitted = baum_welch(
            start,
            steps.expect,
            steps.maximise,
            iterations=settings.n_iter,
            tolerance=settings.tol,
            on_iteration=self._report,
        )
        return Outcome(fitted.model, fitted.training, steps.visits)

    def _report(self, _: Parameters, log_likelihood: float) -> None:
        if self._stop.is_set():
            raise CancelledError
        if self.settings.verbose:
            print(f"log-likelihood {log_likelihood:.8f}", file=sys.stderr)

    @staticmethod
    def _better(first: Outcome, second: Outcome) -> Outcome:
        """The same states may come out in another order, so rounding must not decide."""
        margin = _ROUNDING * abs(second.log_likelihood)
        return second if second.log_likelihood - margin > first.log_likelihood else first
