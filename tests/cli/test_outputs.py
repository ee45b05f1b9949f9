"""No command destroys a file, and resuming passes nothing old off as current."""

import gzip
import json
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile
from click.testing import CliRunner

from cortivox import InputError, MarkovChain, Result, Word, build_lm
from cortivox.cli.main import cli
from cortivox.cli.runner import Batch
from cortivox.saving import claimed

CORPUS = Path(__file__).parents[2] / "samples" / "corpus"
RECORDING = (CORPUS / "01.flac").read_bytes()
CORTIVOX = [sys.executable, "-m", "cortivox"]
FILES = ["o.txt", "o.jsonl", "o.ctm", "o.csv"]

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links, modes and descriptors as Unix has them")


class Recogniser:
    """Says a recording's size and the preset, and raises `fault` at the input `faulty`."""

    faulty, fault = None, KeyboardInterrupt

    def __init__(self, *_, preset="balanced", **settings):
        self.preset = preset

    def transcribe_many(self, utterances, **settings):
        for each in utterances:
            if each.id == self.faulty and self.fault:
                raise self.fault
            words = [Word(f"size{Path(each.path).stat().st_size}", 0, 1, 1), Word(self.preset, 1, 2, 1)]
            error = "failed" if each.id == self.faulty else None
            yield Result.from_words([] if error else words, id=each.id, path=each.path, error=error)

    spot_many = transcribe_many


@pytest.fixture(autouse=True)
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("cortivox.engine.recognizer.Recognizer", Recogniser)
    monkeypatch.setattr("cortivox.engine.spotter.KeywordSpotter", Recogniser)
    Path("in").mkdir()
    for name in "abc":
        Path(f"in/{name}.flac").write_bytes(RECORDING)
        Path(f"in/{name}.txt").write_text(f"The reference of {name}.")


def run(call, *more):
    return CliRunner().invoke(cli, [*call.split(), *more], catch_exceptions=False)


def stopped(call, at, fault=KeyboardInterrupt):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Recogniser, "faulty", at)
        patch.setattr(Recogniser, "fault", fault)
        return run(call)


def visible():
    return {path.as_posix(): path.read_bytes() for path in Path().rglob("[!.]*") if path.is_file()}


def assert_refused(call, reason):
    before, outcome = visible(), run(call)
    assert (outcome.exit_code, reason in outcome.stderr, visible() == before) == (2, True, True), outcome.stderr


@pytest.mark.parametrize("call", ["transcribe in -o in/", "spot in -k go -o in", "transcribe in -f srt -o in/"])
def test_files_in_a_folder_are_replaced_only_on_request(call):
    Path("in/b.srt").write_text("edited subtitles")
    before = visible()
    assert_refused(call, "--overwrite")
    skipping = run(call, "--skip-existing")
    assert skipping.exit_code == 0 and "skipped by name" in skipping.stderr and before.items() <= visible().items()
    assert run(call, "--overwrite").exit_code == 0 and not before.items() <= visible().items()


def test_several_formats_go_to_a_folder_and_resume_one_by_one():
    assert run("transcribe in -f srt -f csv -o o/").exit_code == 0
    assert sorted(path.name for path in Path("o").glob("a.*")) == ["a.csv", "a.srt"]
    assert Path("o/a.csv").read_text().startswith("id,channel,")
    Path("o/a.srt").write_text("edited")
    assert "3 done" in run("transcribe in -f srt -f prose -o o/ --skip-existing").stderr
    assert Path("o/a.srt").read_text() == "edited" and "balanced" in Path("o/a.md").read_text().lower()
    assert_refused("transcribe in/a.flac -f srt -f text", "need a folder")


def test_a_suffix_that_names_no_format_is_an_error():
    assert_refused("transcribe in/a.flac -o t.docx", "no format has the suffix .docx")
    assert run("transcribe in/a.flac -f text -o t.log").exit_code == 0


