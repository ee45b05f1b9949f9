"""The parts of training, against plain references."""

import itertools

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from cortivox import AcousticModel
from cortivox.engine.training import mllr
from cortivox.engine.training.graphs import PHONE, Graphs
from cortivox.engine.training.statistics import SPARE_MEAN, add_frames, no_counts, reestimate
from cortivox.engine.training.trees import Moments, monophones, parent_senones, tie_states
from cortivox.frontend.settings import FeatureSettings
from cortivox.models.acoustic.codebook import Codebook
from cortivox.models.acoustic.phone_checks import check_phones

SOUNDS = {"a": [[1]], "ab": [[1, 2], [1, 3]], "cab": [[3, 1, 2]], "hush": [[0]]}
TEXT = [[("a",)], [("ab",), ("a", "cab")], [("ab",)]]


def random_codebook(rng, books, n_gaussians, streams):
    shape = (max(books) + 1, n_gaussians, len(streams))
    weights = rng.dirichlet(np.ones(n_gaussians), (len(books), max(streams) + 1))
    return Codebook(rng.normal(0, 2, shape), rng.uniform(0.5, 2, shape), weights, books, streams)


def counted(codebook, features, senones):
    counts = no_counts(codebook)
    return counts, add_frames(counts, codebook, features, senones)


