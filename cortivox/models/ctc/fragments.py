"""Words outside the vocabulary, spelled out a unit at a time under an n-gram model of the vocabulary's spellings."""

from typing import NamedTuple

import numpy as np

from cortivox.models.automaton import NO_HISTORY, WordAutomaton
from cortivox.models.ctc.model import BLANK_PHONE, CTCModel
from cortivox.models.ctc.units import DELIMITER, OPENER
from cortivox.models.ngram.kneser_ney import kneser_ney
from cortivox.models.ngram.sentences import Sentences
from cortivox.models.word_graph import WordGraph, with_words

FRAGMENT = "\x1f"  # leads a pseudo-word that is one unit of such a word
BETWEEN_WORDS = 0  # the history that the language model and the spelling model share

_MOST_LETTERS = 100  # more units than this are subwords, which need less context
_LETTER_ORDER, _SUBWORD_ORDER = 3, 2


class SpellingCosts(NamedTuple):
    """What a spelled-out word pays, in the language model's nats."""

    word: float
    unit: float
    weight: float  # multiplies the log probability of its spelling


def with_fragments(graph: WordGraph, model: CTCModel, costs: SpellingCosts) -> WordGraph:
    """Return an n-gram model's graph in which any word may also be spelled out, after backing off entirely."""
    names, units = model.phones.names, model.units
    ngrams = _spelling_ngrams(graph, model)
    is_first = ngrams.sources == ngrams.start
    opens_word = np.array([name.startswith(OPENER) for name in names])[ngrams.labels]
    closes_word = np.array([name == DELIMITER or not (units.closer or units.opener) for name in names])[ngrams.labels]
    allowed = opens_word == is_first if units.opener else ~(is_first & closes_word & bool(units.closer))
    kept = allowed & (ngrams.labels != BLANK_PHONE)

    # Histories move up by one. Where nothing marks the end of a word, it ends by backing off.
    last_resort, ending = (BETWEEN_WORDS, 0) if units.opener else (NO_HISTORY, -np.inf)
    shorter = np.where(ngrams.shorter == NO_HISTORY, last_resort, ngrams.shorter + 1)
    automaton = WordAutomaton(
        words=[FRAGMENT + name for name in names],
        sources=np.where(is_first, BETWEEN_WORDS, ngrams.sources + 1)[kept],
        labels=ngrams.labels[kept],
        targets=np.where(closes_word, BETWEEN_WORDS, ngrams.targets + 1)[kept],
        log_probs=(costs.weight * ngrams.log_probs - costs.unit - costs.word * is_first)[kept],
        finals=np.full(len(shorter) + 1, ending),
        shorter=np.append(NO_HISTORY, shorter),
        backoffs=np.append(0, costs.weight * ngrams.backoffs),
        start=BETWEEN_WORDS,
    )
    return with_words(graph, automaton, lambda word: [[word.removeprefix(FRAGMENT)]], model.phones)


def _spelling_ngrams(graph: WordGraph, model: CTCModel) -> WordAutomaton:
    """Count the graph's spellings, and each unit alone so that any may begin a word. Labels are phones."""
    n_phones = len(model.phones.names)
    phones = np.concatenate([graph.arrays["phones"], np.arange(n_phones)])
    lengths = np.concatenate([np.diff(graph.arrays["phone_starts"]), np.ones(n_phones, int)])
    sentences = Sentences.of_ids([str(phone) for phone in range(n_phones)], phones, lengths)
    return kneser_ney(sentences, _LETTER_ORDER if n_phones <= _MOST_LETTERS else _SUBWORD_ORDER).automaton()
