"""How far words and keywords can be trusted. A network's evidence lies in a few frames, so no term is an average."""

import math
from dataclasses import dataclass

from cortivox.engine.confidence import Judge, log_odds, logistic
from cortivox.engine.search.paths import Span
from cortivox.engine.spotting.score import Sighting, Spotting


def word_evidence(span: Span) -> tuple[float, ...]:
    """Return what a recognised word's confidence is computed from."""
    return 1.0, log_odds(span.posterior), math.log1p(abs(span.acoustic)), span.language


def keyword_evidence(sighting: Sighting) -> tuple[float, ...]:
    """Return what a hit's score is computed from."""
    shortfall = sum(shortfall for shortfall, _ in sighting.words)
    is_whole = sighting.quiet_before * sighting.quiet_after
    return 1.0, math.sqrt(abs(shortfall) / sighting.n_phones), math.log(sighting.n_phones), is_whole


@dataclass(frozen=True)
class CTCJudge(Judge):
    """Logistic weights of `word_evidence`."""

    calibration: tuple[float, ...] = (1.68, 0.32, -0.57, 0.09)

    def confidence(self, span: Span) -> float:
        """Return the probability that a word is right."""
        return logistic(self.calibration, word_evidence(span))


@dataclass(frozen=True)
class CTCSpotting(Spotting):
    """Logistic weights of `keyword_evidence`."""

    garbage_cost: float = 2.0
    beam: float = 40.0
    weights: tuple[float, ...] = (-4.6, -5.4, 1.6, 5.4)

    def score(self, sighting: Sighting) -> float:
        """Return a score from 0 to 1, on which one half is the default threshold."""
        return logistic(self.weights, keyword_evidence(sighting))