@pytest.mark.parametrize("fault", [KeyboardInterrupt, InputError("No space left on device"), None])
@pytest.mark.parametrize("output", FILES)
def test_the_old_file_stays_until_the_new_one_is_whole(output, fault):
    run(f"transcribe in --preset fast -o expected/{output}")
    run(f"transcribe in -o {output}")
    old = Path(output).read_bytes()
    outcome = stopped(f"transcribe in --preset fast -o {output}", "c", fault)
    assert outcome.exit_code and f"wait in {output}.partial" in outcome.stderr and Path(output).read_bytes() == old
    assert "1 done, 2 skipped" in run(f"transcribe in --preset fast -o {output} --skip-existing").stderr
    assert Path(output).read_bytes() == Path("expected", output).read_bytes()
    assert not Path(f"{output}.partial").exists()


def test_an_input_that_always_fails_does_not_hold_up_a_rerun():
    for preset in ("balanced", "fast"):
        stopped(f"transcribe in --preset {preset} -o o.txt", "b", None)
        assert Path("o.txt").read_text().count(preset) == 2


def test_a_killed_rerun_does_not_win_over_the_finished_file(monkeypatch):
    run("transcribe in -o o.jsonl")
    whole = Path("o.jsonl").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr("cortivox.engine.output.one_file.OneFile.close", lambda self, has_ended: None)
        stopped("transcribe in -o o.jsonl", "b")
    assert "0 done, 3 skipped" in run("transcribe in -o o.jsonl --skip-existing").stderr
    assert Path("o.jsonl").read_bytes() == whole and not Path("o.jsonl.partial").exists()


@pytest.mark.parametrize("output", ["o.jsonl", "o/"])
def test_a_second_run_on_an_output_is_refused(output, monkeypatch):
    def run_beside_another(batch, process_many):
        monkeypatch.setattr(Batch, "run", alone)
        assert_refused(f"transcribe in -o {output} --overwrite", "another run")
        alone(batch, process_many)

    alone = Batch.run
    monkeypatch.setattr(Batch, "run", run_beside_another)
    assert "3 done" in run(f"transcribe in -o {output}").stderr and not list(Path().rglob("*.lock"))


@pytest.mark.parametrize(
    "call", ["lm in/a.txt -o o.png", "plot in/a.flac -o o.png", "train in -o o.png", "adapt in -o o.png"]
)
def test_every_command_keeps_off_an_output_that_is_being_made(call):
    with claimed("o.png"):
        outcome = run(call)
    assert outcome.exit_code and "another run" in outcome.stderr