def arcs_of(graphs):
    return [
        (node - back, node)
        for node, ends in enumerate(itertools.pairwise(graphs.arc_starts))
        for back in graphs.sources[slice(*ends)]
    ]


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
    assert graphs.contexts[graphs.plain_places(0)[::3] // 3, PHONE].tolist() == [1, 1, 2, 1, 2]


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
    emissions = codebook.score(features)[:, phones.senones[graphs.hmms(phones)].ravel()].astype(float)
    opens, closes = np.kron(graphs.opens, [1, 0, 0]), np.kron(graphs.closes, [0, 0, 1])
    with np.errstate(divide="ignore"):
        moves, scores = np.log(moves), np.log(opens) + emissions[0]
        for row in emissions[1:]:
            scores = (scores[:, None] + moves).max(axis=0) + row
        best = (scores + np.log(closes)).max()

    places = graphs.align(model, features, np.array([0, n_frames]), np.array([True]))
    if n_frames < 15:  # five phones of three states
        assert best == -np.inf and (places == -1).all()
    else:
        assert opens[places[0]] and closes[places[-1]]
        assert emissions[np.arange(n_frames), places].sum() + moves[places[:-1], places[1:]].sum() == pytest.approx(
            best, rel=1e-5
        )


def test_a_long_utterance_is_aligned_within_the_band():
    rng, phones = np.random.default_rng(0), monophones(("SIL", "A", "B", "C"))
    codebook = Codebook(10 * np.eye(12)[:, None], np.ones((12, 1, 12)), np.ones((12, 1, 1)), range(12), [0] * 12)
    model = AcousticModel("", phones, FeatureSettings(n_cepstra=4), codebook)
    graphs = Graphs.of([[[("cab",)]] * 500], SOUNDS.get)
    senones = np.repeat(np.tile([9, 10, 11, 3, 4, 5, 6, 7, 8], 500), rng.integers(1, 4, 4500))
    features = codebook.means[senones, 0] + rng.normal(size=(len(senones), 12)).astype("f4")
    places = graphs.align(model, features, np.array([0, len(features)]), np.array([True]))
    assert np.array_equal(phones.senones[graphs.hmms(phones)].ravel()[places], senones)


def test_a_short_reading_can_leap_over_a_very_long_one():
    phones = monophones(("SIL", "A", "B", "C"))
    codebook = Codebook(10 * np.eye(12)[:, None], np.ones((12, 1, 12)), np.ones((12, 1, 1)), range(12), [0] * 12)
    model = AcousticModel("", phones, FeatureSettings(n_cepstra=4), codebook)
    graphs = Graphs.of([[[("a",), ("cab",) * 300], [("a",)]]], SOUNDS.get)
    places = graphs.align(model, codebook.means[[3, 4, 5, 3, 4, 5], 0], np.array([0, 6]), np.array([True]))
    assert graphs.contexts[places // 3, PHONE].tolist() == [1] * 6 and places[3] - places[2] > 3000


def test_counts_are_those_of_the_posteriors():
    rng, streams = np.random.default_rng(1), np.array([1, 0, 0, 1, 1])
    codebook = random_codebook(rng, [0, 0, 1], 4, streams)
    features, senones = rng.normal(0, 2, (37, 5)).astype("f4"), rng.integers(-1, 3, 37)
    expected, log_likelihood = no_counts(codebook), 0
    for frame, senone in zip(features[senones >= 0], senones[senones >= 0], strict=True):
        book = codebook.books[senone]
        densities = norm.logpdf(frame, codebook.means[book], np.sqrt(codebook.variances[book]))
        joint = np.log(codebook.weights[senone]) + [densities[:, streams == stream].sum(1) for stream in (0, 1)]
        posteriors, log_likelihood = softmax(joint, axis=1), log_likelihood + logsumexp(joint, axis=1).sum()
        expected.frames[senone] += posteriors
        expected.sums[book] += posteriors[streams].T * frame
        expected.squares[book] += posteriors[streams].T * frame**2
    counts, found = counted(codebook, features, senones)
    assert found == pytest.approx(log_likelihood, rel=1e-5)
    for array, reference in zip(counts, expected, strict=True):
        np.testing.assert_allclose(array, reference, atol=1e-2)


def test_splitting_finds_clusters_and_what_is_unseen_keeps_its_values():
    rng = np.random.default_rng(2)
    codebook = Codebook(np.full((3, 1, 2), 7.0), np.full((3, 1, 2), 9.0), np.ones((3, 1, 1)), range(3), [0, 0])
    features = np.vstack([rng.normal(-5, 1, (300, 2)), rng.normal(5, 1, (900, 2)), np.ones((10, 2))])
    senones = np.repeat([0, 1], [1200, 10])
    for _ in range(25):
        codebook = reestimate(codebook, counted(codebook, features, senones)[0], np.arange(3), 2)
    order = np.argsort(codebook.weights[0, 0])
    np.testing.assert_allclose(codebook.means[0, order], [[-5, -5], [5, 5]], atol=0.2)
    np.testing.assert_allclose(codebook.weights[0, 0, order], [0.25, 0.75], atol=0.01)
    assert codebook.means[1].tolist() == [[1, 1], [SPARE_MEAN] * 2] and (codebook.variances[1, 0] > 0.1).all()
    assert codebook.means[2, 0].tolist() == [7, 7] and codebook.variances[2, 0].tolist() == [9, 9]


@pytest.mark.parametrize("n_phones", [6, 80])
def test_trees_find_the_contexts_that_matter_and_give_unseen_ones_a_leaf(n_phones):
    is_bright = np.arange(n_phones) % 2
    keys = np.array(
        [(0, phone, left, 2, state) for phone in range(n_phones) for left in range(n_phones - 2) for state in range(3)]
    )
    means = 10.0 * is_bright[keys[:, 1]] + 3 * (keys[:, 1] == 1) * (keys[:, 4] == 0) * is_bright[keys[:, 2]]
    means += 0.01 * keys[:, 1]
    moments = Moments(keys, 100 * np.column_stack([np.ones(len(keys)), means, means**2 + 5]))
    phones = tie_states(monophones(tuple(map(str, range(n_phones)))), moments, 3 * n_phones + 1)
    check_phones(phones)
    senones = phones.senones[phones.triphones[3, 1, phones.left_contexts, 0]]
    assert (senones[:-2:2] == senones[0]).all() and (senones[1:-2:2] == senones[1]).all()
    assert set(senones[-2:, 0]) <= set(senones[:2, 0])
    assert (senones[0] != senones[1]).tolist() == [True, False, False]
    assert (np.diff(parent_senones(phones)) >= 0).all()  # numbered in order of phone and state


def test_mllr_recovers_an_affine_map_even_for_unheard_phones():
    rng, phones = np.random.default_rng(3), monophones(tuple("abcdefgh"))
    codebook = random_codebook(rng, range(24), 1, [0] * 4)
    moved = codebook.means @ np.kron(np.eye(2), [[1.2, 0.3], [-0.2, 0.9]]) + [1, -1, 0.5, 2]
    senones = rng.integers(0, 21, 40_000)
    counts, _ = counted(codebook, rng.normal(moved[senones, 0]), senones)
    np.testing.assert_allclose(mllr.transformed(codebook, counts, phones, 2).means, moved, atol=0.15)
    alone = mllr.most_probable(codebook, counts).means
    np.testing.assert_allclose(alone, np.concatenate([moved[:21], codebook.means[21:]]), atol=0.15)
