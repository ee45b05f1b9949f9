import numpy as np
import pytest

from cortivox import CBHMM, HMM, Layer
from tests.models.cortical.cases import (
    EXAMPLE_FRAMES,
    EXAMPLE_GATED,
    close,
    dense,
    random_tree,
)


def test_move_counts_of_the_worked_example():
    model = CBHMM(EXAMPLE_GATED)
    stops = model.smooth(EXAMPLE_FRAMES).posteriors[0][-1]
    top = model.fit(EXAMPLE_FRAMES, n_iter=1).layers[0]
    close(dense(top.transitions) * (stops / top.end)[:, None], [[0, 0.186169], [0.015954, 0.044768]], 1e-6)


def test_em_never_lowers_the_likelihood():
    rng = np.random.default_rng(4)
    model = CBHMM(random_tree(rng, (2, 4, 7))).fit(rng.normal(size=(90, 7)), [20, 30, 40], n_iter=12, tol=None)
    assert np.diff(model.training.history).min() > 0


def test_tied_copies_share_their_transitions_and_unseen_states_keep_theirs():
    leaves = Layer([1, 1, 1], np.diag([0.5, 0.5, 0.3]), end=[0.5, 0.5, 0.7], parents=[0, 1, 2], ties=[0, 0, 1])
    model = CBHMM([Layer([1, 0, 0], np.diag([1, 0], k=1), end=[0, 1, 1]), leaves])
    model.fit(np.where(np.eye(3)[[0, 0, 0, 0, 1]], 0, -np.inf), n_iter=1)
    close(model.layers[1].end, [0.4, 0.4, 0.7])


@pytest.mark.parametrize("mode", ["gated", "fused"])
def test_emissions_are_trained_with_the_layers(mode):
    values = np.tile(np.repeat([0.0, 4, 8], 5), 10)[:, None] + np.random.default_rng(8).normal(size=(150, 1)) / 3
    sounds = HMM(3, covars_prior=0)
    sounds.startprob_, sounds.transmat_, sounds.means_, sounds.covars_ = (
        [1, 0, 0],
        np.eye(3),
        [[1], [3], [9]],
        [[2]] * 3,
    )
    model = CBHMM(EXAMPLE_GATED, mode).fit(values, emissions=sounds, n_iter=4, tol=None)
    assert np.diff(model.training.history).min() > -1e-9 or mode == "fused"
    close(sounds.means_[:, 0], [0, 4, 8], 0.15)
    assert model.decode(sounds.log_emissions(values)).labels[0] == ["long", "short"] * 10


def test_skipped_sequences_are_reported_once(caplog):
    frames = np.vstack([EXAMPLE_FRAMES, np.full((1, 3), -np.inf)])
    CBHMM(EXAMPLE_GATED).fit(frames, [3, 1], n_iter=3, tol=None)
    assert caplog.text.count("1 of 2 sequences") == 1
