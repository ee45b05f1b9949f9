import pickle
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.linalg import hadamard

from cortivox import CTCModel, Recognizer
from cortivox.kernels.jit import target_features
from cortivox.models.pretrained.checkpoint import Checkpoint
from cortivox.models.pretrained.encoder import Encoder
from cortivox.models.pretrained.features import mel_bank, mel_frames
from cortivox.models.pretrained.names import PINNED
from cortivox.models.pretrained.projections import rotated
from tests.kernels.test_products import AVX2, printed_by
from tests.models.pretrained.tiny import TOKENS, save_checkpoint

RATE, STEP = 16000, 1280


def peer_outputs(checkpoint, utterances):
    """Yield the float32 steps and, for a CTC model, the logits that transformers gives."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    kind = transformers.ParakeetForCTC if checkpoint.kind == "ctc" else transformers.ParakeetForTDT
    peer = kind.from_pretrained(checkpoint.name, revision=PINNED.get(checkpoint.name), dtype=torch.float32).eval()
    extractor = transformers.ParakeetFeatureExtractor(checkpoint.shape.n_bands)
    for samples in utterances:
        with torch.no_grad():
            encoded = peer.encoder(**extractor(samples, sampling_rate=RATE, return_tensors="pt"))
            steps = encoded.last_hidden_state[:, : encoded.attention_mask.sum()]
            logits = peer.ctc_head(steps)[0].numpy() if checkpoint.kind == "ctc" else None
        yield steps[0].numpy(), logits


def step_errors(found, expected):
    assert found.shape == expected.shape
    return np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1).mean()


@pytest.mark.parametrize("length", [64, 128, 192, 256, 512, 1024, 2560, 4096])
def test_the_rotation_is_hadamards(length):
    rows, part = np.random.default_rng(0).standard_normal((3, length), np.float32), np.gcd(length, 1024)
    expected = rows.reshape(-1, part) @ hadamard(part) / np.sqrt(part)
    np.testing.assert_allclose(rotated(rows), expected.reshape(rows.shape), atol=1e-5)


@pytest.mark.parametrize("n_bands", [80, 128])
def test_the_front_end_is_that_of_transformers(speech, n_bands):
    pytest.importorskip("torch")
    extractor = pytest.importorskip("transformers").ParakeetFeatureExtractor(n_bands)
    for samples in (speech, speech[8000:24000], speech[8000:24159]):
        expected = extractor(samples, sampling_rate=RATE, return_tensors="np")["input_features"][0, :-1]
        np.testing.assert_allclose(mel_frames(mel_bank(n_bands, 160), samples), expected, atol=2e-3)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"attention_bias": False, "convolution_bias": False, "scale_input": False},
        {"num_attention_heads": 1, "conv_kernel_size": 5, "num_mel_bins": 80, "num_hidden_layers": 1},
    ],
)
def test_a_tiny_network_agrees_with_transformers_at_every_step(tmp_path, cache, speech, changes):
    folder = save_checkpoint(tmp_path / "tiny", **changes)
    lengths = [*range(3 * STEP, 4 * STEP + 1, 160), 50 * STEP, 512 * STEP]
    utterances = [np.resize(speech[8000:], length) for length in lengths]
    steps, logits = (
        Encoder(Checkpoint(folder)).encode(utterances),
        CTCModel.from_pretrained(folder).network.batch(utterances),
    )
    for number, (peer_steps, peer_logits) in enumerate(peer_outputs(Checkpoint(folder), utterances)):
        errors = step_errors(steps[number], peer_steps)
        assert errors.mean() < 0.06 and errors.max() < 0.12
        assert step_errors(logits[number], peer_logits).mean() < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("name", PINNED)
def test_the_real_networks_agree_with_transformers(name, speech):
    pytest.importorskip("torch")
    ((peer_steps, peer_logits),) = peer_outputs(Checkpoint(name), [speech])
    assert np.median(step_errors(Encoder(Checkpoint(name)).encode([speech])[0], peer_steps)) < 0.08
    if peer_logits is not None:
        assert np.mean(CTCModel.from_pretrained(name).network(speech).argmax(1) == peer_logits.argmax(1)) > 0.95


def test_order_batches_and_threads_change_no_bit(folder, speech):
    rng, encoder = np.random.default_rng(0), Encoder(Checkpoint(folder))
    utterances = [np.resize(speech[start:], rng.integers(200 * STEP)) for start in range(0, 9000, 1000)]
    alone = [Encoder(Checkpoint(folder)).encode([samples])[0] for samples in utterances]

    def is_same(threads):
        order = np.random.default_rng(threads).permutation(len(utterances))
        together = encoder.encode([utterances[number] for number in order], threads)
        return all(map(np.array_equal, together, (alone[number] for number in order)))

    with ThreadPoolExecutor(3) as callers:
        assert all(callers.map(is_same, [1, 2, 3, 7, 64]))


@pytest.mark.parametrize("n_samples", [0, 1, 159, 320, STEP, STEP + 160])
@pytest.mark.parametrize("level", [0, 1e-20, 1, 1e4])
def test_any_short_input_gives_finite_steps(folder, n_samples, level):
    samples = level * np.random.default_rng(0).standard_normal(n_samples, np.float32)
    (steps,) = Encoder(Checkpoint(folder)).encode([samples])
    assert len(steps) == 1 + (n_samples > STEP) and np.isfinite(steps).all()


def test_an_utterance_that_is_not_finite_does_not_spoil_the_next(folder, speech):
    encoder = Encoder(Checkpoint(folder))
    (before,) = encoder.encode([speech])
    with np.errstate(all="ignore"):
        encoder.encode([np.full(300 * STEP, np.nan, np.float32)])
    np.testing.assert_array_equal(encoder.encode([speech])[0], before)


@pytest.mark.parametrize("n_steps", [513, 832, 833, 1300])
def test_a_long_utterance_is_encoded_in_windows_that_line_up(folder, speech, n_steps):
    period = speech[8000 : 8000 + 7 * STEP]
    (steps,) = Encoder(Checkpoint(folder)).encode([np.resize(period, n_steps * STEP)])
    inner = steps[21:-21] - steps[21:-21].mean(0)
    assert (
        len(steps) == n_steps
        and step_errors(inner[7:], inner[:-7]).max() < 0.6 < step_errors(inner[1:], inner[:-1]).mean()
    )


def test_the_fast_encoder_takes_fewer_and_longer_steps(folder, speech):
    plain, fast = Encoder(Checkpoint(folder)), Encoder(Checkpoint(folder), fast=True)
    assert plain.step_seconds == 0.08 < fast.step_seconds
    assert abs(len(fast.encode([speech])[0]) * fast.step_seconds - len(speech) / RATE) <= fast.step_seconds


def test_a_ctc_model_needs_no_pytorch_and_pickles_as_its_name(folder, speech, monkeypatch):
    for module in ("torch", "transformers", "huggingface_hub"):
        monkeypatch.setitem(sys.modules, module, None)
    model = CTCModel.from_pretrained(folder)
    assert (list(model.vocabulary), model.blank, model.frame_seconds) == (TOKENS, len(TOKENS) - 1, 0.08)
    assert len(pickle.dumps(model)) < 3000
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).network(speech), model.network(speech))
    assert Recognizer(folder, phrases=["no"]).transcribe(speech, RATE).error is None


def checksum(folder):
    samples = np.random.default_rng(0).standard_normal(40 * STEP, np.float32)
    return zlib.crc32(Encoder(Checkpoint(folder)).encode([samples])[0].tobytes())


@pytest.mark.slow
@pytest.mark.skipif(not {"avx2", "fma"} <= target_features(), reason="needs a processor with AVX2 and FMA")
def test_another_processor_reads_the_converted_weights_and_gives_the_same_bits(folder, cache):
    expected, entries = checksum(folder), set(cache.iterdir())
    program = f"from tests.models.pretrained.test_encoder import checksum; print(checksum({str(folder)!r}))"
    assert int(printed_by(program, NUMBA_CPU_NAME="x86-64", NUMBA_CPU_FEATURES=AVX2)) == expected
    assert set(cache.iterdir()) == entries
