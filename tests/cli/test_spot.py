import json
from pathlib import Path

import pytest
import soundfile
from click.testing import CliRunner

from cortivox.cli.main import cli

SAMPLES = Path(__file__).parents[2] / "samples"
WEATHER = SAMPLES / "sample.flac"
KEYWORDS = ["--keyword", "the morning", "--keyword", "afternoon", "--keyword", "smart mirror"]


def spot(*arguments, **settings):
    return CliRunner().invoke(cli, ["spot", *map(str, arguments)], catch_exceptions=False, **settings)


def test_each_hit_has_a_line_with_its_times_and_score():
    run = spot(WEATHER, *KEYWORDS)
    lines = [line.split("\t") for line in run.stdout.splitlines()]
    assert (run.exit_code, [line[3] for line in lines]) == (0, ["the morning", "afternoon"])
    assert all(float(start) < float(end) and float(score) >= 0.5 for start, end, score, _ in lines)
    assert spot(WEATHER, *KEYWORDS, "--sensitivity", 0).stdout == ""


def test_a_bad_input_fails_alone(tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "keywords.txt").write_text("afternoon\n")
    run = spot(WEATHER, tmp_path / "empty.wav", "--keywords", tmp_path / "keywords.txt", "--format", "jsonl")
    good, bad = map(json.loads, run.stdout.splitlines())
    assert (run.exit_code, [hit["word"] for hit in good["words"]], bad["words"]) == (1, ["afternoon"], [])
    assert "empty.wav" in bad["error"]


def test_raw_audio_can_be_piped_in_live():
    pcm = soundfile.read(WEATHER, dtype="int16")[0].tobytes()
    run = spot("-", *KEYWORDS, "--stream", "--rate", 16000, "--format", "jsonl", input=pcm)
    assert [json.loads(line)["text"] for line in run.stdout.splitlines()] == ["the morning", "afternoon"]


@pytest.mark.parametrize("mode", [[], ["--stream"]])
def test_each_hit_is_a_subtitle_of_its_own(mode):
    assert spot(WEATHER, *KEYWORDS, "--format", "srt", *mode).stdout.count("-->") == 2


@pytest.mark.parametrize("arguments", [[], [*KEYWORDS, "--sensitivity", 3], [*KEYWORDS, "--keywords", __file__]])
def test_a_wrong_call_has_status_two(arguments):
    assert spot(WEATHER, *arguments).exit_code == 2


@pytest.mark.parametrize("preset", ["fast", "accurate"])
def test_every_preset_finds_clear_keywords(preset):
    assert spot(WEATHER, *KEYWORDS, "--preset", preset).stdout == spot(WEATHER, *KEYWORDS).stdout
