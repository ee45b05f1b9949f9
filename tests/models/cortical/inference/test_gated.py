from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from cortivox import CBHMM, Layer, forward, forward_backward, viterbi
from cortivox.models.cortical.circuit import Circuit
from cortivox.models.cortical.inference import recursion
from tests.models.cortical.cases import (
    EXAMPLE_FRAMES,
    EXAMPLE_GATED,
    all_routes,
    close,
    dense,
    enumerated_counts,
    norm,
    plain_flatten,
    random_tree,
)

SHAPES = [(3,), (2, 5), (2, 4, 9), (2, 3, 6, 12), (40, 90)]


def chain(n_states):
    steps = 0.5 * (np.eye(n_states) + np.eye(n_states, k=1))
    leaves = Layer(np.eye(n_states)[0], steps, end=0.5 * np.eye(n_states)[-1], parents=np.zeros(n_states, int))
    return [Layer([1], [[0]], end=[1]), leaves]


def test_worked_example():
    model = CBHMM(EXAMPLE_GATED)
    result, decoded = model.filter(EXAMPLE_FRAMES), model.decode(EXAMPLE_FRAMES)
    close(result.filtered[0][:, 0], [0.825503, 0.832659, 0.560973], 1e-6)
    close(result.filtered[1][:, :2], [[0.825503, 0], [0.474770, 0.357889], [0.135990, 0.424983]], 1e-6)
    close(np.exp(result.log_evidence), [0.596, 0.461318, 0.433961], 1e-6)
    close(np.exp(result.log_likelihood - result.log_evidence.sum()), 0.068840, 1e-6)
    close(result.log_likelihood, -4.801953, 1e-6)
    close(model.smooth(EXAMPLE_FRAMES).posteriors[1][0], [0.787565, 0, 0.212435], 1e-6)
    assert decoded.paths[1].tolist() == [0, 0, 1]
    assert decoded.labels == (["long"], [0, 1])
    close(np.exp(decoded.log_probability), 0.00247968, 1e-8)
    close(dense(model.flatten().transitions), [[0.6, 0.4, 0], [0.05, 0.5, 0.35], [0.15, 0, 0.79]])
    close(Circuit(model.layers).visits(), [5.535714, 4.428571, 9.285714], 1e-6)
    close(dense(model.project().layers[0].transitions), [[0.8, 0.155556], [0.15, 0.79]], 1e-6)


@pytest.mark.parametrize("spread", [1, 900])
@pytest.mark.parametrize("sizes", SHAPES)
def test_equals_the_flattened_hmm(sizes, spread):
    rng = np.random.default_rng(sizes)
    layers, frames = random_tree(rng, sizes), spread * rng.normal(size=(30, sizes[-1]))
    model, (initial, transitions, end) = CBHMM(layers), plain_flatten(layers)
    flat = model.flatten()
    for actual, expected in zip(
        (flat.initial, dense(flat.transitions), flat.end), (initial, transitions, end), strict=True
    ):
        close(actual, expected)
    result, expected = model.filter(frames), forward(initial, transitions, frames, end=end)
    close(result.filtered[-1], expected.filtered)
    assert result.log_likelihood == pytest.approx(expected.log_likelihood, rel=1e-12)
    posteriors = model.smooth(frames).posteriors
    close(posteriors[-1], forward_backward(initial, transitions, frames, end=end).posteriors, 1e-12 * spread)
    for layer, above, below in zip(layers[1:], posteriors, posteriors[1:], strict=False):
        close(above, below @ np.eye(above.shape[1])[layer.parents])


def test_dense_rows_take_the_vector_path_and_agree():
    rng = np.random.default_rng(0)
    layers, frames = random_tree(rng, (37, 80), across_parents=False), rng.normal(size=(9, 80))
    layers[0] = replace(layers[0], transitions=0.9 * norm(rng.random((37, 37))), end=np.full(37, 0.1))
    initial, transitions, end = plain_flatten(layers)
    close(CBHMM(layers).filter(frames).filtered[1], forward(initial, transitions, frames, end=end).filtered)


@pytest.mark.parametrize("sizes", [(3,), (2, 3), (2, 2, 3)])
def test_likelihood_best_route_and_counts_equal_enumeration(sizes):
    rng = np.random.default_rng(sizes)
    layers, emissions = random_tree(rng, sizes), rng.random((4, 3))
    model, routes = CBHMM(layers), list(all_routes(layers, emissions))
    close(model.filter(np.log(emissions)).log_likelihood, np.log(sum(route[0] for route in routes)))
    decoded, best = model.decode(np.log(emissions)), max(routes)
    close(decoded.log_probability, np.log(best[0]))
    assert tuple(decoded.paths[-1]) == best[1]
    counts = enumerated_counts(layers, emissions)
    for depth, layer in enumerate(model.fit(np.log(emissions), n_iter=1).layers):
        states = range(len(layer))
        rows = [[counts[depth, "transitions", (i, j)] for j in states] + [counts[depth, "end", i]] for i in states]
        close(np.column_stack([dense(layer.transitions), layer.end]), norm(np.array(rows)))
        starts, families = (
            np.array([counts[depth, "initial", i] for i in states]),
            layer.parents if depth else [0] * len(layer),
        )
        close(layer.initial, starts / np.bincount(families, starts)[families])


