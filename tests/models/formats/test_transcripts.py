import math
import random
from contextlib import suppress

import pytest

from cortivox import InputError
from cortivox.engine.language_model import read_sentences
from cortivox.files import read_text
from cortivox.models.formats.captions import parse_cues
from cortivox.models.formats.transcripts import parse_transcript

SRT = "1\n00:00:00,100 --> 00:00:02,000\nCold at first,\n\n2\n00:00:02,000 --> 00:00:04,000\nthen warm.\n"


def turns(text):
    return [(line.speaker, line.text) for line in parse_transcript(text)[0] if line.text]


@pytest.mark.parametrize(
    "text",
    [
        "Ann: Go on.\nBob: No.",
        "Ann:\tGo on. [laughs]\r\n\r\nBob:No. (long pause)",
        "[00:00:00] Ann: Go <noise> on.\n[00:00:09.5 --> 00:00:10] Bob: No. {cough}",
        "0:00 Ann: Go on.\n0:09 - 0:11 Bob: No. #00:00:11-3#",
        "Ann (00:00): Go on.\nBob (laughing): No.",
        "Ann  0:00\nGo on.\n\nBob  0:09\nNo.",
        "**Ann:** Go on.\n>> Bob: No.",
        "[Ann]: Go on.\n[Bob]: No.",
        "WEBVTT\n\n00:00.000 --> 00:01.000\n<v Ann>Go on.</v>\n\n00:01.000 --> 00:02.000\n<v.loud Bob>No.",
        "1\n00:00:00,000 --> 00:00:01,000\nAnn: Go\non.\n\n2\n00:00:01,000 --> 00:00:02,000\n- Bob: No.",
        "00:00:00 --> 00:00:01 Ann: Go on.\n00:00:01 --> 00:00:02 Bob: No.",
    ],
)
def test_labels_stamps_and_notes_are_not_speech(text):
    assert turns(text) == [("Ann", "Go on."), ("Bob", "No.")]


def test_a_speaker_goes_on_until_the_next_label():
    assert turns("Hello.\nDR. LEE: Go\non.\n\n\nSpeaker 2:\nNo.") == [
        (None, "Hello."), ("DR. LEE", "Go"), ("DR. LEE", "on."), ("Speaker 2", "No.")
    ]  # fmt: skip


@pytest.mark.parametrize(
    "text",
    [
        "Paris: a guide (which I wrote).",
        "10:30 suits me, on (415) 555-2679.",
        "At 10:30",
        "He said: go.\nShe said: no.",
        "Chapter One: The Sea\nChapter Two: The Land",
        "It runs as\nfollows: first one,\nthen two,\nand he\nsaid: three,\nand four,\nand five.",
        "If 3 < 4 and 5 > 2, see http://example.org",
    ],
)
def test_prose_keeps_every_word(text):
    assert turns(text) == [(None, line) for line in text.split("\n")]


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
def test_a_textgrids_tiers_are_speakers_and_its_intervals_utterances(tmp_path, form):
    from praatio import textgrid

    grid = textgrid.Textgrid(0, 9)
    grid.addTier(textgrid.IntervalTier("Ann", [(0, 2, 'Say "go". [laughs]'), (5, 6, "Well?")], 0, 9))
    grid.addTier(textgrid.IntervalTier("Bob - words", [(1.5, 3, "No."), (7, 8, "<cough>")], 0, 9))
    grid.addTier(textgrid.IntervalTier("Bob - phones", [(1.5, 3, "N")], 0, 9))
    grid.addTier(textgrid.PointTier("events", [(4, "door")], 0, 9))
    grid.save(str(tmp_path / "t"), form, includeBlankSpaces=True)
    text = read_text(tmp_path / "t")
    assert parse_transcript(text)[0] == [('Say "go".', "Ann", 0, 2), ("No.", "Bob", 1.5, 3), ("Well?", "Ann", 5, 6)]
    with pytest.raises(InputError, match="t: is a damaged TextGrid"):
        parse_transcript(text[:60], "t")


@pytest.mark.parametrize(("old", "new"), [("00:00:00,100", "-00:00:00,400"), ("000 --> 00:00:04", "000 -> 00:00:04")])
def test_odd_timings_lose_no_cue(old, new):
    assert [cue.lines for cue in parse_cues(SRT.replace(old, new))] == [("Cold at first,",), ("then warm.",)]


@pytest.mark.parametrize(("old", "new", "line"), [("00,100", "0x,100", 2), ("000 --> 00:00:04", "000 - 00:00:04", 6)])
def test_a_timing_that_cannot_be_read_is_refused_with_its_line(old, new, line):
    with pytest.raises(InputError, match=f"a.srt, line {line}: expected times"):
        parse_cues(SRT.replace(old, new), "a.srt")


@pytest.mark.parametrize("between", ["NOTE not this\n\n", "name\n", "NOTE\nnot this\n\nname\n", ""])
def test_an_empty_webvtt_cue_stays_empty(between):
    text = f"WEBVTT\n\n00:00.000 --> 00:01.000\n\n{between}00:01.000 --> 00:02.000 align:start\nGo on.\n"
    assert [cue.lines for cue in parse_cues(text)] == [(), ("Go on.",)]


def test_a_language_model_learns_the_cues_of_subtitles(tmp_path):
    (tmp_path / "a.srt").write_text(SRT)
    assert read_sentences(tmp_path / "a.srt").n_words == 5


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (rb"{\rtf1\ansi Go on.}", "is an RTF document"),
        (b"PK\3\4\x14\0\0\0word/document.xml\x92", "such as a Word"),
        ("Go on,\nI’m here.".encode("cp1252"), "line 2: .*Windows-1252"),
    ],
)
def test_documents_and_other_encodings_are_refused_by_name(tmp_path, data, cause):
    (tmp_path / "talk").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_text(tmp_path / "talk")


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
def test_a_damaged_textgrid_is_read_or_refused(tmp_path, form):
    from praatio import textgrid

    grid, generator = textgrid.Textgrid(0, 9), random.Random(0)
    grid.addTier(textgrid.IntervalTier("Ann", [(0, 2, 'Say "go".'), (5, 6, "Well?")], 0, 9))
    grid.save(str(tmp_path / "t"), form, includeBlankSpaces=True)
    text = read_text(tmp_path / "t")
    for _ in range(1000):
        cut, insert = (
            generator.randrange(25, len(text)),
            generator.choice(["", '"', "\n", "-", "e999", "nan", "item ["]),
        )
        with suppress(InputError):
            lines, _ = parse_transcript(text[:cut] + insert + text[cut + generator.choice([0, 1, 9, 999]) :])
            assert all(0 <= line.start <= line.end < math.inf for line in lines)
