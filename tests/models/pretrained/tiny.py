"""Small Parakeet CTC checkpoints with random weights, made without PyTorch."""

import json

import numpy as np
from safetensors.numpy import save_file

TOKENS = ["<unk>", "▁", "▁no", "▁on", "n", "o", "<pad>"]
ENCODER = {
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "num_mel_bins": 24,
    "subsampling_conv_channels": 64,
    "conv_kernel_size": 9,
    "attention_bias": True,
    "convolution_bias": True,
    "scale_input": True,
}


def random_tensors(encoder, seed=0):
    rng, tensors = np.random.default_rng(seed), {}
    width, hidden, channels = (
        encoder[key] for key in ("hidden_size", "intermediate_size", "subsampling_conv_channels")
    )

    def add(name, *shape, biased=True, mean=0.0):
        tensors[f"{name}.weight"] = rng.normal(mean, 0.2 if mean else np.prod(shape[1:]) ** -0.5, shape)
        tensors.update({f"{name}.bias": rng.normal(0, 0.3, shape[0])} if biased else {})

    for number in (0, 2, 3, 5, 6):
        add(f"encoder.subsampling.layers.{number}", channels, *((channels, 1, 1) if number in (3, 6) else (1, 3, 3)))
    add("encoder.subsampling.linear", width, channels * encoder["num_mel_bins"] // 8)
    add("ctc_head", len(TOKENS), width, 1)
    for block in (f"encoder.layers.{number}" for number in range(encoder["num_hidden_layers"])):
        dense, convolution = {"biased": encoder["attention_bias"]}, {"biased": encoder["convolution_bias"]}
        for name in ("norm_feed_forward1", "norm_self_att", "norm_conv", "conv.norm", "norm_feed_forward2", "norm_out"):
            add(f"{block}.{name}", width, mean=1.0)
        for half in "12":
            add(f"{block}.feed_forward{half}.linear1", hidden, width, **dense)
            add(f"{block}.feed_forward{half}.linear2", width, hidden, **dense)
        for letter in "qkvo":
            add(f"{block}.self_attn.{letter}_proj", width, width, **dense)
        add(f"{block}.self_attn.relative_k_proj", width, width, biased=False)
        tensors[f"{block}.self_attn.relative_k_proj.weight"] *= 3  # so that positions decide what is attended to
        for letter in "uv":
            tensors[f"{block}.self_attn.bias_{letter}"] = rng.normal(size=width).reshape(
                encoder["num_attention_heads"], -1
            )
        add(f"{block}.conv.pointwise_conv1", 2 * width, width, 1, **convolution)
        add(f"{block}.conv.depthwise_conv", width, 1, encoder["conv_kernel_size"], **convolution)
        add(f"{block}.conv.pointwise_conv2", width, width, 1, **convolution)
        tensors[f"{block}.conv.norm.running_mean"] = rng.normal(0, 0.2, width)
        tensors[f"{block}.conv.norm.running_var"] = rng.uniform(0.2, 1, width)
    return {name: array.astype(np.float32) for name, array in tensors.items()}


def save_checkpoint(folder, seed=0, **changes):
    encoder = ENCODER | changes
    folder.mkdir(parents=True, exist_ok=True)
    save_file(random_tensors(encoder, seed), folder / "model.safetensors", {"format": "pt"})
    config = {"model_type": "parakeet_ctc", "vocab_size": len(TOKENS), "pad_token_id": len(TOKENS) - 1}
    files = {
        "config.json": config | {"encoder_config": encoder},
        "preprocessor_config.json": {"feature_size": encoder["num_mel_bins"]},
        "tokenizer.json": {"model": {"vocab": {token: number for number, token in enumerate(TOKENS)}}},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder
