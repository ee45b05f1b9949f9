"""Recognition from end to end: on the synthetic samples, on inputs that other tools get wrong, and on real speech."""

import logging
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from cortivox import CortivoxError, InputError, Recognizer, build_lm
from cortivox.engine.alignment.forced import all_rows
from cortivox.engine.backends.senones import SenoneBackend
from cortivox.engine.batch.corpus import read_corpus
from cortivox.engine.output.error_rate import count_errors, normalised_words

SAMPLES = Path(__file__).parents[2] / "samples"
SPEECH, RATE = soundfile.read(SAMPLES / "corpus" / "01.flac", dtype="float32")
TEXT = "please call me when you get home"
both_models = pytest.mark.parametrize("model", ["en-us", "en-us-gaussian"])

recognizer_for = cache(Recognizer)


def pink_noise(seconds):
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(size=seconds * RATE))
    noise = np.fft.irfft(spectrum / np.sqrt(np.arange(len(spectrum)) + 1))
    return 0.3 * noise / np.abs(noise).max()


def error_rate(recognizer, utterances):
    texts = [result.text for result in recognizer.transcribe_many(utterances)]
    return count_errors([utterance.text for utterance in utterances], texts).rate


def test_a_lone_array_or_file_is_a_batch_of_one():
    with (SAMPLES / "corpus" / "01.flac").open("rb") as file:
        for audio in (SPEECH, file):
            assert [result.text for result in recognizer_for().transcribe_many(audio, sample_rate=RATE)] == [TEXT]


def test_phrases_that_came_as_an_iterator_survive_pickling():
    recognizer = Recognizer(phrases=(phrase for phrase in [TEXT, "stop"]))
    for original in (recognizer, recognizer.with_grammar(phrases=map(str.lower, [TEXT]))):
        assert pickle.loads(pickle.dumps(original)).transcribe(SPEECH, RATE).text == TEXT


def test_the_times_of_given_scores_do_not_follow_the_tempo_of_a_preset():
    backend, fast = SenoneBackend(), recognizer_for(preset="fast")
    rows = all_rows(backend.sources(backend.speech).audio.new_scorer(), SPEECH, backend.lang.phones.n_senones)
    stream = fast.stream(scores=True)
    expected = [word.start for word in recognizer_for().transcribe(SPEECH, RATE).words]
    for result in (fast.decode(rows), *stream.feed(rows), *stream.finish()):
        assert [word.start for word in result.words] == pytest.approx(expected, abs=0.05)


@both_models
@pytest.mark.parametrize("preset", ["fast", "balanced", "accurate"])
def test_every_preset_hears_the_samples(model, preset):
    assert error_rate(Recognizer(model, preset=preset), read_corpus(SAMPLES / "corpus")[:4]) <= 0.2


@both_models
def test_words_are_in_order_inside_the_recording(model):
    result = recognizer_for(model).transcribe(SPEECH, RATE)
    times = [time for word in result.words for time in (word.start, word.end)]
    assert result.text == TEXT
    assert [0, *times, result.duration] == sorted([0, *times, result.duration])
    assert all(word.end > word.start and 0 < word.confidence < 1 for word in result.words)
    assert result.confidence > 0.7


@both_models
@pytest.mark.parametrize(
    ("samples", "rate"),
    [
        (np.stack([soxr.resample(SPEECH, RATE, 44100)] * 2, axis=1), 44100),
        (soxr.resample(SPEECH, RATE, 8000), 8000),
        (SPEECH / 2 + 0.3, RATE),
        (SPEECH / 1000, RATE),
        (np.clip(3 * SPEECH, -1, 1), RATE),
        (np.stack([SPEECH] * 6, axis=1), RATE),
    ],
    ids=["44.1 kHz stereo", "8 kHz", "offset", "faint", "clipped", "six channels"],
)
def test_a_poor_copy_gives_nearly_the_same_words(model, samples, rate):
    assert count_errors([TEXT], [recognizer_for(model).transcribe(samples, rate).text]).rate <= 1 / 7


