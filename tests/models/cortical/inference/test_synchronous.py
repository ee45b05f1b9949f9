from dataclasses import replace

import numpy as np
import pytest

from cortivox import CBHMM, Layer, forward, forward_backward
from tests.models.cortical.cases import (
    EXAMPLE_FRAMES,
    EXAMPLE_SYNCHRONOUS,
    close,
    dense,
    norm,
    plain_synchronous,
    random_cascade,
    random_tree,
)

WORKED = {
    "literal": (
        [0.856360, 0.908126, 0.865640],
        [[0.647082, 0.264795], [0.602241, 0.321330], [0.344676, 0.517937]],
        [0.736707, 0.213222, 0.050071],
        [1, 1, 1],
    ),
    "bottom_up": (
        [0.863758, 0.795832, 0.509009],
        [[0.669935, 0.245098], [0.390862, 0.374102], [0.121180, 0.385466]],
        [0.589034, 0.301193, 0.109773],
        [0, 1, 1],
    ),
    "fused": (
        [0.762712, 0.640262, 0.435576],
        [[0.613161, 0.265869], [0.382470, 0.372602], [0.139254, 0.410709]],
        [0.549101, 0.311425, 0.139474],
        [0, 1, 1],
    ),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("floor", [0, 1e-12])
@pytest.mark.parametrize("mode", WORKED)
def test_worked_example(mode, floor):
    model, (top, bottom, smoothed, path) = CBHMM(EXAMPLE_SYNCHRONOUS, mode, floor=floor), WORKED[mode]
    result = model.filter(EXAMPLE_FRAMES)
    close(result.filtered[0][:, 0], top, 1e-6)
    close(result.filtered[1][:, :2], bottom, 1e-6)
    close(model.smooth(EXAMPLE_FRAMES).posteriors[1][0], smoothed, 1e-6)
    assert [found.tolist() for found in model.decode(EXAMPLE_FRAMES).paths] == [[0, 0, 0], path]
    if mode == "fused":
        close(np.exp(result.log_evidence), [0.573143, 0.477733, 0.453883], 1e-6)


@pytest.mark.parametrize("floor", [0, 0.05])
@pytest.mark.parametrize("options", [{}, {"feedback": 0.25, "up": True}, {"feedback": 0}])
@pytest.mark.parametrize("mode", WORKED)
def test_equals_the_plain_recursions(rng, mode, options, floor):
    layers, emissions = random_cascade(rng, (2, 3, 4, 5)), rng.random((7, 5))
    model = CBHMM(layers, mode, floor=floor, **options)
    beliefs, priors = plain_synchronous(layers, emissions, mode, floor, **options)
    results = model.filter(np.log(emissions)).filtered, model.smooth(np.log(emissions)).posteriors
    for layer, gamma, prior, filtered, smoothed in zip(layers, beliefs, priors, *results, strict=True):
        close(filtered, gamma)
        ratios = smoothed[1:] / prior[1:]
        later = (1 - floor) * ratios @ layer.transitions.T + floor * ratios.mean(axis=1, keepdims=True)
        close(smoothed, np.vstack([norm(gamma[:-1] * later), gamma[-1]]))


@pytest.mark.parametrize("mode", ["fused", "bottom_up"])
def test_one_layer_is_the_plain_hmm(rng, mode):
    (layer,), frames = random_tree(rng, (4,)), rng.normal(size=(9, 4))
    model, arguments = CBHMM([layer], mode, floor=0), (layer.initial, layer.transitions, frames)
    expected = forward_backward(*arguments, end=layer.end)
    close(model.filter(frames).filtered[0], forward(*arguments, end=layer.end).filtered)
    close(model.filter(frames).log_likelihood, expected.log_likelihood)
    close(model.smooth(frames).posteriors[0], expected.posteriors)
    close(model.smooth(frames, mirrored=True).posteriors[0], expected.posteriors)
    trained, exact = (each.fit(frames, [4, 5], n_iter=1).layers[0] for each in (model, CBHMM([layer])))
    for field in ("initial", "transitions", "end"):
        close(dense(getattr(trained, field)), dense(getattr(exact, field)))


def test_one_literal_layer_squares_its_prediction(rng):
    (layer,), emissions = random_cascade(rng, (4,)), rng.random((5, 4))
    beliefs = CBHMM([layer], "literal", floor=0).filter(np.log(emissions)).filtered[0]
    close(beliefs, norm((np.vstack([layer.initial, beliefs[:-1]]) @ layer.transitions) ** 2 * emissions))


def test_layers_that_are_the_forward_filter(rng):
    layers, frames = random_cascade(rng, (3, 4)), rng.normal(size=(9, 4))
    bottom = layers[1]
    expected = forward(bottom.initial, bottom.transitions, frames).filtered
    close(CBHMM(layers, "bottom_up", floor=0).filter(frames).filtered[1], expected)
    independent = replace(layers[0], link=np.outer(rng.random(3), rng.random(4)))
    close(CBHMM([independent, bottom], "fused", floor=0).filter(frames).filtered[1], expected)
    same = replace(bottom, link=np.eye(4))
    close(CBHMM([same, same, bottom], "fused", floor=0).filter(frames).filtered[0], expected)


def test_fused_is_exact_within_a_frame_and_so_are_its_link_counts(rng):
    layers, emissions = random_cascade(rng, (2, 3, 4)), rng.random((1, 4))
    first, second = (norm(norm(layers[d].link.T).T * layers[d + 1].initial) for d in (0, 1))
    joint = np.einsum("j,jl,lm,m->jlm", layers[0].initial, first, second, emissions[0])
    model = CBHMM(layers, "fused", floor=0)
    result = model.filter(np.log(emissions))
    close(result.log_evidence, [np.log(joint.sum())])
    for beliefs, others in zip(result.filtered, [(1, 2), (0, 2), (0, 1)], strict=True):
        close(beliefs[0], norm(joint.sum(axis=others)))
    close(dense(model.fit(np.log(emissions), n_iter=1).layers[0].link), joint.sum(axis=2) / joint.sum(), 1e-11)


def test_without_a_floor_a_state_that_underflows_comes_back():
    layer = Layer([1, 0], [[0.5, 0.5], [0, 1]])
    frames = np.array([[-10.0, 0.0]] * 100 + [[0.0, -20.0]] * 100)
    expected = forward(layer.initial, layer.transitions, frames).log_likelihood
    assert CBHMM([layer], "fused", floor=0).filter(frames).log_likelihood == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("mode", WORKED)
def test_training_keeps_the_best_layers(rng, mode):
    frames = np.log(0.05 + np.eye(4)[np.repeat(rng.integers(4, size=30), 5)])
    model = CBHMM(random_cascade(rng, (2, 4)), mode).fit(frames, [70, 80], n_iter=15, tol=None)
    score = sum(CBHMM(model.layers, "fused").filter(part).log_likelihood for part in (frames[:70], frames[70:]))
    assert model.mode == mode
    assert score >= max(model.training.history) - 1e-9 > model.training.history[0] + 20
