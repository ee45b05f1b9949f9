"""A stretch of sound that may be a keyword, and the features that score short and long phrases on one scale."""

import math
from typing import NamedTuple

_STEADYING_STEPS = 5  # keeps a very short word from deciding a phrase


class Detection(NamedTuple):
    """A stretch that might be a keyword. Times are steps from the start of the utterance."""

    keyword: int
    start: int
    end: int
    n_phones: int
    words: tuple[tuple[float, int], ...]  # for each word, by how much it trails the best senones and in how many steps
    quiet_before: float  # from 0 for speech to 1 for a pause
    quiet_within: float
    quiet_after: float
    speech: float = math.inf  # the speech detector's mean log odds in it, if one listened


def log_length(found: Detection) -> float:
    """More phones are harder to match by chance."""
    return math.log(found.n_phones)


def mean_shortfall(found: Detection) -> float:
    """By how much the phrase trails the best senones at an average step."""
    shortfalls, steps = zip(*found.words, strict=True)
    return sum(shortfalls) / sum(steps)


def worst_shortfall(found: Detection) -> float:
    """Likewise for its worst word, which exposes a near miss."""
    return max(shortfall / (n_steps + _STEADYING_STEPS) for shortfall, n_steps in found.words)


def token_shortfall(found: Detection) -> float:
    """Likewise for each token, since a CTC network's evidence lies in a few frames."""
    return math.sqrt(abs(sum(shortfall for shortfall, _ in found.words)) / found.n_phones)


def quiet_before(found: Detection) -> float:
    """Sound that leads into the phrase may be the beginning of a longer word."""
    return found.quiet_before


def quiet_within(found: Detection) -> float:
    """A stretch that is mostly pause is no word at all."""
    return found.quiet_within


def stands_alone(found: Detection) -> float:
    """Whether there is a pause on both sides."""
    return found.quiet_before * found.quiet_after