def test_best_route_equals_flat_viterbi_when_routes_are_unique():
    rng = np.random.default_rng(1)
    top = random_tree(rng, (4,))[0]
    steps = sparse.block_diag([[[0.6, 0.4], [0, 0.7]]] * 4)
    model = CBHMM([top, Layer([1, 0] * 4, steps, end=[0, 0.3] * 4, parents=np.arange(8) // 2)])
    frames, flat = 3 * rng.normal(size=(3000, 8)), model.flatten()
    decoded, expected = model.decode(frames), viterbi(flat.initial, flat.transitions, frames, end=flat.end)
    assert decoded.paths[1].tolist() == expected.path.tolist()
    assert decoded.log_probability == pytest.approx(expected.log_probability, rel=1e-12)
    starts = np.flatnonzero(np.diff(expected.path % 2, prepend=1) == -1)
    assert [segment.start for segment in decoded.segments[0]] == starts.tolist()  # repeated words stay apart
    first = decoded.segments[0][0]
    close(first.confidence, model.smooth(frames).posteriors[0][: first.end, first.state].mean())


def test_junctions_equal_their_product():
    rng = np.random.default_rng(2)
    layers, frames = random_tree(rng, (3, 6)), rng.normal(size=(12, 6))
    into, out_of = 0.8 * norm(rng.random((3, 2))), norm(rng.random((2, 3)))
    table = np.block([[np.zeros((3, 3)), into], [out_of, np.zeros((2, 2))]])
    table[4] = [*out_of[1] / 2, 0.5, 0]
    product = into @ np.array([out_of[0], out_of.mean(axis=0)])
    first, second = (CBHMM([Layer(layers[0].initial, rows, [0.2] * 3), layers[1]]) for rows in (table, product))
    close(first.smooth(frames).posteriors[1], second.smooth(frames).posteriors[1])
    close(dense(first.flatten().transitions), dense(second.flatten().transitions))
    assert np.diff(first.fit(frames, tol=None).training.history).min() > 0


def test_a_state_that_underflows_comes_back():
    frames = np.array([[0.0, 0.0]] + [[-10.0, 0.0]] * 100 + [[0.0, -20.0]] * 100 + [[0.0, 0.0]])
    model = CBHMM(chain(2))
    flat = model.flatten()
    expected = forward_backward(flat.initial, flat.transitions, frames, end=flat.end)
    result = model.smooth(frames)
    assert result.log_likelihood == pytest.approx(expected.log_likelihood, rel=1e-12)
    assert result.log_likelihood > -1200
    close(result.posteriors[1], expected.posteriors, 1e-10)
    stream = model.stream()
    close(np.vstack([stream.feed(frame)[1] for frame in frames]), model.filter(frames).filtered[1])
    close(model.smooth(frames, lag=300).posteriors[1], result.posteriors[1])


def test_smoothing_in_blocks_changes_nothing(monkeypatch):
    rng = np.random.default_rng(3)
    layers, frames = random_tree(rng, (2, 5)), rng.normal(size=(50, 5))
    frames[30, 1] = -2000  # the later blocks need logs
    results = []
    for size in (1 << 22, 1):
        monkeypatch.setattr(recursion, "_BLOCK_BELIEFS", size)
        model = CBHMM(layers)
        results.append((model.beliefs(frames)[0].smoothed, dense(model.fit(frames, n_iter=1).layers[1].transitions)))
    for whole, blocked in zip(*results, strict=True):
        close(whole, blocked)


def test_too_few_frames_to_finish_is_partial_and_skipped_in_training(caplog):
    model, frames = CBHMM(chain(3)), np.zeros((2, 3))
    assert model.filter(frames).partial and model.smooth(frames).partial and model.decode(frames).partial
    close(model.smooth(frames).posteriors[1], [[1, 0, 0], [0.5, 0.5, 0]])
    close(model.fit(np.zeros((5, 3)), [2, 3], n_iter=1).layers[1].end, [0, 0, 1])
    assert "1 of 2 sequences" in caplog.text


def test_a_sequence_longer_than_the_model_stands_still():
    model, frames = CBHMM([Layer([1, 0], [[0, 1], [0, 0]], end=[0, 1])]), np.zeros((3, 2))
    assert model.filter(frames).dead_frames.tolist() == [2]
    close(model.smooth(frames).posteriors[0], [[1, 0], [0, 1], [0, 1]])
    assert not model.decode(frames).has_path
