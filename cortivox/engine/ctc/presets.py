"""The weights, beams and judges that suit the log-probabilities of a CTC network."""

from dataclasses import dataclass, replace
from typing import Any

from cortivox.engine.ctc.judges import CTCJudge, CTCSpotting
from cortivox.engine.presets import Preset
from cortivox.engine.rejection import Rejection
from cortivox.engine.settings import SearchSettings
from cortivox.models.fragments import SpellingCosts

_SPELLING = SpellingCosts(word=0, unit=0.5, weight=1)


@dataclass(frozen=True)
class CTCPreset(Preset):
    """A preset with what only CTC models have."""

    spelling: SpellingCosts | None = _SPELLING  # None allows no word outside the vocabulary
    sure_margin: float = 8.0  # a frame that repeats a token with this lead over all others is not searched


_SEARCH = SearchSettings(
    language_weight=0.45,
    word_penalty=-0.5,
    silence_penalty=0.0,
    beam=8,
    word_beam=1,
    min_active=8,
    max_active=200,
    lattice_beam=10,
    language_lookahead=1,
    phone_change=-1,
    lookahead_steps=2,
    block_steps=16,
)
_BALANCED = CTCPreset(_SEARCH, CTCJudge(), spotting=CTCSpotting(), rejection=Rejection(tolerance=0.5, allowance=12))


def _with_search(**settings: Any) -> Preset:
    return replace(_BALANCED, search=replace(_SEARCH, **settings))


CTC_PRESETS: dict[str, Preset] = {
    "fast": _with_search(beam=7, max_active=20),
    "balanced": _BALANCED,
    "accurate": _with_search(beam=18, max_active=1000),
}
CTC_COMMANDS = dict.fromkeys(CTC_PRESETS, _with_search(beam=50, max_active=500, lattice_beam=20))
