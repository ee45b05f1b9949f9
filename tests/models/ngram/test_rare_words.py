import itertools

import numpy as np
import pytest

from cortivox import Lexicon
from cortivox.models.automaton import WordAutomaton
from cortivox.models.ngram.rare_words import with_rare_words

STEMS = ["".join(letters) + "old" for letters in itertools.product("bdgkmnprst", "aeiouy", "lr")]
PLURALS = [stem + "s" for stem in STEMS[:70]]
LEXICON = Lexicon({word: [tuple(word.upper())] for word in [*STEMS, *PLURALS, "a.m."]})


@pytest.fixture
def unigrams():
    loops, log_probs = np.zeros(len(STEMS), np.int32), np.full(len(STEMS), np.log(1e-7), np.float32)
    log_probs[-2:] = np.log([1e-6, 1e-12])
    arcs = loops, np.arange(len(STEMS), dtype=np.int32), loops
    return WordAutomaton.without_backoff(STEMS, arcs, log_probs, np.zeros(1, np.float32))


def probabilities(automaton):
    return {
        automaton.words[label]: np.exp(log) for label, log in zip(automaton.labels, automaton.log_probs, strict=True)
    }


def test_derived_words_are_less_likely_than_the_dictionarys_and_follow_their_stems(unigrams):
    automaton, derived = with_rare_words(unigrams, LEXICON, 1e-6, derive=True)
    found = probabilities(automaton)
    assert found.items() >= probabilities(unigrams).items()
    assert [found[word] for word in PLURALS] == pytest.approx([1e-6] * len(PLURALS), rel=1e-5)
    assert found[STEMS[-3] + "s"] < found[STEMS[-2] + "s"] <= found[PLURALS[0]]
    assert derived == {stem + "s": ((*stem.upper(), "S"),) for stem in STEMS[70:-1]}


def test_without_deriving_only_the_dictionarys_plain_words_are_added(unigrams):
    automaton, derived = with_rare_words(unigrams, LEXICON, 1e-6, derive=False)
    assert (sorted(automaton.words), derived) == (sorted(STEMS + PLURALS), {})
