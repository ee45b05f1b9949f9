"""The backend of CTC models. Their tuning is `cortivox.engine.ctc.presets`."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from cortivox.engine.backends.graph import GraphBackend
from cortivox.engine.ctc.lang import TokenLang
from cortivox.engine.ctc.prefixes import PrefixSearch
from cortivox.engine.ctc.presets import LETTERS, SUBWORDS, CTCPreset
from cortivox.engine.ctc.search import CTCSearch
from cortivox.engine.ctc.source import network_source
from cortivox.engine.ctc.spotting import CTCKeywordSearch
from cortivox.engine.inputs.scores import ScoreSource
from cortivox.engine.inputs.sources import Sources
from cortivox.engine.recognition.decoder import DecoderConfig
from cortivox.engine.recognition.graph_decoder import GraphDecoder
from cortivox.engine.recognition.lang import Dictionary
from cortivox.engine.recognition.vocabulary import Vocabulary
from cortivox.engine.search.beam import BeamSearch
from cortivox.engine.tuning.preset import Preset
from cortivox.models.ctc.model import BLANK_PHONE, CTCModel
from cortivox.models.grammar.keywords import Keywords
from cortivox.models.word_graph import WordGraph

if TYPE_CHECKING:  # it brings SciPy
    from cortivox.engine.alignment.text_aligner import Boundaries


class CTCBackend(GraphBackend):
    """Tokens are its phones, and its searches leave out the frames that say nothing new."""

    kind = "a CTC model"
    lang: TokenLang

    def __init__(
        self,
        model: CTCModel,
        dictionary: Dictionary = None,
        preset: str | Preset = "balanced",
        language: str | None = None,
    ) -> None:
        super().__init__(SUBWORDS if model.units.are_subwords else LETTERS, preset)
        self.model, self.lang = model, TokenLang(model, dictionary, language or model.language)

    def sources(self, preset: Preset) -> Sources:
        model = self.model
        quiet = [BLANK_PHONE, *map(model.phones.names.index, model.units.closer)]  # the tokens that spell nothing
        scores = ScoreSource(model.frame_seconds, np.isin(model.phone_of_token, quiet))
        return Sources(network_source(model), scores, takes_audio=model.network is not None, guesses_scores=True)

    def boundaries(self) -> "Boundaries":
        from cortivox.engine.ctc.alignment import TokenBoundaries

        return TokenBoundaries(self.model)

    def new_search(self, preset: Preset, graph: WordGraph) -> CTCSearch:
        search = BeamSearch(graph, self.acoustics(preset.search), preset.search)
        return CTCSearch(search, self.model, _for_ctc(preset).token_beam)

    def new_keyword_search(self, keywords: Keywords, step_seconds: float) -> CTCKeywordSearch:
        return CTCKeywordSearch(self._keyword_search(keywords, step_seconds), keywords.phrases, self.model)

    def _decoder(self, preset: Preset, vocabulary: Vocabulary, config: DecoderConfig) -> GraphDecoder:
        """Only where any word may be spelled can unlikely tokens be cut; other vocabularies get the beam search."""
        preset, model = _for_ctc(preset), self.model
        if vocabulary.is_closed or config.search == "cortical":
            return super()._decoder(preset, vocabulary, config)
        if (costs := preset.spelling) is None or not self.lang.has_own_dictionary:
            listed = replace(preset, search=preset.search_of_listed_words, confidence=self.commands.confidence)
            return super()._decoder(listed, vocabulary, config)
        if config.lm is None and not self.lang.has_language_model:
            preset = replace(preset, search=replace(preset.search, language_weight=1e-6, word_penalty=0))
        settings = model, preset.search, costs, preset.token_beam, len(vocabulary.added)
        prefixes = partial(PrefixSearch, vocabulary.graph, *settings)
        return GraphDecoder(
            self.sources(preset), preset, vocabulary, lambda: CTCSearch(prefixes(), model, preset.token_beam)
        )


def _for_ctc(preset: Preset) -> CTCPreset:
    return preset if isinstance(preset, CTCPreset) else CTCPreset(**vars(preset))
