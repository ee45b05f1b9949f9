"""A model with its dictionary and a preset: what recognition, alignment and spotting all start from."""

from abc import ABC, abstractmethod
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cortivox.engine.command_presets import GAUSSIAN_COMMANDS, LEARNED_COMMANDS
from cortivox.engine.endpointer import Endpointer
from cortivox.engine.presets import GAUSSIAN_PRESETS, LEARNED_PRESETS, Preset, named_preset
from cortivox.engine.scoring.gaussian_scorer import GaussianScorer
from cortivox.engine.scoring.scorer import Scorer, ScoreSum
from cortivox.engine.scoring.speaker import Speaker
from cortivox.engine.search.beam import BeamSearch
from cortivox.engine.search.hmm_tables import hmm_tables
from cortivox.engine.search.paths import GraphSearch
from cortivox.engine.sources import ScoreSource, Source
from cortivox.errors import ModelError
from cortivox.files import PathLike, check_path
from cortivox.frontend.samples import SampleConverter
from cortivox.frontend.segmenter import Segmenter
from cortivox.kernels.search.layout import Acoustics
from cortivox.models.acoustic.model import AcousticModel, load_model
from cortivox.models.acoustic.phones import PhoneSet
from cortivox.models.builtin import builtin_dictionary_path, builtin_lm_path
from cortivox.models.ctc.model import CTCModel
from cortivox.models.formats.hugging_face import is_pretrained
from cortivox.models.formats.word_list import AddedWord, WordList, read_word_list
from cortivox.models.ngram.model import NGramModel
from cortivox.models.word_graph import WordGraph
from cortivox.models.words.lexicon import Lexicon, Pronunciation, read_lexicon
from cortivox.models.words.pronouncer import Pronouncer

if TYPE_CHECKING:
    from cortivox.engine.scoring.quantiser_scorer import QuantiserScorer

Model = AcousticModel | CTCModel | PathLike
Dictionary = Lexicon | PathLike | None


class BaseSetup(ABC):
    """What every kind of model offers. It is also the `Source` of audio.

    Immutable, and shared between threads; each thread makes its own scorer and search.
    """

    preset: Preset
    phones: PhoneSet
    pronouncer: Pronouncer
    has_own_dictionary: bool
    sample_rate: int
    hears_audio = True
    tells_speech_from_noise = False  # Gaussians take many a short word for noise, and CTC networks for blanks
    _command_preset: Preset

    @cached_property
    def acoustics(self) -> Acoustics:
        """The phone HMMs as the search reads them."""
        return hmm_tables(self.phones, self.preset.search)

    @property
    @abstractmethod
    def step_seconds(self) -> float:
        """The time between the rows that audio is scored in."""

    @property
    @abstractmethod
    def scores(self) -> ScoreSource:
        """The model's rows of scores, as an input in place of audio."""

    @abstractmethod
    def language_model(self) -> NGramModel | PathLike:
        """Return the n-gram model to use when the user gives none."""

    @abstractmethod
    def new_scorer(self, live: bool = False) -> Scorer:
        """Return a source of scores. A live one gives them as samples come, and learns from earlier utterances."""

    def new_endpointer(self, live: bool) -> Endpointer | None:
        """Return a scorer that also hears when speech has ended, if the model can tell speech from noise."""
        return None

    def is_scores(self, given: Any, sample_rate: float | None) -> bool:
        """Say whether an input that could be audio or scores is the latter."""
        return False

    def fed_scorer(self, scorer: Scorer, samples: np.ndarray) -> tuple[Scorer, np.ndarray]:
        """Give a scorer one utterance. Return one with those rows ready, and the cheapest input that repeats them."""
        scorer.start()
        scorer.feed(samples, final=True)
        return scorer, samples

    def live_source(self, scores: bool) -> Source:
        """Return what a stream takes: audio, unless scores are asked for or are all that the model can take."""
        return self if self.hears_audio and not scores else self.scores

    def new_converter(self, sample_rate: float | None) -> SampleConverter:
        """Return a converter of live audio at some rate, which defaults to the model's."""
        return SampleConverter(self.sample_rate if sample_rate is None else sample_rate, self.sample_rate)

    def new_segmenter(self, live: bool) -> Segmenter:
        """Return a segmenter of audio at the model's rate."""
        return Segmenter(self.sample_rate, live)

    def new_search(self, graph: WordGraph) -> GraphSearch:
        """Return a beam search for one thread."""
        return BeamSearch(graph, self.acoustics, self.preset.search)

    def added_words(self, words: WordList | None) -> list[AddedWord]:
        """Read the user's list of words into lower case, and pronounce those that come without phones."""
        added = [] if words is None else read_word_list(words, self.pronouncer, self.phones.names)
        return [word._replace(word=word.word.lower()) for word in added]

    def pronouncer_with(self, added: list[AddedWord]) -> Pronouncer:
        """Return the pronouncer, with further words if there are any."""
        return self.pronouncer.with_words({w.word: w.pronunciations for w in added}) if added else self.pronouncer

    def pronounce_ngram(self, word: str, by_rule: bool) -> tuple[Pronunciation, ...]:
        """Return the pronunciations of a language model's word: the dictionary's, or if allowed those by rule."""
        listed = self.pronouncer.lexicon.pronunciations(word)
        return listed or (self.pronouncer.phrase_pronunciations(word) if by_rule else ())

    def for_commands(self) -> Self:
        """Return the same model and dictionary with the preset for grammars and keywords."""
        return self.with_preset(self._command_preset)

    def with_preset(self, preset: Preset) -> Self:
        """Return the same model and dictionary with another preset."""
        if preset is self.preset:
            return self
        setup = copy(self)
        setup.preset = preset
        vars(setup).pop("acoustics", None)
        return setup

    def for_free_speech(self, graph: WordGraph, lm_name: str) -> WordGraph:
        """Return the graph of an n-gram model with whatever else this kind of model can say."""
        return graph


