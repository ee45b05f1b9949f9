import itertools
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.pronunciation import error_rates, withhold
from cortivox.models.builtin import builtin_dictionary_path
from cortivox.models.words import g2p
from cortivox.models.words.g2p import SpellingRules
from cortivox.models.words.lexicon import Lexicon, read_lexicon
from cortivox.models.words.pronouncer import Pronouncer

SMALL = Lexicon(
    {
        "selden": ["S EH L D AH N"],
        "cat": ["K AE T"],
        "bus": ["B AH S"],
        "glitch": ["G L IH CH"],
        "zoo": ["Z UW"],
        "ten": ["T EH N"],
        "read": ["R IY D", "R EH D"],
    }
)


def phones(pronouncer, word):
    return [" ".join(pronunciation) for pronunciation in pronouncer.pronunciations(word)]


def test_withheld_english_words_have_under_eight_percent_phone_errors():
    rest, withheld = withhold(read_lexicon(builtin_dictionary_path()), 1000)
    phone_errors, _ = error_rates(SpellingRules.learn(rest), withheld)
    assert phone_errors < 0.08


def test_a_regular_spelling_is_learned_exactly():
    """In this language "sh" is one phone, "x" is two, and "c" depends on the next letter."""
    syllables = {"sha": "SH A", "sa": "S A", "hi": "H I", "xi": "K S I", "ca": "K A", "ci": "S I", "ta": "T A"}
    words = list(itertools.product(syllables, repeat=3))
    random.Random(0).shuffle(words)
    entries = [("".join(word), " ".join(map(syllables.get, word))) for word in words]
    rules = SpellingRules.learn(Lexicon({word: [said] for word, said in entries[40:]}))
    assert [(word, " ".join(rules.pronunciations(word)[0])) for word, _ in entries[:40]] == entries[:40]


def test_a_letter_may_stand_for_a_whole_syllable():
    lexicon = Lexicon({"天": ["t i an"], "天光": ["t i an g u ang"], "光": ["g u ang"], "家": ["j i a"]})
    assert phones(Pronouncer(lexicon, "zh"), "光家天")[0] == "g u ang j i a t i an"


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("Selden’s", ["S EH L D AH N Z"]),
        ("seldens", ["S EH L D AH N Z"]),
        ("cat's", ["K AE T S"]),
        ("bus's", ["B AH S IH Z"]),
        ("glitches", ["G L IH CH IH Z"]),
        ("read's", ["R IY D Z", "R EH D Z"]),
    ],
)
def test_possessives_and_plurals_follow_their_stem(word, expected):
    assert phones(Pronouncer(SMALL), word) == expected


def test_unknown_accents_are_dropped_and_unknown_letters_refused():
    pronouncer = Pronouncer(SMALL)
    assert phones(pronouncer, "bát") == phones(pronouncer, "bat") and phones(pronouncer, "bat")[0] == "B AE T"
    assert not any(pronouncer.pronunciations(word) for word in ["", "'", "中文", "bаt", "a" * 101])
    assert [token.readings for token in pronouncer.tokens("10, 中文 — bat")] == [(("ten",),), (), (("bat",),)]
    assert pronouncer.by_rule(["ten", "bat", "cat's", "bat"]) == ["bat", "cat's"]


@pytest.mark.parametrize(
    ("entries", "expected"),
    [({"a": ["AH"]}, ["AH AH"]), ({"a": ["A B C D E F"]}, []), ({"a" * 500: ["AH"]}, []), ({}, [])],
)
def test_dictionaries_with_next_to_nothing_in_them(entries, expected):
    assert phones(Pronouncer(Lexicon(entries)), "aa") == expected


def test_rules_are_learned_once_on_first_need_and_then_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("CORTIVOX_CACHE", str(tmp_path))
    calls, learn = [], g2p._learn
    monkeypatch.setattr(g2p, "_learn", lambda lexicon: calls.append(1) or learn(lexicon))
    pronouncer = Pronouncer(SMALL)
    pronouncer.tokens("Ten cat's, 10.")
    assert not calls
    words = ["bat", "sat", "net", "den"] * 4
    with ThreadPoolExecutor(4) as pool:
        guessed = list(pool.map(pronouncer.pronunciations, words))
    assert all(guessed) and guessed == list(map(pickle.loads(pickle.dumps(pronouncer)).pronunciations, words))
    assert len(calls) == 1


def test_added_words_come_first_and_phrases_join_their_words():
    pronouncer = Pronouncer(SMALL, added={"Cat": [("K", "AA", "T")], "C++": [("S", "IY")]})
    assert phones(pronouncer, "cat") == ["K AA T", "K AE T"]
    assert pronouncer.tokens("C++,")[0].readings == (("c++",),)
    assert pronouncer.phrase_pronunciations("Read 10") == (
        ("R", "IY", "D", "T", "EH", "N"),
        ("R", "EH", "D", "T", "EH", "N"),
    )
