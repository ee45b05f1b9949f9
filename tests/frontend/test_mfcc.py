import numpy as np
import pytest
import python_speech_features

from benchmarks.frontend import decode, kaldi_mfcc
from cortivox import InputError, mfcc
from cortivox.frontend.cepstra import CepstrumStream, sphinx_recipe
from cortivox.frontend.deltas import DeltaStream
from cortivox.frontend.filterbank import EnergyStream, FilterBank, Framing
from cortivox.frontend.settings import FeatureSettings


def sound(n_samples):
    times = np.arange(n_samples)
    voice = 3000 * np.sin(times / 9) * np.sin(times / 700) ** 2
    return (voice + np.random.default_rng(0).normal(200, 300, n_samples)).astype(np.int16)


@pytest.mark.parametrize(("rate", "n_fft"), [(8000, 512), (16000, 512), (22050, 1024), (44100, 2048)])
@pytest.mark.parametrize("n_samples", [100, 400, 560, 561, 170_000])
def test_matches_python_speech_features(rate, n_fft, n_samples):
    samples = sound(n_samples)
    expected = python_speech_features.mfcc(samples, rate, nfft=n_fft)
    np.testing.assert_allclose(mfcc(samples, rate), expected, atol=5e-3)


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_matches_kaldi(rate):
    np.testing.assert_allclose(mfcc(sound(9000), rate, "kaldi"), kaldi_mfcc(sound(9000), rate), atol=5e-3)


@pytest.mark.parametrize(
    ("n_fft", "length", "hop"),
    [(32, 32, 5), (64, 33, 33), (128, 101, 16), (256, 255, 80), (512, 512, 512), (4096, 2401, 999)],
)
def test_every_bin_and_their_sum_match_numpy(n_fft, length, hop):
    samples, window = sound(length + 20 * hop).astype(float), np.hamming(length)
    emphasised = samples - 0.97 * np.append(0, samples[:-1])
    powers = abs(np.fft.rfft(np.lib.stride_tricks.sliding_window_view(emphasised, length)[::hop] * window, n_fft)) ** 2
    expected = np.column_stack([powers, powers.sum(axis=1)])
    stream = EnergyStream(FilterBank(Framing(window, hop, n_fft, tail="drop"), np.eye(n_fft // 2 + 2)))
    energies = stream.feed(samples, final=True)[:, : expected.shape[1]]
    np.testing.assert_allclose(np.sqrt(energies), np.sqrt(expected), atol=1e-6 * np.sqrt(expected.max()))


def test_silence_matches_the_originals():
    zeros = np.zeros(1000, np.int16)
    np.testing.assert_allclose(mfcc(zeros, 16000), python_speech_features.mfcc(zeros), atol=1e-3)
    np.testing.assert_allclose(mfcc(zeros, 16000, "kaldi"), kaldi_mfcc(zeros, 16000), atol=1e-3)


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ({}, FeatureSettings()),
        ({"transform": "legacy", "lifter": 0}, FeatureSettings(transform="legacy", lifter=0)),
        ({"transform": "htk", "unit_area": False}, FeatureSettings(transform="htk", unit_area=False)),
        ({"remove_dc": True, "round_filters": False}, FeatureSettings(remove_dc=True, round_filters=False)),
    ],
)
def test_matches_pocketsphinx(tmp_path, options, settings):
    (tmp_path / "dict").write_text("a AH\n")
    decoder = pytest.importorskip("pocketsphinx").Decoder(
        lm=None, dict=str(tmp_path / "dict"), keyphrase="a", mfclogdir=str(tmp_path), loglevel="FATAL"
    )
    for name, value in options.items():
        decoder.config[name] = value
    decoder.reinit_feat()
    decode(decoder, samples := sound(8000))
    expected = np.fromfile(next(tmp_path.glob("*.mfc")), ">f4")[1:].reshape(-1, 13)
    ours = (
        CepstrumStream(sphinx_recipe(settings)).feed(samples, True)[:, 0] if options else mfcc(samples, 16000, "sphinx")
    )
    np.testing.assert_allclose(ours, expected, atol=5e-3)


def test_floats_and_channels_give_the_same_cepstra():
    samples = sound(3000)
    stereo = np.column_stack([samples, samples])
    for variant in (samples / 32768, samples.astype(float), stereo, stereo.T):
        np.testing.assert_array_equal(mfcc(variant, 16000, "sphinx"), mfcc(samples, 16000, "sphinx"))
    assert mfcc([], 16000).shape == (0, 13)


@pytest.mark.parametrize("chunk", [1, 160, 777])
def test_any_chunking_gives_the_same_bits(chunk):
    def features(size):
        settings, samples = FeatureSettings(long_deltas=True), sound(3001)
        cepstra, deltas = CepstrumStream(sphinx_recipe(settings)), DeltaStream(settings)
        pieces = [(samples[start : start + size], False) for start in range(0, len(samples), size)]
        return np.vstack([deltas.feed(cepstra.feed(*piece)[:, 0], piece[1]) for piece in [*pieces, ([], True)]])

    np.testing.assert_array_equal(features(chunk), features(10**6))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0.0, np.nan], 16000), "reach nan"),
        ((np.zeros((2, 2, 2)), 16000), r"shape \(2, 2, 2\)"),
        ((["a"], 16000), "expected integers or floats"),
        (([0], 16), "sample_rate is 16,"),
        (([0], 16000, "htk"), "'htk', expected one of"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        mfcc(*arguments)
