"""A small vocabulary written out as the layers of a CBHMM, for exact beliefs and for the synchronous modes."""

import logging
import math
from collections.abc import Sequence

import numpy as np

from cortivox.engine.recognition.vocabulary import OpenVocabulary, Vocabulary, unigrams_of
from cortivox.engine.search.hmm_tables import step_transitions
from cortivox.engine.search.settings import SearchSettings
from cortivox.models.acoustic.phones import PhoneSet
from cortivox.models.automaton import WordAutomaton
from cortivox.models.cortical.cbhmm import check_mode
from cortivox.models.cortical.layer import Layer
from cortivox.models.cortical.speech import Pronounce, SpeechLayers
from cortivox.models.cortical.speech.limits import MAX_ARCS, MAX_WORDS, refuse_past
from cortivox.models.formats.ngram_rows import MARKERS
from cortivox.models.ngram.model import NGramModel, stated_counts

_log = logging.getLogger(__name__)


class FullLayers:
    """The layers of speech with a search's weights, in the language model's nats.

    Attributes:
        moves: those of the phone HMMs at the search's step length, as `SpeechLayers.weighted` takes them.
    """

    def __init__(
        self, automaton: WordAutomaton, pronounce: Pronounce, phones: PhoneSet, settings: SearchSettings
    ) -> None:
        scale = settings.language_weight
        penalties = np.array([settings.silence_penalty] + [settings.noise_penalty] * (len(phones.fillers) - 1))
        weights = math.exp(settings.word_penalty / scale), np.exp(penalties / scale)
        self.speech = SpeechLayers.build(phones, automaton, pronounce, *weights)
        entering, moving = step_transitions(phones, settings)
        self.moves = np.concatenate([np.pad(entering, ((0, 0), (0, 1)))[:, None], moving], axis=1)

    def normalised(self) -> list[Layer]:
        """Return the layers as probabilities. They take scores divided by the language weight."""
        return self.speech.normalised(self.moves)


def ngram_counts(vocabulary: Vocabulary) -> Sequence[int]:
    """Return the number of n-grams of each order, as far as it is known without loading them; none for a grammar."""
    if not isinstance(vocabulary, OpenVocabulary):
        return ()
    return vocabulary.lm.counts if isinstance(vocabulary.lm, NGramModel) else stated_counts(vocabulary.lm)


def pronouncing(vocabulary: Vocabulary) -> Pronounce:
    """Return the function that pronounces any word of the vocabulary. Free speech does without what it cannot say."""
    if not isinstance(vocabulary, OpenVocabulary):
        return vocabulary.pronounce
    added, phones = {word.word: word.pronunciations for word in vocabulary.added}, set(vocabulary.lang.phones.names)
    return lambda word: [found for found in added.get(word) or vocabulary.pronounce(word) if phones.issuperset(found)]


def full_layers(vocabulary: Vocabulary, settings: SearchSettings, mode: str) -> FullLayers:
    """Build the layers of the whole vocabulary, or refuse one that is too large."""
    check_mode(mode)
    if counts := ngram_counts(vocabulary):
        refuse_past(MAX_WORDS, counts[0] - len(MARKERS), "distinct words")
        refuse_past(MAX_ARCS, sum(counts), "n-grams")
    automaton, pronounce = vocabulary.automaton, pronouncing(vocabulary)
    refuse_past(MAX_WORDS, len(automaton.words), "distinct words")
    if isinstance(vocabulary, OpenVocabulary):
        added = unigrams_of(vocabulary.added)
        automaton = automaton.with_unigrams(added.words, added.log_probs)
    elif mode != "gated":  # the other modes hold on to the opening pause, if it may last to the end
        automaton = vocabulary.sentences
    if silent := [word for word in automaton.words if not pronounce(word)]:
        message = "%d of the %d words have no pronunciation and cannot be recognised, such as %s"
        _log.warning(message, len(silent), len(automaton.words), ", ".join(silent[:5]))
    return FullLayers(automaton, pronounce, vocabulary.lang.phones, settings)
