import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from benchmarks.align import read_ctm, times_of
from cortivox import Aligner, InputError
from cortivox.engine.batch.corpus import Utterance, read_corpus
from cortivox.frontend.audio import read_samples

RATE = 16000
SAMPLES = Path(__file__).parents[2] / "samples"
CORPUS = read_corpus(SAMPLES / "corpus")
SOUNDS = [read_samples(utterance.path, RATE) for utterance in CORPUS]
TEXTS = [utterance.text for utterance in CORPUS]
UNRELATED = "Glaciers carve deep valleys while volcanic islands sink slowly beneath tropical lagoons."


@pytest.fixture(scope="module", params=["en-us", "en-us-gaussian"])
def aligner(request):
    return Aligner(request.param)


@pytest.fixture(scope="module")
def alone(aligner):
    """The word times of each sample sentence, aligned by itself."""
    return [times_of(result) for result in aligner.align_many(CORPUS)]


@pytest.fixture(scope="module")
def arctic(shared_data):
    return {utterance.id: utterance for utterance in read_corpus(shared_data / "arctic-slt")}


def filler(n_words, seed=0):
    return " ".join(random.Random(seed).choices(UNRELATED.lower().strip(".").split(), k=n_words))


def assert_in_order(result):
    timed = [word for word in result.words if word.start is not None]
    phones = [phone for word in timed for phone in word.phones]
    assert all((word.start, word.end) == (word.phones[0].start, word.phones[-1].end) for word in timed)
    assert all(0 <= phone.start < phone.end <= result.offset + result.duration + 1e-4 for phone in phones)
    assert all(before.end <= after.start for before, after in pairwise(phones))


def check_reading(aligner, alone, parts, pause=0.0, jobs=None):
    """Each part is a sample's number, a (number,) that the text lacks, other sound, or text that nobody says."""
    sounds, texts, expected = [], [], []
    for part in parts:
        if isinstance(part, str):
            texts.append(part)
            expected.append(np.full((len(part.split()), 2), np.nan))
        elif isinstance(part, int):
            texts.append(TEXTS[part])
            expected.append(alone[part] + sum(map(len, sounds)) / RATE)
            sounds += [SOUNDS[part], np.zeros(round(pause * RATE), np.float32)]
        else:
            sounds.append(SOUNDS[part[0]] if isinstance(part, tuple) else part)
    result = aligner.align(np.concatenate(sounds), " ".join(texts), RATE, jobs=jobs)
    found, expected = times_of(result), np.concatenate(expected)
    assert_in_order(result)
    np.testing.assert_array_equal(np.isnan(found), np.isnan(expected))
    assert np.nanmax(np.abs(found - expected)) < 0.15
    assert (np.abs(found - expected) > 0.05).sum() <= 0.06 * np.isfinite(expected).sum()
    return result


def test_words_come_back_as_written_with_the_phones_that_were_said(aligner):
    result = aligner.align(CORPUS[10].path, "“The NEXT train — arrives in-about 5 minutes!”")
    assert [word.word for word in result.words] == ["“The", "NEXT", "train", "arrives", "in-about", "5", "minutes!”"]
    assert [phone.phone for phone in result.words[5].phones] == ["F", "AY", "V"]
    assert result.confidence > 0.85
    assert (result.warnings, result.by_rule) == ((), ())
    assert_in_order(result)


def test_the_reading_that_was_spoken_is_chosen():
    aligner = Aligner(words={"train": "P L EY N", "arives": "ER AY V Z"})
    result = aligner.align(CORPUS[10].path, "The next train arives in about V minutes")
    phones = [" ".join(phone.phone for phone in word.phones) for word in result.words]
    assert (phones[2], phones[3], result.by_rule) == ("T R EY N", "ER AY V Z", ())


def test_an_unknown_word_is_pronounced_by_rule_and_listed_once(aligner, alone):
    text = TEXTS[1].replace("garden", "gardenn")
    result = aligner.align(np.tile(SOUNDS[1], 2), f"{text} {text}", RATE)
    assert result.by_rule == ("gardenn",)
    np.testing.assert_allclose(times_of(result)[: len(alone[1])], alone[1], atol=0.05)


def test_a_word_that_cannot_be_pronounced_gets_no_times(aligner, alone):
    check_reading(aligner, alone, [0, "привет", 1])


