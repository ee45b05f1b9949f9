"""A recogniser's vocabulary as the layers of a CBHMM."""

import logging
from collections.abc import Sequence

from cortivox.engine.cortical.search import CorticalGraph
from cortivox.engine.recognition.vocabulary import OpenVocabulary, Vocabulary, unigrams_of
from cortivox.engine.search.settings import SearchSettings
from cortivox.models.cortical.cbhmm import check_mode
from cortivox.models.cortical.speech import Pronounce
from cortivox.models.cortical.speech.limits import MAX_ARCS, MAX_WORDS, refuse_past
from cortivox.models.formats.ngram_rows import MARKERS
from cortivox.models.ngram.model import NGramModel, stated_counts

_log = logging.getLogger(__name__)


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


def cortical_graph(vocabulary: Vocabulary, settings: SearchSettings, mode: str) -> CorticalGraph:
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
    return CorticalGraph(automaton, pronounce, vocabulary.lang.phones, settings, mode)
