"""A kill, a full disk or a read-only machine loses no finished work."""

import errno
import multiprocessing
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cortivox import CBHMM, InputError, MarkovChain, load_model
from cortivox.cli.main import cli
from cortivox.models.cache import cached_arrays
from cortivox.models.ngram.kneser_ney import kneser_ney
from cortivox.models.ngram.sentences import Sentences
from tests.models.cortical.cases import EXAMPLE_GATED

CORPUS = Path(__file__).parents[1] / "samples" / "corpus"
WRITERS = {
    "acoustic": lambda: load_model("en-us-gaussian").save,
    "chain": lambda: MarkovChain().fit([0, 1, 0]).save,
    "cbhmm": lambda: CBHMM(EXAMPLE_GATED).save,
    "arpa": lambda: kneser_ney(Sentences.of([["a", "b"], ["b"]]), 2).write_arpa,
}

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def stopped_at(size, killed, work):
    """Run `work` in a child that is killed, or finds the disk full, when a file reaches `size` bytes."""
    resource = pytest.importorskip("resource")

    def child():
        sys.stdout = sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if killed else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        try:
            work()
        except InputError as error:
            sys.exit(errno.EFBIG if "cannot be written: File too large" in str(error) else 1)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(120)
    return process.exitcode


@pytest.mark.parametrize("name", list(WRITERS))
def test_a_model_is_replaced_whole_or_not_at_all(tmp_path, name):
    write, path = WRITERS[name](), tmp_path / name
    write(path)
    half = path.stat().st_size // 2
    path.write_text("the old model")
    assert stopped_at(half, False, lambda: write(path)) == errno.EFBIG
    assert list(tmp_path.iterdir()) == [path]
    assert stopped_at(half, True, lambda: write(path)) == -signal.SIGXFSZ
    assert path.read_text() == "the old model"


def test_half_a_cache_entry_is_never_used(tmp_path, monkeypatch):
    def check():
        assert cached_arrays("test", [], lambda: {"ones": np.ones(1000)})["ones"].sum() == 1000

    monkeypatch.setenv("CORTIVOX_CACHE", str(tmp_path))
    assert [stopped_at(4000, killed, check) for killed in (False, True)] == [0, -signal.SIGXFSZ]
    check()


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("output", ["all.jsonl", "all.ctm", "all.txt", "folder/"])
def test_a_stopped_batch_resumes_to_the_same_output(tmp_path, output, killed):
    def transcribe(folder):
        inputs = [str(CORPUS / f"0{number}.flac") for number in (1, 2, 3)]
        options = ["--model", "en-us-gaussian", "--lm", tmp_path / "lm", "--skip-existing", "-o", f"{folder}/{output}"]
        cli.main(["transcribe", *inputs, *map(str, options)], standalone_mode=False)
        return {path.name: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}

    texts = [path.read_text().lower().strip(".\n").split() for path in sorted(CORPUS.glob("*.txt"))]
    kneser_ney(Sentences.of(texts), 2).write_arpa(tmp_path / "lm")
    expected = transcribe(tmp_path / "whole")
    stopped_at(max(map(len, expected.values())) - 9, killed, lambda: transcribe(tmp_path / "stopped"))
    left = {path.name: path.read_bytes() for path in (tmp_path / "stopped").rglob("[!.]*") if path.is_file()}
    assert left != expected
    assert transcribe(tmp_path / "stopped") == expected


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_standard_output_is_one_line():
    with Path("/dev/full").open("w") as full:
        run = subprocess.run([sys.executable, "-m", "cortivox", "--help"], stdout=full, stderr=subprocess.PIPE)
    assert (run.returncode, run.stderr.decode()) == (1, f"Error: [Errno 28] {os.strerror(errno.ENOSPC)}\n")
