"""How far a path can be trusted: the chance that each word is right, and whether a grammar really covers the speech."""

import math
from dataclasses import dataclass

from cortivox.engine.decoding import Path, Span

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
    tolerance: float = 7.0  # by how much a right word may trail the best senone at each step...
    allowance: float = 60.0  # ...and once more in any stretch of words

    def confidence(self, span: Span) -> float:
        """Return the probability that a word is right."""
        odds = sum(weight * value for weight, value in zip(self.calibration, evidence(span), strict=True))
        return 0.5 + 0.5 * math.tanh(odds / 2)

    def accepts(self, path: Path) -> bool:
        """Say whether a grammar's path explains the sound, with no stretch that fits much worse than free speech."""
        excess = 0.0
        for span in path.spans:
            excess = max(0.0, excess - span.acoustic - self.tolerance * (span.end - span.start))
            if excess > self.allowance:
                return False
        return path.complete
