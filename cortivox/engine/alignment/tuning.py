"""The constants of alignment, for each kind of scores."""

import math
from dataclasses import dataclass

from cortivox.engine.alignment.script import Costs
from cortivox.engine.confidence import logistic
from cortivox.engine.presets import Preset
from cortivox.engine.search.paths import Span
from cortivox.engine.search.settings import SearchSettings


@dataclass(frozen=True)
class Tuning:
    """How words are found and judged. The search's language weight is 1, so all costs are acoustic nats."""

    preset: Preset
    costs: Costs
    bigram_weight: float  # the language weight when the whole text is searched for a lost place
    calibration: tuple[float, float, float]  # logistic weights of 1, a word's fit at each step, and its log length

    def confidence(self, span: Span) -> float:
        """Return the probability that a word which the search put here was really said here."""
        return logistic(self.calibration, (1.0, span.acoustic / (span.end - span.start), math.log(len(span.phones))))


def _search(garbage_cost: float, beam: float) -> SearchSettings:
    return SearchSettings(
        language_weight=1,
        word_penalty=0,
        silence_penalty=-2.5,
        noise_penalty=-15,
        garbage_cost=garbage_cost,
        frames_per_step=2,
        transition_weight=0.5,
        beam=beam,
        word_beam=1,
        min_active=0,  # garbage never dies
        max_active=150,
        lattice_beam=1,
        language_lookahead=1,
        phone_change=-6,
        lookahead_steps=6,
        block_steps=32,
    )


GAUSSIAN = Tuning(Preset(_search(7, 65)), Costs(garbage=25, skip=22, jump=45), 4, (7.1, 0.86, -0.64))
LEARNED = Tuning(
    Preset(_search(4.5, 52), codebook_weight=0, quantiser_weight=1, adapt=False),
    Costs(garbage=18, skip=22, jump=40),
    3,
    (6.9, 0.92, -1.4),
)
