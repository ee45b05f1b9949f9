"""A model with its dictionary and a preset: what recognition, alignment and spotting all start from."""

from functools import cached_property

from cortivox.engine.gaussian_scorer import GaussianScorer
from cortivox.engine.hmm_tables import hmm_tables
from cortivox.engine.presets import GAUSSIAN_PRESETS, LEARNED_PRESETS, Preset, named_preset
from cortivox.engine.scorer import Scorer, ScoreSum
from cortivox.errors import ModelError
from cortivox.files import PathLike
from cortivox.kernels.layout import Acoustics
from cortivox.models.acoustic import AcousticModel, load_model
from cortivox.models.builtin import builtin_dictionary_path
from cortivox.models.lexicon import Lexicon, read_lexicon
from cortivox.models.pronouncer import Pronouncer

Model = AcousticModel | PathLike
Dictionary = Lexicon | PathLike | None


class Setup:
    """Immutable, and shared between threads; each thread makes its own scorer."""

    def __init__(
        self, model: Model = "en-us", dictionary: Dictionary = None, preset: str | Preset = "balanced"
    ) -> None:
        self.model = model if isinstance(model, AcousticModel) else load_model(model)
        self.preset = named_preset(LEARNED_PRESETS if self.model.quantiser else GAUSSIAN_PRESETS, preset)
        self.phones = self.model.phones
        self.sample_rate = self.model.features.sample_rate
        self.step_seconds = self.preset.search.frames_per_step * self.model.features.hop / self.sample_rate
        self.has_own_dictionary = dictionary is None
        self.pronouncer = Pronouncer(self._lexicon(dictionary), self.language)

    @cached_property
    def language(self) -> str | None:
        """The model's language. One that names none and brings no dictionary is English if it has the phones."""
        if self.model.language or self.model.lexicon is not None:
            return self.model.language
        return "en" if self._knows(read_lexicon(builtin_dictionary_path()).fitted_to(self.phones.names)) else None

    @cached_property
    def acoustics(self) -> Acoustics:
        """The phone HMMs as the search reads them."""
        return hmm_tables(self.phones, self.preset.search)

    def new_scorer(self, live: bool = False) -> Scorer:
        """Return a source of scores. A live one gives them as samples come, and learns from earlier utterances."""
        preset, streams = self.preset, list[tuple[Scorer, float]]()
        if self.model.quantiser and preset.quantiser_weight:
            from cortivox.engine.quantiser_scorer import QuantiserScorer

            streams.append((QuantiserScorer(self.model.quantiser), preset.quantiser_weight))
        if preset.codebook_weight:
            gaussians = GaussianScorer(self.model, preset.search.frames_per_step, preset.adapt, live)
            streams.append((gaussians, preset.codebook_weight))
        return ScoreSum(*streams)

    def _lexicon(self, dictionary: Dictionary) -> Lexicon:
        if dictionary is None and self.model.lexicon is not None:
            return self.model.lexicon
        if dictionary is None and self.language != "en":
            raise ModelError(f"{self.model.name}: the model lacks the English phones; give its dictionary with --dict")
        source = dictionary or builtin_dictionary_path()
        return (source if isinstance(source, Lexicon) else read_lexicon(source)).fitted_to(self.phones.names)

    def _knows(self, lexicon: Lexicon) -> bool:
        return set(lexicon.phones) <= set(self.phones.names)
