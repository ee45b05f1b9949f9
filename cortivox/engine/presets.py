"""The presets: for each kind of model, which scorers run, how wide the search is, and how its words are judged.

`recipes/calibrate_confidence.py` finds the weights of the judges.
"""

from dataclasses import dataclass, field, replace

from cortivox.engine.confidence import Judge
from cortivox.engine.rejection import Rejection
from cortivox.engine.search.settings import SearchSettings
from cortivox.engine.spotting.score import Spotting
from cortivox.errors import InputError


@dataclass(frozen=True)
class Preset:
    """One trade of speed against errors."""

    search: SearchSettings
    judge: Judge = field(default_factory=Judge)
    codebook_weight: float = 1.0
    quantiser_weight: float = 0.0
    warps: tuple[float, ...] = (1.0,)  # the quantiser's scores are averaged over these stretches of the spectrum
    tempo: float = 1.0  # stretches the steps of a quantiser that scores alone
    adapt: bool = True  # whether the codebook's features are fitted to each utterance
    first_pass: "Preset | None" = None  # labels a long recording, so that the codebook can be fitted to its voice
    unlisted_probability: float = 0.0  # of each dictionary word that the model's own n-grams lack: `with_rare_words`
    rejection: Rejection = field(default_factory=Rejection)
    spotting: Spotting = field(default_factory=Spotting)


_GAUSSIAN = SearchSettings(
    transition_weight=2, beam=104, word_beam=0.8, min_active=50, max_active=750, lattice_beam=40, phone_change=-14
)
_GAUSSIAN_JUDGE = Judge((2.265, 0.398, 0.527, 0.329, 0.13))
GAUSSIAN_PRESETS = {
    "fast": Preset(replace(_GAUSSIAN, beam=90, min_active=30, max_active=300), _GAUSSIAN_JUDGE),
    "balanced": Preset(_GAUSSIAN, _GAUSSIAN_JUDGE),
    "accurate": Preset(replace(_GAUSSIAN, beam=135, word_beam=1, max_active=4000), _GAUSSIAN_JUDGE),
}

_LEARNED = SearchSettings(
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
_LEARNED_JUDGE = Judge((1.27, 0.444, 0.594, 0.304, 0.148))
_FIRST_PASS = Preset(
    replace(_LEARNED, language_weight=3.3, beam=38, min_active=30, max_active=250, lattice_beam=20),
    _LEARNED_JUDGE,
    codebook_weight=0,
    quantiser_weight=1,
)
LEARNED_PRESETS = {
    "fast": Preset(
        replace(
            _LEARNED,
            language_weight=2.3,
            word_penalty=-2,
            transition_weight=0.3,
            beam=28,
            min_active=24,
            max_active=120,
            lattice_beam=20,
            lookahead_steps=6,
            block_steps=16,
        ),
        Judge((0.741, 0.34, 0.241, 0.842, 0.204)),
        codebook_weight=0,
        quantiser_weight=1,
        tempo=1.35,
        adapt=False,
    ),
    "balanced": Preset(_LEARNED, _LEARNED_JUDGE, codebook_weight=0.25, quantiser_weight=0.85, adapt=False),
    "accurate": Preset(
        replace(_LEARNED, language_weight=4.1, word_penalty=-7, beam=74, word_beam=1, max_active=2500),
        Judge((0.688, 0.487, 0.388, 0.286, 0.096)),
        codebook_weight=0.45,
        quantiser_weight=0.85,
        warps=(0.94, 1.0, 1.06),
        first_pass=_FIRST_PASS,
        unlisted_probability=2e-7,  # about the median of the words that are listed
    ),
}


def by_width(balanced: Preset) -> dict[str, Preset]:
    """Return presets that differ only in their beams, so that the same thresholds suit them all."""
    search, spotting = balanced.search, balanced.spotting
    return {
        name: replace(
            balanced,
            search=replace(search, beam=width * search.beam, max_active=round(room * search.max_active)),
            spotting=replace(spotting, beam=width * spotting.beam),
        )
        for name, width, room in (("fast", 0.8, 0.4), ("balanced", 1, 1), ("accurate", 1.3, 3))
    }


def named_preset(presets: dict[str, Preset], name: str | Preset) -> Preset:
    """Return the preset of that name; a `Preset` stands for itself."""
    if isinstance(name, Preset):
        return name
    if name not in presets:
        raise InputError(f"preset is {name!r}, expected one of {', '.join(presets)}")
    return presets[name]
