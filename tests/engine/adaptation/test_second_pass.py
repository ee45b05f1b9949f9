from pathlib import Path

import numpy as np
import pytest

from benchmarks.conditions import joined_by_speaker
from cortivox import Recognizer
from cortivox.engine.adaptation import second_pass
from cortivox.engine.backends.quantiser_tuning import QUANTISER
from cortivox.engine.batch.corpus import read_corpus
from cortivox.engine.inputs.sources import Cut
from cortivox.engine.output.error_rate import count_errors
from cortivox.engine.scoring.speaker import adapter_for
from cortivox.frontend.audio import read_samples

RATE = 16000
CORPUS = read_corpus(Path(__file__).parents[3] / "samples" / "corpus")
SENTENCES = [read_samples(utterance.path, RATE) for utterance in CORPUS]
PAUSE = np.zeros(2 * RATE, np.float32)


@pytest.fixture(scope="module")
def recognizer():
    return Recognizer(preset="accurate")


@pytest.fixture(autouse=True)
def short_passages(monkeypatch):
    monkeypatch.setattr(second_pass, "_SHORTEST_PASSAGE_SECONDS", 15.0)


def speakers_of(recognizer, sounds):
    learner, speakers = recognizer._decoder, {}
    for fold in learner.folds([Cut(number, number, samples) for number, samples in enumerate(sounds)], map):
        speakers |= zip((cut.start for cut in fold.cuts), learner.adapted_speakers(fold), strict=True)
    return [speakers[number] for number in range(len(sounds))]


def test_each_utterance_fits_the_codebook_that_the_others_taught_better_than_the_models(recognizer):
    for samples, speaker in zip(SENTENCES, speakers_of(recognizer, SENTENCES), strict=True):
        features = speaker.features(samples)
        taught, original = (
            book.score(features).max(axis=1).mean() for book in (speaker.codebook, speaker.band.codebook)
        )
        assert taught > original


def test_an_utterance_does_not_teach_its_own_codebook(recognizer):
    before, after = (speakers_of(recognizer, [first, *SENTENCES[2:]]) for first in SENTENCES[:2])
    assert np.array_equal(before[0].codebook.means, after[0].codebook.means)
    assert not np.array_equal(before[1].codebook.means, after[1].codebook.means)


def test_too_little_speech_and_another_band_teach_nothing(recognizer):
    assert speakers_of(recognizer, SENTENCES[:2]) == [None, None]
    noises = np.random.default_rng(0).normal(0, 0.1, (4, 5 * RATE)).astype(np.float32)
    assert all(speaker.codebook is speaker.band.codebook for speaker in speakers_of(recognizer, noises))
    telephone = read_samples(read_samples(SENTENCES[0], 8000, RATE), RATE, 8000)
    speaker = speakers_of(recognizer, [telephone, *SENTENCES[1:]])[0]
    alone = adapter_for(recognizer._backend.model).fit(telephone)
    assert np.array_equal(speaker.codebook.means, alone.codebook.means)


def test_a_recording_of_several_passages_gives_the_same_on_any_threads(recognizer, monkeypatch):
    monkeypatch.setattr(second_pass, "_PASSAGE_SECONDS", 25.0)
    samples = np.concatenate([part for sentence in SENTENCES * 2 for part in (sentence, PAUSE)])
    alone, shared = (recognizer.transcribe(samples, RATE, jobs=jobs, alternatives=2) for jobs in (1, 3))
    assert alone == shared
    assert count_errors([" ".join(utterance.text for utterance in CORPUS * 2)], [alone.text]).rate < 0.1


def test_a_grammar_does_without_the_first_pass_of_a_given_preset():
    recognizer = Recognizer(phrases=[CORPUS[0].text, "stop"], preset=QUANTISER.speech["accurate"])
    assert count_errors([CORPUS[0].text], [recognizer.transcribe(SENTENCES[0], RATE).text]).rate == 0


def test_recordings_of_real_speakers_get_fewer_errors_than_by_default(recognizer, shared_data, tmp_path):
    recordings = joined_by_speaker(read_corpus(shared_data / "librispeech-dev-clean")[:100], tmp_path)
    accurate, balanced = (
        count_errors([one.text for one in recordings], [result.text for result in system.transcribe_many(recordings)])
        for system in (recognizer, Recognizer())
    )
    assert accurate.rate < balanced.rate