EDITS = {
    "comment": lambda text: b"# checked on Monday\n" + text,
    "edited line": lambda text: text.replace(b"balanced", b"corrected"),
    "byte-order mark": lambda text: b"\xef\xbb\xbf" + text,
    "no last newline": bytes.rstrip,
    "Windows line ends": lambda text: text.replace(b"\n", b"\r\n"),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("output", FILES)
def test_resuming_keeps_every_line_of_an_edited_file(output, edit):
    run(f"transcribe in/a.flac in/b.flac -o {output}")
    edited = EDITS[edit](Path(output).read_bytes())
    Path(output).write_bytes(edited)
    assert "1 done, 2 skipped" in run(f"transcribe in -o {output} --skip-existing").stderr
    added = Path(output).read_bytes().removeprefix(edited.removesuffix(b"\n") + b"\n").splitlines()
    assert added and all(line.startswith((b"c", b'{"id": "c"')) for line in added)


def test_resuming_does_a_deleted_line_again_and_keeps_a_broken_one():
    run("transcribe in -o o.jsonl")
    first, second, _ = Path("o.jsonl").read_text().splitlines()
    Path("o.jsonl").write_text(f"{first}\n{second[:-9]}\n")
    assert "2 done, 1 skipped" in run("transcribe in -o o.jsonl --skip-existing").stderr
    lines = Path("o.jsonl").read_text().splitlines()
    assert lines.pop(1) == second[:-9] and [json.loads(line)["id"] for line in lines] == ["a", "b", "c"]


@pytest.mark.parametrize(("first", "second"), [("jsonl", "text"), ("text", "ctm"), ("ctm", "jsonl"), ("text", "csv")])
def test_a_file_in_another_format_is_not_resumed(first, second):
    run(f"transcribe in -f {first} -o o.out")
    assert_refused(f"transcribe in -f {second} -o o.out --skip-existing", "cannot be resumed")


def test_a_file_in_utf_16_is_not_resumed():
    run("transcribe in -o o.txt")
    Path("o.txt").write_text(Path("o.txt").read_text(), "utf-16")
    assert_refused("transcribe in -o o.txt --skip-existing", "UTF-8")


@pytest.mark.parametrize("target", ["in -o o.txt", "in -o o.jsonl", "in -o o/", "in/b.flac -o o.srt"])
def test_resuming_notices_what_changed(target):
    Path("words").write_text("one")
    call = f"transcribe {target} --words words --skip-existing"
    run(call)
    shutil.copy("in/a.flac", "in/b.flac")
    assert "0 done" in run(call, "--model", "en-us", "--jobs", "2").stderr  # the same audio, model and results
    assert_refused(f"{call} --model en-us-gaussian", "another model")
    assert_refused(f"{call.replace('transcribe', 'spot')} -k go", "another command")
    Path("words").write_text("two")
    assert_refused(call, "other options")
    Path("words").write_text("one")
    Path("in/b.flac").write_bytes(RECORDING[:-1] + b"?")
    assert_refused(call, "before that changed")
    Path("in/b.flac").write_bytes(RECORDING[:999])
    assert "1 done" in run(call, "--overwrite").stderr and b"size999" in b"".join(visible().values())
    assert "0 done" in run(call).stderr


def test_one_recordings_file_is_not_taken_for_anothers():
    run("transcribe in/a.flac -o o.txt")
    Path("in/b.flac").write_bytes(RECORDING[:999])
    assert_refused("transcribe in/b.flac -o o.txt --skip-existing", "another recording")


@posix
@pytest.mark.parametrize("call", ["transcribe in/a.flac -f text", "lm in/a.txt"])
def test_a_descriptor_is_appended_to(call):
    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log:
        assert run(call, "-o", f"/dev/fd/{log.fileno()}").exit_code == 0
    assert Path("log").read_text().startswith("earlier\n") and len(Path("log").read_text()) > 20


@posix
def test_standard_output_by_name_keeps_its_place_among_the_shells_lines():
    script = 'echo before; "$@" lm in/a.txt -o /dev/stdout; echo after'
    subprocess.run(["sh", "-c", f"{{ {script}; }} > log", "sh", *CORTIVOX], check=True)
    assert Path("log").read_text().startswith("before\n") and Path("log").read_text().endswith("\\end\\\nafter\n")


def test_the_file_on_standard_input_is_not_overwritten():
    soundfile.read("in/a.flac", dtype="int16")[0].tofile("rec")
    before = Path("rec").read_bytes()
    with Path("rec").open("rb") as piped:
        call = [*CORTIVOX, "transcribe", "-", "--rate", "16000", "-o", "rec", "--overwrite"]
        outcome = subprocess.run(call, stdin=piped, capture_output=True, text=True)
    assert outcome.returncode == 2 and "also an input" in outcome.stderr and Path("rec").read_bytes() == before
    assert_refused("transcribe in/a.flac -o rec", "is not text")


@pytest.mark.parametrize("call", ["transcribe in/a.flac -f text --overwrite", "lm in/a.txt --overwrite"])
@pytest.mark.parametrize("output", ["song.flac", "song", pytest.param("link.txt", marks=posix)])
def test_a_recording_is_never_replaced(call, output):
    shutil.copy("in/a.flac", "song.flac")
    shutil.copy("in/a.flac", "song")
    if output == "link.txt":
        Path(output).symlink_to("song.flac")
    assert_refused(f"{call} -o {output}", "is a recording")
    for save in (MarkovChain().fit([0, 1, 0]).save, build_lm("in/a.txt").write_arpa):
        with pytest.raises(InputError, match="is a recording"):
            save(output)
    assert "is a recording" in run(f"adapt in -o {output} --overwrite").stderr


def test_lm_replaces_only_a_language_model_unasked():
    assert_refused("lm -o in/a.txt in/b.txt in/c.txt", "no language model")
    Path("notes.gz").write_bytes(gzip.compress(b"notes"))
    assert_refused("lm -o notes.gz in/b.txt", "no language model")
    assert [run(f"lm in/a.txt -o {name}").exit_code for name in ("m.arpa", "m.gz") * 2] == [0] * 4
    assert run("lm in/b.txt -o in/a.txt --overwrite").exit_code == 0


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664])
@pytest.mark.parametrize(
    ("call", "name"),
    [("transcribe in -o o.txt", "o.txt"), ("transcribe in -o o/ --overwrite", "o/a.txt"), ("lm in/a.txt -o m", "m")],
)
def test_a_replaced_file_keeps_its_permissions(call, name, mode):
    run(call)
    Path(name).chmod(mode)
    assert run(call).exit_code == 0 and stat.S_IMODE(Path(name).stat().st_mode) == mode


