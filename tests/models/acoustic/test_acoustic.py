import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

from benchmarks.frontend import senone_disagreement
from cortivox import ModelError, Recognizer
from cortivox.models.acoustic.model import KIND, load_model
from cortivox.models.acoustic.phones import BEGIN, END, INSIDE, SINGLE
from cortivox.models.builtin import builtin_acoustic_path
from cortivox.models.formats.archive import load_archive, save_archive
from cortivox.models.formats.sphinx_mdef import build_phones, read_definition
from cortivox.models.formats.sphinx_params import read_feature_parameters
from cortivox.models.ngram.kneser_ney import kneser_ney
from cortivox.models.ngram.sentences import Sentences
from cortivox.models.words.lexicon import Lexicon


@pytest.fixture(scope="module")
def model():
    return load_model("en-us-gaussian")


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(builtin_acoustic_path(), tmp_path / "model")


@pytest.mark.parametrize(
    ("position", "triphone", "senones"),
    [
        (BEGIN, "SIL K AE", [2770, 2841, 2904]),
        (END, "AE T +NSN+", [4242, 4423, 4519]),
        (SINGLE, "SIL AH SIL", [507, 622, 796]),
        (INSIDE, "AA NG ZH", [3506, 3508, 3538]),
        (INSIDE, "ZH ZH ZH", [123, 124, 125]),
    ],
)
def test_triphones_have_the_senones_of_the_file(model, position, triphone, senones):
    phones, in_file, _ = build_phones(read_definition(builtin_acoustic_path() / "mdef"), model.phones.transitions)
    left, phone, right = map(phones.names.index, triphone.split())
    hmm = phones.triphones[position, phone, phones.left_contexts[left], phones.right_contexts[right]]
    assert in_file[phones.senones[hmm]].tolist() == senones


def test_scores_agree_with_pocketsphinx(model):
    pytest.importorskip("pocketsphinx")
    samples, _ = soundfile.read(Path(__file__).parents[3] / "samples" / "command.flac", dtype="int16")
    assert senone_disagreement(model, samples) < 0.4


@pytest.mark.parametrize(
    ("name", "files", "audio", "text"),
    [
        ("hub4wsj_sc_8k", {"dictionary": "hub4wsj_sc_8k/lm/turtle.dic", "lm": "hub4wsj_sc_8k/lm/turtle.DMP"},
         "goforward/goforward.raw", "go forward ten meters"),
        ("an4_ci_cont", {"dictionary": "goforward/turtle.dic", "grammar": "goforward/goforward.gram"},
         "goforward/goforward.raw", "go forward ten meters"),
        ("tidigits", {"dictionary": "tidigits/lm/tidigits.dic", "lm": "tidigits/lm/tidigits.DMP"},
         "tidigits/test/dhd.2934z.raw", "two nine three four zero"),
        ("tdt_sc_8k", {"dictionary": "tdt_sc_8k/lm/mandarin_notone.dic", "grammar": "tdt_sc_8k/lm/check.gram"},
         "../audio-formats/speech_recognition/chinese.flac", "砸 自己 的 脚"),
    ],
)  # fmt: skip
def test_other_sphinx_models_give_the_known_answer(shared_data, name, files, audio, text):
    root = shared_data / "sphinx-models"
    recognizer = Recognizer(root / name, **{option: root / path for option, path in files.items()})
    source = (np.fromfile(root / audio, "<i2"), 16000) if audio.endswith(".raw") else (root / audio,)
    assert recognizer.transcribe(*source).text == text


