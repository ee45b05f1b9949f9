"""Whole training runs on half a minute of synthetic speech, and on real speech where it is at hand."""

import multiprocessing
import shutil
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

from cortivox import Aligner, InputError, Lexicon, Recognizer, build_lm, load_model, train
from cortivox.engine.batch.corpus import read_corpus
from cortivox.engine.output.error_rate import count_errors
from cortivox.engine.training.work_folder import WorkFolder
from cortivox.frontend.audio import read_samples

CORPUS = Path(__file__).parents[3] / "samples" / "corpus"
SAVED = Path(__file__).parent / "graphemes.safetensors"
FIRST = "please call me when you get home"


def error_rate(recognizer, utterances):
    texts = [result.text for result in recognizer.transcribe_many(utterances)]
    return count_errors([utterance.text for utterance in utterances], texts).rate


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    path = tmp_path_factory.mktemp("trained") / "letters.model"
    return path, train(CORPUS, path, graphemes=True, jobs=1)


def test_a_grapheme_model_works_alone_and_knows_no_english(trained):
    path, report = trained
    assert list(path.parent.iterdir()) == [path]
    assert error_rate(Recognizer(path), read_corpus(CORPUS)) < 0.15
    model = load_model(path)
    assert model.language is None and "zebra" not in model.lexicon and not report.skipped and not report.misfits
    assert [phone.phone for phone in Aligner(path).align(CORPUS / "01.flac", FIRST).words[1].phones] == list("call")
    lm = build_lm_of(path.parent.parent, "please call me when you get home\nwhen you get zebras")
    assert Recognizer(path, lm=lm).transcribe(CORPUS / "01.flac").text == FIRST


def build_lm_of(folder, text):
    (folder / "text.txt").write_text(text)
    return build_lm([folder / "text.txt"])


def test_the_likelihood_rises_in_every_pass_that_splits_nothing(trained):
    for history in trained[1].likelihoods.values():
        assert history[-1] > history[0] and (np.diff(history[-3:]) > -0.01).all()


def test_a_model_saved_by_the_first_release_still_works():
    assert Recognizer(SAVED).transcribe(CORPUS / "01.flac").text == FIRST


@pytest.mark.parametrize(("codebook", "n_books"), [("global", 1), ("phone", 40)])
def test_tied_codebooks_with_the_builtin_dictionary(codebook, n_books, tmp_path):
    report = train(CORPUS, tmp_path / "model", codebook=codebook)
    model = report.model
    assert len(model.codebook.means) == n_books and (model.language, model.lexicon, model.ngrams) == ("en", None, None)
    assert "CH" not in report.unseen_phones and "OY" not in report.unseen_phones
    phrases = [utterance.text for utterance in read_corpus(CORPUS)]
    assert error_rate(Recognizer(model, phrases=phrases), read_corpus(CORPUS)) == 0


def test_the_model_is_the_same_for_any_workers(monkeypatch, tmp_path):
    monkeypatch.setattr("cortivox.engine.training.work_folder._FEWEST_SHARD_WORDS", 40)
    train(CORPUS, tmp_path / "one", graphemes=True, jobs=1)
    train(CORPUS, tmp_path / "three", graphemes=True, jobs=3)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as processes:
        train(CORPUS, tmp_path / "processes", graphemes=True, executor=processes)
    assert (tmp_path / "one").read_bytes() == (tmp_path / "three").read_bytes() == (tmp_path / "processes").read_bytes()


def test_a_stopped_run_resumes_to_the_same_model(trained, tmp_path, monkeypatch):
    shares, listen, listened = [], WorkFolder.align, []

    def stop_late(share):
        shares.append(share)
        if sum(shares) > 0.9:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(CORPUS, tmp_path / "model", graphemes=True, progress=stop_late)
    assert not (tmp_path / "model").exists()
    shares.clear()
    monkeypatch.setattr(WorkFolder, "align", lambda *arguments: listened.append(1) or listen(*arguments))
    report = train(CORPUS, tmp_path / "model", graphemes=True, progress=shares.append)
    assert len(listened) == 1 and sum(shares) == pytest.approx(1) and report.likelihoods == trained[1].likelihoods
    assert (tmp_path / "model").read_bytes() == trained[0].read_bytes() and len(list(tmp_path.iterdir())) == 1


