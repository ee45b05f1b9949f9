import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from cortivox.engine.alignment.forced import all_rows  # noqa: E402
from cortivox.engine.neural import sequence, training  # noqa: E402
from cortivox.engine.neural.chance import Chance  # noqa: E402
from cortivox.engine.neural.crops import NO_LABEL, Speech  # noqa: E402
from cortivox.engine.neural.labels import Example, Labeller, band_energies, filler_senones  # noqa: E402
from cortivox.engine.neural.network import normalise  # noqa: E402
from cortivox.engine.scoring.quantiser_scorer import QuantiserScorer  # noqa: E402
from cortivox.engine.setup import Setup  # noqa: E402
from cortivox.errors import InputError  # noqa: E402
from cortivox.frontend.audio import read_samples  # noqa: E402
from cortivox.models.acoustic.quantiser import NetworkShape  # noqa: E402

SAMPLES = Path(__file__).parents[3] / "samples"
RATE = 16000
CPU = torch.device("cpu")
TINY = training.TrainingPlan(NetworkShape(16, 32, 48, 3, 16), steps=120, batch_frames=512, dropout=0.0)


@pytest.fixture(scope="module")
def setup():
    return Setup("en-us-gaussian")


@pytest.fixture(scope="module")
def spoken():
    return read_samples(SAMPLES / "sample.flac", RATE), (SAMPLES / "sample.txt").read_text()


@pytest.fixture(scope="module")
def example(setup, spoken):
    return Labeller(setup.model, setup.pronouncer).example(*spoken)


def test_a_trained_network_runs_as_it_was_trained(setup, spoken, example):
    torch.manual_seed(0)
    trainer = training.Trainer([example], setup.phones, RATE, TINY, CPU)
    losses = [float(trainer.step()) for _ in range(TINY.steps)]
    assert np.mean(losses[-20:]) < np.mean(losses[:20]) - 2

    rows = all_rows(QuantiserScorer(trainer.export()), spoken[0], setup.phones.n_senones)
    features = normalise(torch.from_numpy(band_energies(spoken[0], RATE))[None])
    with torch.no_grad():
        logits = trainer.network.eval()(torch.nn.functional.pad(features, (0, 0, 0, 0, 0, 40)))[0, : len(rows)]
    expected = (logits - trainer.log_priors)[:, trainer.speech.classes].numpy()
    errors = np.abs(rows - expected).mean(1)
    assert errors.max() < 0.1 * (expected - expected.mean(0)).std()


def test_a_quantiser_aligns_much_as_the_gaussians_do(setup, spoken, example):
    realigned = Labeller(Setup("en-us").model, setup.pronouncer).example(*spoken)
    pauses = [np.isin(labels.senones, filler_senones(setup.phones)) for labels in (example, realigned)]
    assert np.mean(pauses[0] == pauses[1]) > 0.9
    assert np.mean((example.senones == realigned.senones)[~pauses[0]]) > 0.5


def test_text_that_cannot_fit_gives_no_example(setup, spoken):
    labeller = Labeller(setup.model, setup.pronouncer)
    assert labeller.example(spoken[0][:3200], spoken[1]) is None
    assert labeller.example(spoken[0], "日本語") is None
    with pytest.raises(InputError, match="nothing to learn from"):
        training.train_quantiser([], setup.phones, RATE)


def test_crops_keep_sound_and_labels_together(setup):
    """Each frame's level encodes its label, which changes too slowly for interpolation to matter."""
    first_senone = int(filler_senones(setup.phones).max()) + 1
    examples = []
    for length in (5, 90, 700):
        numbers = np.arange(length, dtype=np.int32) // 2
        examples.append(Example(np.repeat(numbers[:, None] / 50, 48, 1).astype(np.float16), first_senone + numbers))
    torch.manual_seed(0)
    speech = Speech(examples, setup.phones, RATE, CPU)
    crops = speech.crops(Chance(200, CPU), 192)
    sounding = crops.energies[..., 0] > 0
    decoded = first_senone + 50 * crops.energies[sounding].log()
    assert (decoded - crops.senones[sounding][:, None]).abs().max() < 1.1
    assert (crops.senones[~sounding] == torch.where(crops.heard[..., 0], speech.pause, NO_LABEL)[~sounding]).all()


def test_training_is_seeded_resumes_and_leaves_the_global_state(setup, example, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_CHECKPOINT_STEPS", 10)
    plan, state, told = replace(TINY, steps=13), torch.get_rng_state(), []

    def train(plan, **options):
        return training.train_quantiser([example], setup.phones, RATE, plan, **options).arrays["head.weights"]

    np.testing.assert_array_equal(train(plan), train(plan, checkpoint=tmp_path / "checkpoint"))
    train(plan, checkpoint=tmp_path / "checkpoint", on_step=lambda done, *_: told.append(done))
    train(replace(plan, seed=1), checkpoint=tmp_path / "checkpoint", on_step=lambda done, *_: told.append(done))
    assert told == [13, 10, 13] and torch.equal(torch.get_rng_state(), state)


def test_the_sequence_gradient_matches_enumeration():
    torch.manual_seed(0)
    n_states, labels = 3, [0, 0, 0, 1, 2]
    chain = sequence.SenoneChain(torch.randint(n_states, (200,)), n_states, torch.float32)
    scores = torch.randn(1, len(labels) + 1, n_states, requires_grad=True)
    chain.loss(scores, torch.tensor([[*labels, NO_LABEL]])).backward()

    own = scores.detach()[0].requires_grad_()
    scale, reach, transitions = sequence._ACOUSTIC_SCALE, sequence._TOLERANCE, chain._both_ways[0].log()
    everything, near = [], []
    for path in itertools.product(range(n_states), repeat=len(labels)):
        moves = chain._shares[path[0]].log() + sum(transitions[pair] for pair in itertools.pairwise(path))
        everything.append(moves + scale * sum(own[row, state] for row, state in enumerate(path)))
        if all(state in labels[max(0, row - reach) : row + reach + 1] for row, state in enumerate(path)):
            near.append(everything[-1])
    ((torch.stack(everything).logsumexp(0) - torch.stack(near).logsumexp(0)) / scale).backward()
    assert own.grad.abs().max() > 0.05
    torch.testing.assert_close(scores.grad[0], own.grad, atol=1e-4, rtol=0)
