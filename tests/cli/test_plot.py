import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from matplotlib.image import imread

from cortivox.cli.main import cli

COMMAND = Path(__file__).parents[2] / "samples" / "command.flac"


def plot(*arguments):
    return CliRunner().invoke(cli, ["plot", "--model", "en-us-gaussian", *map(str, arguments)])


def test_draws_a_picture_without_options(tmp_path):
    result = plot(COMMAND, "--output", tmp_path / "new" / "a.png")
    assert result.exit_code == 0, result.output
    picture = imread(tmp_path / "new" / "a.png")
    assert (picture[..., 2] - picture[..., 0] > 0.5).sum() > 1000  # the blue of the beliefs


@pytest.mark.parametrize(("option", "first"), [("--text", "Turn"), ("--phrases", "turn")])
def test_shows_the_given_words(tmp_path, option, first):
    (tmp_path / "said.txt").write_text("Turn on the kitten light.\n")
    result = plot(COMMAND, option, tmp_path / "said.txt", "-o", tmp_path / "a.svg")
    assert result.exit_code == 0, result.output
    assert all(f"<!-- {word} -->" in (tmp_path / "a.svg").read_text() for word in (first, "kitten"))


@pytest.mark.parametrize("n_samples", [1, 8000])
def test_silence_is_drawn_too(tmp_path, n_samples):
    soundfile.write(tmp_path / "quiet.wav", np.zeros(n_samples), 16000)
    assert plot(tmp_path / "quiet.wav", "-o", tmp_path / "a.svg").exit_code == 0
    assert "no words recognised" in (tmp_path / "a.svg").read_text()


def test_a_part_of_exactly_the_longest_length_is_drawn(tmp_path):
    soundfile.write(tmp_path / "quiet.wav", np.zeros(13 * 16000), 16000)
    assert 32.2 - 12.2 > 20
    result = plot(tmp_path / "quiet.wav", "--start", 12.2, "--end", 32.2, "-o", tmp_path / "a.svg")
    assert result.exit_code == 0, result.output


def test_wrong_calls_are_refused(tmp_path):
    disguised = shutil.copy(COMMAND, tmp_path / "audio.png")
    for arguments, message in [
        ((disguised, "-o", disguised), "overwrite"),
        ((COMMAND, "-o", tmp_path / "a.txt"), "must end in"),
        ((COMMAND, "-o", tmp_path / "a.png", "--start", 2, "--end", 1), "after --start"),
        ((COMMAND, "-o", tmp_path / "a.png", "--start", "nan"), "after --start"),
        ((COMMAND, "-o", tmp_path / "a.png", "--cortical-mode", "quick"), "not one of"),
        ((COMMAND, "-o", tmp_path / "a.png", "--text", COMMAND, "--lm", COMMAND), "only one of"),
    ]:
        result = plot(*arguments)
        assert (result.exit_code, message in result.output) == (2, True), result.output