def test_times_follow_the_sound_to_a_fraction_of_a_frame(aligner):
    """Frames are 10 ms apart, so whole frames could not come this close."""
    for delay in (48, 112):
        early, late = (
            times_of(aligner.align(np.pad(SOUNDS[3], (n, 0), "reflect"), TEXTS[3], RATE)) for n in (0, delay)
        )
        assert np.median(np.abs(late - early - delay / RATE)) < 0.002


def test_a_join_between_two_words_is_found_where_it_was_made(aligner):
    pieces = []
    for result, sound in zip(aligner.align_many(CORPUS), SOUNDS, strict=True):
        word = max(result.words[1:-1], key=lambda word: len(word.phones))
        pieces.append((word.word, sound[round((word.start + 0.02) * RATE) : round((word.end - 0.02) * RATE)]))
    words, sounds = zip(*pieces, strict=True)
    starts = times_of(aligner.align(np.concatenate(sounds), " ".join(words), RATE))[1:, 0]
    assert np.median(np.abs(starts - np.cumsum([len(sound) for sound in sounds[:-1]]) / RATE)) < 0.01


@pytest.mark.parametrize(
    "parts",
    [
        pytest.param([0, UNRELATED, 1, 2], id="unspoken sentence"),
        pytest.param([0, (1,), 2, (3,), (4,), 5], id="speech without text"),
        pytest.param([0, (1,), UNRELATED, 2], id="other speech in place of a sentence"),
        pytest.param([filler(40000), 0, 1, 2, filler(3000, 1)], id="preamble and licence"),
        pytest.param([0, 1, filler(2000), 2, 3, filler(500, 1), 4, 5], id="skipped chapters"),
        pytest.param([(7,), (8,), (9,), (10,), (11,), 0, 1, filler(300)], id="text that starts late"),
        pytest.param([2, 2, 2, 3, 2], id="repeated sentence"),
        pytest.param([0, (1,), 1, 2], id="second take"),
    ],
)
@pytest.mark.parametrize("pause", [0, 1.2])
def test_damage_stays_local(aligner, alone, parts, pause):
    check_reading(aligner, alone, parts, pause)


def test_a_repeated_chapter_is_found_at_its_next_copy(aligner, alone):
    check_reading(aligner, alone, [*range(4), filler(400), *range(4), filler(400), *range(4)], pause=1.2)


@pytest.mark.parametrize("pause", [0, 1.2])
def test_an_aside_that_quotes_a_later_copy_does_not_lead_there(aligner, alone, pause):
    gap = np.zeros(round(pause * RATE), np.float32)
    check_reading(aligner, alone, [0, 1, (2,), gap, 3, 4, 5, filler(400), " ".join(TEXTS[:6])], pause)


