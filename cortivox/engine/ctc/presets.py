"""The tuning of CTC networks: the weights, beams and calibrations that suit their log-probabilities."""

from dataclasses import dataclass, replace
from typing import Any

from cortivox.engine.search.settings import SearchSettings
from cortivox.engine.spotting import detection as hit
from cortivox.engine.tuning.calibration import Calibration, fit, language, log_misfit, log_odds
from cortivox.engine.tuning.preset import PRESET_NAMES, Preset, ScriptCosts, Spotting, Tuning, by_width
from cortivox.engine.tuning.rejection import Rejection
from cortivox.models.ctc.fragments import SpellingCosts

_SPELLING = SpellingCosts(word=0, unit=0.5, weight=1)
_SECOND_BEAM = 40  # more than any one token can cost, so that a path can always go on


@dataclass(frozen=True)
class CTCPreset(Preset):
    """A preset with what only CTC models have."""

    spelling: SpellingCosts | None = _SPELLING  # None allows no word outside the vocabulary
    sure_margin: float = 6.0  # a frame that repeats a token with this lead over all others is not searched
    second_beam: float | None = None  # for alternatives, and for an utterance whose first search went astray

    @property
    def second_search(self) -> SearchSettings | None:
        """The settings of that second search, if there is one."""
        if self.second_beam is None:
            return None
        max_active, lattice_beam = max(self.search.max_active, 200), max(self.search.lattice_beam, 12)
        return replace(self.search, beam=self.second_beam, max_active=max_active, lattice_beam=lattice_beam)


_SEARCH = SearchSettings(
    language_weight=0.45,
    word_penalty=-0.5,
    silence_penalty=-1,
    beam=8,
    word_beam=1,
    min_active=4,
    max_active=60,
    lattice_beam=6,
    language_lookahead=1.2,
    phone_change=-1.5,
    lookahead_steps=4,
    block_steps=32,
)
_CONFIDENCE = Calibration(1.68, {log_odds: 0.32, log_misfit: -0.57, language: 0.09})
_SHARED = CTCPreset(_SEARCH, _CONFIDENCE, rejection=Rejection(tolerance=0.5, allowance=12))


def _free_speech(**settings: Any) -> CTCPreset:
    return replace(_SHARED, search=replace(_SEARCH, **settings), second_beam=_SECOND_BEAM)


CTC_PRESETS = {
    "fast": _free_speech(beam=7, word_beam=0.8, min_active=6, max_active=30),
    "balanced": _free_speech(),
    "accurate": _free_speech(beam=14, max_active=500, lattice_beam=10),
}

# A grammar's only path may lie far below what the network heard, and keywords are measured against free pauses.
_COMMANDS = replace(
    _SHARED, search=replace(_SEARCH, silence_penalty=0, beam=50, max_active=500, lattice_beam=20, language_lookahead=1)
)
_KEYWORD_SCORE = Calibration(-4.6, {hit.token_shortfall: -5.4, hit.log_length: 1.6, hit.stands_alone: 5.4})
_ALIGNMENT_SEARCH = replace(
    _COMMANDS.search, language_weight=1, word_penalty=0, garbage_cost=2, beam=45, max_active=300, lattice_beam=1
)

CTC = Tuning(
    speech=CTC_PRESETS,
    commands=dict.fromkeys(PRESET_NAMES, _COMMANDS),
    spotting=dict.fromkeys(PRESET_NAMES, Spotting(garbage_cost=2.0, beam=40.0, score=_KEYWORD_SCORE)),
    alignment=by_width(replace(_COMMANDS, search=_ALIGNMENT_SEARCH, confidence=Calibration(3.7, {fit: 3.7}))),
    script=ScriptCosts(garbage=10, skip=14, jump=28, bigram_weight=1),
)
