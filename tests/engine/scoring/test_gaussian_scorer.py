from pathlib import Path

import jiwer
import numpy as np
import pytest
import soxr

from cortivox import Recognizer
from cortivox.engine.scoring.fmllr import gather_statistics, identity_prior
from cortivox.engine.scoring.gaussian_scorer import GaussianScorer
from cortivox.engine.scoring.speaker import adapter_for
from cortivox.frontend.audio import read_samples
from cortivox.frontend.features import FeatureStream
from cortivox.frontend.survey import survey
from cortivox.kernels.gaussians.fmllr import Occupancy
from cortivox.kernels.simd.vectors import padded
from cortivox.models.acoustic.codebook import Codebook
from cortivox.models.acoustic.model import load_model

SPEECH = read_samples(Path(__file__).parents[3] / "samples" / "sample.flac", 16000)
NARROW = soxr.resample(soxr.resample(SPEECH, 16000, 8000), 8000, 16000)
ZEROS = np.zeros(16000, np.float32)


@pytest.fixture(scope="module")
def model():
    return load_model("en-us-gaussian")


@pytest.fixture(scope="module")
def recognizer(model):
    return Recognizer(model)


def scores(scorer, samples, chunk=10**9):
    scorer.start()
    blocks = []
    for start in range(0, len(samples) + 1, chunk):
        scorer.feed(samples[start : start + chunk], final=start + chunk > len(samples))
        blocks.append(np.zeros((scorer.ready, padded(5126)), np.float32))
        scorer.fill(blocks[-1], 1.0, False)
    return np.vstack(blocks)[:, :5126]


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("stride", [1, 2])
def test_any_chunking_gives_the_same_bits(model, live, stride):
    whole, pieces = (GaussianScorer(model, stride, live=live) for _ in range(2))
    for samples in (SPEECH[8000:12000], SPEECH, NARROW[:9000]):
        rows = scores(whole, samples)
        assert len(rows) == -(-((len(samples) - 410) // 160 + 2) // stride)
        np.testing.assert_array_equal(scores(pieces, samples, 1000), rows)


def test_a_file_carries_nothing_over_and_its_level_does_not_matter(model):
    scorer = GaussianScorer(model)
    first, _ = scores(scorer, SPEECH), scores(scorer, NARROW)
    np.testing.assert_allclose(scores(scorer, SPEECH / 1024), first, atol=0.05)


def test_live_scores_come_before_the_end(model):
    scorer = GaussianScorer(model, live=True)
    scorer.feed(SPEECH[:17000], final=False)
    assert scorer.ready > 95


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize(
    "samples", [ZEROS[:0], ZEROS, ZEROS + 0.5, SPEECH[9000:9001], SPEECH[9000:11000], SPEECH * 1e-30]
)
def test_degenerate_sound_gives_finite_scores(model, samples, live):
    rows = scores(GaussianScorer(model, live=live), samples)
    assert np.isfinite(rows).all() and bool(len(rows)) == bool(len(samples))


@pytest.mark.parametrize(
    "samples",
    [
        SPEECH / 300,
        SPEECH / 2 + 0.3,
        (SPEECH / SPEECH.max() * 3).clip(-1, 1),
        np.concatenate([ZEROS, SPEECH, ZEROS]),
        NARROW,
    ],
    ids=["faint", "offset", "clipped", "zeros around", "narrow"],
)
def test_a_poor_recording_gives_nearly_the_same_words(recognizer, samples):
    spoken = "the weather will be cold in the morning and warm in the afternoon"
    assert jiwer.wer(spoken, recognizer.transcribe(samples, 16000).text) <= 2 / 13


def test_the_end_of_the_band_is_found(model):
    assert survey(SPEECH, model.features).high_hz > 7000
    assert 3700 < survey(NARROW, model.features).high_hz <= 4000


def test_the_warp_follows_the_voice(model):
    deeper = soxr.resample(SPEECH, 16000, 16000 * 1.15)
    usual, low = (adapter_for(model).fit(samples).normalisation.warp for samples in (SPEECH, deeper))
    assert usual / low == pytest.approx(1.15, abs=0.07)


def test_fmllr_undoes_a_known_map():
    rng = np.random.default_rng(0)
    means, variances = rng.normal(0, 3, (20, 1, 3)), rng.uniform(0.5, 2, (20, 1, 3))
    codebook = Codebook(means, variances, np.ones((20, 1, 1)), range(20), [0, 0, 0])
    senones = rng.integers(20, size=20000).astype(np.uint32)
    clean = rng.normal(means[senones, 0], np.sqrt(variances[senones, 0]))
    heard = (clean @ (np.eye(3) + rng.normal(0, 0.2, (3, 3))) + 1).astype(np.float32)
    occupancy = Occupancy(np.arange(len(senones), dtype=np.uint32), senones, np.ones(len(senones), np.float32))
    transform = gather_statistics(codebook, 3, heard, codebook.quantise(heard), occupancy).solve()
    np.testing.assert_allclose(transform(heard), clean, atol=0.1)
    np.testing.assert_allclose(identity_prior(codebook, 3, np.arange(20)).solve().matrix, np.eye(3), atol=1e-9)


def test_refitting_to_an_alignment_raises_its_likelihood(model):
    adapter = adapter_for(model)
    speaker = adapter.fit(SPEECH, adapt=False)
    before = speaker.codebook.score(speaker.features(SPEECH))
    senones = before.argmax(axis=1)
    heard = speaker.band.projection(FeatureStream(model.features, speaker.normalisation).feed(SPEECH, True))
    occupancy = Occupancy(np.arange(len(senones), dtype="u4"), senones.astype("u4"), np.ones(len(senones), "f4"))
    found = speaker.codebook.quantise(speaker.transform(heard), senones)
    statistics = gather_statistics(speaker.codebook, model.features.n_cepstra, heard, found, occupancy)
    speaker = adapter.refit(speaker, statistics)
    after = speaker.codebook.score(speaker.features(SPEECH))[np.arange(len(senones)), senones]
    assert after.mean() + np.linalg.slogdet(speaker.transform.matrix)[1] > before.max(axis=1).mean() + 0.5