def test_noise_and_music_are_passed_over(aligner, alone):
    generator, time = np.random.default_rng(0), np.arange(RATE // 4) / RATE
    noise = generator.normal(0, 0.05, 8 * RATE) * np.abs(np.sin(np.arange(8 * RATE) / 2000))
    notes = [np.sin(2 * np.pi * pitch * time) ** 3 * np.exp(-9 * time) for pitch in generator.uniform(200, 900, 32)]
    check_reading(aligner, alone, [0, noise, 1, 0.2 * np.concatenate(notes), 2], pause=0.3)


def test_threads_and_pickling_change_nothing(aligner, alone):
    serial, shared = (check_reading(aligner, alone, range(6), pause=1.2, jobs=jobs) for jobs in (1, 3))
    assert serial == shared
    with ThreadPoolExecutor(3) as threads:
        results = pickle.loads(pickle.dumps(aligner)).align_many(SAMPLES / "corpus", threads)
        np.testing.assert_array_equal(np.concatenate(list(map(times_of, results))), np.concatenate(alone))


def test_a_segment_keeps_the_times_of_its_recording(aligner, alone):
    (result,) = aligner.align_many([Utterance("part", CORPUS[0].path, TEXTS[0], start=0.1)])
    np.testing.assert_allclose(times_of(result), alone[0], atol=0.03)


@pytest.mark.parametrize(
    ("sound", "text", "message"),
    [
        (SOUNDS[0], "", "its text is empty"),
        (SOUNDS[0], " ... —\n", "its text is empty"),
        (SOUNDS[0], "привет", "no words that the dictionary can pronounce"),
        (SOUNDS[0], None, "expected a string"),
        (SOUNDS[0], UNRELATED, "does not match its text"),
        (SOUNDS[0], filler(200), "does not match its text"),
        (np.concatenate(SOUNDS), filler(500), "does not match its text"),
        (SOUNDS[0][:14000], " ".join(TEXTS), "too short for its text of 98 words"),
        (np.zeros(RATE), TEXTS[0], "holds no speech"),
        (SOUNDS[0][6000:6100], TEXTS[0], "no speech|does not match"),
    ],
    ids=range(10),
)
def test_no_times_are_invented(aligner, sound, text, message):
    with pytest.raises(InputError, match=message):
        aligner.align(sound, text, RATE)


def test_a_partial_match_has_a_warning_and_a_low_confidence(aligner, alone):
    result = check_reading(aligner, alone, [0, 1, 2, filler(100)])
    assert result.warnings == ("the audio: fits its text badly: 100 of 123 words not heard",)
    assert result.confidence < 0.2


def test_audio_cut_anywhere_gives_times_in_order(aligner):
    for cut in range(900, 9000, 1300):
        result = aligner.align(SOUNDS[3][3000 + cut : -3000 - cut], TEXTS[3], RATE)
        assert_in_order(result)
        assert all(word.start is not None for word in result.words[3:-2])


def test_real_speech_is_aligned_close_to_its_labels(aligner, arctic, shared_data):
    labels = read_ctm(shared_data / "arctic-slt" / "words.ctm")
    errors = []
    for result in aligner.align_many(list(arctic.values())[:30]):
        assert_in_order(result)
        errors.append(np.abs(times_of(result) - labels[result.id]))
    assert np.concatenate(errors).mean() < 0.015


def test_real_speech_with_typeset_text(aligner, arctic):
    audio, typed = arctic["slt_a0004"].path, "Lord, but I’m glad to see-you again, Phil."
    plain, result = times_of(aligner.align(audio, arctic["slt_a0004"].text)), aligner.align(audio, typed)
    assert result.text == typed
    np.testing.assert_allclose(times_of(result)[:, 0], np.delete(plain[:, 0], 6), atol=0.001)


@pytest.mark.parametrize(
    ("text", "same", "as_in"), [("we ever forget it", [1, 2, 3], [2, 3, 4]), ("will we ever forgte it", [0, 1], [0, 1])]
)
def test_a_slip_in_the_text_shows_in_the_confidence(aligner, arctic, text, same, as_in):
    audio = arctic["slt_a0005"].path
    exact, result = aligner.align(audio, "will we ever forget it"), aligner.align(audio, text)
    np.testing.assert_allclose(times_of(result)[same], times_of(exact)[as_in], atol=0.03)
    assert result.confidence < exact.confidence - 0.01


def test_a_long_noise_leaves_the_end_as_exact_as_the_start(aligner, arctic, shared_data):
    labels, chosen = read_ctm(shared_data / "arctic-slt" / "words.ctm"), list(arctic.values())[:40]
    sounds = [read_samples(utterance.path, RATE) for utterance in chosen]
    sounds[19] = np.append(sounds[19], np.random.default_rng(0).normal(0, 0.05, 90 * RATE))
    starts = np.cumsum([0, *map(len, sounds)]) / RATE
    expected = np.concatenate([labels[utterance.id] + starts[index] for index, utterance in enumerate(chosen)])
    result = aligner.align(np.concatenate(sounds), " ".join(utterance.text for utterance in chosen), RATE)
    assert all(half.mean() < 0.017 for half in np.array_split(np.abs(times_of(result) - expected), 2))


@pytest.mark.parametrize("name", ["hub4wsj_sc_8k", "an4_ci_cont"])
def test_other_kinds_of_sphinx_model_agree_with_the_default(shared_data, name):
    folder = shared_data / "sphinx-models"
    audio, text = next((folder / "goforward").glob("*.raw")), "go forward ten meters"
    other = Aligner(folder / name, dictionary=next((folder / "goforward").glob("*.dic*")))
    np.testing.assert_allclose(
        times_of(other.align(audio, text, RATE)), times_of(Aligner().align(audio, text, RATE)), atol=0.1
    )
