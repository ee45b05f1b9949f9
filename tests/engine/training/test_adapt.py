import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from cortivox import InputError, Lexicon, Recognizer, adapt, load_model, read_lexicon
from cortivox.cli.main import cli
from cortivox.engine.batch.corpus import read_corpus
from cortivox.engine.output.error_rate import count_errors
from cortivox.engine.scoring.speaker import adapter_for
from cortivox.frontend.audio import read_samples
from cortivox.models.builtin import builtin_acoustic_path, builtin_dictionary_path

SAMPLES = Path(__file__).parents[3] / "samples"
GAUSSIAN = "en-us-gaussian"
LETTERS = Path(__file__).parents[1] / "training" / "graphemes.safetensors"


def fit_to_a_new_sentence(model):
    samples = read_samples(SAMPLES / "sample.flac", 16000)
    return model.codebook.score(adapter_for(model).fit(samples).features(samples)).max(axis=1).mean()


def test_the_speaker_fits_better_and_threads_change_nothing(tmp_path):
    report = adapt(SAMPLES / "corpus", tmp_path / "one", model=GAUSSIAN, jobs=1)
    adapt(SAMPLES / "corpus", tmp_path / "three", model=GAUSSIAN, jobs=3)
    assert (report.method, report.recognised_seconds, report.skipped) == ("MLLR and MAP", 0, {})
    assert (tmp_path / "one").read_bytes() == (tmp_path / "three").read_bytes()
    assert fit_to_a_new_sentence(load_model(tmp_path / "one")) > fit_to_a_new_sentence(load_model(GAUSSIAN)) + 1
    assert Recognizer(tmp_path / "one").transcribe(SAMPLES / "command.flac").text == "turn on the kitchen light"


def test_speech_without_transcripts_is_recognised_first(tmp_path):
    shutil.copytree(SAMPLES / "corpus", tmp_path / "corpus", ignore=shutil.ignore_patterns("*.txt"))
    call = ["adapt", str(tmp_path / "corpus"), "--model", GAUSSIAN, "-o", str(tmp_path / "model")]
    run = CliRunner().invoke(cli, call, catch_exceptions=False)
    assert run.exit_code == 0 and "from 0.0 s of transcribed" in run.stderr and "MLLR" in run.stderr
    assert fit_to_a_new_sentence(load_model(tmp_path / "model")) > fit_to_a_new_sentence(load_model(GAUSSIAN)) + 1
    again = CliRunner().invoke(cli, call, catch_exceptions=False)
    assert again.exit_code == 1 and "--overwrite" in again.stderr


@pytest.mark.parametrize(("count", "method"), [(1, "none"), (2, "shift")])
def test_little_speech_backs_off_and_says_so(count, method, tmp_path, caplog):
    report, before = (
        adapt(read_corpus(SAMPLES / "corpus")[:count], tmp_path / "model", model=GAUSSIAN),
        load_model(GAUSSIAN),
    )
    assert report.method == method and "too little for MLLR" in caplog.text
    assert np.array_equal(report.model.codebook.means, before.codebook.means) == (method == "none")
    assert fit_to_a_new_sentence(report.model) > fit_to_a_new_sentence(before) - 0.1


def test_unusable_utterances_are_named_and_none_left_is_an_error(tmp_path):
    good = read_corpus(SAMPLES / "corpus")[0]
    bad = [
        replace(good, id="missing", path=str(tmp_path / "missing.wav")),
        replace(good, id="empty", text=""),
        replace(good, id="wrong", text="six thick thistle sticks shook"),
        replace(good, id="clicks", text="xhosa"),
    ]
    english, needed = read_lexicon(builtin_dictionary_path()), f"please call me when you get home {bad[2].text}".split()
    words = Lexicon({word: english.pronunciations(word) for word in needed} | {"xhosa": ["CLICK OW S AH"]})
    report = adapt([good, *bad], tmp_path / "model", model=GAUSSIAN, dictionary=words)
    expected = {"missing": "cannot be read", "empty": "is empty", "wrong": "does not fit", "clicks": "lacks: CLICK"}
    assert report.skipped.keys() == expected.keys() and all(expected[name] in report.skipped[name] for name in expected)
    with pytest.raises(InputError, match="no usable speech to adapt to; 4 skipped"):
        adapt(bad, tmp_path / "other", model=GAUSSIAN, dictionary=words)


def test_a_trained_model_keeps_its_words(tmp_path):
    report = adapt(SAMPLES / "corpus", tmp_path / "model", model=LETTERS)
    assert report.method == "MLLR and MAP" and report.model.language is None
    assert (
        Recognizer(tmp_path / "model").transcribe(SAMPLES / "corpus" / "01.flac").text
        == "please call me when you get home"
    )


def test_a_semicontinuous_sphinx_folder_becomes_one_file(shared_data, tmp_path):
    folder = shared_data / "sphinx-models" / "hub4wsj_sc_8k"
    adapt(SAMPLES / "corpus", tmp_path / "model", model=folder)
    assert fit_to_a_new_sentence(load_model(tmp_path / "model")) > fit_to_a_new_sentence(load_model(folder)) + 0.5
    assert Recognizer(tmp_path / "model").transcribe(SAMPLES / "command.flac").text == "turn on the kitchen light"


def test_a_real_speaker_gets_fewer_errors(shared_data, tmp_path):
    utterances = read_corpus(shared_data / "arctic-bdl")
    adapt(utterances[:50], tmp_path / "model", model=GAUSSIAN)
    before, after = (
        count_errors(
            [each.text for each in utterances[50:]],
            [each.text for each in Recognizer(source).transcribe_many(utterances[50:])],
        )
        for source in (GAUSSIAN, tmp_path / "model")
    )
    assert after.rate < 0.9 * before.rate


def test_a_single_recording_uses_the_transcript_beside_it(tmp_path):
    report = adapt(SAMPLES / "sample.flac", tmp_path / "model", model=GAUSSIAN)
    assert report.transcribed_seconds > 1
    assert report.recognised_seconds == 0


def test_a_transcript_that_cannot_be_read_is_not_taken_for_a_missing_one(tmp_path):
    corpus = Path(shutil.copytree(SAMPLES / "corpus", tmp_path / "corpus"))
    (corpus / "01.txt").write_bytes("Café".encode("latin-1"))
    (corpus / "02.txt").unlink()
    report = adapt(corpus, tmp_path / "model", model=LETTERS)
    assert list(report.skipped) == ["01"] and "not UTF-8" in report.skipped["01"] and report.recognised_seconds > 0


def test_a_data_folder_may_lack_its_text_but_not_have_a_faulty_one(tmp_path):
    (tmp_path / "wav.scp").write_text("".join(f"u{n} {SAMPLES}/corpus/0{n}.flac\n" for n in (1, 2)))
    assert adapt(tmp_path, tmp_path / "none", model=LETTERS).transcribed_seconds == 0
    (tmp_path / "text").write_text("U1 please call me when you get home\n")
    report = adapt(tmp_path, tmp_path / "some", model=LETTERS)
    assert report.transcribed_seconds > 1 and report.recognised_seconds > 1
    (tmp_path / "text").write_text("u1 please\nu1 call\n")
    with pytest.raises(InputError, match="used twice"):
        adapt(tmp_path, tmp_path / "faulty", model=LETTERS)


def test_a_file_of_a_sphinx_model_is_never_the_output(tmp_path):
    folder = Path(shutil.copytree(builtin_acoustic_path(), tmp_path / "sphinx"))
    with pytest.raises(InputError, match="also an input"):
        adapt(SAMPLES / "corpus", folder / "means", model=folder, overwrite=True)