def test_a_dictionary_is_kept_with_its_unseen_phones_and_the_rate_follows_the_corpus(trained, tmp_path):
    for utterance in read_corpus(CORPUS):
        soundfile.write(tmp_path / f"{utterance.id}.wav", read_samples(utterance.path, 8000), 8000)
        (tmp_path / f"{utterance.id}.lab").write_text(utterance.text)
    entries = dict(trained[1].model.lexicon.items()) | {"zzz": ["ʒ ʒ"]}
    del entries["home"]
    report = train(tmp_path, tmp_path / "model", dictionary=Lexicon(entries), language="de")
    model = load_model(tmp_path / "model")
    assert (model.features.sample_rate, model.language) == (8000, "de")
    assert report.unseen_phones == ["ʒ"] and report.guessed_words == ["home"] and "zzz" in model.lexicon
    assert "home" in model.lexicon and error_rate(Recognizer(model), read_corpus(CORPUS)) < 0.25


@pytest.mark.parametrize(
    ("count", "text", "settings", "message"),
    [
        (2, None, {}, "too little usable speech"),
        (12, "", {}, "12 skipped, such as 01: its transcript is empty"),
        (12, "mañana vamos juntos", {}, "built-in English dictionary lacks"),
        (12, None, {"language": "es"}, "give --dict or --graphemes"),
        (12, "123", {"graphemes": True}, "no words that are written with letters"),
        (12, None, {"codebook": "word"}, "expected one of global"),
        (12, None, {"gaussians": 0}, "from 1 to"),
        (12, None, {"graphemes": True, "language": 49}, "expected a tag"),
        (12, "hush", {"dictionary": Lexicon({"hush": ["SIL"]})}, "no phones other than silence"),
    ],
)
def test_a_hopeless_run_stops_and_leaves_nothing(count, text, settings, message, tmp_path):
    utterances = [each if text is None else replace(each, text=text) for each in read_corpus(CORPUS)[:count]]
    with pytest.raises(InputError, match=message):
        train(utterances, tmp_path / "model", **settings)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("corpus", [None, [], ["01.flac"]])
def test_a_corpus_of_another_type_is_refused(corpus, tmp_path):
    with pytest.raises(InputError, match="must be a folder"):
        train(corpus, tmp_path / "model")


def test_a_file_is_replaced_only_on_request_and_an_input_never(tmp_path):
    corpus = Path(shutil.copytree(CORPUS, tmp_path / "corpus"))
    (tmp_path / "model").write_text("precious")
    (corpus / "02.txt").unlink()
    for output, overwrite, message in [
        ("model", False, "--overwrite"),
        ("corpus/01.txt", True, "also an input"),
        ("corpus/02.flac", True, "also an input"),
        ("corpus", True, "is a folder"),
        ("model/inside", True, "is not a folder that you may write to"),
    ]:
        with pytest.raises(InputError, match=message):
            train(corpus, tmp_path / output, overwrite=overwrite)
    assert (tmp_path / "model").read_text() == "precious"


def test_real_speech_trains_well_and_wrong_transcripts_are_found(shared_data, tmp_path):
    an4 = shared_data / "an4"
    utterances = read_corpus(an4 / "train")[::4]
    for number in (10, 100):
        utterances[number] = replace(utterances[number], text="march third nineteen sixty")
    report = train(utterances, tmp_path / "model", dictionary=an4 / "an4.dic")
    assert {utterances[10].id, utterances[100].id} <= {*report.misfits, *report.skipped} and len(report.misfits) < 6
    assert error_rate(Recognizer(report.model, lm=an4 / "an4.lm"), read_corpus(an4 / "test")[::3]) < 0.2
