import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from cortivox import ModelError, Recognizer, adapt, load_model, read_samples
from cortivox.cli.main import cli
from cortivox.engine.batch.corpus import Utterance, read_corpus
from cortivox.engine.neural.labels import Example
from cortivox.engine.output.error_rate import count_errors
from cortivox.engine.training import adapted_parts, labelling
from cortivox.engine.training.labelling import LabelledUtterance, divided
from cortivox.engine.training.long_recordings import in_sentences
from cortivox.engine.training.teacher import Teacher, texts_of_cuts
from cortivox.models.acoustic.model import Topic
from cortivox.models.ngram.kneser_ney import kneser_ney
from cortivox.models.ngram.sentences import Sentences

SAMPLES = Path(__file__).parents[3] / "samples"
CORPUS = read_corpus(SAMPLES / "corpus")
LETTERS = Path(__file__).with_name("graphemes.safetensors")


def ngrams_of(*sentences):
    return kneser_ney(Sentences.of(map(str.split, sentences)))


@pytest.fixture
def untranscribed(tmp_path):
    return Path(shutil.copytree(SAMPLES / "corpus", tmp_path / "corpus", ignore=shutil.ignore_patterns("*.txt")))


@pytest.fixture
def pupil():
    """The English model with a tiny language model, which lacks most of the corpus's words."""
    return replace(load_model("en-us-gaussian"), ngrams=ngrams_of("please call the kitchen", "the light is on"))


def test_the_teachers_words_reach_the_pupil_and_its_file(pupil, tmp_path, monkeypatch):
    monkeypatch.setattr(adapted_parts, "TOPIC_WORDS", 20)
    pause = np.zeros(24000, np.float32)
    parts = [part for each in CORPUS * 2 for part in (read_samples(each.path, 16000), pause)]
    soundfile.write(tmp_path / "talk.wav", np.concatenate(parts), 16000)
    shares = []
    report = adapt(tmp_path / "talk.wav", tmp_path / "model", model=pupil, teacher="en-us", progress=shares.append)
    assert report.changed == ("Gaussians", "language model") and sum(shares) == pytest.approx(1)
    assert report.taught_seconds > 20 and report.transcribed_seconds == report.recognised_seconds == 0
    assert report.errors_before.rate > 0.7 > 0.4 > report.errors_after.rate
    assert Recognizer(tmp_path / "model").transcribe(CORPUS[0].path).text == "please call me when you get home"


def test_parts_that_do_not_fit_the_teachers_words_are_reported(pupil, untranscribed, tmp_path, monkeypatch, caplog):
    def with_a_wrong_text(*arguments):
        for samples, text in texts_of_cuts(*arguments):
            yield from ((samples, text), (samples, "unquestionably " * 30))

    monkeypatch.setattr(labelling, "texts_of_cuts", with_a_wrong_text)
    adapt(untranscribed, tmp_path / "model", model=pupil, teacher="en-us")
    assert "Left out 1 of the parts of 01: it does not fit its text" in caplog.text


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("DOCTOR: please call me\nPATIENT: when you get home", "please call me when you get home"),
        ("please [noise] call me", "please [noise] call me"),
    ],
)
def test_speaker_labels_are_not_learned_as_words(text, spoken):
    (utterance,) = in_sentences([replace(CORPUS[0], text=text)], 30, None, None, 1)
    assert utterance.text.split() == spoken.split()


def test_each_talker_of_a_call_keeps_their_own_words(tmp_path):
    first, second = (read_samples(path, 16000) for path in (CORPUS[0].path, SAMPLES / "command.flac"))
    call = np.zeros((16000 * 8, 2), np.float32)
    call[16000 : 16000 + len(first), 0], call[32000 : 32000 + len(second), 1] = first, second
    soundfile.write(tmp_path / "call.wav", call, 16000)
    teacher, utterance = Teacher("en-us", "en"), Utterance("call", str(tmp_path / "call.wav"), start=0.5)
    (taught,) = teacher.transcribe([utterance], None, 1, lambda _: None)
    texts = {text for _, text in texts_of_cuts(teacher._sources.audio, utterance, None, taught)}
    assert texts == {"please call me when you get home", "turn on the kitchen light"}


