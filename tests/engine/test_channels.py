"""Calls, tracks and listings, from the file to the finished document."""

import csv
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from cortivox import Aligner, KeywordSpotter, Recognizer, Word
from cortivox.cli.main import cli
from cortivox.engine.inputs import channels
from cortivox.engine.results.doubles import doubled_words
from cortivox.frontend import crosstalk, talkers
from tests.frontend.media import RATE, placed, sentence, side_by_side, words_of, write_media
from tests.frontend.test_audio import saved

ANN, BOB = placed(9, (0.2, 1), (5.5, 2)), placed(9, (1.2, 4))
CALL = side_by_side(ANN + BOB / 10, (BOB + ANN / 10) / 56, noise=1e-5)
TURNS = [(1, words_of(1)), (2, words_of(4)), (1, words_of(2))]


@pytest.fixture(scope="module")
def recognizer():
    return Recognizer()


@pytest.fixture
def call(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("call.flac", CALL, RATE, "PCM_24")
    return "call.flac"


def run(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def turns(result):
    return [(segment.channel, segment.text.lower().strip(".")) for segment in result.segments]


def test_a_call_gives_each_sides_words_in_turns(recognizer, monkeypatch):
    result = recognizer.transcribe(CALL, RATE, alternatives=2)
    assert turns(result) == TURNS and result.text == " ".join(text for _, text in TURNS) == result.alternatives[0].text
    assert result.words == tuple(word for segment in result.segments for word in segment.words)
    monkeypatch.setattr(channels, "_HELD_BYTES", 1)  # the second side then waits on disk
    assert recognizer.transcribe(CALL, RATE, alternatives=2, jobs=1) == result == pickle.loads(pickle.dumps(result))


def test_channels_can_be_chosen(recognizer):
    twice = side_by_side(BOB, BOB)
    assert turns(recognizer.transcribe(twice, RATE)) == [(None, words_of(4))]
    assert sorted(turns(recognizer.transcribe(twice, RATE, channel="separate"))) == [(1, words_of(4)), (2, words_of(4))]
    assert turns(recognizer.transcribe(side_by_side(ANN, BOB), RATE, channel=2)) == [(2, words_of(4))]
    assert {word.channel for word in recognizer.transcribe(CALL, RATE, channel="mix").words} == {None}
    assert turns(recognizer.transcribe(BOB, RATE, channel="separate")) == [(None, words_of(4))]


def test_progress_adds_up_for_a_call(recognizer, call):
    steps = []
    with ThreadPoolExecutor(1) as executor:
        assert turns(next(recognizer.transcribe_many([call], executor))) == TURNS
    list(recognizer.transcribe_many([call], jobs=1, progress=lambda *step: steps.append(step)))
    assert np.sum(steps, axis=0) == pytest.approx([9, 1]) and np.min(steps) >= 0


def test_hits_have_their_channel():
    hits = KeywordSpotter(["traffic", "children", "get home"]).spot(CALL, RATE).words
    assert [(hit.word, hit.channel) for hit in hits] == [("get home", 1), ("traffic", 2), ("children", 1)]


def test_a_call_is_aligned_through_its_overlap():
    result = Aligner().align(CALL, " ".join(f"{text.capitalize()}." for _, text in TURNS), RATE)
    assert turns(result) == TURNS and all(word.start is not None for word in result.words) and not result.warnings
    assert result.segments[1].start < result.segments[0].end - 0.5
    assert '"channel 2 - words"' in result.format("textgrid") and '"channel 1 - phones"' in result.format("textgrid")


def test_a_short_reply_is_aligned_on_its_channel():
    start = 0.3 + len(sentence(8)) / RATE
    reply = np.where(np.arange(9 * RATE) < (start + 0.5) * RATE, placed(9, (start, 1)), 0)  # "please"
    text = f"{words_of(8)}?\nPlease.\n{words_of(2)}."
    result = Aligner().align(side_by_side(placed(9, (0, 8), (5, 2)), reply), text, RATE)
    assert turns(result) == [(1, f"{words_of(8)}?"), (2, "please"), (1, words_of(2))]


def test_the_command_line_has_channels_and_tracks(call):
    lines = [line.split() for line in run("transcribe", call, "-f", "ctm").stdout.splitlines()]
    assert " ".join(line[4] for line in lines if line[1] == "2") == words_of(4)
    assert lines == sorted(lines, key=lambda line: (line[1], float(line[2])))
    write_media("film.mkv", sentence(4), sentence(1), default=1)
    assert run("transcribe", "film.mkv").stdout == words_of(1) + "\n"
    assert run("transcribe", "film.mkv", "--track", 1, "--stream").stdout == words_of(4) + "\n"
    assert "channels 1 and 2" in run("transcribe", call, "--channel", 3).stderr
    assert run("transcribe", call, "--channel", "left").exit_code == run("spot", call, "--track", 0).exit_code == 2


def test_a_streamed_call_has_a_stream_for_each_side(call):
    def streamed(*arguments, **settings):
        outcome = CliRunner().invoke(cli, ["transcribe", *arguments, "--stream", "-f", "csv"], **settings)
        return [(row[1], row[5]) for row in csv.reader(outcome.stdout.splitlines()[1:])], outcome.stderr

    expected, piped = [(str(channel), text) for channel, text in TURNS], saved(side_by_side(ANN, BOB))
    assert streamed(call)[0] == expected == streamed("-", "--channel", "separate", input=piped)[0]
    assert "--channel separate" in streamed("-", input=piped)[1]


def test_a_streamed_call_names_the_side_that_spoke_alone_at_first(call):
    soundfile.write(call, side_by_side(placed(45, (35, 1)), placed(45, (1, 2), (39, 4))), RATE)
    run("transcribe", call, "--stream", "-o", "call.csv")
    assert [row["channel"] for row in csv.DictReader(Path("call.csv").read_text().splitlines())] == ["2", "1", "2"]


def test_a_kaldi_call_gives_the_ctm_that_sclite_wants(call, tmp_path):
    soundfile.write(call, side_by_side(ANN, BOB), RATE)
    (tmp_path / "data").mkdir()
    tables = {
        "wav.scp": "call-A call.flac\ncall-B call.flac\n",
        "segments": "b call-B 1 4.5\nc call-A 5 9\nd call-A 0 3 0\n",
        "reco2file_and_channel": "call-A sw01 A\ncall-B sw01 B\n",
    }
    for name, text in tables.items():
        (tmp_path / "data" / name).write_text(text)
    lines = [line.split() for line in run("transcribe", "data", "-f", "ctm").stdout.splitlines()]
    expected = [(side, word) for side, number in (("A", 1), ("A", 2), ("B", 4)) for word in words_of(number).split()]
    assert [(line[1], line[4]) for line in lines] == expected and {line[0] for line in lines} == {"sw01"}
    assert 5.5 < float(lines[7][2]) < 5.8


def test_a_manifest_is_an_input_and_a_corpus(call, tmp_path):
    soundfile.write("ann.flac", ANN, RATE)
    entry = {"audio_filepath": "ann.flac", "offset": 5, "duration": 4, "text": words_of(2)}
    (tmp_path / "set.json").write_text(json.dumps(entry))
    assert run("transcribe", "set.json").stdout == f"ann-00005000\t{words_of(2)}\n"
    (tmp_path / "long.json").write_text(json.dumps(entry | {"duration": 5}))
    assert "ends at 9 s, before the segment" in run("transcribe", "long.json").stderr
    assert 5.5 < json.loads(run("align", "set.json", "-f", "jsonl").stdout)["words"][0]["start"] < 5.8


@pytest.mark.parametrize("scale", [np.int32(1 << 8), np.int32(1 << 16), np.float32(1)])
def test_a_stream_takes_samples_of_any_width_after_a_faint_start(recognizer, scale):
    samples = np.append(np.random.default_rng(0).integers(-4, 5, 8000), sentence(4) * 32768).astype(scale.dtype) * scale
    stream = recognizer.stream()
    results = [result for chunk in np.array_split(samples, 40) for result in stream.feed(chunk)] + stream.finish()
    assert [result.text for result in results] == [words_of(4)] == [recognizer.transcribe(samples, RATE).text]


def test_added_words_come_back_as_they_were_spelled():
    recognizer = Recognizer(words={"BROTHER": 1e-9, "Small Company": 1e-9})  # so the language model's own words win
    result = recognizer.transcribe(sentence(5), RATE)
    assert result.text == "my BROTHER works for a Small Company in the city" and len(result.words) == 9


REAL = {
    "chained.opus": [(None, f"{words_of(4)} {words_of(9)}", 0.14)],
    "short-header.wav": [(None, f"{words_of(4)} {words_of(9)}", 0.14)],
    "late.mp4": [(None, words_of(4), 4.14)],
    "gap.mkv": [(None, words_of(4), 0.2), (None, words_of(9), 8.2)],
    "first-commentary.mkv": [(None, words_of(9), 0.2)],
    "film.mkv": [(None, "since then some mysterious force has been fighting us at every step", 0.1)],
    "inverted-with-hum.flac": [(None, words_of(9), 0.2)],
    "second-clip-inverted.flac": [(None, f"{words_of(1)} they enjoy walking along the beach", 0.14)],
    "overlap.flac": [(1, "i had faith in them", 0), (2, "how could he", 0.4), (1, "she turned in at the hotel", 2.2)],
    "quiet-side.flac": [
        (1, "i had faith in them", 0),
        (2, "how could he", 1.4),
        (1, "she turned in at the hotel", 4.2),
    ],
}


@pytest.mark.parametrize("name", REAL)
def test_real_files(recognizer, shared_data, name):
    segments = recognizer.transcribe(shared_data / "faults" / "audio" / name).segments
    for segment, (channel, text, start) in zip(segments, REAL[name], strict=True):
        assert (segment.channel, segment.text[: len(text)]) == (channel, text)
        assert segment.start == pytest.approx(start, abs=0.08)


def test_talk_that_both_channels_give_comes_once(recognizer, monkeypatch):
    """A different loud noise on each channel can make one talk pass for two."""
    monkeypatch.setattr(talkers.Pair, "has_two_talkers", True)
    monkeypatch.setattr(crosstalk.Crosstalk, "shared_share", 0.0)
    monkeypatch.setattr(crosstalk, "_muted", lambda sound, _: sound.samples)
    stereo, said = side_by_side(ANN, ANN, noise=3e-3), f"{words_of(1)} {words_of(2)}"
    assert recognizer.transcribe(stereo, RATE).text == said
    assert len(recognizer.transcribe(stereo, RATE, channel="separate").words) == 2 * len(said.split())


def test_other_readings_between_twins_go_too_but_a_reply_stays():
    one = [Word(text, start, start + 0.3, 0.9, channel=1) for start, text in enumerate(["we", "sat", "down", "yes"])]
    other = [Word(text, start, start + 0.32, 0.5, channel=2) for start, text in enumerate(["We", "set", "down."])]
    reply = Word("yes", 3.2, 3.5, 0.5, channel=2)
    assert list(filter(doubled_words([*one, *other, reply]), [*one, *other, reply])) == other
