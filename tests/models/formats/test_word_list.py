import re
from itertools import product

import pytest

from cortivox import InputError
from cortivox.models.formats.word_list import AddedWord, read_word_list
from cortivox.models.words.lexicon import Lexicon
from cortivox.models.words.pronouncer import Pronouncer

LEXICON = Lexicon({"plan": ["P L AE N"], "b": ["B IY"], "ten": ["T EH N"], "new": ["N UW"]})
NU_B = AddedWord("Nu Bee", (("N", "UW", "B", "IY"),), 2.5)


def read(words):
    return read_word_list(words, Pronouncer(LEXICON), LEXICON.phones)


@pytest.mark.parametrize(
    "line",
    [
        "Nu Bee\tN UW B IY\t2.5",
        '"Nu Bee"\t"N UW B IY"\t"2.5"',
        "Nu Bee | 2,5 | n uw1 b iy0",
        "Nu Bee,N UW B IY,2.5,",
        '"Nu Bee";"N UW B IY";2,5',
        "Nu Bee    N UW B IY    2.5",
        "  Nu Bee N UW B IY 2.5 ",
    ],
)
def test_a_line_may_be_separated_in_any_usual_way(tmp_path, line):
    path = tmp_path / "words.txt"
    path.write_text(f"word,pronunciation,boost\r\n# names\r\n\r\n{line}\r\n,,\r\n", encoding="utf-8-sig")
    assert read(path) == read(str(path)) == read([line]) == [NU_B]


@pytest.mark.parametrize(
    "words",
    [
        [("Nu Bee", "N UW B IY", 2.5)],
        [NU_B],
        {"Nu Bee": ("N UW B IY", 2.5)},
        {"Nu Bee": (["N", "UW", "B", "IY"], 2.5)},
        {"Nu Bee": {"pronunciation": "N UW B IY", "boost": 2.5}},
        {"Nu Bee": ["N", "UW", "B", "IY"], "nu  bee": 2.5},
    ],
)
def test_lists_and_mappings(words):
    assert read(words) == [NU_B]


def test_names_without_phones_are_read_by_the_text_layer():
    assert read(["Plan B", "Plan 10", "New, Ten\t\t3"]) == [
        AddedWord("Plan B", (("P", "L", "AE", "N", "B", "IY"),)),
        AddedWord("Plan 10", (("P", "L", "AE", "N", "T", "EH", "N"),)),
        AddedWord("New, Ten", (("N", "UW", "T", "EH", "N"),), 3),
    ]


@pytest.mark.parametrize("name", ["Plan B B", "Plan, B"])
def test_initials_are_not_taken_for_phones(name):
    assert read([name])[0].word == name


def test_dictionary_variants_are_merged():
    assert read(["nb N UW B", "nb(2) EH N B IY"]) == [AddedWord("nb", (("N", "UW", "B"), ("EH", "N", "B", "IY")))]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["ten", "nu\tN XX"], "words[1]: 'XX' is not one of the model's phones"),
        (["nu N UX B IY"], "words[0]: 'UX' is not one of the model's phones"),
        ({"ten": 0}, "words['ten']: a boost is a factor above 0"),
        ({"ten": float("nan")}, "a boost is a factor"),
        (["ten\t-2"], "a boost is a factor"),
        ({"ten": b"T"}, "found bytes"),
        (["中文"], "cannot pronounce '中文'; give its phones"),
        ([5], "expected a word"),
        ([" "], "expected a word"),
        (["x" * 2000], "expected a word"),
        (5, "must be a path, a list or a mapping"),
    ],
)
def test_bad_entries(words, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(words)


def test_an_error_in_a_file_names_its_line(tmp_path):
    (tmp_path / "words.txt").write_text("ten\n\nnu | noo\n")
    with pytest.raises(InputError, match=r"words\.txt, line 3: 'noo'"):
        read(tmp_path / "words.txt")


def test_a_long_list_is_pronounced_only_once(tmp_path, monkeypatch):
    monkeypatch.setenv("CORTIVOX_CACHE", str(tmp_path))
    names = [" ".join(words) for words in product(["plan", "b", "ten", "new"], repeat=5)]
    expected = [read([name])[0] for name in names]
    assert read(names) == expected and read(names[::-1]) == expected[::-1]
    monkeypatch.delattr(Pronouncer, "phrase_pronunciations")
    assert read(names) == expected
