"""How far a path can be trusted: the chance that each word is right."""

import math
from dataclasses import dataclass

from cortivox.engine.search.paths import Span

_LEAST_POSTERIOR = 1e-3


def evidence(span: Span) -> tuple[float, ...]:
    """Return what a word's confidence is computed from."""
    posterior = min(max(span.posterior, _LEAST_POSTERIOR), 1 - _LEAST_POSTERIOR)
    n_steps = span.end - span.start
    return (
        1.0,
        math.log(posterior / (1 - posterior)),
        span.acoustic / n_steps,
        math.log(len(span.phones)),
        span.language,
    )


@dataclass(frozen=True)
class Judge:
    """Constants for one kind of scores."""

    calibration: tuple[float, ...] = (1.5, 0.5, 0.2, 0.0, 0.0)  # logistic weights of `evidence`

    def confidence(self, span: Span) -> float:
        """Return the probability that a word is right."""
        odds = sum(weight * value for weight, value in zip(self.calibration, evidence(span), strict=True))
        return 0.5 + 0.5 * math.tanh(odds / 2)
