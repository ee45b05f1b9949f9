import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cortivox.models.words.text import MAX_READINGS, TextReader

LISTED = "lord i'm see you phil in in. cafe 'cause hello dogs' u.s. well-known mr. gen at t power point r2d2 it"
READER = TextReader(set(LISTED.split()))


def said(token, reader=READER):
    return [" ".join(reading) for reading in reader.readings(token)]


@pytest.mark.parametrize(
    ("token", "likeliest"),
    [
        ("Lord,", "lord"), ("I’m", "i'm"), ("“Phil.”", "phil"), ("see-you", "see you"), ("see—you", "see you"),
        ("well‑known", "well-known"), ("in.", "in"), ("'cause", "'cause"), ("‘hello’", "hello"), ("dogs'", "dogs'"),
        ("Café", "cafe"), ("ＨＥＬＬＯ", "hello"), ("hel\u00adlo", "hello"), ("U.S.,", "u.s."), ("Mr.", "mr."),
        ("Dr.", "doctor"), ("R2D2", "r2d2"), ("C3PO", "c three po"), ("AT&T", "at and t"), ("IT", "it"),
        ("PowerPoint", "power point"), ("XKCD", "x k c d"), ("VIII", "eight"), ("example.com", "example dot com"),
        ("10", "ten"), ("1984", "nineteen eighty four"), ("1905", "nineteen oh five"), ("2005", "two thousand five"),
        ("1,984", "one thousand nine hundred eighty four"), ("007", "zero zero seven"), ("-5", "minus five"),
        ("3.14", "three point one four"), (".5", "point five"), ("1st", "first"), ("22ND", "twenty second"),
        ("1990s", "nineteen nineties"), ("$5", "five dollars"), ("$1", "one dollar"), ("$.99", "ninety nine cents"),
        ("£2.01", "two pounds and one penny"), ("$1.5m", "one point five million dollars"), ("50%", "fifty percent"),
        ("9:05", "nine oh five"), ("9:00", "nine o'clock"), ("1½", "one and a half"), ("3/4", "three quarters"),
        ("5km", "five kilometers"), ("20°C", "twenty degrees celsius"), ("B-52's", "b fifty two's"),
        ("5550123", "five five five zero one two three"), ("2000000", "two million"),
    ],
)  # fmt: skip
def test_the_likeliest_reading(token, likeliest):
    assert said(token)[0] == likeliest


@pytest.mark.parametrize(
    ("token", "alternative"),
    [
        ("101", "a hundred and one"), ("101", "one oh one"), ("0", "oh"), ("2005", "two thousand and five"),
        ("1984", "one nine eight four"), ("1,200", "twelve hundred"), ("$1.50", "one fifty"), ("St.", "street"),
        ("Gen.", "general"), ("10-20", "ten to twenty"), ("VIII", "the eighth"), ("NATO", "n a t o"),
        ("17:30", "half past five"),
    ],
)  # fmt: skip
def test_alternative_readings(token, alternative):
    assert alternative in said(token)[1:]


def test_a_small_dictionary_gets_the_readings_that_it_has_words_for():
    assert said("2934", TextReader({"two", "nine", "three", "four"})) == ["two nine three four"]
    assert said("21", TextReader({"two", "one"})) == ["two one"]


def test_tokens_keep_their_spelling_and_place():
    text = "Lord, — on May 5,\n$5 million 😀 No. 7"
    tokens = READER.tokens(text)
    assert [token.written for token in tokens] == ["Lord,", "on", "May", "5,", "$5", "million", "No.", "7"]
    assert all(text[token.start : token.end] == token.written for token in tokens)
    assert (
        " ".join(" ".join(token.readings[0]) for token in tokens)
        == "lord on may fifth five million dollars number seven"
    )


def test_sentences_end_at_lines_and_full_stops_but_not_at_abbreviations():
    text = "Dr. J. Lee said “no.” THE CAFÉ\n\n<s> well-known </s> So do I. Why?"
    assert [" ".join(words) for words in TextReader().sentences(text)] == [
        "doctor j lee said no", "the cafe", "well known", "so do i", "why",
    ]  # fmt: skip


@pytest.mark.parametrize(("language", "number"), [("de-DE", "einundzwanzig"), (None, "21"), ("tlh", "21")])
def test_other_languages_get_no_english(language, number):
    reader = TextReader(set(), language)
    words = [
        " ".join(reading) for token in reader.tokens("Dr Müller $21 & VIII 21% हिन्दी") for reading in token.readings
    ]
    assert words == ["dr", "müller", number, "viii", number, "हिन्दी"]


def test_unspaced_text_is_cut_into_dictionary_words():
    reader = TextReader({"打开", "电视", "电", "二十", "一"}, "zh")
    assert said("打开电视。", reader) == ["打开 电视"]
    assert said("21", reader) == ["二十 一"]


def test_very_long_tokens_are_read():
    assert said("9" * 5000) == [" ".join(["nine"] * 5000)]
    assert len(said("1-" * 2000)) == MAX_READINGS


@settings(max_examples=300)
@given(st.text(max_size=12) | st.text("0125$£.,:/-'% sthkm½°_No\n", max_size=12), st.sampled_from(["en", "de", None]))
def test_any_text_gives_a_few_readings_of_plain_words(text, language):
    for token in TextReader({"a"}, language).tokens(text):
        assert 0 < len(token.readings) <= MAX_READINGS
        for word in (word for reading in token.readings for word in reading):
            assert word == word.lower() and word.split() == [word]
            assert language != "en" or not any(character in "0123456789" for character in word)


@given(st.text("aéñÅ’ -.", max_size=10))
def test_unicode_forms_read_alike(text):
    decomposed = unicodedata.normalize("NFD", text)
    assert [token.readings for token in READER.tokens(decomposed)] == [token.readings for token in READER.tokens(text)]
