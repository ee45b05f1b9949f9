"""The weights, beams and judges that suit the log-probabilities of a CTC network."""

from dataclasses import dataclass, replace
from typing import Any

from cortivox.engine.ctc.judges import CTCJudge, CTCSpotting
from cortivox.engine.presets import Preset
from cortivox.engine.rejection import Rejection
from cortivox.engine.search.settings import SearchSettings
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
_SHARED = CTCPreset(_SEARCH, CTCJudge(), rejection=Rejection(tolerance=0.5, allowance=12), spotting=CTCSpotting())


def _free_speech(**settings: Any) -> Preset:
    return replace(_SHARED, search=replace(_SEARCH, **settings), second_beam=_SECOND_BEAM)


CTC_PRESETS = {
    "fast": _free_speech(beam=7, word_beam=0.8, min_active=6, max_active=30),
    "balanced": _free_speech(),
    "accurate": _free_speech(beam=14, max_active=500, lattice_beam=10),
}

# A grammar's only path may lie far below what the network heard, and keywords are measured against free pauses.
COMMANDS = replace(
    _SHARED, search=replace(_SEARCH, silence_penalty=0, beam=50, max_active=500, lattice_beam=20, language_lookahead=1)
)
CTC_COMMANDS: dict[str, Preset] = dict.fromkeys(CTC_PRESETS, COMMANDS)
