import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cortivox.errors import CortivoxError, InputError, ModelError
from cortivox.models.builtin import builtin_dictionary_path
from cortivox.models.words.lexicon import Lexicon, read_lexicon
from cortivox.models.words.strings import StringTable

EXPECTED = {"café": (("K", "AE", "F", "EY"),), "read": (("R", "IY", "D"), ("R", "EH", "D"))}
SPHINX = "read R IY D\ncafé K AE F EY\nread(2) R EH D\n"
FILES = {
    "sphinx": SPHINX.encode(),
    "cmudict": ";;; notes\n## more\nREAD  R IY D\nREAD(1)  R EH D # past\nCAFÉ  K AE F EY\n".encode(),
    "kaldi": "café\tK AE F EY\nread\tR IY D\nread\tR EH D\nread\tR IY D".encode(),
    "kaldi probabilities": "café 1 K AE F EY\nread 1.0 R IY D\nread 5e-2 R EH D\n".encode(),
    "silence probabilities": "café 0.99 0.1 1.0 1.02 K AE F EY\nread R IY D\nread R EH D\n".encode(),
    "windows": ("\n" + SPHINX + " \n").replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": SPHINX.encode("utf-16"),
    "decomposed": SPHINX.replace("é", "e\u0301").encode(),
    "gzip": gzip.compress(SPHINX.encode()),
}


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "words.dic").write_bytes(data)
        return read_lexicon(tmp_path / "words.dic")

    return read


@pytest.mark.parametrize("kind", FILES)
def test_every_kind_of_file_reads_the_same(read, kind):
    lexicon = read(FILES[kind])
    assert dict(lexicon.items()) == EXPECTED
    assert lexicon.digest == Lexicon(EXPECTED).digest


def test_marks_that_belong_to_words_and_phones_are_kept(read):
    lexicon = read(b"#hash H\n(paren P\n(2) T\n;semi S\nbird b 3 d\nnumbered 1 2\n")
    assert list(lexicon) == ["#hash", "(2)", "(paren", ";semi", "bird", "numbered"]
    assert lexicon.pronunciations("bird") == (("b", "3", "d"),)
    assert lexicon.pronunciations("numbered") == (("1", "2"),)


def test_lines_without_phones_are_skipped_with_one_notice(read, caplog):
    assert list(read(b"a AH\nlonely\nalone\n")) == ["a"]
    assert "skipped 2 line(s) without phones, the first at line 2 (lonely)" in caplog.text


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "no line"),
        (b"a\nlist\n", "no line"),
        (b"caf\xe9 K", "UTF-8"),
        (b"RIFF\0\1 a", "binary"),
        (b"\x1f\x8bx", "gzip"),
    ],
)
def test_other_files_are_refused_by_name(read, data, cause):
    with pytest.raises(CortivoxError, match=rf"words\.dic.*{cause}"):
        read(data)


def test_look_up_ignores_case_and_unicode_form_but_not_letters():
    lexicon = Lexicon({"Café": ["K"], "it's": "IH T S", "Maße": ["M A:"], "Masse": ["M A"]})
    assert all(word in lexicon for word in ("CAFE\u0301", "café", "It’s"))
    assert not any(word in lexicon for word in ("cafe", "", "zzz", "\udc80", None))
    assert lexicon.pronunciations("maße") == (("M", "A:"),)
    assert lexicon.pronunciations("unknown") == ()
    with pytest.raises(InputError, match="'empty'"):
        Lexicon({"empty": [""]})
    with pytest.raises(InputError, match="name of a phone"):
        Lexicon({"nameless": [("A", "")]})


@pytest.mark.parametrize(
    ("phones", "model", "fitted"),
    [
        ("ah0 b", "AH B", "AH B"),
        ("AH1 AH0", "ah1 ah", "ah1 ah"),
        ("s S", "s S", "s S"),
        ("Ab X", "AB ab", "Ab X"),
        ("2", "A", "2"),
    ],
)
def test_fitting_to_a_models_phones(phones, model, fitted):
    lexicon = Lexicon({"word": [phones]}).fitted_to(model.split())
    assert lexicon.pronunciations("word") == (tuple(fitted.split()),)
    assert lexicon.phones == tuple(sorted(set(fitted.split())))


@pytest.mark.parametrize("name", Lexicon(EXPECTED).to_arrays())
@pytest.mark.parametrize("damage", [lambda a: a[:-1], lambda a: a + 99, lambda a: a.astype(float), lambda a: a[None]])
def test_damaged_arrays_are_refused(name, damage):
    arrays = Lexicon(EXPECTED).to_arrays()
    assert dict(Lexicon.from_arrays(arrays).items()) == EXPECTED
    with pytest.raises(ModelError, match="damaged"):
        Lexicon.from_arrays({**arrays, name: damage(arrays[name])})


def test_a_changed_file_is_not_served_from_the_cache(read, tmp_path, monkeypatch):
    monkeypatch.setenv("CORTIVOX_CACHE", str(tmp_path / "cache"))
    large = b"".join(b"word%d W ER D\n" % number for number in range(5000))
    for phone in ("A", "B", "A"):
        assert read(large + b"last " + phone.encode()).pronunciations("last") == ((phone,),)
    assert len(list((tmp_path / "cache").iterdir())) == 2


def test_the_built_in_dictionary():
    lexicon = read_lexicon(builtin_dictionary_path())
    assert len(lexicon) == 134_860 - 8_808
    assert len(lexicon.phones) == 39
    assert lexicon.pronunciations("The") == (("DH", "AH"), ("DH", "IY"))


@given(st.sets(st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=3)), st.text(max_size=2))
def test_a_string_table_is_a_list(strings, wanted):
    strings = sorted(strings)
    table = StringTable(np.array(StringTable.of(strings).text))
    assert list(table) == table[:] == [table[index] for index in range(-len(table), 0)] == strings
    assert [table.find_sorted(string) for string in strings] == list(range(len(strings)))
    assert (table.find_sorted(wanted) is not None) == (wanted in strings)
