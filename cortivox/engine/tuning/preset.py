"""The shape of a model's tuning. The numbers stand beside each backend."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self, TypeVar, get_args

from cortivox.engine.search.paths import Span
from cortivox.engine.search.settings import SearchSettings
from cortivox.engine.tuning.calibration import Calibration
from cortivox.engine.tuning.rejection import RejectionSettings
from cortivox.errors import InputError

PresetName = Literal["fast", "balanced", "accurate"]
PRESET_NAMES: tuple[PresetName, ...] = get_args(PresetName)


@dataclass(frozen=True)
class Preset:
    """One trade of speed against errors, for one task and one kind of model. Vary one with `dataclasses.replace`."""

    search: SearchSettings
    confidence: Calibration[Span]
    codebook_weight: float = 1.0
    quantiser_weight: float = 0.0
    detector_weight: float = 0.0  # of the speech detector's doubt, which goes to the scores of silence and noise
    detector_floor: float = -5.0  # the log odds of speech below which it doubts; low, to spare faint talkers
    detector_reach: float = math.inf  # it also doubts what lies this far below the surest speech so far
    codebook_beam: float | None = None  # Gaussians are scored only for the phones that the quantiser puts within it
    warps: tuple[float, ...] = (1.0,)  # the quantiser's scores are averaged over these stretches of the spectrum
    tempo: float = 1.0  # stretches the steps of a quantiser that scores alone
    adapt: bool = True  # whether the codebook's features are fitted to each utterance
    cortical: bool = False  # whether words are chosen by the cortical search, whichever search is asked for
    first_pass: "Preset | None" = None  # labels a long recording, so that the codebook can be fitted to its voice
    unlisted_probability: float = 0.0  # of each dictionary word that the model's own n-grams lack: `with_rare_words`
    rejection: RejectionSettings = field(default_factory=RejectionSettings)

    def __post_init__(self) -> None:
        weights = self.codebook_weight, self.quantiser_weight
        if not (min(weights) >= 0 and max(weights) > 0 and self.warps):
            raise InputError("a preset needs a warp, and a positive weight for the codebook or the quantiser")
        if not 0.5 <= self.tempo <= 2 or (self.tempo != 1 and self.codebook_weight):
            raise InputError(f"tempo is {self.tempo!r}, expected 1, or 0.5 to 2 for a quantiser that scores alone")

    def widened(self, beam: float, room: float) -> Self:
        """Return the preset with so many times its beam and its room for HMMs."""
        search = self.search
        return replace(
            self, search=replace(search, beam=beam * search.beam, max_active=round(room * search.max_active))
        )


@dataclass(frozen=True)
class Spotting:
    """How keywords are searched for and scored, in the nats of the acoustic scores."""

    garbage_cost: float  # a phrase gains on the background while it trails the best senone by less at each step
    beam: float  # how far it may fall behind the background
    score: Calibration[Any]  # of a detection; one half is the default threshold
    least_speech: float = 0.0  # the speech detector's mean log odds at which a score can reach one half
    detector_floor: float = 1.5  # as a preset's; a keyword must be sure speech anyway, whoever says it

    def widened(self, beam: float, room: float) -> Self:
        """Return the settings with so many times the beam. The room follows from the number of keywords."""
        return replace(self, beam=beam * self.beam)


class ScriptCosts(NamedTuple):
    """What it costs an alignment to leave its text, in the nats of the acoustic scores."""

    garbage: float  # for each stretch of sound that it lacks
    skip: float  # for each word that is left out or repeated
    jump: float  # for going to any other place
    bigram_weight: float  # the language weight when the whole text is searched for a lost place
    mid_sentence: float = 0.0  # for each end of a jump that lies inside a sentence
    slurred: float = 0.0  # by how much words between two heard ones may trail at each step, if they all fit together


@dataclass(frozen=True)
class Tuning:
    """Every constant that suits one kind of scores to the beam search, for each task under each preset's name."""

    speech: Mapping[str, Preset]
    commands: Mapping[str, Preset]  # for grammars and keywords
    spotting: Mapping[str, Spotting]
    alignment: Mapping[str, Preset]
    script: ScriptCosts

    def __post_init__(self) -> None:
        if any(tuple(task) != PRESET_NAMES for task in (self.speech, self.commands, self.spotting, self.alignment)):
            raise InputError(f"a tuning needs the presets {', '.join(PRESET_NAMES)} for each task")
        if any(preset.search.language_weight != 1 for preset in self.alignment.values()):
            raise InputError("alignment needs a language weight of 1, since its costs are acoustic nats")


Settings = TypeVar("Settings", Preset, Spotting)


def by_width(balanced: Settings) -> dict[str, Settings]:
    """Return presets that differ only in their beams, so that the same thresholds suit them all."""
    return {"fast": balanced.widened(0.8, 0.4), "balanced": balanced, "accurate": balanced.widened(1.3, 3)}


def checked_name(name: object) -> PresetName:
    """Return the name of a preset, or refuse what is none."""
    if name not in PRESET_NAMES:
        raise InputError(f"preset is {name!r}, expected one of {', '.join(PRESET_NAMES)}")
    return name
