import gzip
import math
import struct
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cortivox.errors import CortivoxError, ModelError
from cortivox.models.automaton import NO_HISTORY
from cortivox.models.builtin import builtin_lm_path
from cortivox.models.formats import arpa, compressed
from cortivox.models.ngram.model import NGramModel, read_ngrams

LN_10 = math.log(10)
ARPA = """\\data\\
ngram 1=4
ngram 2=2

\\1-grams:
-99\t<s>\t-0.5
-0.7\t</s>
-0.4\tyes\t-0.25
-0.6\tno

\\2-grams:
-0.1\t<s> yes
-0.2\tyes </s>

\\end\\
"""
WEIGHTS = st.sampled_from([0.0, -0.25, -0.5, -1.5])
NGRAMS = st.lists(st.sampled_from(["a", "b", "a", "b", "<s>", "</s>", "<unk>"]), min_size=2, max_size=4).map(tuple)
ROWS = st.builds(
    lambda unigrams, longer: unigrams | longer,
    st.fixed_dictionaries({(word,): st.tuples(WEIGHTS, WEIGHTS) for word in ("<s>", "</s>", "a", "b")}),
    st.dictionaries(NGRAMS, st.tuples(WEIGHTS, WEIGHTS), max_size=25),
)


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "model.lm").write_bytes(data.encode() if isinstance(data, str) else data)
        return read_ngrams(tmp_path / "model.lm")

    return read


@pytest.fixture(scope="module")
def builtin():
    return read_ngrams(builtin_lm_path())


def model_of(rows):
    sections = (
        f"\\{order}-grams:\n" + "".join(f"{p} {' '.join(n)} {b}\n" for n, (p, b) in rows.items() if len(n) == order)
        for order in range(1, max(map(len, rows)) + 1)
    )
    return NGramModel.from_listing(arpa.parse_arpa(f"\\data\\\n{''.join(sections)}\\end\\".encode(), "rows"))


def reference_log10(rows, ngram):
    """The definition of backing off."""
    ngram = ngram[-max(map(len, rows)) :]
    return rows[ngram][0] if ngram in rows else rows.get(ngram[:-1], (0, 0))[1] + reference_log10(rows, ngram[1:])


def walk(automaton, sentence):
    """Return the log probability of each word of a sentence, and of its end."""
    history, log_probs = automaton.start, []
    for word in sentence:
        paid, has_label = 0, np.flatnonzero(automaton.labels == automaton.words.index(word))
        while not len(arcs := has_label[automaton.sources[has_label] == history]):
            paid, history = paid + automaton.backoffs[history], automaton.shorter[history]
        log_probs.append(paid + automaton.log_probs[arcs.item()])
        history = automaton.targets[arcs.item()]
    return [*log_probs, automaton.finals[history]]


@given(ROWS)
def test_queries_and_the_automaton_follow_the_definition_whatever_is_missing(rows):
    model = model_of(rows)
    automaton = model.automaton()
    assert sorted(automaton.words) == ["a", "b"]
    assert automaton.shorter[0] == NO_HISTORY
    for sentence in (words for length in (0, 1, 2, 4) for words in product("ab", repeat=length)):
        marked = ("<s>", *sentence, "</s>")
        expected = [reference_log10(rows, marked[:end]) * LN_10 for end in range(2, len(marked) + 1)]
        assert walk(automaton, sentence) == pytest.approx(expected, abs=1e-5)
        assert model.log_prob(marked) == pytest.approx(expected[-1], abs=1e-5)


