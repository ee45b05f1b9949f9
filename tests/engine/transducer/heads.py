"""Small transducers: one with random weights, and one that writes what its input tells it to."""

from types import SimpleNamespace

import numpy as np

from cortivox.models.pretrained.transducer import Transducer

WIDTH = 64
DURATIONS = [0, 1, 2]


def random_weights(n_tokens, seed, n_layers=2):
    rng = np.random.default_rng(seed)
    sizes = {"encoder_projector.{}": WIDTH, "decoder.decoder_projector.{}": WIDTH}
    sizes["joint.head.{}"] = n_tokens + len(DURATIONS)
    sizes |= {f"decoder.lstm.{{}}_{kind}_l{depth}": 4 * WIDTH for depth in range(n_layers) for kind in ("ih", "hh")}
    weights = {name.format("weight"): rng.normal(0, 0.2, (size, WIDTH)) for name, size in sizes.items()}
    weights |= {name.format("bias"): rng.normal(0, 0.2, size) for name, size in sizes.items()}
    weights["decoder.embedding.weight"] = rng.normal(0, 1, (n_tokens, WIDTH))
    return {name: array.astype(np.float32) for name, array in weights.items()}


def config_of(n_tokens):
    return {
        "vocab_size": n_tokens,
        "blank_token_id": n_tokens - 1,
        "decoder_hidden_size": WIDTH,
        "num_decoder_layers": 2,
        "durations": DURATIONS,
        "hidden_act": "relu",
        "encoder_config": {"hidden_size": WIDTH},
    }


def checkpoint_of(tokens, weights, **changes):
    tensors = SimpleNamespace(read=lambda name, *shape: weights[name].reshape(shape))
    config = config_of(len(tokens)) | changes
    return SimpleNamespace(name="tiny", config=config, tokens=tokens, converted=lambda *given: given[-1](tensors))


def random_transducer(tokens, seed):
    weights = random_weights(len(tokens), seed)
    return Transducer(checkpoint_of(tokens, weights)), weights


def obedient_checkpoint(tokens):
    """Column `i` of a frame is the logit of token `i`, and every move lasts one frame."""
    weights = {name: 0 * array for name, array in random_weights(len(tokens), 0).items()}
    weights["encoder_projector.weight"] = np.eye(WIDTH, dtype=np.float32)
    weights["joint.head.weight"][: len(tokens)] = np.eye(len(tokens), WIDTH)
    weights["joint.head.bias"][len(tokens) + DURATIONS.index(1)] = 30
    return checkpoint_of(tokens, weights)


def frames_of(tokens, script):
    """Each item of the script is a frame: a token, or a mapping from tokens to how far they trail."""
    frames = np.zeros((len(script), WIDTH), np.float32)
    for frame, item in zip(frames, script, strict=True):
        for token, behind in ({item: 0} if isinstance(item, str) else item).items():
            frame[tokens.index(token)] = 30 - behind
    return frames
