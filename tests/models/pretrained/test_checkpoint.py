import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from cortivox import CTCModel, ModelError, Recognizer
from cortivox.models.pretrained.names import hub_name, is_parakeet
from cortivox.models.pretrained.tensors import Tensors
from tests.models.pretrained.tiny import save_checkpoint

NAME = "encoder.layers.1.conv.pointwise_conv2.weight"


def scores(folder, speech):
    return CTCModel.from_pretrained(folder).network(speech)


def change_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("hidden_size", 100),
        ("hidden_size", "128"),
        ("num_hidden_layers", 10**9),
        ("num_attention_heads", 8),
        ("num_key_value_heads", 1),
        ("conv_kernel_size", 8),
        ("subsampling_factor", 4),
        ("hidden_act", "gelu"),
    ],
)
def test_another_shape_is_refused_by_name(folder, key, value):
    change_json(folder / "config.json", lambda config: config["encoder_config"].update({key: value}))
    with pytest.raises(ModelError, match=f"tiny: its {key} is {value!r}, but"):
        Recognizer(folder)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("config.json", lambda config: config.update(model_type="parakeet_rnnt"), "model_type is 'parakeet_rnnt'"),
        ("config.json", lambda config: config.pop("encoder_config"), "lacks encoder_config"),
        ("config.json", lambda config: config.update(vocab_size=9), r"ctc_head.weight is F32 \(7, 128, 1\)"),
        ("config.json", lambda config: config.update(pad_token_id=None), "blank is None"),
        ("config.json", lambda config: config["encoder_config"].update(num_hidden_layers=3), "lacks the tensor"),
        ("config.json", lambda config: config["encoder_config"].update(num_hidden_layers=1), "more blocks than the 1"),
        ("preprocessor_config.json", lambda config: config.update(sampling_rate=8000), "sampling_rate is 8000"),
        ("tokenizer.json", lambda tokenizer: tokenizer.update(model=3), "no list of tokens"),
    ],
)
def test_files_that_disagree_are_refused(folder, name, change, message):
    change_json(folder / name, change)
    with pytest.raises(ModelError, match=message):
        Recognizer(folder)


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "config.json"])
@pytest.mark.parametrize("share", [0, 0.001, 0.5, None])
def test_a_missing_or_cut_file_is_named(folder, name, share):
    path = folder / name
    path.unlink() if share is None else os.truncate(path, int(share * path.stat().st_size))
    with pytest.raises(ModelError, match=name) as refusal:
        CTCModel.from_pretrained(folder)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(("value", "message"), [(np.nan, "not finite"), (1e30, "too large")])
def test_impossible_weights_are_refused(folder, value, message):
    tensors = load_file(folder / "model.safetensors")
    tensors[NAME][3, 5] = value
    save_file(tensors, folder / "model.safetensors")
    with pytest.raises(ModelError, match=f"{NAME}.*{message}"):
        Recognizer(folder)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_is_read(tmp_path, dtype):
    torch = pytest.importorskip("torch")
    from safetensors.torch import save_file

    tensor = torch.randn(3, 5).to(getattr(torch, dtype))
    save_file({"a": tensor[0].clone(), "b": tensor}, tmp_path / "half")
    np.testing.assert_array_equal(Tensors(tmp_path / "half").read("b", 3, 5), tensor.float().numpy())


@pytest.mark.parametrize("damage", ["cut", "flip"])
def test_a_damaged_cache_is_converted_again(folder, cache, speech, damage):
    expected = scores(folder, speech)
    for entry in cache.glob("parakeet-*"):
        content = bytearray(entry.read_bytes())
        content[len(content) // 2] ^= 1
        entry.unlink()
        entry.write_bytes(content if damage == "flip" else content[: len(content) // 3])
    np.testing.assert_array_equal(scores(folder, speech), expected)


def test_two_first_runs_and_an_unwritable_cache_give_the_same_scores(folder, speech, monkeypatch):
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(scores, [folder] * 2, [speech] * 2)
    monkeypatch.setenv("CORTIVOX_CACHE", str(folder / "config.json" / "no folder"))
    assert np.array_equal(first, second) and np.array_equal(first, scores(folder, speech))


def test_an_interrupted_conversion_leaves_nothing_to_load(folder, cache, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("cortivox.models.pretrained.conversion._Block.filters", interrupt)
    with pytest.raises(KeyboardInterrupt):
        CTCModel.from_pretrained(folder)
    assert not list(cache.glob("*encoder*"))


def test_new_weights_in_a_folder_are_noticed(folder, speech):
    before = scores(folder, speech)
    os.utime(save_checkpoint(folder, seed=1) / "model.safetensors", (1e9, 1e9))
    assert not np.allclose(scores(folder, speech), before, atol=0.1)


def test_only_what_cannot_be_a_path_is_a_name_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    assert hub_name("parakeet") == "nvidia/parakeet-tdt-0.6b-v3" and is_parakeet("someone/parakeet-ctc-1.1b")
    for path in ("models/parakeet-ctc", "./a/b", "a/b/c", "a/b.safetensors", tmp_path / "a", "en-us"):
        assert hub_name(path) is None and not is_parakeet(path)
