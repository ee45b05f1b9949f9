from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from cortivox.engine.alignment.forced import all_rows  # noqa: E402
from cortivox.engine.neural.crops import NO_LABEL  # noqa: E402
from cortivox.engine.neural.fine_tuning import FineTuner, FineTuningPlan, fine_tuned  # noqa: E402
from cortivox.engine.neural.network import Network  # noqa: E402
from cortivox.engine.scoring.quantiser_scorer import QuantiserScorer  # noqa: E402
from cortivox.models.acoustic.quantiser import NetworkShape  # noqa: E402

PLAN = FineTuningPlan(steps=40, batch_frames=512, matrix_rate=0.02, new_share=1.0)


@pytest.fixture(scope="module")
def tiny(backend):
    torch.manual_seed(0)
    n_senones = backend.lang.phones.n_senones
    network = Network(NetworkShape(16, 32, 48, 3, 16), n_senones)
    for block in network.blocks:
        torch.nn.init.normal_(block.mean_tap)
    return network.export(torch.zeros(n_senones), torch.arange(n_senones), 16000)


@pytest.fixture(params=[False, True], ids=["float32", "bfloat16"])
def either_precision(request, monkeypatch):
    if request.param and not torch.cpu._is_avx512_bf16_supported():
        pytest.skip("this processor has no bfloat16")
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: request.param)


def test_the_labels_gain_the_last_layer_stays_and_no_share_gives_the_old_weights(
    tiny, backend, spoken, example, either_precision
):
    def lead_of_labels(quantiser):
        rows = all_rows(QuantiserScorer(quantiser), spoken[0], tiny.n_senones)
        return (rows[np.arange(len(rows)), example.senones[::2][: len(rows)]] - rows.mean(1)).mean()

    tuner = FineTuner(tiny, [example], backend.lang.phones, PLAN)
    for number in range(PLAN.steps):
        tuner.step(number)
    tuned, tuner._plan = tuner.export(), replace(PLAN, new_share=0.0)
    assert lead_of_labels(tuned) > lead_of_labels(tiny) + 0.3
    for name, array in tiny.arrays.items():
        np.testing.assert_allclose(tuner.export().arrays[name], array, rtol=1e-6)
        assert np.allclose(tuned.arrays[name], array) == name.startswith("senones.")


def test_the_gradient_is_that_of_cross_entropy(tiny, backend, example, either_precision):
    tuner = FineTuner(tiny, [example], backend.lang.phones, PLAN)
    labels = tuner._sampler.senones[:300].clone()
    labels[::7] = NO_LABEL
    heads = torch.randn(len(labels), 16, requires_grad=True)
    torch.nn.functional.cross_entropy(heads @ tuner._weights.float().T + tuner._biases.float(), labels).backward()
    found = tuner._gradient(heads.detach().to(tuner._dtype), labels).float()
    assert (found - heads.grad).norm() < 0.02 * heads.grad.norm()


def test_it_is_seeded_and_leaves_pytorch_as_it_was(tiny, backend, example):
    before, shares = (torch.get_rng_state(), torch.get_num_threads()), []
    first, second = (fine_tuned(tiny, [example], backend.lang.phones, shares.append) for _ in range(2))
    assert np.array_equal(first.arrays["head.weights"], second.arrays["head.weights"])
    assert torch.equal(before[0], torch.get_rng_state()) and before[1] == torch.get_num_threads()
    assert sum(shares) == pytest.approx(2)
