from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from cortivox.engine.alignment.forced import all_rows  # noqa: E402
from cortivox.engine.neural import training  # noqa: E402
from cortivox.engine.neural.labels import band_energies  # noqa: E402
from cortivox.engine.neural.network import normalise  # noqa: E402
from cortivox.engine.scoring.quantiser_scorer import QuantiserScorer  # noqa: E402
from cortivox.errors import InputError  # noqa: E402
from cortivox.models.acoustic.quantiser import NetworkShape  # noqa: E402

RATE = 16000
CPU = torch.device("cpu")
TINY = training.TrainingPlan(NetworkShape(16, 32, 48, 3, 16), steps=120, batch_frames=512, dropout=0.0)
BRIEF = replace(TINY, steps=13)


def test_a_trained_network_runs_as_it_was_trained(backend, spoken, example):
    torch.manual_seed(0)
    trainer = training.Trainer([example], backend.lang.phones, RATE, TINY, CPU)
    losses = [float(trainer.step()) for _ in range(TINY.steps)]
    assert np.mean(losses[-20:]) < np.mean(losses[:20]) - 2

    rows = all_rows(QuantiserScorer(trainer.export()), spoken[0], backend.lang.phones.n_senones)
    features = normalise(torch.from_numpy(band_energies(spoken[0], RATE))[None])
    with torch.no_grad():
        logits = trainer.network.eval()(torch.nn.functional.pad(features, (0, 0, 0, 0, 0, 40)))[0, : len(rows)]
    expected = (logits - trainer.log_priors)[:, trainer.sampler.classes].numpy()
    errors = np.abs(rows - expected).mean(1)
    assert errors.max() < 0.1 * (expected - expected.mean(0)).std()


def test_no_examples_are_an_error(backend):
    with pytest.raises(InputError, match="nothing to learn from"):
        training.train_quantiser([], backend.lang.phones, RATE)


@pytest.fixture
def train(backend, example):
    def weights_and_steps(plan, **options):
        told = []
        options.setdefault("on_step", lambda n_done, *_: told.append(n_done))
        return training.train_quantiser([example], backend.lang.phones, RATE, plan, **options).arrays[
            "head.weights"
        ], told

    return weights_and_steps


def test_training_is_seeded_and_leaves_the_global_state(train, tmp_path):
    state = torch.get_rng_state()
    np.testing.assert_array_equal(train(BRIEF)[0], train(BRIEF, checkpoint=tmp_path / "checkpoint")[0])
    assert torch.equal(torch.get_rng_state(), state)


def test_a_stopped_run_resumes_and_a_finished_one_is_kept(train, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(training, "_CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train(BRIEF, checkpoint=tmp_path / "checkpoint", on_step=interrupt)
    monkeypatch.undo()
    (resumed, steps), (kept, no_steps) = (train(BRIEF, checkpoint=tmp_path / "checkpoint") for _ in range(2))
    assert (steps, no_steps) == ([13], []) and np.array_equal(resumed, kept)


def test_a_damaged_checkpoint_or_that_of_another_run_is_not_used(train, tmp_path, caplog):
    (tmp_path / "checkpoint").write_bytes(b"")
    for seed in (0, 1):
        assert train(replace(BRIEF, seed=seed), checkpoint=tmp_path / "checkpoint")[1] == [10, 13]
    assert "damaged" in caplog.text and "other speech or settings" in caplog.text