class Setup(BaseSetup):
    """An acoustic model of phones, scored by its codebook, its quantiser or both."""

    def __init__(
        self,
        model: AcousticModel | PathLike = "en-us",
        dictionary: Dictionary = None,
        preset: str | Preset = "balanced",
    ) -> None:
        self.model = model if isinstance(model, AcousticModel) else load_model(model)
        self.preset = named_preset(LEARNED_PRESETS if self.model.quantiser else GAUSSIAN_PRESETS, preset)
        self._command_preset = named_preset(LEARNED_COMMANDS if self.model.quantiser else GAUSSIAN_COMMANDS, preset)
        self.phones = self.model.phones
        self.sample_rate = self.model.features.sample_rate
        self.has_own_dictionary = dictionary is None
        self.tells_speech_from_noise = bool(self.model.quantiser)
        self.pronouncer = Pronouncer(self._lexicon(dictionary), self.language)

    @cached_property
    def language(self) -> str | None:
        """The model's language. One that names none and brings no dictionary is English if it has the phones."""
        if self.model.language or self.model.lexicon is not None:
            return self.model.language
        return "en" if self._knows(read_lexicon(builtin_dictionary_path()).fitted_to(self.phones.names)) else None

    @property
    def step_seconds(self) -> float:
        """The model's step, stretched by the preset's tempo."""
        return self._step_seconds(self.preset.tempo)

    @cached_property
    def scores(self) -> ScoreSource:
        """A column for each senone; those of the fillers are quiet."""
        quiet = self.phones.senones[list(self.phones.fillers)]
        return ScoreSource(self._step_seconds(), np.isin(np.arange(self.phones.n_senones), quiet))

    def language_model(self) -> NGramModel | PathLike:
        """Return the model's own n-grams, or else the English ones."""
        if self.model.ngrams is not None:
            return self.model.ngrams
        if self.language != "en":
            raise ModelError(f"{self.model.name}: the model has no language model; give --lm, --grammar or --phrases")
        return builtin_lm_path()

    def new_scorer(self, live: bool = False) -> Scorer:
        """Return the weighted sum of the scorers that the preset uses."""
        return self._score_sum(self._new_networks(), live)

    def scorer_for(self, speaker: Speaker) -> Scorer:
        """Return a scorer for an utterance whose speaker has been found already."""
        return self._score_sum(self._new_networks(), live=False, known=speaker)

    def new_endpointer(self, live: bool) -> Endpointer | None:
        """Return one if the preset uses a quantiser: Gaussians take noise for speech too often."""
        networks = self._new_networks()
        if not networks:
            return None
        return Endpointer(self._score_sum(networks, live), networks[len(networks) // 2], self.scores.is_quiet)

    def _new_networks(self) -> "list[QuantiserScorer]":
        if not (self.model.quantiser and self.preset.quantiser_weight):
            return []
        from cortivox.engine.scoring.quantiser_scorer import QuantiserScorer

        return [QuantiserScorer(self.model.quantiser, warp, self.preset.tempo) for warp in self.preset.warps]

    def _score_sum(self, networks: "list[QuantiserScorer]", live: bool, known: Speaker | None = None) -> Scorer:
        preset = self.preset
        streams: list[tuple[Scorer, float]] = [(one, preset.quantiser_weight / len(networks)) for one in networks]
        if preset.codebook_weight:
            gaussians = GaussianScorer(self.model, preset.search.frames_per_step, preset.adapt, live, known)
            streams.append((gaussians, preset.codebook_weight))
        return ScoreSum(*streams)

    def _step_seconds(self, tempo: float = 1.0) -> float:
        return self.preset.search.frames_per_step * round(tempo * self.model.features.hop) / self.sample_rate

    def _lexicon(self, dictionary: Dictionary) -> Lexicon:
        if dictionary is None and self.model.lexicon is not None:
            return self.model.lexicon
        if dictionary is None and self.language != "en":
            raise ModelError(f"{self.model.name}: the model lacks the English phones; give its dictionary with --dict")
        source = builtin_dictionary_path() if dictionary is None else dictionary
        return (source if isinstance(source, Lexicon) else read_lexicon(source)).fitted_to(self.phones.names)

    def _knows(self, lexicon: Lexicon) -> bool:
        return set(lexicon.phones) <= set(self.phones.names)


def loaded_model(model: Model) -> AcousticModel | CTCModel:
    """Return a model itself, or load the one of ours or of the transformers library that a name or path stands for."""
    if isinstance(model, AcousticModel | CTCModel):
        return model
    return CTCModel.from_pretrained(model) if is_pretrained(model) else load_model(model)


def setup_of(model: Model, dictionary: Dictionary = None, preset: str | Preset = "balanced") -> BaseSetup:
    """Return the setup that suits a model."""
    if dictionary is not None and not isinstance(dictionary, Lexicon):
        check_path("dictionary", dictionary, "a Lexicon")
    model = loaded_model(model)
    if isinstance(model, AcousticModel):
        return Setup(model, dictionary, preset)
    from cortivox.engine.ctc.setup import CTCSetup

    return CTCSetup(model, dictionary, preset)
