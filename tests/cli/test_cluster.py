"""Runs against a real scheduler and two worker processes, all on loopback. The tests kill them in turn."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from click.testing import CliRunner

from cortivox import Recognizer, train
from cortivox.cli.main import cli
from cortivox.engine.batch.cluster import cluster_executor

distributed = pytest.importorskip("distributed")

SAMPLES = Path(__file__).parents[2] / "samples"
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def started(*arguments, folder, stderr=subprocess.DEVNULL):
    call = [sys.executable, "-m", *map(str, arguments)]
    with subprocess.Popen(call, cwd=folder, stdout=subprocess.DEVNULL, stderr=stderr) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.02)


def transcribe(*arguments):
    return CliRunner().invoke(cli, ["transcribe", "-f", "jsonl", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    contact = folder / "scheduler.json"
    with ExitStack() as stack:
        call = "dask", "scheduler", "--port", 0, "--scheduler-file", contact, *LOOPBACK
        scheduler = stack.enter_context(started(*call, folder=folder))
        wait_until(lambda: contact.exists() and contact.read_text().endswith("}"), scheduler)
        address = json.loads(contact.read_text())["address"]
        call = "dask", "worker", address, "--nthreads", 1, "--no-nanny", "--local-directory", folder, *LOOPBACK
        workers = [stack.enter_context(started(*call, folder=folder)) for _ in range(2)]
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        yield SimpleNamespace(address=address, scheduler=scheduler, workers=workers, client=client)


def test_results_equal_local_ones_and_an_unseen_path_fails_alone(cluster, monkeypatch):
    monkeypatch.chdir(SAMPLES)  # not the workers' folder
    with Path("sample.flac").open("rb") as file:
        fcntl = pytest.importorskip("fcntl")
        descriptor = fcntl.fcntl(file, fcntl.F_DUPFD, 200)
    only_here = f"/dev/fd/{descriptor}"
    local = transcribe("corpus", "missing.wav").stdout
    remote = transcribe(only_here, "corpus", "missing.wav", "--scheduler", cluster.address)
    os.close(descriptor)
    unseen, rest = remote.stdout.split("\n", 1)
    assert remote.exit_code == 1 and rest == local and local.count('"error": null') == 12
    assert json.loads(unseen)["error"].startswith(f"{only_here}: cannot be read")


def test_a_file_that_changed_is_not_answered_from_dasks_memory(cluster, tmp_path):
    recognizer, path, texts = Recognizer(), tmp_path / "talk.flac", []
    executor = cluster.client.get_executor()
    submitted, submit = [], cluster.client.submit  # Dask remembers a result for as long as someone holds its future
    with mock.patch.object(
        cluster.client, "submit", lambda *a, **k: submitted.append(submit(*a, **k)) or submitted[-1]
    ):
        for name in ("01", "02"):
            shutil.copy(SAMPLES / "corpus" / f"{name}.flac", path)
            texts += [result.text.split()[0] for result in recognizer.transcribe_many([path], executor)]
    assert texts == ["please", "the"] and len({future.key for future in submitted}) == 2


def test_training_gives_the_local_model_though_a_worker_is_killed(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("cortivox.engine.training.work_folder._FEWEST_SHARD_WORDS", 40)
    monkeypatch.chdir(SAMPLES)
    call = "dask", "worker", cluster.address, "--nthreads", 1, "--no-nanny", "--local-directory", tmp_path, *LOOPBACK
    with started(*call, folder=tmp_path) as third:
        cluster.client.wait_for_workers(3, timeout=120)
        shares = []

        def kill_midway(share):
            shares.append(share)
            if sum(shares) > 0.5:
                third.kill()

        with cluster_executor(cluster.address) as (executor, jobs):
            train("corpus", tmp_path / "remote", graphemes=True, executor=executor, jobs=jobs, progress=kill_midway)
    train("corpus", tmp_path / "local", graphemes=True)
    assert (tmp_path / "remote").read_bytes() == (tmp_path / "local").read_bytes()


def test_a_killed_worker_loses_nothing_and_repeats_nothing(cluster, tmp_path):
    paths = sorted((SAMPLES / "corpus").glob("*.flac")) * 4
    (tmp_path / "wav.scp").write_text("".join(f"u{number} {path}\n" for number, path in enumerate(paths)))
    call, draft = ("cortivox", "transcribe", tmp_path, "-o", "o.jsonl"), tmp_path / "o.jsonl.partial"
    with started(*call, "--scheduler", cluster.address, folder=tmp_path) as process:
        wait_until(lambda: draft.exists() and draft.stat().st_size, process)
        cluster.workers[0].kill()
        assert len(draft.read_text().splitlines()) < len(paths)
        assert process.wait() == 0
    assert len(cluster.client.nthreads()) == 1
    assert (tmp_path / "o.jsonl").read_text() == transcribe(tmp_path).stdout


def test_losing_the_scheduler_stops_the_run_and_keeps_its_results(cluster, tmp_path):
    (tmp_path / "wav.scp").write_text("".join(f"u{number} {SAMPLES / 'command.flac'}\n" for number in range(5000)))
    call, draft = ("cortivox", "transcribe", tmp_path, "-o", "o.jsonl"), tmp_path / "o.jsonl.partial"
    with started(*call, "--scheduler", cluster.address, folder=tmp_path, stderr=subprocess.PIPE) as process:
        wait_until(lambda: draft.exists() and draft.stat().st_size, process)
        cluster.client.close()
        cluster.scheduler.kill()
        messages = process.communicate(timeout=120)[1].decode()
    assert process.returncode == 1 and "the scheduler was lost" in messages and "Traceback" not in messages
    assert json.loads((tmp_path / "o.jsonl").read_text().splitlines()[0])["id"] == "u0"


def test_an_unreachable_scheduler_is_one_line(monkeypatch):
    monkeypatch.setattr("cortivox.engine.batch.cluster.CONNECT_SECONDS", 0.5)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        run = transcribe(SAMPLES / "sample.flac", "--scheduler", address)
    assert run.exit_code == 1 and run.stderr.splitlines()[-1].startswith(f"Error: {address}: no Dask scheduler")
