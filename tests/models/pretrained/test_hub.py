"""Downloads, from a hub of our own on this machine."""

import hashlib
import logging
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
from huggingface_hub import constants

from cortivox import CTCModel, ModelError, Recognizer
from cortivox.models.pretrained import hub as downloads

NAME, WEIGHTS = "someone/parakeet-ctc-tiny", "model.safetensors"


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub, name = self.server, self.path.rpartition("/")[2]
        hub.requests.append((self.command, name, self.headers["Range"]))
        is_known = self.path.startswith(f"/{NAME}/")
        if hub.fault == "down":
            return None
        if not (is_known and (hub.folder / name).exists()):
            self.send_response(404)
            self.send_header("X-Error-Code", "EntryNotFound" if is_known else "RepoNotFound")
            return self.end_headers()
        content = (hub.folder / name).read_bytes()
        first = int((self.headers["Range"] or "bytes=0-")[len("bytes=") : -1])
        self.send_response(206 if first else 200)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("Content-Length", str(len(content) - first))
        self.end_headers()
        if self.command == "GET" and name == WEIGHTS and hub.fault:
            content = content[: len(content) // 2] if hub.fault == "cut" else content[::-1]
        return self.command == "GET" and self.wfile.write(content[first:])

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(folder, tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.folder, server.requests, server.fault = folder, [], None
    address = f"http://127.0.0.1:{server.server_port}"
    settings = {
        "ENDPOINT": address,
        "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path / "shared cache"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
        "DOWNLOAD_CHUNK_SIZE": 4096,
    }
    for name, value in settings.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("time.sleep", lambda _: None)  # between the library's own attempts
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.shutdown()
    server.server_close()


def is_right(hub, speech):
    return np.array_equal(*(CTCModel.from_pretrained(name).network(speech) for name in (NAME, hub.folder)))


def refusal(model=NAME):
    with pytest.raises(ModelError) as caught:
        Recognizer(model)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_a_download_is_announced_and_then_neither_it_nor_the_hub_is_needed(hub, cache, speech, caplog, monkeypatch):
    monkeypatch.setattr(downloads, "_WORTH_A_NOTICE", 10**5)
    assert is_right(hub, speech)
    (notice,) = (record.getMessage() for record in caplog.records if record.levelno == logging.WARNING)
    assert "GB" in notice and str(cache / "downloads") in notice
    shutil.rmtree(cache / "downloads")
    hub.requests.clear()
    assert is_right(hub, speech) and not hub.requests


def test_an_interrupted_download_goes_on_where_it_stopped(hub, speech):
    hub.fault = "cut"
    assert "run the same command again" in refusal()
    hub.fault, hub.requests = None, []
    assert is_right(hub, speech)
    ((_, name, part),) = (request for request in hub.requests if request[0] == "GET")
    assert name == WEIGHTS and int(part[len("bytes=") : -1]) > (hub.folder / WEIGHTS).stat().st_size / 3


@pytest.mark.parametrize(("fault", "message"), [("down", "check the network"), ("garbled", "arrived damaged")])
def test_a_failed_download_says_what_to_do_and_the_next_one_works(hub, speech, fault, message):
    hub.fault = fault
    assert message in refusal()
    hub.fault = None
    assert is_right(hub, speech)


def test_a_full_disk_is_noticed_before_it_fills(hub, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=10**5))
    assert "CORTIVOX_CACHE" in refusal() and ("GET", WEIGHTS, None) not in hub.requests


def test_two_first_runs_download_once(hub, speech):
    with ThreadPoolExecutor(2) as threads:
        assert all(threads.map(is_right, [hub] * 2, [speech] * 2))
    assert hub.requests.count(("GET", WEIGHTS, None)) == 1


def test_a_repository_that_is_unknown_or_has_no_safetensors_is_refused(hub):
    assert "no such model" in refusal("someone/parakeet-ctc-typo")
    (hub.folder / WEIGHTS).rename(hub.folder / "pytorch_model.bin")
    assert f"has no {WEIGHTS}" in refusal()


@pytest.mark.parametrize("load", [Recognizer, CTCModel.from_pretrained])
@pytest.mark.parametrize("path", ["tiny/parakeet-ctc", "tiny/wav2vec2"])
def test_a_mistyped_path_is_not_sent_to_the_hub(hub, monkeypatch, load, path):
    monkeypatch.chdir(hub.folder.parent)
    with pytest.raises(ModelError, match=path):
        load(path)
    assert not hub.requests