@pytest.mark.parametrize(
    "variant",
    [
        "Made by a toolkit.\nThe format is:\n\\data\\\nngram 1=nr\n\\end\\\nand so on\n" + ARPA + "trailing notes",
        ARPA.replace("1=4", "1=400000000000"),
        ARPA.replace("\t", "  ").replace("\n", " \r\n\r\n").encode("utf-8-sig"),
        ARPA.replace("<s>", "<S>").replace("</s>", "</S>").replace("data", "DATA"),
        ARPA.replace("-99", "-inf"),
        ARPA.replace("\\end", "\\3-grams:\n\\end"),
        ARPA.replace("-0.1\t<s> yes\n", "").replace("\n\n\\end", "\n-1e-1 <s> yes\n\\end"),
        ARPA.encode("utf-16"),
        gzip.compress(ARPA.encode(), mtime=0),
    ],
    ids=["preamble", "counts", "windows", "markers", "infinity", "empty order", "unsorted", "utf-16", "gzip"],
)
def test_arpa_files_as_tools_write_them(read, variant, monkeypatch):
    expected = read(ARPA).digest
    monkeypatch.setattr(arpa, "_BLOCK_BYTES", 7)
    assert read(variant).digest == expected


def test_upper_case_and_unknown_words(read):
    model = read(ARPA.upper())
    assert model.automaton().words == ["YES", "NO"]
    assert model.log_prob("<s> yes") == pytest.approx(-0.1 * LN_10)
    assert model.log_prob("yes maybe") == -math.inf
    assert model.log_prob("yes maybe no") == pytest.approx(-0.6 * LN_10)
    assert read(ARPA.replace("no", "<UNK>")).log_prob("yes maybe") == pytest.approx(-0.85 * LN_10)


def test_a_model_without_sentence_markers_starts_empty_and_ends_anywhere():
    automaton = model_of({("a",): (-0.5, -1), ("a", "a"): (-0.25, 0)}).automaton()
    assert walk(automaton, "aa") == pytest.approx([-0.5 * LN_10, -0.25 * LN_10, 0])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("", "not a language model"),
        ("RIFF\0\1 data", "binary"),
        (b"mmap lm \0\xff", "KenLM"),
        (ARPA[:-10], "cut short"),
        (ARPA.replace("-0.6", "-0,6"), "line 9: .*-0,6"),
        (ARPA.replace("yes </s>", "yes"), "line 13: "),
        (ARPA.replace("-0.6", "nan"), "NaN"),
        (ARPA.replace("-0.6", "1e300"), "far above"),
        (ARPA.replace("2-grams", "99999-grams"), "from 1 to 32"),
        (ARPA.replace("2-grams", "1-grams"), "two sections"),
        ("\\data\\\n\\1-grams:\n\\end\\\n", "no words"),
        (gzip.compress(ARPA.encode(), mtime=0)[:-9], "damaged gzip"),
        (gzip.compress(bytes(5000), mtime=0), "limit"),
    ],
)
def test_bad_files_are_refused_by_name_and_cause(read, data, cause, monkeypatch):
    monkeypatch.setattr(compressed, "MAX_UNPACKED_BYTES", 4000)
    with pytest.raises(CortivoxError, match=rf"model\.lm.*{cause}"):
        read(data)


def test_arrays_round_trip_and_are_checked(read):
    model = read(ARPA)
    arrays = model.to_arrays()
    assert NGramModel.from_arrays(arrays).digest == model.digest
    own_parent = np.append(arrays["keys"][:-1], 999)
    damaged = [{"keys": own_parent}, {"keys": arrays["keys"][::-1]}, {"backoffs": arrays["backoffs"] * np.nan}]
    for change in (*damaged, *({name: array[:3]} for name, array in arrays.items())):
        with pytest.raises(ModelError, match="damaged"):
            NGramModel.from_arrays(arrays | change)


def test_known_values_of_the_built_in_model(builtin):
    assert builtin.counts == (72_547, 2_051_541, 1_669_625)
    known = {"the": -1.3895, "of the": -0.6986, "one of the": -0.3058, "the purple elephant": -5.4687}
    assert {words: builtin.log_prob(words) / LN_10 for words in known} == pytest.approx(known, abs=1e-4)
    log_probs = np.array(walk(builtin.automaton(), ["hello", "world"]))
    assert log_probs[[0, -1]] / LN_10 == pytest.approx([-2.7636, -0.3363], abs=1e-4)


