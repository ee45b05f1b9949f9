import pickle
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cortivox import CBHMM, InputError, Layer, ModelError
from cortivox.models.cortical import cbhmm
from cortivox.models.cortical.inference import recursion
from cortivox.models.cortical.training import counts
from cortivox.models.formats.archive import load_archive, save_archive
from tests.models.cortical.cases import EXAMPLE_FRAMES, EXAMPLE_GATED, EXAMPLE_SYNCHRONOUS, close, dense, random_tree

TOP, LEAVES = EXAMPLE_GATED
FRAMES = np.random.default_rng(0).normal(size=(14, 7))


@pytest.fixture(params=cbhmm.MODES)
def model(request):
    return CBHMM(random_tree(np.random.default_rng(1), (2, 4, 7)), request.param)


def everything(model, frames):
    decoded, trained = model.decode(frames), pickle.loads(pickle.dumps(model)).fit(frames, n_iter=1)
    tables = [
        *model.filter(frames).filtered,
        *model.smooth(frames, lag=2).posteriors,
        *model.smooth(frames, mirrored=model.mode != "gated").posteriors,
        *decoded.paths,
        [decoded.log_probability, *(segment.confidence for segment in decoded.segments[1])],
        dense(trained.layers[0].transitions if model.mode == "gated" else trained.layers[0].link),
    ]
    return np.concatenate(list(map(np.ravel, tables)))


def test_blocks_change_nothing(model, monkeypatch):
    whole = everything(model, FRAMES)
    monkeypatch.setattr(recursion, "_BLOCK_BELIEFS", 1)
    monkeypatch.setattr(counts, "_BLOCK_PAIRS", 20)
    close(everything(model, FRAMES), whole)


def test_frames_may_be_single_precision_read_only_and_in_any_order(model):
    frames = np.asfortranarray(FRAMES, np.float32)[::-1]
    frames.flags.writeable = False
    close(everything(model, frames), everything(model, frames.tolist()))


@pytest.mark.parametrize("mode", ["gated", "fused"])
@pytest.mark.parametrize("method", ["decode", "fit"])
def test_long_input_is_worked_on_in_blocks(monkeypatch, mode, method):
    monkeypatch.setattr(recursion, "_BLOCK_BELIEFS", 1)
    steps = 0.9 * np.eye(100) + 0.001
    model, frames = CBHMM([Layer(np.full(100, 0.01), steps)], mode), np.zeros((5000, 100), np.float32)
    frames[:, 0] = 9
    getattr(model, method)(frames[:3])  # compiling takes memory too
    tracemalloc.start()
    getattr(model, method)(frames, **({"n_iter": 1} if method == "fit" else {}))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * frames.nbytes  # one float64 for each frame and state


def test_what_kernels_index_by_cannot_be_changed():
    with pytest.raises(ValueError, match="read-only"):
        CBHMM(EXAMPLE_GATED).layers[1].parents[0] = 10**9


def test_scaling_a_frame_changes_no_belief(model):
    scaled = FRAMES + np.log(np.logspace(-20, 20, len(FRAMES)))[:, None]
    close(np.hstack(model.filter(scaled).filtered), np.hstack(model.filter(FRAMES).filtered), 1e-11)
    close(np.hstack(model.smooth(scaled).posteriors), np.hstack(model.smooth(FRAMES).posteriors), 1e-11)


@pytest.mark.parametrize("lag", [0, 1, 4])
def test_a_stream_gives_the_same_for_any_chunks(model, lag):
    stream, expected = model.stream(lag), np.hstack(model.smooth(FRAMES, lag=lag).posteriors)
    for chunks in (FRAMES, np.split(FRAMES, [0, 2, 3, 11])):
        close(np.vstack([*(np.hstack(stream.feed(chunk)) for chunk in chunks), np.hstack(stream.finish())]), expected)
    if lag == 0:
        close(expected, np.hstack(model.filter(FRAMES).filtered))
    else:
        close(expected[-lag:], np.hstack(model.smooth(FRAMES).posteriors)[-lag:])


def test_a_lag_smooths_on_just_that_many_frames():
    model = CBHMM(EXAMPLE_SYNCHRONOUS[1:])
    lagged = model.smooth(FRAMES[:, :3], lag=3).posteriors[0]
    close(lagged[5], model.smooth(FRAMES[:9, :3]).posteriors[0][5])


def test_an_impossible_frame_keeps_the_prediction_and_is_flagged(model):
    frames = FRAMES.copy()
    frames[5] = -np.inf
    result, bottom = model.filter(frames), model.beliefs(frames)[-1]
    assert result.dead_frames.tolist() == [5]
    assert result.log_likelihood == -np.inf
    close(bottom.smoothed.sum(axis=1), 1)
    if model.mode != "literal":
        close(bottom.filtered[5], bottom.predicted[5])
    assert model.decode(frames).has_path == (model.mode != "gated")  # innovations have a floor


