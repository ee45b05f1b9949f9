"""How far a path can be trusted: the chance that each word is right."""

import math
import operator
from dataclasses import dataclass

from cortivox.engine.search.paths import Span

_LEAST_POSTERIOR = 1e-3


def logistic(weights: tuple[float, ...], evidence: tuple[float, ...]) -> float:
    """Return the probability whose log odds are the weighted evidence."""
    return 0.5 + 0.5 * math.tanh(sum(map(operator.mul, weights, evidence)) / 2)


def log_odds(posterior: float) -> float:
    """Return the log odds of a lattice's posterior, which is never taken as certain."""
    posterior = min(max(posterior, _LEAST_POSTERIOR), 1 - _LEAST_POSTERIOR)
    return math.log(posterior / (1 - posterior))


def evidence(span: Span) -> tuple[float, ...]:
    """Return what a word's confidence is computed from."""
    n_steps = span.end - span.start
    return 1.0, log_odds(span.posterior), span.acoustic / n_steps, math.log(len(span.phones)), span.language


@dataclass(frozen=True)
class Judge:
    """Constants for one kind of scores."""

    calibration: tuple[float, ...] = (1.5, 0.5, 0.2, 0.0, 0.0)  # logistic weights of `evidence`

    def confidence(self, span: Span) -> float:
        """Return the probability that a word is right."""
        return logistic(self.calibration, evidence(span))
