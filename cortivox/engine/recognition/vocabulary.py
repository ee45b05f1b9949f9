"""What a recogniser may say, from the user's language model, grammar, phrases and added words."""

import logging
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from cortivox.engine.recognition.decoder import DecoderConfig, LanguageModel
from cortivox.engine.recognition.lang import Lang
from cortivox.errors import InputError, ModelError
from cortivox.files import PathLike, check_path
from cortivox.models.automaton import WordAutomaton
from cortivox.models.cache import cached_arrays, file_digest
from cortivox.models.formats.word_list import AddedWord
from cortivox.models.grammar.model import Grammar
from cortivox.models.grammar.network import UNKNOWN, Match, quoted
from cortivox.models.ngram.mixture import mix_ngrams
from cortivox.models.ngram.model import NGramModel, read_ngrams
from cortivox.models.ngram.rare_words import Widened, with_rare_words
from cortivox.models.word_graph import GARBAGE, LAYOUT_VERSION, WordGraph, compile_graph, with_words

if TYPE_CHECKING:
    from cortivox.models.words.lexicon import Pronunciation

_ADDED_WORD_PROBABILITY = 3e-4  # that of a common word: whoever adds a name expects it to be said
_WORTH_MENTIONING = 0.01  # the share of the default language model's words that may go unpronounced in silence

_log = logging.getLogger(__name__)


class OpenVocabulary:
    """Any sequence of the words of an n-gram model and those that the user added."""

    is_closed = False

    def __init__(self, lang: Lang, lm: LanguageModel, added: list[AddedWord], unlisted_probability: float) -> None:
        self.lang, self.added = lang, added
        self.lm = lm if lm is not None else lang.language_model()
        self._name = "the language model"
        if not isinstance(self.lm, NGramModel):
            check_path("lm", self.lm, "an NGramModel")
            self._name = os.fspath(self.lm)
            if not os.path.isfile(self.lm):  # noqa: PTH113 (never raises)
                self.lm = read_ngrams(self.lm)  # a pipe can be read only once
        # A user's dictionary limits the vocabulary; a user's language model extends it.
        self._by_rule = lm is not None and lang.has_own_dictionary
        self._unmentioned_share = _WORTH_MENTIONING if lm is None else 0.0
        self._unlisted_probability = unlisted_probability if lm is None else 0.0
        self._derives = bool(self._unlisted_probability) and lang.has_own_dictionary
        self._topic = lang.topic if lm is None else None
        self._topic_words = frozenset(self._topic.ngrams.words if self._topic and lang.has_own_dictionary else ())

    @property
    def automaton(self) -> WordAutomaton:
        """The n-gram model's automaton, in lower case."""
        return self._words.automaton

    def pronounce(self, word: str) -> "tuple[Pronunciation, ...]":
        """Return the pronunciations of one of the automaton's words."""
        listed = self.lang.pronounce_ngram(word, self._by_rule or word in self._topic_words)
        return listed if listed or not self._derives else self._words.derived.get(word, ())

    @cached_property
    def graph(self) -> WordGraph:
        """The search's graph, from the cache if it was built before."""
        phones, pronouncer = self.lang.phones, self.lang.pronouncer
        digest = self.lm.digest if isinstance(self.lm, NGramModel) else file_digest(self.lm)
        if self._topic:
            digest = f"{digest} {self._topic.ngrams.digest} {self._topic.weight} {len(self._topic_words)}"
        sources = (digest, pronouncer.lexicon.digest, pronouncer.language, phones.names)
        key = (LAYOUT_VERSION, *sources, self._by_rule, self._unlisted_probability, self._derives)
        graph = WordGraph(cached_arrays("graph", key, self._compile))
        self.lang.check_graph(graph, self._name)
        self._report_unpronounced(graph)
        if not self.added:
            return graph
        pronunciations = {word.word: word.pronunciations for word in self.added}
        return with_words(graph, unigrams_of(self.added), pronunciations.__getitem__, phones)

    def match(self, words: Sequence[str], spelled: Callable[[str], str] = str) -> Match | None:
        """Free speech has no rule."""
        return None

    @cached_property
    def _words(self) -> Widened:
        ngrams = self.lm if isinstance(self.lm, NGramModel) else read_ngrams(self.lm)
        automaton = (mix_ngrams(self._topic.ngrams, ngrams, self._topic.weight) if self._topic else ngrams).automaton()
        automaton = replace(automaton, words=[word.lower() for word in automaton.words])
        if not self._unlisted_probability:
            return Widened(automaton, {})
        return with_rare_words(automaton, self.lang.pronouncer.lexicon, self._unlisted_probability, self._derives)

    def _compile(self) -> dict[str, np.ndarray]:
        _log.info("Preparing the vocabulary; later runs load it from a cache.")
        arrays = compile_graph(self.automaton, self.pronounce, self.lang.phones).arrays
        del self._words  # large, and needed no more
        return dict(arrays)

    def _report_unpronounced(self, graph: WordGraph) -> None:
        if not len(graph.word_ids):
            raise ModelError(f"{self._name}: the dictionary can pronounce none of its words with the model's phones")
        if len(graph.unpronounced) > self._unmentioned_share * len(graph.words):
            examples = ", ".join(graph.words[index] for index in graph.unpronounced[:5])
            message = "%s: %d of its %d words have no pronunciation and cannot be recognised, such as %s"
            _log.warning(message, self._name, len(graph.unpronounced), len(graph.words), examples)