@both_models
@pytest.mark.parametrize(
    "samples",
    [
        np.zeros(3 * RATE),
        pink_noise(60),
        pink_noise(1)[: RATE // 2],
        0.5 * np.sin(np.arange(5 * RATE) / 6),
        np.zeros(0),
    ],
    ids=["zeros", "pink noise", "a burst of noise", "tone", "nothing"],
)
def test_what_is_not_speech_gives_no_text(model, samples):
    result = recognizer_for(model).transcribe(samples, RATE)
    assert (result.text, result.words, result.error) == ("", (), None)


@both_models
def test_results_depend_neither_on_what_came_before_nor_on_threads(model):
    recognizer, clips = recognizer_for(model), [SPEECH / 16, SPEECH[::-1], SPEECH[: len(SPEECH) // 2]] * 3
    serial = [recognizer.transcribe(clip, RATE) for clip in clips]
    assert serial[:3] == serial[3:6] == serial[6:]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda clip: recognizer.transcribe(clip, RATE), clips)) == serial


def test_long_speech_without_pauses_is_cut_by_itself():
    tight = np.trim_zeros(np.where(np.abs(SPEECH) > 0.003, SPEECH, 0))
    result = recognizer_for("en-us").transcribe(np.tile(tight, 40), RATE)
    assert result.duration > 60
    assert count_errors([" ".join([TEXT] * 40)], [result.text]).rate < 0.1


def test_alternatives_start_with_the_result_and_all_differ():
    twice = np.concatenate([SPEECH, np.zeros(2 * RATE), SPEECH])
    result = recognizer_for("en-us").transcribe(twice, RATE, alternatives=5)
    texts = [alternative.text for alternative in result.alternatives]
    assert texts[0] == result.text == f"{TEXT} {TEXT}"
    assert len(set(texts)) == 5
    assert recognizer_for("en-us").transcribe(twice, RATE).alternatives == ()


def test_an_added_word_is_recognised_and_its_boost_counts():
    assert Recognizer(words={"Hoam": ("HH OW M", 1000)}).transcribe(SPEECH, RATE).text == TEXT.replace("home", "Hoam")
    assert Recognizer(words={"Hoam": ("HH OW M", 0.01)}).transcribe(SPEECH, RATE).text == TEXT


def test_an_upper_case_language_model_works_with_a_lower_case_dictionary(tmp_path, caplog):
    (tmp_path / "text").write_text(f"{TEXT}\nzebras graze\n")
    build_lm([tmp_path / "text"]).write_arpa(tmp_path / "lower.arpa")
    upper = (tmp_path / "lower.arpa").read_text()
    for word in TEXT.split():
        upper = upper.replace(f"\t{word}", f"\t{word.upper()}").replace(f" {word}", f" {word.upper()}")
    (tmp_path / "upper.arpa").write_text(upper)
    phones = ["P L IY Z", "K AO L", "M IY", "W EH N", "Y UW", "G EH T", "HH OW M"]
    (tmp_path / "words.dict").write_text("".join(f"{w} {p}\n" for w, p in zip(TEXT.split(), phones, strict=True)))
    with caplog.at_level(logging.WARNING):
        recognizer = Recognizer(lm=tmp_path / "upper.arpa", dictionary=tmp_path / "words.dict")
    assert recognizer.transcribe(SPEECH, RATE).text == TEXT
    assert "2 of its 9 words have no pronunciation" in caplog.text
    assert "zebras" in caplog.text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"preset": "best"}, "expected one of fast, balanced, accurate"),
        ({"search": "beam"}, "'viterbi' or 'cortical'"),
        ({"lm": "a.arpa", "phrases": ["a"]}, "not lm and phrases"),
        ({"lm": "missing.arpa"}, "missing.arpa"),
        ({"model": "en-gb"}, "en-us-gaussian"),
    ],
)
def test_wrong_settings_say_what_was_expected(settings, message):
    with pytest.raises(CortivoxError, match=message):
        Recognizer(**settings)


