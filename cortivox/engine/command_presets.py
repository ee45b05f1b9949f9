"""The presets for grammars and keywords, whose search is so small that scoring the sound is most of the work.

`recipes/fit_commands.py` finds the constants of rejection and spotting, here and among the defaults of `Spotting`.
"""

from dataclasses import replace

from cortivox.engine.keyword_score import Spotting
from cortivox.engine.presets import GAUSSIAN_PRESETS, LEARNED_PRESETS
from cortivox.engine.rejection import Rejection

GAUSSIAN_COMMANDS = {
    name: replace(preset, rejection=Rejection(tolerance=6.0, allowance=128.0))
    for name, preset in GAUSSIAN_PRESETS.items()
}

# The quantiser alone, as in the fast preset: the codebook would double the cost. The presets differ in their beams.
_QUANTISER_ALONE = replace(
    LEARNED_PRESETS["fast"],
    rejection=Rejection(tolerance=3.0, allowance=29.0),
    spotting=Spotting(garbage_cost=3.0, beam=20.0, weights=(2.02, 2.97, -2.02, -1.69, 0.81, -6.92, 2.55)),
)
LEARNED_COMMANDS = {name: replace(_QUANTISER_ALONE, search=preset.search) for name, preset in LEARNED_PRESETS.items()}