def assert_agrees_with_pocketsphinx(model, path):
    peer = pytest.importorskip("pocketsphinx").NGramModel.readfile(str(path))
    random = np.random.default_rng(0)
    for rows in model.listing().orders:
        listed = rows.word_ids[random.integers(len(rows.word_ids), size=100)]
        for word_ids in (*listed, *np.column_stack([listed, random.permutation(listed[:, -1])])):
            words = [model.words[word_id] for word_id in word_ids[-model.order :]]
            found, expected = model.log_prob(words), peer.prob(words[::-1]) * math.log(1.0001)
            assert found == pytest.approx(expected, rel=2e-4, abs=1e-3), words


def test_the_built_in_model_agrees_with_pocketsphinx(builtin):
    assert_agrees_with_pocketsphinx(builtin, builtin_lm_path())


@pytest.mark.parametrize(
    "name",
    [
        "an4/an4.lm",
        "an4/an4.lm.DMP",
        "sphinx-models/goforward/turtle.lm.bin",
        "sphinx-models/hub4wsj_sc_8k/lm/turtle.DMP",
        "sphinx-models/tidigits/lm/tidigits.lm.bin",
    ],
)
def test_real_files_agree_with_pocketsphinx(shared_data, name):
    assert_agrees_with_pocketsphinx(read_ngrams(shared_data / name), shared_data / name)


@pytest.mark.parametrize("byte_order", "<>")
def test_a_dmp_file_in_either_byte_order(read, byte_order):
    def pack(layout, *values):
        return struct.pack(byte_order + layout, *values)

    header = pack("i17s i2s 3i", 17, b"Darpa Trigram LM", 2, b"x", 2, 1, 1)
    unigrams = pack("iffi" * 3, 0, -0.5, -0.25, 0, 0, -0.75, 0, 1, 0, 0, 0, 1)
    bigrams, trigrams = pack("8H", 1, 0, 0, 0, 0, 0, 0, 1), pack("2H", 0, 0)
    tables = pack("if if if ii", 1, -0.125, 1, -1, 1, -2, 1, 0)
    model = read(header + unigrams + bigrams + trigrams + tables + pack("i4s", 4, b"a\0b"))
    rows = {("a",): (-0.5, -0.25), ("b",): (-0.75, 0), ("a", "b"): (-0.125, -1), ("a", "b", "a"): (-2, 0)}
    for words in product("ab", repeat=3):
        assert model.log_prob(words) == pytest.approx(reference_log10(rows, words) * LN_10)


def test_a_dmp_file_with_a_sparse_segment_table_still_sums_to_one(shared_data):
    model = read_ngrams(shared_data / "sphinx-models/tdt_sc_8k/lm/gigatdt.5000.DMP")
    everything = np.arange(len(model.words))
    for history in model.keys[model.levels[2]][::3000] // len(model.words):
        log_probs, _ = model.advance(np.full(len(everything), history), everything)
        assert np.exp(log_probs).sum() == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize("name", ["goforward/turtle.lm.bin", "hub4wsj_sc_8k/lm/turtle.DMP"])
def test_damaged_binary_files_load_or_are_refused(shared_data, read, name):
    good = (shared_data / "sphinx-models" / name).read_bytes()
    random = np.random.default_rng(0)
    for length in random.integers(len(good), size=20):
        with pytest.raises(CortivoxError, match=r"model\.lm"):
            read(good[:length])
    n_refused = 0
    for position in (*range(17, 40), *random.integers(-6000, 0, size=200)):
        damaged = bytearray(good)
        damaged[position] ^= 1 << random.integers(8)
        try:
            automaton = read(damaged).automaton()
        except CortivoxError:
            n_refused += 1
        else:
            assert np.isfinite(automaton.log_probs).all()
            assert automaton.targets.max() < len(automaton.finals)
    assert n_refused > 20
