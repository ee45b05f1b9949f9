import json
from itertools import pairwise

import pysubs2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from praatio.utilities.textgrid_io import parseTextgridStr

from cortivox.engine.output.writers import Writer
from cortivox.engine.results import Phone, Result, Word
from cortivox.engine.results.cues import cues

GO = Word("go", 0.46, 0.63, 0.95, (Phone("G", 0.46, 0.5), Phone("OW", 0.5, 0.63)))
RESULT = Result.from_words([GO, Word("far", None, None, phones=()), Word("on", 0.63, 1.2)], id="a b", duration=1.9)


def tiers(result):
    grid = parseTextgridStr(Writer("textgrid").render(result), includeEmptyIntervals=True)
    return {tier["name"]: [(float(a), float(b), label) for a, b, label in tier["entries"]] for tier in grid["tiers"]}


def test_hits_that_overlap_keep_their_times_in_a_textgrid():
    hits = Result.from_words([Word("kitchen light", 1, 2), Word("kitchen", 1, 1.5), Word("off", 2, 3)], duration=3)
    assert tiers(hits) == {
        "words": [(0, 1, ""), (1, 2, "kitchen light"), (2, 3, "off")],
        "words 2": [(0, 1, ""), (1, 1.5, "kitchen"), (1.5, 3, "")],
    }


def test_each_format_says_what_it_should():
    assert Writer("text").render(RESULT) == "go far on\n"
    assert Writer("text", with_id=True).render(RESULT) == "a b\tgo far on\n"
    assert Writer("text", with_times=True).render(RESULT) == "0.46\t0.63\t0.95\tgo\n-\t-\t-\tfar\n0.63\t1.20\t-\ton\n"
    assert Writer("ctm").render(RESULT) == "a_b 1 0.460 0.170 go 0.950\na_b 1 0.630 0.570 on\n"
    assert Writer("srt").render(RESULT) == "1\n00:00:00,460 --> 00:00:01,460\ngo far on\n\n"
    assert Writer("vtt").render(RESULT) == "WEBVTT\n\n1\n00:00:00.460 --> 00:00:01.460\ngo far on\n\n"
    assert tiers(RESULT) == {
        "words": [(0, 0.46, ""), (0.46, 0.63, "go"), (0.63, 1.2, "on"), (1.2, 1.9, "")],
        "phones": [(0, 0.46, ""), (0.46, 0.5, "G"), (0.5, 0.63, "OW"), (0.63, 1.9, "")],
    }
    record = json.loads(Writer("jsonl").render(RESULT))
    assert record.keys() == {"id", "path", "duration", "text", "confidence", "error", "words", "segments"}
    assert record["words"][0]["phones"][1] == {"phone": "OW", "start": 0.5, "end": 0.63}
    assert record["words"][1] == {"word": "far", "start": None, "end": None, "confidence": None, "phones": []}


def test_a_users_text_stays_text():
    texts = ["<i>R&D", r"{\an8}", r"a\Nb", "-->", '"x"']
    result = Result.from_words([Word(text, i / 4, i / 4 + 0.25) for i, text in enumerate(texts)], duration=2)
    (event,) = pysubs2.SSAFile.from_string(Writer("srt").render(result))
    assert event.text.replace("\u2060", "") == result.text and "{\\" not in event.text
    assert Writer("srt").render(result).count("-->") == Writer("vtt").render(result).count("-->") == 1
    assert "&lt;i&gt;R&amp;D" in Writer("vtt").render(result)
    assert [label for *_, label in tiers(result)["words"]] == [*texts, ""]
    assert len(Writer("jsonl").render(Result(id="a\n\u2028b")).splitlines()) == 1
    assert Writer("text", with_id=True).render(Result(id="a\n\tb")) == "a b\t\n"


TIMES = st.integers(0, 3000).map(lambda milliseconds: milliseconds / 1000)


@given(st.lists(st.tuples(TIMES, TIMES), max_size=8), st.floats(0.01, 3))
def test_a_textgrid_is_tiled_whatever_the_times(times, duration):
    intervals = tiers(Result.from_words([Word("w", *pair) for pair in times], duration=duration))["words"]
    assert intervals[0][0] == 0 and intervals[-1][1] == pytest.approx(duration)
    assert all(start < end for start, end, _ in intervals)
    assert all(before[1] == after[0] for before, after in pairwise(intervals))


@given(st.lists(st.tuples(st.integers(1, 15), st.floats(0.03, 0.9), st.sampled_from([0, 0, 0, 0.2, 2])), max_size=90))
def test_cues_are_readable_and_hold_every_word_once(shapes):
    words, now = [], 0.0
    for n_letters, length, pause in shapes:
        words.append(Word("x" * n_letters, now + pause, now + pause + length))
        now += pause + length
    result = Result.from_words(words, duration=now)
    found = cues(result)
    assert " ".join(line for cue in found for line in cue.lines) == result.text
    assert all(len(cue.lines) <= 2 and max(map(len, cue.lines)) <= 42 and 0 < cue.end - cue.start <= 7 for cue in found)
    assert all(before.end <= after.start for before, after in pairwise(found)) and all(c.end <= now for c in found)


def test_a_transcripts_lines_become_cues_and_unspoken_lines_are_left_out():
    words = [Word("a", 0, 1, line=0), Word("b", 2, 3, line=0), Word("c", None, None, line=1), Word("d", 3, 4, line=2)]
    found = cues(Result.from_words(words, duration=4))
    assert [(cue.start, cue.end, cue.lines) for cue in found] == [(0, 3, ("a b",)), (3, 4, ("d",))]
