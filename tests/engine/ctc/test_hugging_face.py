import json
import pickle
import shutil
import sys
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from cortivox import CTCModel, ModelError, Recognizer
from cortivox.frontend.audio import read_samples

NAME = "facebook/wav2vec2-base-960h"
SAMPLES = Path(__file__).parents[3] / "samples"
COMMAND, TEXT = SAMPLES / "command.flac", "turn on the kitchen light"


@pytest.fixture(scope="module")
def model():
    pytest.importorskip("torch")
    pytest.importorskip("transformers")
    return CTCModel.from_pretrained(NAME)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A tiny untrained model, with frames of 10 ms and the blank last."""
    pytest.importorskip("torch")
    transformers, folder = pytest.importorskip("transformers"), tmp_path_factory.mktemp("model")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    convolutions = {"conv_dim": (8, 8), "conv_stride": (16, 10), "conv_kernel": (16, 10)}
    config = transformers.Wav2Vec2Config(vocab_size=5, pad_token_id=4, **sizes, **convolutions)
    transformers.Wav2Vec2ForCTC(config).save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({"n": 0, "o": 1, "|": 2, "[UNK]": 3, "[PAD]": 4}))
    special = {"unk_token": "[UNK]", "pad_token": "[PAD]"}
    transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json", **special).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return folder


def test_without_the_extra_the_message_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ModelError, match=r"install.*\[neural\]"):
        Recognizer(NAME)


def test_a_folder_tells_its_tokens_and_frame_length_in_silence(folder, capfd):
    model = CTCModel.from_pretrained(folder)
    assert (model.blank, model.frame_seconds, model.encode("no on")) == (4, 0.01, [0, 1, 2, 1, 0])
    assert capfd.readouterr() == ("", "")
    assert Recognizer(folder, phrases=["no"]).transcribe(COMMAND).error is None
    copies = [pickle.loads(pickle.dumps(model)) for _ in range(2)]
    assert len(pickle.dumps(model)) < 2000 and copies[0].network is copies[1].network


def test_pickled_weights_are_refused(folder, tmp_path):
    import torch
    from safetensors.torch import load_file

    copy = shutil.copytree(folder, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    torch.save(load_file(folder / "model.safetensors"), copy / "pytorch_model.bin")
    with pytest.raises(ModelError, match="safetensors"):
        Recognizer(copy)


def test_weights_that_lack_part_of_the_encoder_are_refused(folder, tmp_path):
    from safetensors.numpy import load_file, save_file

    path = shutil.copytree(folder, tmp_path / "model") / "model.safetensors"
    save_file(
        {name: array for name, array in load_file(path).items() if ".layers." not in name}, path, {"format": "pt"}
    )
    with pytest.raises(ModelError, match=r"lack \d+ of the network's tensors"):
        Recognizer(path.parent)


def test_transformers_gets_only_a_folder_so_it_cannot_ask_the_hub_to_convert_weights(folder, tmp_path, monkeypatch):
    def snapshot(_name, allow_patterns):
        assert not any(fnmatch("pytorch_model.bin", pattern) for pattern in allow_patterns)
        return str(shutil.copytree(folder, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors")))

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match=r"someone/old-model: .*no file named model\.safetensors"):
        Recognizer("someone/old-model")


def test_a_models_own_code_is_not_run(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "model")
    classes = {"AutoConfig": "own.Config", "AutoModelForCTC": "own.Network"}
    (copy / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    (copy / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(ModelError, match="cannot be loaded"):
        Recognizer(copy)
    assert not (tmp_path / "ran").exists()


def test_the_real_model_transcribes_files_streams_and_its_own_scores(model):
    recognizer, samples = Recognizer(model), read_samples(COMMAND, 16000)
    twice = np.concatenate([samples, np.zeros(40 * 16000, np.float32), samples])
    result, stream = recognizer.transcribe(twice, 16000), recognizer.stream()
    assert result.text == f"{TEXT} {TEXT}" and model.frame_seconds == 0.02
    assert result.words[5].start - result.words[0].start == pytest.approx(40 + len(samples) / 16000, abs=0.05)
    assert [utterance.text for utterance in stream.feed(samples) + stream.finish()] == [TEXT]
    assert recognizer.decode(model.network(samples)).text == TEXT


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["transcribe", COMMAND], TEXT),
        (["align", COMMAND, COMMAND.with_suffix(".txt")], "Turn on the kitchen light."),
        (["spot", COMMAND, "--keyword", "kitchen light", "--keyword", "bedroom"], "kitchen light"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_commands_take_the_model_by_name(model, arguments, text, tmp_path):
    from cortivox.cli.main import cli

    run = CliRunner().invoke(cli, [*map(str, arguments), "--model", NAME, "--output", str(tmp_path / "out.jsonl")])
    assert run.exit_code == 0, run.output
    result = json.loads((tmp_path / "out.jsonl").read_text())
    assert result["text"] == text and 0 < result["words"][0]["start"] < result["words"][-1]["end"] < result["duration"]
