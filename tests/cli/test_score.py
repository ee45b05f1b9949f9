import json

import pytest
from click.testing import CliRunner

from cortivox.cli.main import cli

REFERENCE = "u1 Go forward, ten meters.\nu2 don’t STOP\nu3\n"


@pytest.fixture
def score(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(files, *arguments):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(text.encode())
        return CliRunner().invoke(cli, ["score", *arguments])

    return run


@pytest.mark.parametrize(
    "files",
    [
        {"h": "u2 don't stop\nu1 go ten metres\nu3 oh"},
        {"h": "\ufeffU1\tgo ten metres\r\n\r\nU2\tdon't stop\r\nU3\toh\r\n"},
        {"h": '{"id": "u1", "text": "go ten metres"}\n{"id": "u2", "text": "don\'t stop"}\n{"id": "u3", "text": "oh"}'},
        {
            "h": '{"id": "u1", "text": "go ten"}\n{"id": "u1", "text": "metres", "offset": 2}\n'
            '{"id": "u2", "text": "don\'t stop"}\n{"id": "u3", "text": "oh"}'
        },
        {"h": "<s> don't stop </s> (u2)\ngo ten metres (u1 -4012)\noh (u3)\n"},
        {"h/u1.txt": "go ten\nmetres", "h/u2.txt": "don't stop", "h/u3.txt": "oh"},
    ],
)
def test_every_form_of_hypotheses_gives_the_same_counts(score, files):
    totals = json.loads(score({"data/text": REFERENCE, **files}, "data", "h", "--json", "--verbatim").stdout)
    counts = {"words": 6, "substitutions": 1, "deletions": 1, "insertions": 1}
    assert totals == {"word_error_rate": 0.5, "utterances": 3, **counts}


def test_errors_are_listed_in_place_and_missing_utterances_count(score):
    run = score({"r": REFERENCE, "h": "u1 go forward ten metres\nu9 what"}, "r", "h", "--verbatim")
    assert run.stdout.splitlines()[:2] == ["u1 (1/4): go forward ten [meters -> metres]", "u2 (2/2): [don't stop -> *]"]
    assert "50.00%" in run.stdout and "such as u2" in run.stderr and "such as u9" in run.stderr


@pytest.mark.parametrize(
    ("reference", "hypothesis", "n_words"),
    [("The cat sat.", "the cat sad", 3), ("u1 the cat sat", "the cat sad", 3), ("10 cats sat", "ten cats sad", 3)],
)
def test_a_lone_line_needs_no_id(score, reference, hypothesis, n_words):
    totals = json.loads(score({"r": reference, "h": hypothesis}, "r", "h", "--json").stdout)
    assert (totals["words"], totals["word_error_rate"]) == (n_words, 1 / n_words)


@pytest.mark.parametrize(
    ("reference", "hypotheses", "cause"),
    [(REFERENCE, "x1 a\nx2 b", "no id in common"), (REFERENCE, '{"id": 1}', "h, line 1"), ("", "", "no words")],
)
def test_files_that_cannot_be_compared_are_refused(score, reference, hypotheses, cause):
    run = score({"r": reference, "h": hypotheses}, "r", "h")
    assert run.exit_code == 1 and cause in run.stderr


@pytest.mark.parametrize("paths", [("said/a.srt", "heard/a.vtt"), ("said", "heard")])
def test_subtitles_are_scored_by_their_words_alone(tmp_path, paths):
    for name, text in {
        "said/a.srt": "1\n00:00:01,000 --> 00:00:02,000\n<i>Go</i> on,\n\n2\n00:00:02,000 --> 00:00:03,000\ngo home.\n",
        "heard/a.vtt": "WEBVTT\n\n00:01.000 --> 00:03.000\ngo on\nno home\n",
    }.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    totals = json.loads(CliRunner().invoke(cli, ["score", "--json", *(str(tmp_path / path) for path in paths)]).stdout)
    assert (totals["words"], totals["word_error_rate"]) == (4, 0.25)


def test_hidden_folders_hold_no_transcripts(score):
    files = {"r/a.txt": "go on", "r/.checkpoints/a.txt": "an old draft", "h/a.txt": "go on"}
    assert json.loads(score(files, "r", "h", "--json").stdout)["words"] == 2


def totals_of(score, reference, hypotheses, *options):
    run = score({"r": reference, "h": hypotheses}, "r", "h", "--json", *options)
    assert run.exit_code == 0 and not run.stderr, run.stderr
    totals = json.loads(run.stdout)
    return totals["substitutions"] + totals["deletions"] + totals["insertions"], totals["words"]


def test_numbers_fillers_spellings_tags_and_labels_are_normalised_unless_verbatim(score):
    reference = "c1 Uh, I paid $25.50 [noise] on May 5th.\nc2 Agent: Mr. Gray's 10% off. <laugh> (inaudible) Colour?"
    heard = "c1 i paid twenty five dollars and fifty cents on may fifth\nc2 mister gray's ten percent off color"
    assert totals_of(score, reference, heard) == (0, 12)
    assert totals_of(score, reference, heard, "--verbatim")[0] > 12


@pytest.mark.parametrize(
    ("language", "reference", "heard", "expected"),
    [
        ("de", "Um zehn, für [Husten] Anna.", "um zehn fur anna", (1, 4)),
        ("hi-IN", "किताब है।", "कताब है", (1, 2)),
        ("zh", "砸自己的脚。", "砸 自己 得 脚", (1, 5)),
    ],
)
def test_other_languages_keep_their_letters_and_get_no_english_rules(score, language, reference, heard, expected):
    assert totals_of(score, reference, heard, "--language", language) == expected


@pytest.mark.parametrize("options", [(), ("--verbatim",)])
def test_invisible_characters_and_odd_apostrophes_are_no_errors(score, options):
    assert totals_of(score, "I don`t re\xadmem\u200bber, it´s odd", "i don't remember it's odd", *options)[0] == 0


def test_first_words_are_ids_only_where_they_can_be_nothing_else(score):
    reference, heard = "The weather is cold\nand dry.", "The weather is called\nand dry."
    run = score({"r": reference, "h": heard}, "r", "h")
    assert run.exit_code == 1 and "--ids" in run.stderr and "--plain" in run.stderr
    assert totals_of(score, reference, heard, "--plain") == (1, 6)
    assert totals_of(score, reference, heard, "--ids") == (1, 4)
    assert totals_of(score, "ann go on\nbob stop", "ann\tgo on\nbob\tshop") == (1, 3)
    assert totals_of(score, "ANN:\tGo on.\nBOB:\tStop.", "go on shop") == (1, 3)
    assert totals_of(score, "[00:01] S1: Go on.\n[00:02] S2: Stop.", "go on shop") == (1, 3)


@pytest.mark.parametrize("reference", ["n1\nn2\n", "n1\t\nn2\t\n", ""])
def test_insertions_are_counted_where_nothing_was_said(score, reference):
    assert totals_of(score, reference, "n1\tover there\nn2\t\n") == (2, 0)


@pytest.mark.parametrize("text", ["7" * 9000, "1," * 9000, "[" * 9000, "one " * 9000, "9.9" * 3000], ids=len)
def test_odd_text_does_not_break_the_normaliser(score, text):
    assert totals_of(score, "go " + text, "go " + text)[0] == 0
