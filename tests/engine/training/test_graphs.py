import itertools

import numpy as np
import pytest

from cortivox import AcousticModel
from cortivox.engine.training.flat_start import monophones
from cortivox.engine.training.graphs import PHONE, Graphs
from cortivox.frontend.settings import FeatureSettings
from cortivox.models.acoustic.codebook import Codebook
from tests.engine.training.codebooks import random_codebook

SOUNDS = {"a": [[1]], "ab": [[1, 2], [1, 3]], "cab": [[3, 1, 2]], "hush": [[0]]}
TEXT = [[("a",)], [("ab",), ("a", "cab")], [("ab",)]]


def arcs_of(graphs):
    return list(zip(graphs.sources, graphs.targets, strict=True))


def phone_paths(graphs):
    arcs, paths = arcs_of(graphs), [[node] for node in np.flatnonzero(graphs.opens)]
    for path in paths:
        paths += [[*path, target] for source, target in arcs if source == path[-1]]
    return [graphs.contexts[path] for path in paths if graphs.closes[path[-1]]]


def test_a_graph_holds_every_reading_once_and_each_phone_knows_its_neighbours():
    expected = []
    for readings in itertools.product(*TEXT):
        parts = [[[], [0]]] + [part for words in readings for word in words for part in (SOUNDS[word], [[], [0]])]
        expected += [sum(choice, []) for choice in itertools.product(*parts)]  # noqa: RUF017
    graphs = Graphs.of([TEXT], SOUNDS.get)
    paths = phone_paths(graphs)
    assert sorted(path[:, PHONE].tolist() for path in paths) == sorted(expected)
    for _, own, left, right in (path.T for path in paths):
        assert ((left == np.append(0, own[:-1])) & (right == np.append(own[1:], 0)))[own != 0].all()
    assert graphs.contexts[graphs.plain_states(0)[::3] // 3, PHONE].tolist() == [1, 1, 2, 1, 2]


def test_a_word_may_be_a_silence():
    paths = phone_paths(Graphs.of([[[("hush",)], [("a",)]]], SOUNDS.get))
    assert min((path[:, PHONE].tolist() for path in paths), key=len) == [0, 1]


@pytest.mark.parametrize("n_frames", [14, 15, 40, 83])
def test_the_alignment_scores_as_full_viterbi_does(n_frames):
    rng, phones = np.random.default_rng(n_frames), monophones(("SIL", "A", "B", "C"))
    codebook = random_codebook(rng, range(12), 5, [0] * 6)
    model = AcousticModel("", phones, FeatureSettings(n_cepstra=2), codebook)
    graphs, features = Graphs.of([TEXT], SOUNDS.get), rng.normal(0, 2, (n_frames, 6)).astype("f4")
    size = 3 * len(graphs.contexts)
    moves = 0.7 * np.eye(size) + 0.3 * np.eye(size, k=1) * (np.arange(size) % 3 > 0)
    for source, target in arcs_of(graphs):
        moves[3 * source + 2, 3 * target] = 0.3
    emissions = codebook.score(features)[:, graphs.senones(phones)].astype(float)
    opens, closes = np.kron(graphs.opens, [1, 0, 0]), np.kron(graphs.closes, [0, 0, 1])
    with np.errstate(divide="ignore"):
        moves, scores = np.log(moves), np.log(opens) + emissions[0]
        for row in emissions[1:]:
            scores = (scores[:, None] + moves).max(axis=0) + row
        best = (scores + np.log(closes)).max()

    alignment = graphs.align(model, features, np.array([0, n_frames]), np.array([True]))
    if n_frames < 15:  # five phones of three states
        assert best == -np.inf and (alignment == -1).all()
    else:
        assert opens[alignment[0]] and closes[alignment[-1]]
        assert emissions[np.arange(n_frames), alignment].sum() + moves[
            alignment[:-1], alignment[1:]
        ].sum() == pytest.approx(best, rel=1e-5)


def test_a_long_utterance_is_aligned_within_the_band():
    rng, phones = np.random.default_rng(0), monophones(("SIL", "A", "B", "C"))
    codebook = Codebook(10 * np.eye(12)[:, None], np.ones((12, 1, 12)), np.ones((12, 1, 1)), range(12), [0] * 12)
    model = AcousticModel("", phones, FeatureSettings(n_cepstra=4), codebook)
    graphs = Graphs.of([[[("cab",)]] * 500], SOUNDS.get)
    senones = np.repeat(np.tile([9, 10, 11, 3, 4, 5, 6, 7, 8], 500), rng.integers(1, 4, 4500))
    features = codebook.means[senones, 0] + rng.normal(size=(len(senones), 12)).astype("f4")
    alignment = graphs.align(model, features, np.array([0, len(features)]), np.array([True]))
    assert np.array_equal(graphs.senones(phones)[alignment], senones)


@pytest.mark.parametrize("n_words", [300, 3000])
def test_a_short_reading_leaps_over_a_very_long_one(n_words):
    phones = monophones(("SIL", "A", "B", "C"))
    codebook = Codebook(10 * np.eye(12)[:, None], np.ones((12, 1, 12)), np.ones((12, 1, 1)), range(12), [0] * 12)
    model = AcousticModel("", phones, FeatureSettings(n_cepstra=4), codebook)
    graphs = Graphs.of([[[("a",), ("cab",) * n_words + ("a",) * n_words], [("a",)]]], SOUNDS.get)
    alignment = graphs.align(model, codebook.means[[3, 4, 5, 3, 4, 5], 0], np.array([0, 6]), np.array([True]))
    assert graphs.contexts[alignment // 3, PHONE].tolist() == [1] * 6 and alignment[3] - alignment[2] > 10 * n_words
