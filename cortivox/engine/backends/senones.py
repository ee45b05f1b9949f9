"""The backend of acoustic models of phones: the built-in ones, Sphinx's, and those that Cortivox trains."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from cortivox.engine.adaptation.second_pass import TwoPassDecoder
from cortivox.engine.backends.gaussian_tuning import GAUSSIAN
from cortivox.engine.backends.graph import GraphBackend
from cortivox.engine.backends.quantiser_tuning import QUANTISER
from cortivox.engine.inputs.senones import SenoneSource
from cortivox.engine.inputs.sources import Sources
from cortivox.engine.recognition.decoder import DecoderConfig
from cortivox.engine.recognition.graph_decoder import GraphDecoder
from cortivox.engine.recognition.lang import Dictionary, PhoneLang
from cortivox.engine.recognition.vocabulary import ClosedVocabulary, Vocabulary
from cortivox.engine.search.paths import Search
from cortivox.engine.tuning.preset import Preset
from cortivox.errors import InputError
from cortivox.files import PathLike
from cortivox.models.acoustic.model import AcousticModel, load_model
from cortivox.models.grammar.model import Grammar

if TYPE_CHECKING:  # these bring SciPy, which a short run can do without
    from cortivox.engine.alignment.text_aligner import Boundaries
    from cortivox.engine.cortical.beliefs import SpeechBeliefs

_FOR_SUMS = 1.2, 1.5  # times the beam and the room for HMMs: sums need the best path's competitors too


class SenoneBackend(GraphBackend):
    """Besides the three tasks, it has the cortical search and can learn a recording's voice."""

    kind = "an acoustic model of phones"
    lang: PhoneLang

    def __init__(
        self,
        model: AcousticModel | PathLike = "en-us",
        dictionary: Dictionary = None,
        preset: str | Preset = "balanced",
        language: str | None = None,
    ) -> None:
        self.model = model if isinstance(model, AcousticModel) else load_model(model)
        tuning, self.hears_nothing = (QUANTISER, True) if self.model.quantiser else (GAUSSIAN, False)
        super().__init__(tuning, preset)
        self.lang = PhoneLang(self.model, dictionary, language)

    def sources(self, preset: Preset) -> Sources:
        audio = SenoneSource(self.model, preset)
        return Sources(audio, audio.scores)

    def boundaries(self) -> "Boundaries":
        from cortivox.engine.alignment.boundaries import GaussianBoundaries

        return GaussianBoundaries(self.model, self.alignment.search.frames_per_step)

    def beliefs(
        self, decoder: GraphDecoder, config: DecoderConfig, samples: np.ndarray, text: str | None
    ) -> "SpeechBeliefs":
        from cortivox.engine.cortical.beliefs import speech_beliefs

        if text is not None:
            if not (isinstance(text, str) and text.strip()):
                raise InputError(f"text is {text!r:.60}, expected the words that were spoken")
            sentence = Grammar.from_phrases([" ".join(text.split())])
            transcript = ClosedVocabulary(self.lang, sentence, decoder.vocabulary.added, or_nothing=False)
            decoder = self._decoder(self.commands, transcript, replace(config, search="cortical"))
        acoustics = self.acoustics(decoder.preset.search)
        return speech_beliefs(decoder, acoustics, config.cortical_mode, samples, is_one_utterance=text is not None)

    def _new_search(self, preset: Preset, vocabulary: Vocabulary, config: DecoderConfig) -> Callable[[], Search]:
        if config.search == "cortical" and config.cortical_mode != "gated":
            from cortivox.engine.cortical.full_layers import full_layers
            from cortivox.engine.cortical.synchronous import SlotMap, SynchronousSearch

            layers = full_layers(vocabulary, preset.search, config.cortical_mode)
            return partial(SynchronousSearch, SlotMap(layers, preset.search, config.cortical_mode))
        if config.search == "cortical" or preset.cortical:
            from cortivox.engine.cortical.search import CorticalSearch

            settings = (preset if preset.cortical or vocabulary.is_closed else preset.widened(*_FOR_SUMS)).search
            return partial(CorticalSearch, vocabulary.graph, self.acoustics(settings), settings, vocabulary.is_closed)
        return partial(self.new_search, preset, vocabulary.graph)

    def _decoder(self, preset: Preset, vocabulary: Vocabulary, config: DecoderConfig) -> GraphDecoder:
        new_search = self._new_search(preset, vocabulary, config)
        if preset.first_pass is None or vocabulary.is_closed:
            return GraphDecoder(self.sources(preset), preset, vocabulary, new_search)
        first_pass = self._decoder(preset.first_pass, vocabulary, DecoderConfig())
        return TwoPassDecoder(self.model, preset, vocabulary, new_search, first_pass)
