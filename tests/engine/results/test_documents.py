"""Segments, and the documents that are made of them."""

import csv
import io
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cortivox import InputError, Result, Word
from cortivox.engine.results.cues import cues
from cortivox.engine.results.segments import interleaved


def said(text, start=0.0, pace=0.3, **fields):
    """Return words at an even pace. A "|" is a pause of that length."""
    times = ((token, start + index * pace) for index, token in enumerate(text.split()))
    return [Word(token, time, time + pace, 0.9, **fields) for token, time in times if token != "|"]


def result_of(*parts):
    words = interleaved([word for part in parts for word in part])
    return Result.from_words(words, id="a", duration=max(word.end for word in words) + 2)


def texts(result):
    return [" ".join(cue.lines) for cue in cues(result)]


@pytest.mark.parametrize(
    "segments",
    [
        ["go on", "| | then stop | now"],
        ["Hello, | | | Anna speaking.", "Hi!", '"Why?" he asked.', "So do I.", "Well... maybe."],
        ["Ask Dr. J. Lee of the U.S. Army.", "It is 38.", "Am 3. Oktober."],
    ],
)
def test_segments_are_sentences_or_else_stretches_between_pauses(segments):
    found = result_of(said(" ".join(segments))).segments
    assert [segment.text for segment in found] == [text.replace("| ", "") for text in segments]
    assert all((s.start, s.end, s.confidence) == (s.words[0].start, s.words[-1].end, pytest.approx(0.9)) for s in found)


def test_no_segment_goes_on_for_ever_and_one_name_makes_no_punctuation():
    found = result_of(said("Yahoo! " + "on and " * 500 + "| | off")).segments
    assert max(segment.end - segment.start for segment in found) <= 30 and found[-1].text == "off"


def test_channels_are_merged_by_their_segments():
    result = result_of(said("Hello, Anna speaking. How can I help?", channel=1), said("Hi.", 0.4, channel=2))
    assert result.text == "Hello, Anna speaking. Hi. How can I help?"
    assert result.to_dict()["segments"][1] == {"start": 0.4, "end": 0.7, "text": "Hi.", "confidence": 0.9, "channel": 2}
    assert result.format("csv").splitlines()[:2] == [
        "id,channel,start,end,confidence,text",
        'a,1,0.000,0.900,0.900,"Hello, Anna speaking."',
    ]
    assert result.format("prose") == (
        "**Channel 1:** Hello, Anna speaking.\n\n**Channel 2:** Hi.\n\n**Channel 1:** How can I help?\n"
    )


def test_prose_has_paragraphs():
    text = result_of(said("This goes on and on. " * 60), said("After a pause.", 100)).format("prose")
    paragraphs = text.strip().split("\n\n")
    assert paragraphs[-1] == "After a pause." and all(
        len(part.split()) < 130 and part[-1] == "." for part in paragraphs
    )


@pytest.mark.parametrize("text", ["=1+1", "+cmd", "-5", "@SUM(A1)", "\t=1"])
def test_no_cell_is_a_formula(text):
    _, row = csv.reader(io.StringIO(Result.from_words([Word(text, 0, 1)], id=text).format("csv")))
    assert row[0] == row[5] == "'" + text.strip()


def test_no_word_is_markdown_and_no_id_breaks_a_ctm_line():
    assert result_of(said("# <b>*x* [a](b) &lt;")).format("prose") == "\\# \\<b\\>\\*x\\* \\[a\\](b) \\&lt;\n"
    assert result_of(said("1990. Yes")).format("prose") == "1990\\. Yes\n"
    assert replace(result_of(said("go")), id=" ").format("ctm") == "_ 1 0.000 0.300 go 0.900\n"
    with pytest.raises(InputError, match="prose, jsonl"):
        Result().format("docx")


@pytest.mark.parametrize("name", ["prose", "ctm", "srt"])
def test_nothing_said_is_an_empty_document(name):
    assert Result(duration=3).format(name) == ""


def test_cues_end_at_sentences_and_clauses():
    parts = [
        "I went to the pharmacy on the corner yesterday afternoon,",
        "but they told me that the prescription had already run out.",
        "Yes. Right.",
        "When did you last take the tablets that the hospital gave you?",
    ]
    found = cues(result_of(said(" ".join(parts), pace=0.4)))
    assert all(cue.lines[-1][-1] in ",.?" for cue in found) and " ".join(found[0].lines) == parts[0]
    assert all(2 * min(map(len, cue.lines)) > max(map(len, cue.lines)) and cue.end - cue.start >= 1 for cue in found)


@pytest.mark.parametrize("whole", ["Dr. Mary J. Blige", "Ludwig van Beethoven", "two hundred and fifty grams", "May 5"])
def test_no_line_ends_within_a_name_or_a_number(whole):
    for n_before in range(22):
        found = cues(result_of(said("word " * n_before + whole + " with" + " word" * 9)))
        assert any(whole in line for cue in found for line in cue.lines)


@pytest.mark.parametrize(
    ("spoken", "shown"),
    [
        ("Um, so I have, uh, a pain. Uh. It is, um.", "So I have a pain. It is."),
        ("Okay, um, and you?", "Okay, and you?"),
        ("uh the um thing uh huh", "the thing uh huh"),
        ("Uh-huh, the ER.", "Uh-huh, the ER."),
        ("Um acht dreht er sich, äh, um.", "Um acht dreht er sich um."),
    ],
)
def test_transcribed_fillers_are_left_out_and_the_users_stay(spoken, shown):
    assert " ".join(texts(result_of(said(spoken)))) == shown
    assert " ".join(texts(result_of(said(spoken, line=0)))) == spoken


def test_a_hurried_cue_borrows_from_the_pauses():
    (cue,) = cues(result_of(said("Nobody could read all of this sentence so fast.", 1, pace=0.12)))
    assert len(" ".join(cue.lines)) / (cue.end - cue.start) < 17


TURNS = st.lists(st.tuples(st.floats(0, 2), st.integers(1, 25)), min_size=1, max_size=5)


@given(TURNS, TURNS)
def test_talkers_who_overlap_take_turns_on_the_screen(first, second):
    parts = []
    for channel, turns in enumerate((first, second), 1):
        now = 0
        for pause, n_words in turns:
            parts.append(said("Word " + "word " * (n_words - 1) + "end.", now + pause, channel=channel))
            now = parts[-1][-1].end
    found = cues(result := result_of(*parts))
    assert sorted(" ".join(texts(result)).split()) == sorted(result.text.split())
    assert all(before.start < before.end <= after.start for before, after in pairwise(found))
