"""Widening an n-gram model with words that its text was too short to show."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cortivox.models.automaton import WordAutomaton
from cortivox.models.words.derivation import derived_words
from cortivox.models.words.lexicon import Lexicon, Pronunciation

_PLAIN_WORD = re.compile(r"\w[\w']*")  # dictionaries also list abbreviations and compounds

# A derived word is likelier if its stem is common, up to a point: a dictionary has all real forms of the commonest.
_TYPICAL_STEM, _COMMONEST_STEM = 1e-7, 6e-6
_STEM_POWER = 0.3
_LEAST_WEIGHT = 0.07  # beside a word of the dictionary; halving it doubles the words and finds few more


class Widened(NamedTuple):
    """An n-gram model's automaton, and the pronunciations of those of its words that were made up."""

    automaton: WordAutomaton
    derived: Mapping[str, tuple[Pronunciation, ...]]


def with_rare_words(automaton: WordAutomaton, lexicon: Lexicon, probability: float, derive: bool) -> Widened:
    """Add the dictionary's other words, each with `probability`, and if `derive` likely forms that it lacks too."""
    listed = set(automaton.words)
    weights = {word: 1.0 for word in lexicon if word not in listed and _PLAIN_WORD.fullmatch(word)}
    stem_weights, derived = _stem_weights(automaton) if derive else {}, {}
    for word, (stem, share, pronunciation) in derived_words(stem_weights, lexicon).items():
        weight = min(share * stem_weights[stem], 1.0)
        if weight >= _LEAST_WEIGHT and word not in listed:
            weights[word], derived[word] = weight, (pronunciation,)
    log_probs = np.log(probability * np.array(list(weights.values())))
    return Widened(automaton.with_unigrams(list(weights), log_probs), derived)


def _stem_weights(automaton: WordAutomaton) -> dict[str, float]:
    is_unigram = automaton.sources == 0
    stems = [automaton.words[label] for label in automaton.labels[is_unigram].tolist()]
    commonness = np.minimum(np.exp(automaton.log_probs[is_unigram]), _COMMONEST_STEM) / _TYPICAL_STEM
    return dict(zip(stems, (commonness**_STEM_POWER).tolist(), strict=True))
