import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pysubs2
import pytest
import soundfile
from click.testing import CliRunner

from cortivox.cli.main import cli

CORPUS = Path(__file__).parents[2] / "samples" / "corpus"
SOUNDS = [soundfile.read(CORPUS / name)[0] for name in ("01.flac", "02.flac", "03.flac")]
STARTS = np.cumsum([0, *map(len, SOUNDS[:-1])]) / 16000 + 0.2
TEXT = "— Please call me, when you get home …\n\nThe children played in the garden\nall afternoon.\n"
CUES = [
    "<i>Please call me</i>\nwhen you get home.",
    "[door slams]",
    "- The children played in the garden all afternoon, and so on.",
    "♪ She bought a large bag\nof fresh oranges ♪",
]
SRT = "".join(f"{n}\n00:01:{2 * n:02},000 --> 00:01:{2 * n + 1:02},500\n{cue}\n\n" for n, cue in enumerate(CUES, 1))
VTT = "WEBVTT\n\nNOTE not spoken\n\n" + "".join(
    f"cue-{n}\n01:{2 * n:02}.000 --> 01:{2 * n + 1:02}.500 align:start\n{cue}\n\n" for n, cue in enumerate(CUES, 1)
)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("a.wav", np.concatenate(SOUNDS), 16000)


def align(*arguments):
    return CliRunner().invoke(cli, ["align", *map(str, arguments)], catch_exceptions=False)


def aligned(text, *arguments, encoding="utf-8"):
    Path("text").write_bytes(text.encode(encoding))
    run = align("a.wav", "text", *arguments)
    assert run.exit_code == 0, run.stderr
    return run.stdout


def cues_of(subtitles):
    return [block.partition("-->")[2].partition("\n")[2] for block in subtitles.strip().split("\n\n") if "-->" in block]


def test_json_has_each_token_with_its_phones():
    words = json.loads(aligned(TEXT + "Glaciers melt", "-f", "jsonl"))["words"]
    assert [word["word"] for word in words[:3]] == ["Please", "call", "me,"]
    assert [phone["phone"] for phone in words[2]["phones"]] == ["M", "IY"]
    assert words[-1] == {"word": "melt", "start": None, "end": None, "confidence": 0.0, "phones": []}


@pytest.mark.parametrize("text", [TEXT, SRT, VTT], ids=["plain", "srt", "vtt"])
def test_a_transcript_reads_the_same_however_it_was_saved(text):
    expected = aligned(text, "-f", "srt")
    assert aligned(text.replace("\n", "\r\n"), "-f", "srt", encoding="utf-8-sig") == expected
    assert aligned("\n" + text.replace("\n", " \t\r").rstrip(), "-f", "srt", encoding="utf-16") == expected


def test_subtitles_keep_the_lines_and_punctuation_of_plain_text():
    assert cues_of(aligned(TEXT, "-f", "vtt")) == list(filter(None, TEXT.split("\n")))


@pytest.mark.parametrize(("text", "kind"), [(SRT, "srt"), (VTT, "vtt")], ids=["srt", "vtt"])
def test_subtitles_come_back_with_only_their_times_changed(text, kind):
    retimed = aligned(text, "-f", kind)
    assert cues_of(retimed) == CUES
    first, unspoken, *others = (event.start / 1000 for event in pysubs2.SSAFile.from_string(retimed))
    np.testing.assert_allclose([first, *others], STARTS, atol=0.1)
    assert first < unspoken <= others[0]


def test_markup_is_not_spoken_and_does_not_cross_into_the_other_format():
    assert aligned(SRT).split("\n")[0].endswith("\tPlease")
    assert cues_of(aligned(VTT.replace("call me", "call &amp; me"), "-f", "srt"))[0].startswith("Please call & me\n")


@pytest.mark.skipif(not shutil.which("praat"), reason="needs Praat")
def test_praat_opens_the_textgrid_of_audio_that_is_cut_inside_a_word():
    soundfile.write("a.wav", SOUNDS[0][:-6000], 16000)
    aligned('Please "call" me when you get home.', "-o", "a.TextGrid")
    script = 'Read from file: "a.TextGrid"\nfor t to 2\nn$ = Get tier name: t\nl$ = Get label of interval: t, 3\n'
    Path("open.praat").write_text(script + 'appendInfoLine: n$, " ", l$\nendfor\n')
    shown = subprocess.run(
        ["praat", "--no-pref-files", "--run", "open.praat"], capture_output=True, text=True, check=True
    )
    assert shown.stdout.splitlines() == ['words "call"', "phones L"]


def test_a_corpus_run_ends_with_a_report():
    texts = {"empty": "", "other": "Glaciers carve deep valleys."}
    texts |= {
        "good": "Pleeze call me when you get home",
        "half": "Please call me when you get home, glaciers melt fast",
    }
    Path("corpus").mkdir()
    for name, text in texts.items():
        shutil.copy(CORPUS / "01.flac", f"corpus/{name}.flac")
        Path(f"corpus/{name}.txt").write_text(text)
    run = align("corpus", "-o", "grids/", "-f", "textgrid")
    assert run.exit_code == 1
    assert sorted(path.name for path in Path("grids").glob("*.TextGrid")) == ["good.TextGrid", "half.TextGrid"]
    failed, doubtful, by_rule = run.stderr.splitlines()[-3:]
    assert (failed, by_rule) == ("Failed (2): empty, other", "Pronounced by rule (1): pleeze")
    assert doubtful.startswith("Fit badly, worst first (1): half (0.")


@pytest.mark.parametrize("arguments", [["a.wav"], [".", "text"], ["a.wav", "missing"], ["a.wav", "text", "-o", "text"]])
def test_a_wrong_call_is_refused(arguments):
    Path("text").write_text(TEXT, encoding="utf-8")
    assert align(*arguments).exit_code == 2
    assert Path("text").read_text(encoding="utf-8") == TEXT


@pytest.mark.parametrize("preset", ["fast", "accurate"])
def test_every_preset_times_clear_speech_alike(preset):
    found, usual = (json.loads(aligned(TEXT, "-f", "jsonl", *more))["words"] for more in (["--preset", preset], []))
    assert [word["start"] for word in found] == pytest.approx([word["start"] for word in usual], abs=0.02)


def test_textgrids_beside_a_corpus_can_be_made_again_unless_they_are_its_text():
    Path("a.txt").write_text(TEXT, "utf-8")
    call = ".", "-f", "textgrid", "-o", "./"
    assert [align(*call, *flags).exit_code for flags in ([], [], ["--overwrite"])] == [0, 2, 0]
    Path("a.txt").unlink()
    assert "is also an input" in align(*call, "--overwrite").stderr