# The published errors, and half a point for other processors and dictionaries; a point where there are few words.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "corpus", "most"),
    [
        ({}, "librispeech-dev-clean", 0.129),
        ({}, "librispeech-dev-other", 0.269),
        ({}, "consultations", 0.506),
        ({}, "meetings", 0.573),
        ({"preset": "fast"}, "librispeech-dev-clean", 0.186),
        ({"preset": "accurate"}, "consultations", 0.473),
        ({"preset": "accurate"}, "meetings", 0.565),
        ({"model": "en-us-gaussian"}, "librispeech-dev-clean", 0.241),
    ],
    ids=str,
)
def test_errors_on_real_speech(shared_data, settings, corpus, most):
    utterances = read_corpus(shared_data / corpus)
    texts = [result.text for result in recognizer_for(**settings).transcribe_many(utterances)]
    assert count_errors([utterance.text for utterance in utterances], texts, normalised_words).rate <= most


def test_every_container_gives_its_words(shared_data):
    folder = shared_data / "audio-formats" / "made"
    special = {"truncated.wav", "no-samples.wav", "pcm16-16k.raw"}
    paths = [path for path in sorted(folder.iterdir()) if path.suffix and path.name not in special]
    texts = {Path(result.path).name: result.text for result in recognizer_for("en-us").transcribe_many(paths)}
    assert len(texts) > 45
    misheard = {name: text for name, text in texts.items() if text != "will we ever forget it"}
    # Through a telephone codec the first word is a near tie, for any reader.
    assert all("8k" in name and text == "well we ever forget it" for name, text in misheard.items()), misheard


@pytest.mark.parametrize(
    ("model", "files", "audio", "text"),
    [
        ("hub4wsj_sc_8k", {}, "goforward/goforward.raw", "go forward ten meters"),
        (
            "hub4wsj_sc_8k",
            {"lm": "hub4wsj_sc_8k/lm/turtle.DMP", "dictionary": "hub4wsj_sc_8k/lm/turtle.dic"},
            "goforward/goforward.raw",
            "go forward ten meters",
        ),
        (
            "an4_ci_cont",
            {"grammar": "goforward/goforward.gram", "dictionary": "goforward/turtle.dic"},
            "goforward/goforward.raw",
            "go forward ten meters",
        ),
        ("en-us", {"grammar": "goforward/goforward.fsg"}, "goforward/goforward.raw", "go forward ten meters"),
        (
            "tidigits",
            {"lm": "tidigits/lm/tidigits.lm.bin", "dictionary": "tidigits/lm/tidigits.dic"},
            "tidigits/test/dhd.2934z.raw",
            "two nine three four zero",
        ),
        (
            "tdt_sc_8k",
            {"grammar": "tdt_sc_8k/lm/check.gram", "dictionary": "tdt_sc_8k/lm/mandarin_notone.dic"},
            "../audio-formats/speech_recognition/chinese.flac",
            "砸 自己 的 脚",
        ),
    ],
)
def test_sphinx_models_give_their_known_answers(shared_data, model, files, audio, text):
    folder = shared_data / "sphinx-models"
    recognizer = Recognizer(model if model == "en-us" else folder / model, **{k: folder / v for k, v in files.items()})
    assert recognizer.transcribe(folder / audio, 16000 if audio.endswith(".raw") else None).text == text


def test_a_foreign_model_asks_for_its_own_files_and_decodes_with_them(shared_data):
    model = shared_data / "sphinx-models" / "tdt_sc_8k"
    with pytest.raises(CortivoxError, match="--dict"):
        Recognizer(model)
    with pytest.raises(CortivoxError, match="--lm"):
        Recognizer(model, dictionary=model / "lm" / "mandarin_notone.dic")
    recognizer = Recognizer(
        model, dictionary=model / "lm" / "mandarin_notone.dic", lm=model / "lm" / "gigatdt.5000.DMP"
    )
    assert "自己" in recognizer.transcribe(shared_data / "audio-formats" / "speech_recognition" / "chinese.flac").text


@pytest.mark.parametrize("name", ["search", "cortical_mode", "sensitivity"])
def test_a_wrong_setting_is_refused_before_any_model_is_opened(name, tmp_path):
    with pytest.raises(InputError, match=f"{name} is 'quick'"):
        Recognizer(tmp_path / "missing", **{name: "quick"})


def test_further_words_must_be_a_list():
    with pytest.raises(InputError, match="expected a word"):
        Recognizer(phrases=["stop"]).with_words(5)
