"""The tuning of CTC networks: the weights, beams and calibrations that suit their log-probabilities.

No cost is charged by the frame, so free speech needs the same weights whatever a network's step.
"""

from dataclasses import dataclass, replace

from cortivox.engine.ctc.prefixes import SpellingCosts
from cortivox.engine.search.paths import Span
from cortivox.engine.search.settings import SearchSettings
from cortivox.engine.spotting import detection as hit
from cortivox.engine.tuning.calibration import Calibration, fit, language, log_misfit, log_odds
from cortivox.engine.tuning.preset import PRESET_NAMES, Preset, ScriptCosts, Spotting, Tuning, by_width
from cortivox.engine.tuning.rejection import RejectionSettings

_SPELLING = SpellingCosts(word=14, letter=1.8)
_LISTED_BEAM, _LISTED_ROOM = 40, 200  # more than any one token can cost, so that a path can always go on


@dataclass(frozen=True)
class CTCPreset(Preset):
    """A preset with what only CTC models have."""

    spelling: SpellingCosts | None = _SPELLING  # None allows no word outside the vocabulary
    token_beam: float = 6.0  # a token that trails the best by more is no rival, and free speech does not try it

    @property
    def search_of_listed_words(self) -> SearchSettings:
        """The settings for free speech that is limited to a dictionary's or a language model's words."""
        search = self.search
        return replace(search, beam=max(search.beam, _LISTED_BEAM), max_active=max(search.max_active, _LISTED_ROOM))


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
_SHARED = CTCPreset(_SEARCH, _CONFIDENCE, rejection=RejectionSettings(tolerance=0.5, allowance=12))


def _free_speech(
    language_weight: float, word_penalty: float, spelling: SpellingCosts, confidence: Calibration[Span]
) -> dict[str, CTCPreset]:
    weighted = replace(_SEARCH, language_weight=language_weight, word_penalty=word_penalty)
    return {
        name: replace(
            _SHARED,
            confidence=confidence,
            search=replace(weighted, beam=beam, max_active=room),
            spelling=spelling,
            token_beam=cut,
        )
        for name, beam, room, cut in (("fast", 8, 6, 6), ("balanced", 12, 16, 8), ("accurate", 16, 48, 10))
    }


CTC_PRESETS = _free_speech(
    0.42, 0.4, _SPELLING, Calibration(3.786, {log_odds: 0.309, log_misfit: -1.004, language: 0.129})
)
# A network of subwords has learnt the language, so n-grams only break its ties, and a word is repaid its usual cost.
_SUBWORD_PRESETS = _free_speech(
    0.1, 0.62, SpellingCosts(word=8, letter=1.5, added=30), Calibration(2.2, {log_odds: 0.43, language: 0.117})
)

# A grammar's only path may lie far below what the network heard, and keywords are measured against free pauses.
_COMMANDS = replace(
    _SHARED, search=replace(_SEARCH, silence_penalty=0, beam=50, max_active=500, lattice_beam=20, language_lookahead=1)
)
_KEYWORD_SCORE = Calibration(-4.6, {hit.token_shortfall: -5.4, hit.log_length: 1.6, hit.stands_alone: 5.4})
_ALIGNMENT_SEARCH = replace(
    _COMMANDS.search, language_weight=1, word_penalty=0, garbage_cost=2, beam=45, max_active=300, lattice_beam=1
)

LETTERS = Tuning(
    speech=CTC_PRESETS,
    commands=dict.fromkeys(PRESET_NAMES, _COMMANDS),
    spotting=dict.fromkeys(PRESET_NAMES, Spotting(garbage_cost=2.0, beam=40.0, score=_KEYWORD_SCORE)),
    alignment=by_width(replace(_COMMANDS, search=_ALIGNMENT_SEARCH, confidence=Calibration(3.7, {fit: 3.7}))),
    script=ScriptCosts(garbage=10, skip=14, jump=28, bigram_weight=1),
)
SUBWORDS = replace(LETTERS, speech=_SUBWORD_PRESETS)
