"""Whether a grammar really covers what was said. Its search always finds some path, so the path's fit must tell."""

import math
from dataclasses import dataclass

from cortivox.engine.search.paths import Path


@dataclass(frozen=True)
class Rejection:
    """Constants for one kind of scores, in its nats."""

    tolerance: float = 7.0  # by how much a right word may trail the best senone at each step...
    allowance: float = 60.0  # ...and once more in any stretch of words

    def misfit(self, path: Path) -> float:
        """Return by how much the worst stretch of words and pauses exceeds the tolerance.

        An average would let a long pause, or the right half of a command, hide a wrong word.
        """
        worst = excess = 0.0
        for span in path.spans:
            excess = max(0.0, excess - span.acoustic - self.tolerance * (span.end - span.start))
            worst = max(worst, excess)
        return worst if path.complete else math.inf

    def accepts(self, path: Path) -> bool:
        """Say whether a grammar's path has words, and no stretch that fits much worse than free speech would."""
        return any(span.word for span in path.spans) and self.misfit(path) <= self.allowance
