"""The tuning of models that have a learned quantiser beside their codebook, such as `en-us`.

`recipes/calibrate_confidence.py` fits the confidences, and `recipes/fit_commands.py` rejection and spotting.
"""

from dataclasses import replace
from functools import partial

from cortivox.engine.backends.gaussian_tuning import ALIGNMENT_SEARCH
from cortivox.engine.search.settings import SearchSettings
from cortivox.engine.spotting import detection as hit
from cortivox.engine.tuning.calibration import Calibration, fit, language, log_length, log_odds
from cortivox.engine.tuning.preset import Preset, ScriptCosts, Spotting, Tuning, by_width
from cortivox.engine.tuning.rejection import RejectionSettings

_quantiser_alone = partial(Preset, codebook_weight=0, quantiser_weight=1, adapt=False)

_DETECTOR_WEIGHT = 3.0
_CONFIDENCE = Calibration(1.27, {log_odds: 0.444, fit: 0.594, log_length: 0.304, language: 0.148})
_SEARCH = SearchSettings(
    language_weight=3.75,
    word_penalty=-6,
    silence_penalty=-2.5,
    noise_penalty=-12,
    frames_per_step=2,
    transition_weight=0.5,
    beam=52,
    word_beam=0.9,
    max_active=800,
    language_lookahead=0.85,
    lattice_beam=30,
    phone_change=-4,
    lookahead_steps=12,
    block_steps=8,
)
_FAST = _quantiser_alone(
    replace(
        _SEARCH,
        language_weight=2.3,
        word_penalty=-2,
        transition_weight=0.3,
        beam=28,
        word_beam=0.8,
        min_active=10,
        max_active=90,
        lattice_beam=20,
        lookahead_steps=6,
        block_steps=16,
    ),
    Calibration(
        -3.542, {log_odds: 0.293, fit: 0.207, log_length: 0.724, language: 0.175}, {log_odds: 0.83, fit: 0.333}
    ),
    tempo=1.3,
    detector_weight=_DETECTOR_WEIGHT,
)
_BALANCED = Preset(
    replace(
        _SEARCH,
        beam=51,
        word_beam=0.8,
        min_active=30,
        max_active=600,
        phone_change=-7.5,
        lookahead_steps=8,
        block_steps=12,
    ),
    Calibration(0.824, {log_odds: 0.36, fit: 0.482, log_length: 0.247, language: 0.12}, {log_odds: 0.194, fit: 0.753}),
    codebook_weight=0.25,
    quantiser_weight=0.85,
    codebook_beam=5.0,
    detector_weight=_DETECTOR_WEIGHT,
    adapt=False,
)
_ACCURATE = Preset(
    replace(
        _SEARCH,
        language_weight=4.5,
        word_penalty=-6.5,
        beam=76,
        word_beam=0.8,
        min_active=50,
        max_active=1600,
        phone_change=-7.5,
    ),
    Calibration(0.85, {log_odds: 0.367, fit: 0.292, log_length: 0.215, language: 0.072}, {log_odds: 0.113, fit: 0.699}),
    codebook_weight=0.45,
    quantiser_weight=0.85,
    detector_weight=_DETECTOR_WEIGHT,
    warps=(0.94, 1.0, 1.06),
    cortical=True,
    first_pass=_quantiser_alone(
        replace(_SEARCH, language_weight=3.3, beam=38, min_active=30, max_active=250, lattice_beam=20), _CONFIDENCE
    ),
    unlisted_probability=2e-7,  # about the median of the words that are listed
)

# The search for commands is so small that the codebook would double the cost.
_COMMANDS = _quantiser_alone(
    replace(
        _SEARCH, language_weight=3, word_penalty=-1, beam=58, word_beam=1, max_active=1500, language_lookahead=0.75
    ),
    _CONFIDENCE,
    detector_weight=_DETECTOR_WEIGHT,
    detector_floor=-1.0,
    detector_reach=4.0,
    rejection=RejectionSettings(tolerance=3.0, allowance=10.0, long_allowance=100.0, least_speech=3.0),
)
_KEYWORD_SCORE = Calibration(
    2.27,
    {
        hit.log_length: 2.97,
        hit.mean_shortfall: -2.02,
        hit.worst_shortfall: -1.69,
        hit.quiet_before: 0.81,
        hit.quiet_within: -6.92,
        hit.stands_alone: 2.55,
    },
)
_ALIGNMENT = _quantiser_alone(
    replace(ALIGNMENT_SEARCH, garbage_cost=4.5, beam=75, max_active=200),
    Calibration(6.9, {fit: 0.92, log_length: -1.4}),
)

QUANTISER = Tuning(
    speech={"fast": _FAST, "balanced": _BALANCED, "accurate": _ACCURATE},
    commands=by_width(_COMMANDS),
    spotting=by_width(Spotting(garbage_cost=3.0, beam=20.0, score=_KEYWORD_SCORE, least_speech=3.6)),
    alignment=by_width(_ALIGNMENT),
    script=ScriptCosts(garbage=18, skip=40, jump=44, bigram_weight=3, mid_sentence=11, slurred=6),
)
