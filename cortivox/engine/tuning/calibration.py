"""The probability that a word or a keyword is right, by logistic regression; and the features of a word."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from cortivox.engine.search.paths import Span
from cortivox.errors import InputError

Candidate = TypeVar("Candidate")

_LEAST_POSTERIOR = 1e-3


@dataclass(frozen=True)
class Calibration(Generic[Candidate]):
    """Log odds of `bias` plus a weighted sum of features, each a function of the candidate.

    The features that are `shared` count with their mean over all candidates that are judged together.

    >>> Calibration(0.0, {len: math.log(3)})("a")
    0.75
    """

    bias: float
    weights: Mapping[Callable[[Candidate], float], float]
    shared: Mapping[Callable[[Candidate], float], float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for weights in self.weights, self.shared:
            if not all(map(callable, weights)) or not math.isfinite(self.bias + sum(weights.values())):
                raise InputError(f"a calibration needs a finite weight for each function, not {weights!r}")

    def __call__(self, candidate: Candidate) -> float:
        return self.together([candidate])[0]

    def together(self, candidates: Sequence[Candidate]) -> list[float]:
        """Return the probability of each, such as of the words of one utterance."""
        shared = sum(weight * sum(map(feature, candidates)) for feature, weight in self.shared.items())
        probabilities = []
        for candidate in candidates:
            total = self.bias + shared / len(candidates)
            for feature, weight in self.weights.items():
                total += weight * feature(candidate)
            probabilities.append(probability(total))
        return probabilities

    def features(self, candidate: Candidate) -> list[float]:
        """Return what the weights multiply, after a one for the bias: a row for fitting them."""
        return [1.0, *(feature(candidate) for feature in self.weights)]


def probability(log_odds: float) -> float:
    """The logistic function."""
    return 0.5 + 0.5 * math.tanh(log_odds / 2)


def log_odds(span: Span) -> float:
    """The log odds of the word's posterior, which is never taken as certain."""
    posterior = min(max(span.posterior, _LEAST_POSTERIOR), 1 - _LEAST_POSTERIOR)
    return math.log(posterior / (1 - posterior))


def fit(span: Span) -> float:
    """By how much the word trails the best senone at an average step."""
    return span.acoustic / (span.end - span.start)


def log_misfit(span: Span) -> float:
    """Likewise in all, for a network whose evidence lies in a few frames."""
    return math.log1p(abs(span.acoustic))


def log_length(span: Span) -> float:
    """More phones are harder to match by chance."""
    return math.log(len(span.phones))


def language(span: Span) -> float:
    """The word's log probability in the language model."""
    return span.language
