import itertools

from cortivox import Lexicon, read_lexicon
from cortivox.models.builtin import builtin_dictionary_path
from cortivox.models.words.derivation import derived_words

STEMS = ["".join(letters) + "ale" for letters in itertools.product("bdgkmnprst", "aeiouy", "lr")]


def spelled(word):
    return tuple(word.upper())


def test_a_suffix_spreads_to_the_stems_that_end_alike():
    known, lacking = STEMS[:90], STEMS[90:]
    entries = {stem: [spelled(stem)] for stem in [*STEMS, "other"]}
    entries |= {stem[:-1] + "ing": [(*spelled(stem), "IH", "NG")] for stem in known}
    derived = derived_words([*STEMS, "other", "unknown"], Lexicon(entries))
    assert {word: found.stem for word, found in derived.items()} == {stem[:-1] + "ing": stem for stem in lacking}
    assert all(found.pronunciation == (*spelled(found.stem), "IH", "NG") for found in derived.values())
    assert all(0.7 < found.share < 0.75 for found in derived.values())


def test_rare_suffixes_and_those_that_change_the_sound_of_the_stem_are_not_learned():
    entries = {stem: [spelled(stem)] for stem in STEMS}
    entries |= {stem + "s": [(*spelled(stem), "Z")] for stem in STEMS[:20]}
    entries |= {stem + "ity": [("X", *spelled(stem), "T", "IY")] for stem in STEMS[:90]}
    assert derived_words(STEMS, Lexicon(entries)) == {}


def test_many_withheld_english_words_come_back_with_their_own_pronunciations():
    entries = dict(read_lexicon(builtin_dictionary_path()).items())
    withheld = {word: entries.pop(word) for word in list(entries)[::50]}
    derived = derived_words(entries, Lexicon(entries))
    right = [derived[word].pronunciation in listed for word, listed in withheld.items() if word in derived]
    assert len(right) > 0.2 * len(withheld)
    assert sum(right) > 0.8 * len(right)
