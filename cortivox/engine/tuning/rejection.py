"""Whether a grammar really covers what was said. Its search always finds some path, so the path's fit must tell."""

from dataclasses import dataclass
from numbers import Real
from typing import Literal, NamedTuple

import numpy as np

from cortivox.engine.search.paths import Path
from cortivox.engine.tuning.calibration import probability
from cortivox.errors import InputError

Reason = Literal["mismatch", "incomplete", "no speech"]

_LONG_PHONES, _GROWTH = 35, 1.3
# The detector is less sure of a short word and surer of a sentence, so what is asked of it rises between these lengths.
_SPEECH_PHONES, _LONG_SPEECH = (0, 6, 12), 1.6
_STEEPNESS = 3  # each doubling of the misfit divides the odds by eight


class Verdict(NamedTuple):
    """How far a path can be believed, from 0 to 1, and what speaks most against it."""

    confidence: float
    doubt: Reason


@dataclass(frozen=True)
class RejectionSettings:
    """Constants for one kind of scores, in its nats. A path that just meets them has a confidence of one half."""

    tolerance: float = 7.0  # by how much a right word may trail the best senone at each step...
    allowance: float = 60.0  # ...and once more in any stretch of words,
    long_allowance: float = 0.0  # which rises to this for a long command, since that seldom fits by chance
    least_speech: float = 0.0  # the speech detector's mean log odds in a command of six phones
    threshold: float = 0.5  # the confidence that a path needs

    def misfit(self, path: Path) -> float:
        """Return by how much the worst stretch of words and pauses exceeds the tolerance.

        An average would let a long pause, or the right half of a command, hide a wrong word.
        """
        worst = excess = 0.0
        for span in path.spans:
            excess = max(0.0, excess - span.acoustic - self.tolerance * (span.end - span.start))
            worst = max(worst, excess)
        return worst

    def allowed(self, length: int) -> float:
        """Return the misfit that a command of so many phones may have."""
        return max(self.allowance, self.long_allowance * min(length / _LONG_PHONES, 1) ** _GROWTH)

    def finds_speech(self, path: Path) -> bool:
        """Say whether a path of pauses alone fits so badly that something was said."""
        return self.misfit(path) > self.allowed(_LONG_PHONES // 2)

    def verdict(self, path: Path) -> Verdict:
        """Judge a path by its fit, and by whether its words lie in speech."""
        if not path.complete:
            return Verdict(0.0, "incomplete")
        fit = 1 / (1 + (self.misfit(path) / self.allowed(n_phones(path))) ** _STEEPNESS)
        needed = np.interp(n_phones(path), _SPEECH_PHONES, (0, self.least_speech, self.least_speech + _LONG_SPEECH))
        speech = probability(path.speech - needed)
        return min(Verdict(fit, "mismatch"), Verdict(speech, "no speech"))

    def accepts(self, path: Path) -> bool:
        """Say whether a grammar's path has words that can be believed."""
        has_words = any(span.word for span in path.spans)
        return has_words and path.complete and self.verdict(path).confidence >= self.threshold


def n_phones(path: Path) -> int:
    """Return the length of a path's words."""
    return sum(len(span.phones) for span in path.spans if span.word)


def threshold_for(sensitivity: float) -> float:
    """Return the confidence that a command or a keyword needs."""
    if not isinstance(sensitivity, Real) or not 0 <= sensitivity <= 1:
        raise InputError(f"sensitivity is {sensitivity!r}, expected a number from 0 to 1")
    return 1 - float(sensitivity)
