import errno
import gzip
import math
import signal

import pytest
from click.testing import CliRunner

from cortivox.cli.lm import command
from cortivox.engine import language_model
from cortivox.engine.language_model import build_lm, measure_perplexity
from cortivox.errors import InputError
from cortivox.models.ngram.model import read_ngrams
from tests.test_mishaps import stopped_at

TEXT = "Dr. Lee paid $5. Turn on the lights!\n\nTurn off the lights, Zorblax.\n"


@pytest.fixture(autouse=True)
def text_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text.txt").write_text(TEXT)
    return tmp_path / "text.txt"


def run(arguments):
    return CliRunner().invoke(command, arguments.split())


def test_ordinary_text_becomes_a_model_of_spoken_words(tmp_path):
    (tmp_path / "test.txt").write_text("Turn on the radio.")
    result = run("text.txt --output out/model.arpa.gz --order 4 --test test.txt")
    model = read_ngrams("out/model.arpa.gz")
    assert model.order == 4
    assert " ".join(model.automaton().words) == "dollars dr. five lee lights off on paid the turn zorblax"
    marked = ["<s>", "turn", "on", "the", "radio", "</s>"]
    expected = math.exp(-sum(model.log_prob(marked[:end]) for end in range(2, 7)) / 5)
    assert result.stdout.startswith(f"perplexity {expected:.2f} on 4 words in 1 sentences")
    assert "the 1 unknown" in result.stdout


def test_files_read_the_same_however_they_are_split_and_saved(tmp_path, monkeypatch):
    first, second = TEXT.split("\n\n")
    (tmp_path / "first").write_bytes(first.encode("utf-16"))
    (tmp_path / "second").write_bytes(gzip.compress(second.replace("\n", "\r\n").encode("utf-8-sig")))
    expected = build_lm("text.txt").digest
    assert build_lm(["first", "second"]).digest == expected
    monkeypatch.setattr(language_model, "_BLOCK_CHARACTERS", 1)
    assert build_lm(["second", "first"]).digest == expected


def test_another_language_keeps_its_spellings_and_numbers(text_file):
    text_file.write_text("Öffne 3 Türen.", encoding="utf-8")
    assert run("text.txt -o model.arpa --language de").exit_code == 0
    assert read_ngrams("model.arpa").automaton().words == ["drei", "türen", "öffne"]


def test_mixing_adds_the_domain_to_the_default_model():
    alone, mixed = build_lm("text.txt"), build_lm("text.txt", mix=0.25)
    assert mixed.log_prob("lights zorblax") == pytest.approx(
        alone.log_prob("lights zorblax") + math.log(0.25), abs=1e-4
    )
    assert mixed.log_prob("one of") > mixed.log_prob("of") > -math.inf
    assert measure_perplexity(mixed, "text.txt").n_unknown == 0


@pytest.mark.parametrize(
    "arguments", ["text.txt -o text.txt", "text.txt -o m --mix 1", "text.txt -o m --order 0", "text.txt -o m --test no"]
)
def test_a_wrong_call_changes_nothing(arguments, text_file):
    assert run(arguments).exit_code == 2
    assert list(text_file.parent.iterdir()) == [text_file]
    assert text_file.read_text() == TEXT


@pytest.mark.parametrize(("data", "cause"), [(b"", "no words"), (b"... !", "no words"), (b"RIFF\0\1 a", "not a text")])
def test_a_file_without_text_is_named(text_file, data, cause):
    text_file.write_bytes(data)
    with pytest.raises(InputError, match=rf"text\.txt: .*{cause}"):
        build_lm("text.txt")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("name", ["model.arpa", "model.arpa.gz"])
def test_a_kill_or_a_full_disk_leaves_the_earlier_model(tmp_path, name):
    def build():
        command.main(["text.txt", "-o", name, "--overwrite"], standalone_mode=False)

    build()
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_text("the old model")
    assert stopped_at(len(whole) - 1, False, build) == errno.EFBIG
    assert stopped_at(len(whole) - 1, True, build) == -signal.SIGXFSZ
    assert (tmp_path / name).read_text() == "the old model"
    build()
    assert (tmp_path / name).read_bytes() == whole