def test_the_command_reports_errors_skips_and_what_was_left_out(untranscribed, tmp_path, monkeypatch):
    monkeypatch.setattr(adapted_parts, "find_spec", lambda _: None)
    soundfile.write(untranscribed / "quiet.wav", np.zeros(16000), 16000)
    (untranscribed / "broken.wav").write_bytes(b"RIFF")
    call = ["adapt", str(untranscribed), "--teacher", "en-us", "-o", str(tmp_path / "model")]
    run = CliRunner().invoke(cli, call, catch_exceptions=False)
    expected = "[neural]", "language model is left out", "against the teacher", "heard no words", "Skipped broken"
    assert run.exit_code == 0 and [part for part in expected if part not in run.stderr] == []


def test_the_old_model_is_kept_if_it_is_better(untranscribed, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(adapted_parts.mllr, "adapted", lambda codebook, *_: replace(codebook, means=-codebook.means))
    report = adapt(untranscribed, tmp_path / "model", model=LETTERS, teacher=LETTERS)
    assert report.errors_before.errors < report.errors_after.errors and "is kept" in caplog.text
    assert (report.changed, report.method) == ((), "none")
    assert np.array_equal(load_model(tmp_path / "model").codebook.means, load_model(LETTERS).codebook.means)


def test_a_teacher_is_never_the_output(untranscribed, tmp_path):
    teacher = shutil.copy(LETTERS, tmp_path)
    run = CliRunner().invoke(cli, ["adapt", str(untranscribed), "--teacher", teacher, "-o", teacher, "--overwrite"])
    assert run.exit_code == 1 and "also an input" in run.stderr


def test_a_topics_new_words_are_pronounced_by_rule_unless_another_language_model_is_given(pupil):
    model = replace(pupil, topic=Topic(ngrams_of("turn on the kitchin light"), 0.9))
    assert Recognizer(model).transcribe(SAMPLES / "command.flac").text == "turn on the kitchin light"
    assert "kitchin" not in Recognizer(model, lm=pupil.ngrams).transcribe(SAMPLES / "command.flac").text
    with pytest.raises(ModelError, match="weight"):
        replace(model, topic=model.topic._replace(weight=1.0))


def test_a_second_topic_keeps_the_first(pupil):
    for word in ("first", "second"):
        pupil = adapted_parts.with_topic(pupil, [LabelledUtterance("teacher", None, words=[word] * 300)])
    assert {"first", "second"} <= set(pupil.topic.ngrams.words)


@pytest.mark.parametrize(("n_labelled", "n_held"), [(4, 0), (12, 2), (720, 72)])
def test_the_share_that_is_held_aside_shrinks_and_only_it_keeps_its_samples(n_labelled, n_held):
    one = LabelledUtterance("teacher", None, Example(None, np.zeros(500)), samples=np.zeros(1))
    learned, held = divided([one] * n_labelled + [LabelledUtterance("itself", None)])
    assert (len(learned), len(held)) == (n_labelled + 1 - n_held, n_held)
    assert all(each.samples is None for each in learned) and all(each.samples is not None for each in held)


def test_half_a_minute_leaves_the_network_alone(tmp_path, caplog):
    report = adapt(SAMPLES / "corpus", tmp_path / "model")
    assert report.changed == ("Gaussians",) and report.errors_before is None and "network is left out" in caplog.text


@pytest.mark.slow
def test_the_network_learns_a_voice_for_the_fast_preset(shared_data, tmp_path):
    pytest.importorskip("torch")
    train, test = (
        [each for each in read_corpus(shared_data / "fsdd" / part) if "nicolas" in each.id]
        for part in ("train", "test")
    )
    assert "network" in adapt(train[::2], tmp_path / "model").changed
    before, after = (
        count_errors([each.text for each in test], [each.text for each in recognizer.transcribe_many(test)])
        for recognizer in (Recognizer(model, preset="fast") for model in ("en-us", tmp_path / "model"))
    )
    assert after.errors < 0.8 * before.errors