def test_beliefs_add_up_the_states_of_a_label():
    model = CBHMM([TOP, replace(LEAVES, labels=[1, 0, 1], names=["a", "b"])])
    top, bottom = model.beliefs(EXAMPLE_FRAMES)
    assert (top.labels, bottom.labels) == (("long", "short"), ("a", "b"))
    close(bottom.smoothed[:, 0], model.smooth(EXAMPLE_FRAMES).posteriors[1][:, 1])
    close(top.predicted[0], TOP.initial)


def test_saving_and_pickling_keep_the_model(model, tmp_path):
    model.save(tmp_path / "model")
    for copy in (CBHMM.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.mode == model.mode
        close(np.hstack(copy.smooth(FRAMES).posteriors), np.hstack(model.smooth(FRAMES).posteriors))


def test_a_model_saved_in_the_first_format_loads():
    model = CBHMM.load(Path(__file__).with_name("two-layers.safetensors"))
    close(model.filter(EXAMPLE_FRAMES).log_likelihood, -4.801953, 1e-6)
    assert model.decode(EXAMPLE_FRAMES).labels[0] == ["long"]


@pytest.mark.parametrize("name", ["1.parents", "1.transitions.indices", "0.initial", "0.transitions.indptr"])
def test_a_damaged_file_is_refused(tmp_path, name):
    CBHMM(EXAMPLE_GATED).save(tmp_path / "model")
    settings, arrays = load_archive(tmp_path / "model", "cbhmm")
    save_archive(tmp_path / "model", "cbhmm", settings, arrays | {name: arrays[name] * 9})
    with pytest.raises(ModelError, match="damaged"):
        CBHMM.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([], "0 layers"),
        (TOP, "expected a list"),
        ([replace(TOP, initial=[0.6, 0.6]), LEAVES], "layer 0: initial sums to 1.2, expected 1"),
        ([replace(TOP, end=[0.2, 0.5]), LEAVES], "row 1 of transitions, with its end, sums to 1.3"),
        ([replace(TOP, end=[np.nan, 0.2]), LEAVES], "end holds nan"),
        ([replace(TOP, transitions=[[-0.1, 0.9], [0.5, 0.3]]), LEAVES], "holds -0.1"),
        ([replace(TOP, transitions=[[1, 0]]), LEAVES], r"shape \(1, 2\), expected \(2, 2\)"),
        ([replace(TOP, names=["one"]), LEAVES], "1 names, expected 2"),
        ([TOP, replace(LEAVES, parents=[0, 0, 2])], "parents holds 2, expected 0 to 1"),
        ([replace(TOP, names=5), LEAVES], "names is 5"),
        ([TOP, replace(LEAVES, parents=[0, [0], 1])], "parents is not rectangular"),
        ([TOP, replace(LEAVES, parents=None)], "expected either parents"),
        ([TOP, replace(LEAVES, initial=[1, 1, 1])], "children of parent 0, sums to 2"),
        ([TOP, replace(LEAVES, columns=[0, -1, 2])], "columns holds -1"),
        ([Layer([1], [[0, 1], [0, 1]])], "junctions form a cycle"),
        (
            [replace(EXAMPLE_SYNCHRONOUS[0], link=[[1, 0, 0], [1, 0, 1]]), EXAMPLE_SYNCHRONOUS[1]],
            "column 1 .* all zero",
        ),
        (EXAMPLE_SYNCHRONOUS, "choose mode='fused'"),
    ],
)
def test_bad_layers_are_named(layers, message):
    with pytest.raises(InputError, match=message):
        CBHMM(layers)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.filter(np.zeros((4, 2))), r"shape \(4, 2\), expected \(n_frames, 3\)"),
        (lambda model: model.decode(np.zeros((0, 3))), r"shape \(0, 3\)"),
        (lambda model: model.smooth([[0, np.nan, 0]]), r"log_emissions\[0, 1\] is nan"),
        (lambda model: model.stream(-1), "lag is -1"),
        (lambda model: model.smooth(EXAMPLE_FRAMES, mirrored=True), "synchronous"),
        (lambda model: model.fit(EXAMPLE_FRAMES, [2, 2]), "lengths sums to 4"),
        (lambda model: model.stream().feed([[0, 0, 0], [0]]), "not a rectangular array"),
        (lambda model: model.project(by_label=0), "by_label is 0"),
        (lambda model: model.project(by_label=[1]), "layer numbers below 1"),
        (lambda model: model.project("quick"), "mode is 'quick'"),
        (lambda model: model.project(feedback=2), "feedback is 2"),
        (lambda model: model.project().flatten(), "expected 'gated'"),
        (lambda _: CBHMM(EXAMPLE_SYNCHRONOUS, "fused").smooth(EXAMPLE_FRAMES, mirrored=True), "never lead to the end"),
    ],
)
def test_bad_calls_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call(CBHMM(EXAMPLE_GATED))
