"""The presets: for each kind of model, which scorers run, how wide the search is, and how its words are judged."""

from dataclasses import dataclass, field, replace

from cortivox.engine.confidence import Judge
from cortivox.engine.keyword_score import Spotting
from cortivox.engine.rejection import Rejection
from cortivox.engine.settings import SearchSettings
from cortivox.errors import InputError


@dataclass(frozen=True)
class Preset:
    """One trade of speed against errors."""

    search: SearchSettings
    judge: Judge = field(default_factory=Judge)
    codebook_weight: float = 1.0
    quantiser_weight: float = 0.0
    warps: tuple[float, ...] = (1.0,)  # the quantiser's scores are averaged over these stretches of the spectrum
    adapt: bool = True  # whether the codebook's features are fitted to each utterance
    unlisted_probability: float = 0.0  # of each dictionary word that the model's own n-grams lack
    rejection: Rejection = field(default_factory=Rejection)
    spotting: Spotting = field(default_factory=Spotting)


_GAUSSIAN = SearchSettings(transition_weight=2)
GAUSSIAN_PRESETS = {
    "fast": Preset(replace(_GAUSSIAN, beam=95, min_active=50, max_active=400)),
    "balanced": Preset(_GAUSSIAN),
    "accurate": Preset(replace(_GAUSSIAN, beam=140, max_active=6000)),
}

_LEARNED = SearchSettings(
    language_weight=3.75,
    word_penalty=-6,
    silence_penalty=-2.5,
    noise_penalty=-12,
    frames_per_step=2,
    transition_weight=0.5,
    beam=58,
    max_active=1500,
    lattice_beam=30,
    phone_change=-4,
    lookahead_steps=12,
    block_steps=8,
)
LEARNED_PRESETS = {
    "fast": Preset(
        replace(_LEARNED, beam=45, min_active=40, max_active=250), codebook_weight=0, quantiser_weight=1, adapt=False
    ),
    "balanced": Preset(_LEARNED, codebook_weight=0.25, quantiser_weight=0.85, adapt=False),
    "accurate": Preset(
        replace(_LEARNED, language_weight=3.5, word_penalty=-8, beam=70, max_active=4000),
        codebook_weight=0.25,
        quantiser_weight=0.85,
        warps=(0.94, 1.0, 1.06),
        unlisted_probability=3e-7,  # about the median of the words that are listed
    ),
}


def named_preset(presets: dict[str, Preset], name: str | Preset) -> Preset:
    """Return the preset of that name; a `Preset` stands for itself."""
    if isinstance(name, Preset):
        return name
    if name not in presets:
        raise InputError(f"preset is {name!r}, expected one of {', '.join(presets)}")
    return presets[name]