@posix
def test_the_draft_of_a_private_file_is_private():
    Path("o.txt").write_text("earlier")
    Path("o.txt").chmod(0o600)
    stopped("transcribe in -o o.txt", "c")
    assert {stat.S_IMODE(path.stat().st_mode) for path in Path().glob("*o.txt*")} == {0o600}


def test_a_users_own_partial_file_is_left_alone():
    Path("o.txt.partial").write_text("mine")
    assert [run("transcribe in -o o.txt", *more).exit_code for more in (["--skip-existing"], [])] == [0, 0]
    assert Path("o.txt.partial").read_text() == "mine" and len(list(Path().glob("o.*"))) == 2


def test_a_draft_that_the_user_added_to_is_left_alone_and_still_resumed():
    run("transcribe in -o o.txt")
    stopped("transcribe in --preset fast -o o.txt", "c")
    annotated = Path("o.txt.partial").read_bytes() + b"a note\n"
    Path("o.txt.partial").write_bytes(annotated)
    assert "1 done, 2 skipped" in run("transcribe in --preset fast -o o.txt --skip-existing").stderr
    assert Path("o.txt.partial").read_bytes() == annotated and Path("o.txt").read_text().count("fast") == 3


@posix
@pytest.mark.parametrize(
    ("call", "status", "out", "err"),
    [
        ("transcribe in/a.flac 2>&-", 0, "please call me when you get home\n", ""),
        ("transcribe in/a.flac >&-", 1, "", "Error: standard output is closed\n"),
        ("transcribe in/a.flac -o o.txt <&- >&- 2>&- && cat o.txt", 0, "please call me when you get home\n", ""),
        ("score in/a.txt in/b.txt >&-", 1, "", "Error: standard output is closed\n"),
    ],
)
def test_a_closed_stream_costs_no_transcript_and_gives_no_traceback(call, status, out, err):
    outcome = subprocess.run(["sh", "-c", f'"$@" {call}', "sh", *CORTIVOX], capture_output=True, text=True)
    assert (outcome.returncode, outcome.stdout) == (status, out) and outcome.stderr.endswith(err)
    assert "Traceback" not in outcome.stderr


def test_a_pipe_gets_utf_8_whatever_the_systems_code_page():
    Path("said.txt").write_text("dziękuję", "utf-8")
    call = [*CORTIVOX, "score", "said.txt", "in/a.txt", "--verbatim"]
    assert "dziękuję".encode() in subprocess.check_output(call, env=os.environ | {"PYTHONIOENCODING": "cp1252"})


@posix
def test_a_name_of_spaces_gives_valid_ctm():
    shutil.copy("in/a.flac", " .flac")
    lines = run("transcribe -f ctm", " .flac").stdout.splitlines()
    assert lines and all(len(line.split()) == 6 for line in lines)
