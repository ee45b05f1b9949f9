"""The presets for grammars and keywords, whose search is so small that scoring the sound is most of the work.

`recipes/fit_commands.py` finds the constants of rejection and spotting, here and among the defaults of `Spotting`.
"""

from dataclasses import replace

from cortivox.engine.presets import GAUSSIAN_PRESETS, LEARNED_PRESETS, by_width
from cortivox.engine.rejection import Rejection
from cortivox.engine.search.settings import SearchSettings
from cortivox.engine.spotting.score import Spotting

# Wide beams cost little here, and a grammar's only path may trail the sound by far more than free speech does.
_GAUSSIAN = replace(
    GAUSSIAN_PRESETS["balanced"],
    search=SearchSettings(transition_weight=2),
    rejection=Rejection(tolerance=6.0, allowance=128.0),
)

# The quantiser alone: the codebook would double the cost.
_LEARNED = replace(
    LEARNED_PRESETS["balanced"],
    codebook_weight=0,
    quantiser_weight=1,
    search=replace(LEARNED_PRESETS["balanced"].search, beam=58, word_beam=1, max_active=1500, language_lookahead=0.75),
    rejection=Rejection(tolerance=3.0, allowance=29.0),
    spotting=Spotting(garbage_cost=3.0, beam=20.0, weights=(2.02, 2.97, -2.02, -1.69, 0.81, -6.92, 2.55)),
)


GAUSSIAN_COMMANDS, LEARNED_COMMANDS = by_width(_GAUSSIAN), by_width(_LEARNED)
