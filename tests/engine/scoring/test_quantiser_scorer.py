import os
import pickle
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from cortivox.engine.alignment.forced import all_rows
from cortivox.engine.scoring.quantiser_scorer import QuantiserScorer, quantiser_bank
from cortivox.errors import InputError, ModelError
from cortivox.frontend.audio import read_samples
from cortivox.frontend.filterbank import EnergyStream
from cortivox.kernels.jit import target_features
from cortivox.kernels.simd.vectors import padded
from cortivox.models.acoustic.model import load_model
from cortivox.models.acoustic.quantiser import KIND, Quantiser
from cortivox.models.builtin import builtin_quantiser_path
from cortivox.models.formats.archive import save_archive

ROOT = Path(__file__).parents[3]
RATE = 16000


@pytest.fixture(scope="module")
def model():
    return load_model("en-us")


@pytest.fixture(scope="module")
def speech():
    return read_samples(ROOT / "samples" / "sample.flac", RATE)[: 3 * RATE]


def scores(model, samples):
    return all_rows(QuantiserScorer(model.quantiser), samples, model.phones.n_senones)


def streamed(scorer, samples, cuts, n_senones):
    """Return the rows, taken at most five at a time, and how many had come after each chunk."""
    scorer.start()
    blocks, counts, chunks = [], [], np.split(samples, cuts)
    for number, chunk in enumerate(chunks, 1):
        scorer.feed(chunk, final=number == len(chunks))
        while scorer.ready:
            blocks.append(np.empty((min(scorer.ready, 5), padded(n_senones)), np.float32))
            scorer.fill(blocks[-1], 1.0, False)
        counts.append(sum(map(len, blocks)))
    return np.vstack(blocks)[:, :n_senones], np.array(counts)


def test_chunks_and_earlier_utterances_change_nothing(model, speech):
    rng, scorer, whole = np.random.default_rng(0), QuantiserScorer(model.quantiser), scores(model, speech)
    scorer.feed(rng.standard_normal(RATE, np.float32), final=False)
    for n_cuts in (1, 7, 400):
        cuts = [0, *np.sort(rng.integers(len(speech), size=n_cuts)), len(speech)]
        np.testing.assert_array_equal(streamed(scorer, speech, cuts, model.phones.n_senones)[0], whole)


def test_threads_share_a_quantiser(model, speech):
    with ThreadPoolExecutor(4) as threads:
        for rows in threads.map(lambda _: scores(model, speech), range(4)):
            np.testing.assert_array_equal(rows, scores(model, speech))


def test_the_look_ahead_is_bounded(model, speech):
    whole = scores(model, speech)
    for cut in range(RATE, RATE + 640, 80):
        changed = scores(model, np.concatenate([speech[:cut], speech[cut:][::-1]]))
        first_changed = np.flatnonzero((changed != whole).any(1))[0]
        assert 0.3 < cut / RATE - (first_changed + 1) * 0.02 <= 0.4


def test_a_stream_gets_its_rows_promptly(model, speech):
    cuts = np.arange(160, len(speech), 160)
    _, counts = streamed(QuantiserScorer(model.quantiser), speech, cuts, model.phones.n_senones)
    assert (cuts / RATE - counts[:-1] * 0.02).max() < 0.54


@pytest.mark.parametrize("n_samples", [0, 1, 399, 560, 720, 880, 1040, 21000])
def test_any_length_gives_a_finite_row_for_each_20_ms(model, speech, n_samples):
    rows = scores(model, speech[:n_samples])
    assert abs(len(rows) - n_samples / 320) < 1 and np.isfinite(rows).all()


@pytest.mark.parametrize("gain", [1 / 16, 1000])
def test_gain_hardly_matters(model, speech, gain):
    speech = speech + 1e-3 * np.random.default_rng(0).standard_normal(len(speech), np.float32)
    assert np.abs(scores(model, speech * np.float32(gain)) - scores(model, speech)).mean() < 0.25


@pytest.mark.parametrize("sound", ["zeros", "noise", "tone"])
def test_what_is_not_speech_scores_as_a_pause(model, sound):
    times = np.arange(3 * RATE) / RATE
    samples = {"zeros": 0 * times, "noise": np.random.default_rng(0).normal(0, 0.1, len(times))}
    rows = scores(model, samples.get(sound, 0.3 * np.sin(2 * np.pi * 440 * times)).astype(np.float32))
    assert np.isin(rows.argmax(1), model.phones.filler_senones).mean() > 0.95


def test_a_warp_follows_a_change_of_pitch():
    def loudest_band(hertz, warp):
        tone = np.sin(2 * np.pi * hertz * np.arange(1600) / RATE)
        return EnergyStream(quantiser_bank(RATE, warp)).feed(tone, final=False)[2].argmax()

    for hertz in (1000, 3000):
        assert loudest_band(1.2 * hertz, 1.2) == loudest_band(hertz, 1.0) < loudest_band(1.2 * hertz, 1.0)
    with pytest.raises(InputError, match="warp is 2"):
        quantiser_bank(RATE, 2)


def test_a_warped_scorer_hears_much_the_same(model, speech):
    warped = all_rows(QuantiserScorer(model.quantiser, warp=1.06), speech, model.phones.n_senones)
    assert 0.6 < np.mean(warped.argmax(1) == scores(model, speech).argmax(1)) < 1


def test_fill_weights_and_adds(model, speech):
    scorer, expected = QuantiserScorer(model.quantiser), 1 + 0.5 * scores(model, speech)
    scorer.feed(speech, final=True)
    rows = np.ones((scorer.ready, padded(model.phones.n_senones) + 16), np.float32)
    scorer.fill(rows, 0.5, True)
    np.testing.assert_array_equal(rows[:, : expected.shape[1]], expected)
    with pytest.raises(ValueError, match="cannot fill"):
        scorer.fill(rows, 1.0, False)


def test_saving_and_pickling_keep_a_quantiser(model, tmp_path):
    pickle.loads(pickle.dumps(model.quantiser)).save(tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == builtin_quantiser_path().read_bytes()
    assert builtin_quantiser_path().stat().st_size <= 10_000_000


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("sizes", lambda array: array[:3], "'sizes' is missing or damaged"),
        ("sizes", lambda array: array + 1, "multiple of 16"),
        ("sizes", lambda array: array.astype(np.float32), "multiple of 16"),
        ("head.weights", lambda array: array[:, :-4], r"int8 \(256, 252\), expected int8 \(256, 256\)"),
        ("filters", lambda array: array + np.inf, "values beyond"),
    ],
)
def test_a_damaged_file_is_refused(model, tmp_path, name, damage, message):
    arrays = model.quantiser.to_arrays()
    save_archive(tmp_path / "damaged", KIND, {}, arrays | {name: damage(arrays[name])})
    with pytest.raises(ModelError, match=f"damaged: .*{message}"):
        Quantiser.load(tmp_path / "damaged")


@pytest.mark.skipif(not {"avx2", "fma"} <= target_features(), reason="needs a processor with AVX2 and FMA")
@pytest.mark.parametrize("features", ["+avx,+fma,+avx2", "+avx,+fma"], ids=["avx2", "generic"])
def test_other_instruction_sets_give_the_same_scores(model, features):
    program = (
        "from tests.engine.scoring.test_quantiser_scorer import load_model, noise_checksum;"
        "print(noise_checksum(load_model('en-us')))"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, env=environment)
    assert int(printed) == noise_checksum(model)


def noise_checksum(model):
    return zlib.crc32(scores(model, np.random.default_rng(0).standard_normal(RATE, np.float32)).tobytes())
