"""Short recordings go through the encoder together."""

import json

import pytest
import soundfile
from safetensors.numpy import load_file, save_file

from cortivox import Recognizer
from cortivox.models.pretrained.encoder import Encoder
from tests.engine.transducer import heads
from tests.models.pretrained.tiny import TOKENS, save_checkpoint


@pytest.fixture
def recognizer(tmp_path, cache, batch_sizes):
    folder = save_checkpoint(tmp_path / "transducer", hidden_size=heads.WIDTH, num_attention_heads=1)
    weights = load_file(folder / "model.safetensors") | heads.random_weights(len(TOKENS), seed=0)
    weights["joint.head.bias"][[TOKENS.index(token) for token in ("<unk>", "▁", "<pad>")]] = -10  # so that it writes
    save_file(weights, folder / "model.safetensors")
    encoder = json.loads((folder / "config.json").read_text())["encoder_config"]
    config = heads.config_of(len(TOKENS)) | {"model_type": "parakeet_tdt", "encoder_config": encoder}
    (folder / "config.json").write_text(json.dumps(config))
    return Recognizer(folder)


@pytest.fixture
def batch_sizes(monkeypatch):
    sizes, encode = [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda *given: sizes.append(len(given[1])) or encode(*given))
    return sizes


@pytest.mark.parametrize("jobs", [1, 3])
def test_a_group_gives_each_recording_its_own_result(recognizer, speech, tmp_path, batch_sizes, jobs):
    paths = [tmp_path / f"{number}.wav" for number in range(5)]
    for number, path in enumerate(paths):
        soundfile.write(path, speech[4000 * number :], 16000)
    paths[3].unlink()
    inputs, fractions = [*paths, speech], []
    many = recognizer.transcribe_many(
        inputs, jobs=jobs, sample_rate=16000, progress=lambda _, part: fractions.append(part)
    )
    together = list(many)
    assert sorted(batch_sizes)[-2:] == [2, 3] and sum(fractions) == pytest.approx(len(inputs))
    batch_sizes.clear()
    assert together == list(recognizer.transcribe_many(iter(inputs), jobs=1, sample_rate=16000))
    assert max(batch_sizes) == 1 and together[0].words and together[3].error


def test_a_ctc_network_takes_groups_too(tmp_path, cache, speech, batch_sizes):
    recognizer = Recognizer(save_checkpoint(tmp_path / "tiny"), language="de")
    clips = [speech[first : first + 16000] for first in range(4000, 24000, 5000)]
    together = list(recognizer.transcribe_many(clips, sample_rate=16000, jobs=2))
    assert batch_sizes == [4] and any(result.text for result in together)
    assert together == [recognizer.transcribe(clip, 16000, jobs=1) for clip in clips]


def test_a_generator_is_not_read_ahead(recognizer, speech):
    inputs = iter([speech] * 3)
    next(recognizer.transcribe_many(inputs, jobs=1, sample_rate=16000))
    assert len(list(inputs)) == 2
