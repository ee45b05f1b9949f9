"""A CTC model with its spellings and a preset."""

import os
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from cortivox.engine.ctc.presets import CTC_COMMANDS, CTC_PRESETS, CTCPreset
from cortivox.engine.ctc.search import CondensedSearch
from cortivox.engine.presets import Preset, named_preset
from cortivox.engine.scoring.scorer import RowScorer, Scorer, ready_rows
from cortivox.engine.search.beam import BeamSearch
from cortivox.engine.setup import BaseSetup, Dictionary
from cortivox.engine.sources import ScoreSource
from cortivox.errors import InputError, ModelError
from cortivox.files import PathLike
from cortivox.models.builtin import builtin_dictionary_path, builtin_lm_path
from cortivox.models.ctc.fragments import with_fragments
from cortivox.models.ctc.model import BLANK_PHONE, CTCModel, Network
from cortivox.models.ctc.speller import Speller
from cortivox.models.formats.word_list import AddedWord, WordList
from cortivox.models.scores import checked_scores
from cortivox.models.word_graph import WordGraph
from cortivox.models.words.lexicon import Lexicon, Pronunciation, read_lexicon


class CTCSetup(BaseSetup):
    """Without a dictionary any word can be spelled. With one, free speech is limited to its words."""

    preset: CTCPreset
    pronouncer: Speller

    def __init__(self, model: CTCModel, dictionary: Dictionary = None, preset: str | Preset = "balanced") -> None:
        self.model, self.phones, self.hears_audio = model, model.phones, model.network is not None
        self.sample_rate = model.sample_rate
        self.preset, self._command_preset = (_named(presets, preset) for presets in (CTC_PRESETS, CTC_COMMANDS))
        self.has_own_dictionary = dictionary is None
        lexicon = Lexicon({}) if dictionary is None else dictionary
        lexicon = (lexicon if isinstance(lexicon, Lexicon) else read_lexicon(lexicon)).fitted_to(self.phones.names)
        common_words = read_lexicon(builtin_dictionary_path()) if model.language == "en" else None
        self.pronouncer = Speller(model.units, lexicon, model.language, common_words=common_words)

    @property
    def step_seconds(self) -> float:
        """The network's frame."""
        return self.model.frame_seconds

    @cached_property
    def scores(self) -> ScoreSource:
        """A column for each token; those that spell nothing are quiet."""
        quiet = [BLANK_PHONE, *map(self.phones.names.index, self.model.units.closer)]
        return ScoreSource(self.step_seconds, np.isin(self.model.phone_of_token, quiet))

    def language_model(self) -> PathLike:
        """Return the English n-grams, if the model is English."""
        if self.model.language != "en":
            raise ModelError("the CTC model is not English and so has no language model; give lm, grammar or phrases")
        return builtin_lm_path()

    def is_scores(self, given: Any, sample_rate: float | None) -> bool:
        """Audio is a path, a file, or samples with their rate; and it needs a network."""
        is_file = isinstance(given, str | os.PathLike) or hasattr(given, "read")
        return not is_file and not (self.hears_audio and (sample_rate is not None or getattr(given, "ndim", 2) == 1))

    def new_scorer(self, live: bool = False) -> Scorer:
        """Return a scorer that runs the network on each utterance once it has ended."""
        if self.model.network is None:
            raise InputError("the CTC model has no network and so takes scores, not audio")
        return _NetworkScorer(self.model.network, len(self.model.vocabulary), self.step_seconds)

    def fed_scorer(self, scorer: Scorer, samples: np.ndarray) -> tuple[Scorer, np.ndarray]:
        """Run the network once, and go on with its scores."""
        super().fed_scorer(scorer, samples)
        return super().fed_scorer(self.scores.new_scorer(), ready_rows(scorer, len(self.model.vocabulary)))

    def new_search(self, graph: WordGraph) -> CondensedSearch:
        """Return a search that takes rows of token scores."""
        preset, new_search = self.preset, partial(BeamSearch, graph, self.acoustics)
        wider = cache(partial(new_search, preset.second_search)) if preset.second_search else None
        return CondensedSearch(new_search(preset.search), self.model, preset.sure_margin, wider)

    def added_words(self, words: WordList | None) -> list[AddedWord]:
        """Read the user's list of words, in which a pronunciation is a spelling."""
        closed = self.pronouncer.closed
        return [word._replace(pronunciations=closed(word.pronunciations)) for word in super().added_words(words)]

    def pronounce_ngram(self, word: str, by_rule: bool) -> tuple[Pronunciation, ...]:
        """Return the spellings of a language model's word; those in the dictionary alone, if there is one."""
        speller = self.pronouncer
        return speller.pronunciations(word) if self.has_own_dictionary or word in speller.lexicon else ()

    def for_free_speech(self, graph: WordGraph, lm_name: str) -> WordGraph:
        """Return the graph with a way to spell out any other word, unless a dictionary limits them."""
        if not self.has_own_dictionary:
            return graph
        if 2 * len(graph.unpronounced) > len(graph.words):
            examples = ", ".join(graph.words[index] for index in graph.unpronounced[:: len(graph.words) // 9 + 1][:3])
            raise ModelError(
                f"{lm_name}: the model's vocabulary cannot spell {len(graph.unpronounced):,} of its "
                f"{len(graph.words):,} words, such as {examples}"
            )
        costs, search = self.preset.spelling, self.preset.search
        if costs is None:
            return graph
        surplus = search.word_penalty / search.language_weight  # the search takes each unit for a word
        return with_fragments(graph, self.model, costs._replace(word=costs.word - surplus, unit=costs.unit + surplus))


def _named(presets: dict[str, Preset], name: str | Preset) -> CTCPreset:
    preset = named_preset(presets, name)
    return preset if isinstance(preset, CTCPreset) else CTCPreset(**vars(preset))


class _NetworkScorer(RowScorer):
    """Keeps an utterance's samples until its end, since a network may listen to all of them at once."""

    def __init__(self, network: Network, n_tokens: int, step_seconds: float) -> None:
        self._network, self._n_tokens = network, n_tokens
        super().__init__(step_seconds)

    def start(self) -> None:
        super().start()
        self._samples: list[np.ndarray] = []

    def feed(self, samples: np.ndarray, final: bool) -> None:
        self._samples.append(samples)
        if final:
            super().feed(checked_scores(self._network(np.concatenate(self._samples)), self._n_tokens), final)
