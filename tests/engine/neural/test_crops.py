import numpy as np
import pytest

torch = pytest.importorskip("torch")

from cortivox.engine.neural.batch_random import BatchRandom  # noqa: E402
from cortivox.engine.neural.crops import NO_LABEL, CropSampler  # noqa: E402
from cortivox.engine.neural.labels import Example  # noqa: E402

RATE = 16000
CPU = torch.device("cpu")


def test_crops_keep_sound_and_labels_together(backend):
    """Each frame's level encodes its label, which changes too slowly for interpolation to matter."""
    first_senone = int(backend.lang.phones.filler_senones.max()) + 1
    examples = []
    for length in (5, 90, 700):
        numbers = np.arange(length, dtype=np.int32) // 2
        examples.append(Example(np.repeat(numbers[:, None] / 50, 48, 1).astype(np.float16), first_senone + numbers))
    torch.manual_seed(0)
    sampler = CropSampler(examples, backend.lang.phones, RATE, CPU)
    crops = sampler.crops(BatchRandom(200, CPU), 192)
    sounding = crops.energies[..., 0] > 0
    decoded = first_senone + 50 * crops.energies[sounding].log()
    assert (decoded - crops.senones[sounding][:, None]).abs().max() < 1.1
    assert (crops.senones[~sounding] == torch.where(crops.heard[..., 0], sampler.pause, NO_LABEL)[~sounding]).all()
