"""The backend of any model whose rows of scores feed the beam search. It can do all three tasks."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial
from os import PathLike
from typing import TYPE_CHECKING

from cortivox.engine.backends.backend import Backend
from cortivox.engine.inputs.sources import Sources
from cortivox.engine.recognition.decoder import DecoderConfig
from cortivox.engine.recognition.graph_decoder import GraphDecoder
from cortivox.engine.recognition.lang import Lang
from cortivox.engine.recognition.vocabulary import Vocabulary, vocabulary_of
from cortivox.engine.search.beam import BeamSearch
from cortivox.engine.search.hmm_tables import hmm_tables
from cortivox.engine.search.paths import GraphSearch
from cortivox.engine.spotting.finder import DetectionSearch, KeywordFinder
from cortivox.engine.spotting.search import KeywordSearch
from cortivox.engine.tuning.preset import Preset, Tuning, checked_name
from cortivox.engine.tuning.rejection import threshold_for
from cortivox.errors import InputError
from cortivox.models.formats.word_list import WordList
from cortivox.models.grammar.keywords import Keywords
from cortivox.models.grammar.network import UNKNOWN
from cortivox.models.word_graph import WordGraph

if TYPE_CHECKING:
    from cortivox.engine.alignment.text_aligner import Boundaries, TextAligner


class GraphBackend(Backend, ABC):
    """A subclass says where the scores come from. A `Preset` of the user's own serves every task."""

    lang: Lang
    hears_nothing = False  # whether a grammar may say no words; most models would then take short ones for noise

    def __init__(self, tuning: Tuning, preset: str | Preset) -> None:
        tasks = tuning.speech, tuning.commands, tuning.alignment
        name = "balanced" if isinstance(preset, Preset) else checked_name(preset)
        self.speech, self.commands, self.alignment = (preset if isinstance(preset, Preset) else t[name] for t in tasks)
        self.spotting, self._script_costs = tuning.spotting[name], tuning.script
        self.acoustics = cache(lambda settings: hmm_tables(self.lang.phones, settings))

    @property
    def languages(self) -> tuple[str, ...]:  # type: ignore[override]
        language = self.lang.pronouncer.language
        return (language,) if language else ()

    @abstractmethod
    def sources(self, preset: Preset) -> Sources:
        """Return how audio, and scores from elsewhere, become rows for the search."""

    @abstractmethod
    def boundaries(self) -> "Boundaries":
        """Return what times the phones of aligned words."""

    def new_search(self, preset: Preset, graph: WordGraph) -> GraphSearch:
        """Return a beam search for one thread."""
        return BeamSearch(graph, self.acoustics(preset.search), preset.search)

    def new_keyword_search(self, keywords: Keywords, step_seconds: float) -> DetectionSearch:
        """Return a search for keywords for one thread."""
        return self._keyword_search(keywords, step_seconds)

    def decoder(self, config: DecoderConfig) -> GraphDecoder:
        vocabulary = vocabulary_of(self.lang, config, self.speech.unlisted_probability, self.hears_nothing)
        preset = self._preset_for(vocabulary, config) if vocabulary.is_closed else self.speech
        return self._decoder(preset, vocabulary, config)

    def keyword_finder(self, phrases: Iterable[str] | PathLike[str], words: WordList | None) -> KeywordFinder:
        listening = replace(self.commands, detector_floor=self.spotting.detector_floor, detector_reach=math.inf)
        lang, sources = self.lang, self.sources(listening)
        keywords = Keywords(phrases, lang.pronouncer_with(lang.added_words(words)), lang.phones)
        new_search = partial(self.new_keyword_search, keywords, sources.audio.step_seconds)
        return KeywordFinder(sources, keywords, new_search, self.spotting)

    def text_aligner(self, words: WordList | None) -> "TextAligner":
        from cortivox.engine.alignment.text_aligner import TextAligner
        from cortivox.engine.alignment.tracker import ScriptFinder

        preset, pronouncer = self.alignment, self.lang.pronouncer_with(self.lang.added_words(words))
        new_search = partial(self.new_search, preset)
        finder = ScriptFinder(
            self.lang.phones, pronouncer.pronunciations, self._script_costs, preset.search, new_search
        )
        return TextAligner(self.sources(preset), pronouncer, finder, self.boundaries(), preset.confidence)

    def _preset_for(self, grammar: Vocabulary, config: DecoderConfig) -> Preset:
        preset = self.commands
        rejection, search = replace(preset.rejection, threshold=threshold_for(config.sensitivity)), preset.search
        if UNKNOWN in grammar.automaton.words:
            if config.search == "cortical" and config.cortical_mode != "gated":
                raise InputError(f"the mode {config.cortical_mode} cannot hear {UNKNOWN}; use gated")
            search = replace(search, garbage_cost=rejection.tolerance)  # it takes over from words that fit too badly
        return replace(preset, rejection=rejection, search=search)

    def _decoder(self, preset: Preset, vocabulary: Vocabulary, config: DecoderConfig) -> GraphDecoder:
        if config.search == "cortical":
            self.refuse("run the cortical search or show its beliefs")
        return GraphDecoder(
            self.sources(preset), preset, vocabulary, partial(self.new_search, preset, vocabulary.graph)
        )

    def _keyword_search(self, keywords: Keywords, step_seconds: float) -> KeywordSearch:
        settings = self.commands.search
        return KeywordSearch(keywords, self.acoustics(settings), settings, self.spotting, step_seconds)
