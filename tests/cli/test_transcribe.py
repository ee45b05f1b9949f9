import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from cortivox.cli.main import cli
from cortivox.engine.stream import Stream
from tests.cli.test_outputs import posix

SAMPLES = Path(__file__).parents[2] / "samples"
COMMAND, WORDS = SAMPLES / "corpus" / "01.flac", "please call me when you get home"
PCM = soundfile.read(COMMAND, dtype="int16")[0]
TWICE = np.tile(np.pad(PCM, (0, 48000)), 2)
CORTIVOX = [sys.executable, "-m", "cortivox", "transcribe"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def transcribe(*arguments, **settings):
    return CliRunner().invoke(cli, ["transcribe", *map(str, arguments)], catch_exceptions=False, **settings)


def copies(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(COMMAND, name)


def listing(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("[!.]*") if path.is_file())


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def test_one_file_gives_its_words_alone():
    run = transcribe(COMMAND)
    assert (run.exit_code, run.stdout) == (0, WORDS + "\n") and "1 done" in run.stderr


def test_bad_files_fail_alone():
    copies("in/a b é.flac")
    Path("in/empty.wav").touch()
    Path("in/text.wav").write_text("not a recording")
    soundfile.write("in/cut.wav", PCM, 16000)
    os.truncate("in/cut.wav", len(PCM))
    run = transcribe("in", "--format", "jsonl")
    good, cut, empty, text = records(run.stdout)
    assert run.exit_code == 1 and (good["id"], good["text"], good["error"]) == ("a b é", WORDS, None)
    assert cut["words"] and "truncated" in cut["warnings"][0] and not empty["words"]
    assert all(message in run.stderr for message in (empty["error"], text["error"], "truncated", "2 done, 2 failed"))


@pytest.mark.parametrize(
    ("name", "mark"), [("o.SRT", " --> 00:00:0"), ("o.vtt", "WEBVTT"), ("o.TextGrid", "IntervalTier")]
)
def test_the_suffix_chooses_the_format(name, mark):
    assert transcribe(COMMAND, "-o", name).stdout == ""
    assert listing(".") == [name] and mark in Path(name).read_text() and "home" in Path(name).read_text()


def test_equal_names_never_collide_and_ids_stay_inside_the_folder():
    copies("x/a.flac", "x/a.wav", "x/sub/a.flac", "y/A.flac")
    Path("wav.scp").write_text("../up x/a.flac\n/root x/a.flac\n")
    assert transcribe("x", "y", "wav.scp", "-o", "out").exit_code == 0
    assert listing("out") == ["A.flac-2.txt", "_/up.txt", "a.flac.txt", "a.wav.txt", "root.txt", "sub/a.txt"]
    assert {Path("out", name).read_text() for name in listing("out")} == {WORDS + "\n"}


@pytest.mark.parametrize(
    "output", ["data/a.flac", pytest.param("link.txt", marks=posix), "data/text", "data/wav.scp", "phrases.txt"]
)
def test_no_input_is_overwritten(output):
    copies("data/a.flac")
    Path("link.txt").symlink_to("data/a.flac")
    for name, text in {"data/wav.scp": "a a.flac", "data/text": "a yes", "phrases.txt": "yes"}.items():
        Path(name).write_text(text)
    before = Path(output).read_bytes()
    run = transcribe("data", "--phrases", "phrases.txt", "-o", output)
    assert run.exit_code == 2 and "would overwrite" in run.stderr and Path(output).read_bytes() == before


@pytest.mark.parametrize(
    "arguments",
    [
        [COMMAND, "-f", "srt"],
        ["--skip-existing"],
        ["--alternatives", 2],
        ["--lm", COMMAND, "--phrases", COMMAND],
        ["-j0"],
        ["-", "--skip-existing", "-o", "o.jsonl"],
        ["--stream", "--scheduler", "tcp://127.0.0.1:1"],
    ],
)
def test_a_wrong_call_exits_with_2(arguments):
    assert transcribe(COMMAND, *arguments).exit_code == 2


@pytest.mark.parametrize("output", ["o.txt", "o.jsonl", "o.ctm", "o/"])
def test_resuming_does_only_what_is_missing(output):
    copies("in/a.flac", "in/b.flac")
    Path("in/c.flac").touch()
    assert transcribe("in", "-o", output).exit_code == 1
    copies("in/c.flac")
    assert "1 done, 2 skipped" in transcribe("in", "-o", output, "--skip-existing").stderr
    transcribe("in", "-o", "fresh/" + output)
    made = [name for name in listing(".") if name.startswith("o")]
    assert made == listing("fresh") and all(Path(name).read_text() == Path("fresh", name).read_text() for name in made)


def test_resuming_does_not_mistake_one_input_for_its_namesake():
    copies("y/a.flac")
    transcribe("x/a.flac", "y/a.flac", "-o", "o.jsonl")
    copies("x/a.flac")
    assert "1 done, 1 skipped" in transcribe("x/a.flac", "y/a.flac", "-o", "o.jsonl", "--skip-existing").stderr
    assert [record["path"] for record in records(Path("o.jsonl").read_text())] == ["y/a.flac", "x/a.flac"]


def test_resuming_text_does_all_namesakes_again():
    copies("y/a.flac")
    transcribe("x/a.flac", "y/a.flac", "-o", "o.txt")
    copies("x/a.flac")
    assert "2 done" in transcribe("x/a.flac", "y/a.flac", "-o", "o.txt", "--skip-existing").stderr
    assert Path("o.txt").read_text() == f"a\t{WORDS}\n" * 2


def test_resuming_jsonl_goes_by_recording_however_its_path_is_spelled():
    copies("x/a.flac", "y/a.flac")
    transcribe("x", "-o", "o.jsonl")
    run = transcribe("y", Path("x").absolute(), "-o", "o.jsonl", "--skip-existing")
    assert "1 done, 1 skipped" in run.stderr and "Warning" not in run.stderr
    assert [Path(record["path"]) for record in records(Path("o.jsonl").read_text())] == [
        Path("x/a.flac"),
        Path("y/a.flac"),
    ]


def test_resuming_jsonl_refuses_a_recording_that_may_be_another():
    copies("x/a.flac")
    transcribe("x", "-o", "o.jsonl")
    before = Path("o.jsonl").read_bytes()
    Path("x").rename("y")
    run = transcribe("y", "-o", "o.jsonl", "--skip-existing")
    assert run.exit_code == 2 and "may or may not be" in run.stderr
    assert Path("o.jsonl").read_bytes() == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are not Unicode")
@pytest.mark.parametrize("output", ["o.txt", "o.jsonl"])
def test_resuming_knows_a_name_that_is_not_unicode(output):
    copies(os.fsdecode(b"in/caf\xe9.flac"))
    transcribe("in", "-o", output)
    assert "0 done, 1 skipped" in transcribe("in", "-o", output, "--skip-existing").stderr


def test_a_recording_is_not_overwritten_when_the_name_of_the_output_is_forgotten():
    copies("a.flac", "b.flac")
    run = transcribe("-o", "a.flac", "b.flac")
    assert run.exit_code == 2 and Path("a.flac").read_bytes() == COMMAND.read_bytes()


def test_a_failed_run_keeps_the_earlier_output():
    Path("o.txt").write_text("earlier")
    assert transcribe("missing.wav", "-o", "o.txt").exit_code == 1
    assert listing(".") == ["o.txt"] and Path("o.txt").read_text() == "earlier"


@posix
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_one_line():
    run = transcribe(COMMAND, "-o", "/dev/full")
    assert run.exit_code == 1 and "/dev/full: cannot be written: No space" in run.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="cannot send Ctrl-C to one process")
def test_ctrl_c_keeps_finished_results():
    Path("wav.scp").write_text("".join(f"u{number} {COMMAND}\n" for number in range(5000)))
    with subprocess.Popen([*CORTIVOX, "wav.scp", "-o", "o.jsonl"], stderr=subprocess.PIPE, text=True) as process:
        draft = Path("o.jsonl.partial")
        while process.poll() is None and not (draft.exists() and draft.stat().st_size > 2000):
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        messages = process.communicate()[1]
    kept = records(Path("o.jsonl").read_text())
    assert process.returncode == 130 and "Traceback" not in messages and "left" in messages
    assert kept and [(record["id"], record["text"]) for record in kept] == [(f"u{n}", WORDS) for n in range(len(kept))]


def test_standard_input_may_be_a_file_or_headerless():
    assert transcribe("-", input=COMMAND.read_bytes()).stdout == WORDS + "\n"
    assert transcribe("-", "--rate", 16000, input=PCM.tobytes()).stdout == WORDS + "\n"
    assert "--rate" in transcribe("-", input=PCM.tobytes()).stderr


def test_a_stream_answers_while_its_pipe_is_open():
    call = [*CORTIVOX, "-", "--stream", "--rate", "16000", "-f", "jsonl"]
    with subprocess.Popen(call, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for start in (0, len(PCM) / 16000 + 2):
            process.stdin.write(np.pad(PCM, (0, 32000)).tobytes())
            process.stdin.flush()
            record = json.loads(process.stdout.readline())
            assert record["text"].endswith("get home") and start < record["words"][0]["start"] < start + 1
    assert process.returncode == 0


def test_streamed_files_fail_alone_and_may_become_subtitles():
    run = transcribe("missing.wav", COMMAND, "--stream", "-f", "srt", "-o", "out")
    assert run.exit_code == 1 and listing("out") == ["01.srt"] and "get home" in Path("out/01.srt").read_text()


def test_streamed_ctm_times_count_from_the_start_of_the_recording():
    soundfile.write("twice.wav", TWICE, 16000)
    whole, streamed = (
        [float(line.split()[2]) for line in transcribe("twice.wav", "-f", "ctm", *options).stdout.splitlines()]
        for options in ([], ["--stream"])
    )
    assert whole[-1] > 5 and streamed == pytest.approx(whole, abs=0.1)


@pytest.mark.parametrize("options", [[], ["--stream"]])
def test_ctm_that_names_files_and_channels_resumes(options):
    copies("a.flac")
    Path("wav.scp").write_text("a a.flac")
    Path("reco2file_and_channel").write_text("a call A")
    for summary in ("1 done", "0 done"):
        assert summary in transcribe("wav.scp", "-o", "o.ctm", "--skip-existing", *options).stderr
    assert Path("o.ctm").read_text().count("call A ") == len(WORDS.split())


def test_a_stream_without_words_replaces_the_earlier_output():
    soundfile.write("silence.wav", np.zeros(16000), 16000)
    Path("o.txt").write_text("earlier")
    assert transcribe("silence.wav", "--stream", "-o", "o.txt").exit_code == 0 and Path("o.txt").read_text() == ""


def test_a_stream_into_a_folder_keeps_its_confidence_and_match():
    Path("call.jsgf").write_text(f"#JSGF V1.0; grammar g; public <call> = {WORDS} {{home}};")
    transcribe(COMMAND, "--stream", "--grammar", "call.jsgf", "-f", "jsonl", "-o", "out/")
    (record,) = records(Path("out/01.jsonl").read_text())
    assert (record["rule"], record["tags"]) == ("call", ["home"]) and record["confidence"] > 0.5


def test_a_stream_into_a_folder_keeps_its_alternatives():
    soundfile.write("twice.wav", TWICE, 16000)
    call = ["twice.wav", "--stream", "--alternatives", 3, "-f", "jsonl"]
    first, second = ([other["text"] for other in r["alternatives"]] for r in records(transcribe(*call).stdout))
    transcribe(*call, "-o", "out/")
    (record,) = records(Path("out/twice.jsonl").read_text())
    texts = [other["text"] for other in record["alternatives"]]
    assert texts[0] == record["text"] and len(set(texts)) == max(len(first), len(second)) > 1
    assert set(texts) <= {f"{one} {other}" for one in first for other in second}


def press_ctrl_c_after(n_utterances, monkeypatch):
    heard, feed = [], Stream.feed

    def interrupted_feed(self, chunk):
        results = feed(self, chunk)
        heard.extend(results)
        if results and len(heard) == n_utterances:
            signal.raise_signal(signal.SIGINT)
        return results

    monkeypatch.setattr(Stream, "feed", interrupted_feed)


@pytest.mark.parametrize("output", ["o.txt", "o.jsonl", "o.ctm", "o/"])
def test_a_streamed_file_that_ctrl_c_stopped_is_done_again(output, monkeypatch):
    inputs = ["a.wav", "b.wav", "--stream"]
    for name in inputs[:2]:
        soundfile.write(name, TWICE, 16000)
    transcribe(*inputs, "-o", f"whole/{output}")
    press_ctrl_c_after(3, monkeypatch)
    stopped = transcribe(*inputs, "-o", f"resumed/{output}")
    assert stopped.exit_code == 130 and "1 done, 1 left" in stopped.stderr
    assert "1 done, 1 skipped" in transcribe(*inputs, "-o", f"resumed/{output}", "--skip-existing").stderr
    whole, resumed = ({name: Path(run, name).read_text() for name in listing(run)} for run in ("whole", "resumed"))
    assert resumed == whole


@pytest.mark.parametrize("output", ["o.txt", "o.srt"])
def test_ctrl_c_keeps_what_was_heard_live(output, monkeypatch):
    press_ctrl_c_after(1, monkeypatch)
    assert transcribe("-", "--stream", "--rate", 16000, "-o", output, input=TWICE.tobytes()).exit_code == 130
    assert Path(output).read_text().count("get home") == 1


def test_the_alternatives_of_a_streamed_segment_have_the_times_of_its_recording():
    soundfile.write("late.wav", np.concatenate([np.zeros(48000, np.int16), PCM]), 16000)
    Path("wav.scp").write_text("late late.wav")
    Path("segments").write_text("part late 3 -1")
    (record,) = records(transcribe("wav.scp", "--stream", "-f", "jsonl", "--alternatives", 2).stdout)
    assert record["words"][0]["start"] >= 3 and record["alternatives"][0]["words"] == record["words"]


@pytest.mark.parametrize(("options", "sign"), [([], "real time, "), (["--stream"], "\x1b[2m")])
def test_a_terminal_shows_progress_and_the_output_stays_clean(options, sign):
    screen, terminal = pytest.importorskip("pty", exc_type=ImportError).openpty()
    call, environment = [*CORTIVOX, SAMPLES / "sample.flac", *options], os.environ | {"TERM": "xterm"}
    with subprocess.Popen(call, stdout=subprocess.PIPE, stderr=terminal, env=environment, text=True) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while more := os.read(screen, 4096):
                shown += more
        os.close(screen)
        assert process.stdout.read().replace(" ", "").strip().isalpha() and sign in shown.decode()


def test_help_loads_nothing_heavy():
    code = (
        "import sys; from cortivox.cli.main import cli; cli(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    )
    shown = subprocess.check_output([sys.executable, "-c", code, "transcribe", "--help"], text=True).split()
    assert "--skip-existing" in shown and not {"numpy", "numba", "rich"} & set(shown)