@pytest.mark.parametrize("name", ["mdef", "means", "variances", "sendump", "transition_matrices"])
def test_a_cut_off_file_is_named(folder, name):
    whole = (folder / name).read_bytes()
    for size in (0, 3, 45, 700, 1100, len(whole) // 2, len(whole) - 9):
        (folder / name).write_bytes(whole[:size])
        with pytest.raises(ModelError, match=name):
            load_model(folder)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-svspec 0-38", r"\(13, 13, 13\).*\(39,\)"),
        ("-svspec 0-12//13-38", "leave no stream empty"),
        ("-feat 1s_3c", "-feat 1s_3c is not supported"),
        ("-upperf 9000", "9000.0, expected 100 to 8000"),
        ("nfilt", "-name value"),
    ],
)
def test_settings_that_do_not_fit_are_named(folder, line, message):
    with (folder / "feat.params").open("a") as file:
        file.write(f"\n{line}\n")
    with pytest.raises(ModelError, match=message):
        load_model(folder)


def test_a_missing_front_end_is_not_guessed_in_silence(tmp_path, caplog):
    assert read_feature_parameters(tmp_path / "feat.params")[0].sample_rate == 16000
    assert "feat.params is missing" in caplog.text


def test_text_files_read_the_same_however_they_were_saved(shared_data, tmp_path):
    source = shared_data / "sphinx-models" / "an4_ci_cont" / "hmm"
    for path in source.iterdir():
        data = path.read_bytes()
        if path.name in ("mdef", "feat.params"):
            data = data.decode().replace(" ", "\t").replace("\n", "\r\n\r\n").encode("utf-8-sig")
        (tmp_path / path.name).write_bytes(data)
    ours, clean = load_model(tmp_path), load_model(source)
    assert (ours.features, ours.phones.names) == (clean.features, clean.phones.names)
    np.testing.assert_array_equal(ours.phones.senones, clean.phones.senones)


def test_a_saved_model_comes_back_whole(model, tmp_path):
    ngrams = kneser_ney(Sentences.of([["a", "b"], ["b"]]), 2)
    replace(model, lexicon=Lexicon({"a": ["AH"]}), ngrams=ngrams, scale=0.5).save(tmp_path / "mine")
    loaded, features = load_model(tmp_path / "mine"), np.ones((2, 39), np.float32)
    assert (loaded.features, loaded.language, loaded.scale) == (model.features, "en", 0.5)
    assert (loaded.lexicon.pronunciations("a"), loaded.ngrams.digest) == ((("AH",),), ngrams.digest)
    np.testing.assert_array_equal(loaded.phones.triphones, model.phones.triphones)
    np.testing.assert_array_equal(loaded.codebook.score(features), model.codebook.score(features))


def test_a_saved_model_keeps_its_quantiser(tmp_path):
    (learned := load_model("en-us")).save(tmp_path / "mine")
    loaded, audio = load_model(tmp_path / "mine"), Path(__file__).parents[3] / "samples" / "command.flac"
    np.testing.assert_equal(loaded.quantiser.to_arrays(), learned.quantiser.to_arrays())
    ours, theirs = (Recognizer(model, phrases=["turn on the kitchen light"]) for model in (loaded, learned))
    assert ours.transcribe(audio).words == theirs.transcribe(audio).words != ()


def test_a_saved_model_with_a_bad_array_is_refused(model, tmp_path):
    model.save(path := tmp_path / "mine")
    settings, arrays = load_archive(path, KIND)
    for name, array in arrays.items():
        for damaged in ({name: array[:1]}, {name: array - array.dtype.type(10**7)}, {}):
            save_archive(path, KIND, settings, {key: arrays[key] for key in arrays if key != name} | damaged)
            with pytest.raises(ModelError, match="mine"):
                load_model(path)


def test_the_default_model_does_not_fall_back_when_its_weights_are_missing(monkeypatch, tmp_path):
    monkeypatch.setattr("cortivox.models.acoustic.model.builtin_quantiser_path", lambda: tmp_path / "weights")
    with pytest.raises(ModelError, match="weights"):
        load_model("en-us")


@pytest.mark.parametrize("wrong", [None, 5, ["en-us"]])
def test_a_model_of_the_wrong_type_is_named(wrong):
    with pytest.raises(ModelError, match=type(wrong).__name__):
        Recognizer(model=wrong)