class ClosedVocabulary:
    """The `sentences` of a grammar or phrase list.

    With `or_nothing`, its `automaton` may also say no words at all, so that noise is not forced onto a short command.
    """

    is_closed = True

    def __init__(self, lang: Lang, grammar: Grammar, added: list[AddedWord], or_nothing: bool) -> None:
        self.lang, self.added = lang, added
        pronouncer = lang.pronouncer_with(added)
        spoken = grammar.compile(pronouncer)
        self.sentences, self.match = spoken.automaton, spoken.match
        self.automaton = self.sentences.or_nothing() if or_nothing else self.sentences
        self._pronouncer = pronouncer

    def pronounce(self, word: str) -> "tuple[Pronunciation, ...]":
        """Return the pronunciations of one of the automaton's words."""
        return ((GARBAGE,),) if word == UNKNOWN else self._pronouncer.pronunciations(word)

    @cached_property
    def graph(self) -> WordGraph:
        """The search's graph."""
        graph = compile_graph(self.automaton, self.pronounce, self.lang.phones)
        if len(graph.unpronounced):
            word = graph.words[graph.unpronounced[0]]
            missing = sorted(set().union(*self.pronounce(word)) - set(self.lang.phones.names))
            raise ModelError(
                f"the dictionary pronounces {word!r} with phones that the model lacks: {' '.join(missing)}"
            )
        return graph


Vocabulary = OpenVocabulary | ClosedVocabulary


def vocabulary_of(lang: Lang, config: DecoderConfig, unlisted_probability: float, or_nothing: bool) -> Vocabulary:
    """Read whichever of a language model, a grammar and phrases is given; with none, the model's own n-grams."""
    lm, grammar, phrases = config.lm, config.grammar, config.phrases
    given = [name for name, value in (("lm", lm), ("grammar", grammar), ("phrases", phrases)) if value is not None]
    if len(given) > 1:
        raise InputError(f"give one of lm, grammar and phrases, not {' and '.join(given)}")
    added = lang.added_words(config.words)
    if phrases is not None:
        grammar = Grammar.from_phrases(phrases)
    if grammar is not None:
        return ClosedVocabulary(lang, _as_grammar(grammar), added, or_nothing)
    return OpenVocabulary(lang, lm, added, unlisted_probability)


def _as_grammar(grammar: Grammar | PathLike) -> Grammar:
    if isinstance(grammar, Grammar):
        return grammar
    check_path("grammar", grammar, "a Grammar, or JSGF text; a list of phrases goes in phrases=")
    if not isinstance(grammar, str) or os.path.lexists(grammar):
        return Grammar.read(grammar)
    if grammar.lstrip().upper().startswith("#JSGF") or all(mark in grammar for mark in "<="):
        return Grammar.from_jsgf(grammar)
    raise InputError(
        f"grammar is {quoted(grammar, 200)}, which is neither an existing file nor JSGF text such as "
        "'public <answer> = yes | no;'. For plain alternatives, give phrases=['yes', 'no']"
    )


def unigrams_of(added: list[AddedWord]) -> WordAutomaton:
    """Return added words as the arcs of an n-gram model's empty history."""
    here = np.zeros(len(added), np.int32)
    log_probs = np.array([min(0, math.log(_ADDED_WORD_PROBABILITY * word.boost)) for word in added], np.float32)
    labels, free = np.arange(len(added), dtype=np.int32), np.zeros(1, np.float32)
    return WordAutomaton.without_backoff([word.word for word in added], (here, labels, here), log_probs, free)
