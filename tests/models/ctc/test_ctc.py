import math
import pickle
from itertools import groupby, product

import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp

from cortivox import CTCModel, InputError, ModelError
from cortivox.models.ctc.units import Units

MODEL = CTCModel(["A", "|", "<pad>", "B"], blank=2)


@pytest.mark.parametrize("text", ["", "a", "aa", "ab a", "abba", "aaaa", "a b a b"])
def test_the_likelihood_sums_every_path_that_collapses_to_the_text(text):
    logits = np.random.default_rng(0).normal(0, 2, (6, 4))
    rows, labels = log_softmax(logits, axis=1), MODEL.encode(text)
    paths = [p for p in product(range(4), repeat=6) if [column for column, _ in groupby(p) if column != 2] == labels]
    expected = logsumexp([rows[range(6), path].sum() for path in paths]) if paths else -math.inf
    assert MODEL.log_likelihood(logits, text) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("n_frames", "n_labels", "spread"), [(1, 1, 1), (50, 20, 1), (2000, 700, 30)])
def test_the_likelihood_is_minus_pytorchs_loss(n_frames, n_labels, spread):
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(1)
    logits = torch.tensor(rng.normal(0, spread, (n_frames, 4)), requires_grad=True)
    labels = rng.choice([0, 1, 3], n_labels)
    loss = torch.nn.functional.ctc_loss(
        logits.log_softmax(1), torch.tensor(labels), (n_frames,), (n_labels,), blank=2, reduction="sum"
    )
    assert MODEL.log_likelihood(logits, labels) == pytest.approx(-loss.item(), rel=1e-10)
    assert MODEL.log_likelihood(logits.bfloat16(), labels) == pytest.approx(-loss.item(), rel=0.02)


def test_encoding_keeps_case_where_it_can():
    assert MODEL.encode(" ab  BA ") == [0, 3, 1, 3, 0]
    assert CTCModel({"_": 0, "a": 2, "A": 1, "b": 3}).encode("Aa B") == [1, 2, 3]
    assert CTCModel(["<b>", "▁go", "ing", "▁", "g", "o"]).encode("going o") == [1, 2, 3, 5]
    with pytest.raises(InputError, match="cannot spell 'cab'"):
        MODEL.encode("a cab")
    with pytest.raises(InputError, match="without the blank"):
        MODEL.log_likelihood(np.zeros((3, 4)), [0, 2])


def test_spellings_include_those_of_each_kind_of_tokeniser():
    spellings = Units(["bc", "▁a", "▁ab", "cd", "▁", "a", "b", "c", "d"]).spellings("abcd")
    assert ("▁a", "bc", "d") in spellings  # merges by rank
    assert spellings.count(("▁ab", "cd")) == 1  # fewest pieces, and longest first
    assert all("".join(spelling) == "▁abcd" for spelling in spellings)


def test_a_model_pickles_without_its_tables():
    size = len(pickle.dumps(CTCModel(MODEL.vocabulary, 2)))
    assert MODEL.phones.names == pickle.loads(pickle.dumps(MODEL)).phones.names == ("<blank>", "|", "a", "b")
    assert len(pickle.dumps(MODEL)) < size + 100


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"vocabulary": []}, "list of strings"),
        ({"vocabulary": [0, 1]}, "list of strings"),
        ({"vocabulary": {"a": 0, "b": 2}}, "without gaps"),
        ({"vocabulary": ["<pad>", "|"]}, "no letters"),
        ({"vocabulary": ["a"] * 20_001}, "limit is 20,000"),
        ({"vocabulary": "_ab", "blank": 4}, "blank is 4"),
        ({"vocabulary": "_ab", "frame_seconds": 20}, "frame_seconds is 20"),
        ({"vocabulary": "_ab", "delimiter": "#"}, "not in the vocabulary"),
    ],
)
def test_a_bad_model_is_refused(arguments, message):
    with pytest.raises(ModelError, match=message):
        CTCModel(**arguments)
