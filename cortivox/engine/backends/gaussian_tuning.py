"""The tuning of models that are scored by their Gaussian codebook alone.

`recipes/calibrate_confidence.py` fits the confidences, and `recipes/fit_commands.py` rejection and spotting.
"""

from dataclasses import replace
from functools import partial

from cortivox.engine.search.settings import SearchSettings
from cortivox.engine.spotting import detection as hit
from cortivox.engine.tuning.calibration import Calibration, fit, language, log_length, log_odds
from cortivox.engine.tuning.preset import Preset, ScriptCosts, Spotting, Tuning, by_width
from cortivox.engine.tuning.rejection import RejectionSettings

_CONFIDENCE = Calibration(2.265, {log_odds: 0.398, fit: 0.527, log_length: 0.329, language: 0.13})
_listening = partial(Preset, confidence=_CONFIDENCE, detector_weight=4.0, detector_floor=2.0, detector_reach=5.5)
_SEARCH = SearchSettings(
    transition_weight=2, beam=104, word_beam=0.8, min_active=50, max_active=750, lattice_beam=40, phone_change=-14
)
_KEYWORD_SCORE = Calibration(
    1.7,
    {
        hit.log_length: 3.64,
        hit.mean_shortfall: -1.2,
        hit.worst_shortfall: -0.64,
        hit.quiet_before: 1.82,
        hit.quiet_within: -2.14,
        hit.stands_alone: 3.83,
    },
)
ALIGNMENT_SEARCH = SearchSettings(
    language_weight=1,
    word_penalty=0,
    silence_penalty=-2.5,
    noise_penalty=-15,
    garbage_cost=7,
    frames_per_step=2,
    transition_weight=0.5,
    beam=65,
    min_active=0,  # garbage never dies
    max_active=150,
    lattice_beam=1,
    language_lookahead=1,
    phone_change=-6,
    lookahead_steps=6,
    block_steps=32,
)

GAUSSIAN = Tuning(
    speech={
        "fast": _listening(replace(_SEARCH, beam=90, min_active=30, max_active=300)),
        "balanced": _listening(_SEARCH),
        "accurate": _listening(replace(_SEARCH, beam=135, word_beam=1, max_active=4000)),
    },
    # Wide beams cost little here, and a grammar's only path may trail the sound by far more than free speech does.
    commands=by_width(
        _listening(
            SearchSettings(transition_weight=2),
            rejection=RejectionSettings(tolerance=6.0, allowance=128.0, long_allowance=400.0, least_speech=4.0),
        )
    ),
    spotting=by_width(Spotting(garbage_cost=6.0, beam=45.0, score=_KEYWORD_SCORE, least_speech=3.6)),
    alignment=by_width(Preset(ALIGNMENT_SEARCH, Calibration(7.1, {fit: 0.86, log_length: -0.64}))),
    script=ScriptCosts(garbage=25, skip=22, jump=45, bigram_weight=4),
)
