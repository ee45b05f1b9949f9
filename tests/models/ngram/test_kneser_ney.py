import gzip
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cortivox.errors import InputError
from cortivox.models.formats.arpa import parse_arpa
from cortivox.models.ngram.kneser_ney import kneser_ney
from cortivox.models.ngram.mixture import mix_ngrams
from cortivox.models.ngram.model import NGramModel, read_ngrams
from cortivox.models.ngram.perplexity import perplexity
from cortivox.models.ngram.sentences import Sentences

ORDERS = st.integers(1, 5)


def small_texts(words):
    return st.lists(st.lists(st.sampled_from(words), max_size=5), min_size=1, max_size=12).filter(any)


def zipf_text(seed, n_sentences=400):
    random = np.random.default_rng(seed)
    return [[f"é{word % 500}" for word in random.zipf(1.4, random.integers(1, 9))] for _ in range(n_sentences)]


def estimate(text, order):
    return kneser_ney(Sentences.of(text), order)


def ngrams_of(model):
    return [tuple(model.words[word] for word in row) for rows in model.listing().orders for row in rows.word_ids]


def assert_sums_to_one(model):
    n_nodes, n_words = len(model.keys), len(model.words)
    log_probs, _ = model.advance(np.arange(n_nodes).repeat(n_words), np.tile(np.arange(n_words), n_nodes))
    np.testing.assert_allclose(np.exp(log_probs).reshape(n_nodes, n_words).sum(axis=1), 1, atol=2e-5)


def textbook_kneser_ney(text, order):
    """Return P(ngram[-1] | ngram[:-1]) as Chen and Goodman write it."""
    marked = [("<s>", *sentence, "</s>") for sentence in text]
    raw = Counter(s[i : i + n] for s in marked for n in range(1, order + 1) for i in range(len(s) - n + 1))
    predecessors = Counter(ngram[1:] for ngram in raw)
    del raw["<s>",]
    counts = {n: count if len(n) == order or n[0] == "<s>" else predecessors[n] for n, count in raw.items()}
    discounts = {}
    for length in range(1, order + 1):
        n = Counter(count for ngram, count in counts.items() if len(ngram) == length)
        discounts[length] = [0] + [k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k] for k in (1, 2, 3)]

    def probability(ngram):
        if not ngram:
            return 1 / (1 + sum(len(ngram) == 1 for ngram in counts))
        siblings = [count for other, count in counts.items() if other[:-1] == ngram[:-1]]
        if not siblings:
            return probability(ngram[1:])
        discount, own = discounts[len(ngram)], counts.get(ngram, 0)
        freed = sum(discount[min(count, 3)] for count in siblings)
        return (own - discount[min(own, 3)] + freed * probability(ngram[1:])) / sum(siblings)

    return probability


@pytest.mark.parametrize("order", [1, 2, 3])
def test_estimates_match_the_textbook(order):
    model, probability = estimate(zipf_text(0), order), textbook_kneser_ney(zipf_text(0), order)
    for sentence in zipf_text(1, 15):
        marked = ("<s>", *(word if word in model.words else "<unk>" for word in sentence), "</s>")
        for end in range(2, len(marked) + 1):
            assert math.exp(model.log_prob(marked[:end])) == pytest.approx(probability(marked[:end][-order:]), rel=1e-5)


@given(small_texts(["a", "b", "c", "<unk>"]), ORDERS)
def test_probabilities_sum_to_one_after_every_history(text, order):
    assert_sums_to_one(estimate(text, order))


@given(small_texts(["a", "b", "<unk>"]), small_texts(["b", "c"]), ORDERS, ORDERS, st.floats(0.01, 0.99))
def test_a_mixture_is_exact_where_listed_and_sums_to_one(first_text, second_text, first_order, second_order, weight):
    first, second = estimate(first_text, first_order), estimate(second_text, second_order)
    mixture = mix_ngrams(first, second, weight)
    assert_sums_to_one(mixture)
    assert set(ngrams_of(mixture)) == {*ngrams_of(first), *ngrams_of(second)}
    for ngram in ngrams_of(mixture):
        expected = 0
        for model, share in ((first, weight), (second, 1 - weight)):
            unknown = [position for position, word in enumerate(ngram) if word not in model.words]
            if known_ending := ngram[max(unknown, default=-1) + 1 :]:
                expected += share * math.exp(model.log_prob(known_ending))
        assert math.exp(mixture.log_prob(ngram)) == pytest.approx(expected, abs=1e-5)


