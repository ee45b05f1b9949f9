"""How likely a stretch of sound is a keyword, on one scale for short and long phrases."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from cortivox.engine.confidence import logistic

_STEADYING_STEPS = 5  # keeps a very short word from deciding a phrase


class Sighting(NamedTuple):
    """A stretch that might be a keyword. Times are steps from the start of the utterance."""

    keyword: int
    start: int
    end: int
    n_phones: int
    words: tuple[tuple[float, int], ...]  # for each word, by how much it trails the best senones and in how many steps
    quiet_before: float  # from 0 for speech to 1 for a pause
    quiet_within: float
    quiet_after: float


def evidence(sighting: Sighting) -> tuple[float, ...]:
    """Return what a hit's score is computed from.

    More phones are harder to match by chance. The worst word exposes a near miss, and sound that goes on without a
    pause may be the rest of a longer word. A stretch that is itself mostly pause is no word at all.
    """
    shortfalls, steps = zip(*sighting.words, strict=True)
    return (
        1.0,
        math.log(sighting.n_phones),
        sum(shortfalls) / sum(steps),
        max(shortfall / (n_steps + _STEADYING_STEPS) for shortfall, n_steps in sighting.words),
        sighting.quiet_before,
        sighting.quiet_within,
        sighting.quiet_before * sighting.quiet_after,
    )


@dataclass(frozen=True)
class Spotting:
    """Constants for one kind of scores, in its nats. The defaults suit Gaussian models at 10 ms steps."""

    garbage_cost: float = 6.0  # a phrase gains on the background while it trails the best senone by less at each step
    beam: float = 45.0  # how far it may fall behind the background
    weights: tuple[float, ...] = (1.7, 3.64, -1.2, -0.64, 1.82, -2.14, 3.83)  # logistic weights of `evidence`

    def score(self, sighting: Sighting) -> float:
        """Return a score from 0 to 1, on which one half is the default threshold."""
        return logistic(self.weights, evidence(sighting))
