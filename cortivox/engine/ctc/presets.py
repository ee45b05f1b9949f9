"""The weights, beams and judges that suit the log-probabilities of a CTC network."""

from dataclasses import dataclass, replace

from cortivox.engine.ctc.judges import CTCJudge, CTCSpotting
from cortivox.engine.presets import Preset
from cortivox.engine.rejection import Rejection
from cortivox.engine.settings import SearchSettings
from cortivox.models.fragments import SpellingCosts

_SPELLING = SpellingCosts(word=5, unit=0, weight=1)


@dataclass(frozen=True)
class CTCPreset(Preset):
    """A preset with what only CTC models have."""

    spelling: SpellingCosts | None = _SPELLING  # None allows no word outside the vocabulary
    sure_margin: float = 8.0  # a frame that repeats a token with this lead over all others is not searched


_SEARCH = SearchSettings(
    language_weight=0.8,
    word_penalty=0.0,
    silence_penalty=0.0,
    beam=16,
    word_beam=1,
    min_active=1,
    max_active=200,
    lattice_beam=10,
    language_lookahead=1,
    phone_change=-1,
    lookahead_steps=4,
    block_steps=16,
)
_BALANCED = CTCPreset(_SEARCH, CTCJudge(), spotting=CTCSpotting(), rejection=Rejection(tolerance=1, allowance=20))
CTC_PRESETS: dict[str, Preset] = {
    "fast": replace(_BALANCED, search=replace(_SEARCH, beam=12, max_active=50)),
    "balanced": _BALANCED,
    "accurate": replace(_BALANCED, search=replace(_SEARCH, beam=30, max_active=2000)),
}