def test_mixing_repairs_a_model_that_lists_more_than_all_of_the_mass():
    careless = b"\\data\\\n\\1-grams:\n0 a\n0 b\n-1 c\n\\2-grams:\n0 a a\n0 a b\n\\end\\"
    model = NGramModel.from_listing(parse_arpa(careless, "careless"))
    assert_sums_to_one(mix_ngrams(estimate([["a"]], 2), model, 0.1))


@pytest.mark.parametrize("name", ["model.arpa", "model.arpa.gz"])
def test_a_written_model_reads_back(tmp_path, name):
    model = estimate(zipf_text(0), 8)
    model.write_arpa(tmp_path / name)
    data = (tmp_path / name).read_bytes()
    assert (gzip.decompress(data) if name.endswith(".gz") else data).startswith(b"\\data\\\nngram 1=")
    again = read_ngrams(tmp_path / name)
    assert again.words == model.words
    np.testing.assert_array_equal(again.keys, model.keys)
    np.testing.assert_allclose([again.log_probs, again.backoffs], [model.log_probs, model.backoffs], atol=3e-6)


@pytest.mark.parametrize("order", [1, 2, 3, 5])
def test_kenlm_gives_the_same_perplexity(tmp_path, order):
    kenlm = pytest.importorskip("kenlm")
    model, test = mix_ngrams(estimate(zipf_text(0), order), estimate(zipf_text(2, 12), 1), 0.5), zipf_text(1, 100)
    model.write_arpa(tmp_path / "model.arpa")
    peer = kenlm.Model(str(tmp_path / "model.arpa"))
    scores, _, unknown = np.array([score for words in test for score in peer.full_scores(" ".join(words))]).T
    found = perplexity(model, Sentences.of(test))
    assert found.value == pytest.approx(10 ** -scores.mean(), rel=1e-5)
    assert found.without_unknown == pytest.approx(10 ** -scores[unknown == 0].mean(), rel=1e-5)
    assert (found.n_sentences, found.n_words, found.n_unknown) == (100, len(scores) - 100, unknown.sum())


def test_kenlm_reads_the_export_of_an_irregular_model(tmp_path):
    kenlm = pytest.importorskip("kenlm")
    irregular = b"\\data\\\n\\1-grams:\n-1 a -1\n1e-5 b\n\\2-grams:\n-1 b a\n\\3-grams:\n-0.5 a b a -1\n\\end\\"
    NGramModel.from_listing(parse_arpa(irregular, "irregular")).write_arpa(tmp_path / "model.arpa")
    assert kenlm.Model(str(tmp_path / "model.arpa")).score("a b a", eos=False) == pytest.approx(-2.5, abs=1e-4)


@pytest.mark.parametrize("order", [2, 3, 4, 5])
def test_the_trie_that_pocketsphinx_makes_of_our_file_reads_back(tmp_path, order):
    model = estimate(zipf_text(0), order)
    model.write_arpa(tmp_path / "model.arpa")
    peer = pytest.importorskip("pocketsphinx").NGramModel.readfile(str(tmp_path / "model.arpa"))
    peer.write(str(tmp_path / "model.bin"), peer.str_to_type("bin"))
    trie = read_ngrams(tmp_path / "model.bin")
    assert sorted(ngrams_of(trie)) == sorted(ngrams_of(model))
    test = Sentences.of(zipf_text(1))
    assert perplexity(trie, test).value == pytest.approx(perplexity(model, test).value, rel=1e-4)


@pytest.mark.parametrize(
    ("text", "order", "cause"),
    [
        ([], 3, "no words"),
        ([[]], 3, "no words"),
        (["a sentence"], 3, "list of words"),
        ([["two words"]], 3, "cannot be a word"),
        ([["<s>"]], 3, "cannot be a word"),
        ([["a"]], 0, "order"),
        ([["a"]], 2.5, "order"),
    ],
)
def test_bad_arguments_are_refused(text, order, cause):
    with pytest.raises(InputError, match=cause):
        estimate(text, order)
