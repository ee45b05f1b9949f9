"""Who may use the server, what it tells of itself, how it starts and stops, and its page."""

import asyncio
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import openai
import pytest
import soundfile
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from cortivox import read_samples
from cortivox.cli.main import cli
from cortivox.server.access import Access

COMMAND = Path(__file__).parents[2] / "samples" / "command.flac"
SAID = "turn on the kitchen light"


def get(port, path, **headers):
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("GET", path, headers=headers)
    with connection.getresponse() as response:
        answer = response.status, response.read().decode()
    connection.close()
    return answer


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ({"Host": "[::1]:9"}, 200),
        ({"Host": "rebound.example", "Origin": "http://rebound.example"}, 403),
        ({"Host": "localhost.example"}, 403),
        ({"Host": "[broken"}, 403),
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "http://127.0.0.1:9"}, 403),
        ({"Origin": "null"}, 403),
    ],
    ids=str,
)
def test_a_page_from_elsewhere_is_refused(server, headers, status):
    assert get(server.port, "/v1/models", **headers)[0] == status


def test_so_is_its_websocket(server):
    with pytest.raises(InvalidStatus, match="403"), connect(server.ws, origin="https://elsewhere.example"):
        pass


def test_a_key_guards_all_but_the_page_and_the_health_check(start_server):
    with start_server(Access("sesame", ["speech.example"]), phrases=[SAID]) as server:
        statuses = [get(server.port, path)[0] for path in ("/", "/health", "/metrics", "/v1/models")]
        assert statuses == [200, 200, 401, 401]
        assert get(server.port, "/metrics", Authorization="Bearer sesame", Origin="https://speech.example")[0] == 200
        with pytest.raises(openai.AuthenticationError):
            openai.OpenAI(base_url=f"{server.url}/v1", api_key="sesam").models.list()
        with pytest.raises(InvalidStatus), connect(f"{server.ws}/?key=%C3%A9"):
            pass
        with connect(f"{server.ws}/?key=sesame") as stream:
            stream.send('{"eof" : 1}')
            assert json.loads(stream.recv()) == {"text": ""}


def test_the_metrics_count_requests_and_audio(server):
    def values():
        families = text_string_to_metric_families(get(server.port, "/metrics")[1])
        return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}

    before = values()
    openai.OpenAI(base_url=f"{server.url}/v1", api_key="-").audio.transcriptions.create(model="-", file=COMMAND)
    gained = {name: value - before.get(name, 0) for name, value in values().items()}
    assert gained["cortivox_requests_total", "ok", "openai"] == 1
    assert gained["cortivox_audio_seconds_total", "recordings"] == pytest.approx(soundfile.info(COMMAND).duration)


def test_an_address_that_others_reach_needs_a_key_or_the_flag():
    outcome = CliRunner().invoke(cli, ["serve", "--host", "0.0.0.0", "--port", "0"], env={"CORTIVOX_API_KEY": ""})
    assert outcome.exit_code == 2 and "--no-key" in outcome.stderr and "not Wyoming" in outcome.stderr


def test_a_port_that_is_taken_is_one_line(server):
    outcome = CliRunner().invoke(cli, ["serve", "--port", str(server.port)])
    assert outcome.exit_code == 1 and outcome.stderr.startswith(
        f"Error: cannot listen on 127.0.0.1, port {server.port}"
    )


@pytest.mark.skipif(os.name == "nt", reason="needs SIGTERM")
def test_a_stop_finishes_what_is_running_and_no_word_is_logged():
    call = [sys.executable, "-m", "cortivox", "serve", "--port", "0", "--wyoming-port", "0", "--rate", "16000"]
    with subprocess.Popen(call, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            ready = next(line for line in process.stdout if line.startswith("Ready"))
            port, wyoming_port = map(int, re.findall(r"127\.0\.0\.1:(\d+)", ready))
            body = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
            body += COMMAND.read_bytes() + b"\r\n--b--\r\n"
            upload = HTTPConnection("127.0.0.1", port)
            headers = {"Content-Type": "multipart/form-data; boundary=b", "Content-Length": len(body)}
            upload.request("POST", "/v1/audio/transcriptions", body[:100], headers)
            with socket.create_connection(("127.0.0.1", wyoming_port)), connect(f"ws://127.0.0.1:{port}") as stream:
                stream.send((read_samples(COMMAND, 16000) * 32767).astype("<i2").tobytes())
                assert "partial" in json.loads(stream.recv())
                process.send_signal(signal.SIGTERM)
                assert json.loads(stream.recv())["text"] == SAID
                upload.send(body[100:])
                assert json.load(upload.getresponse()) == {"text": SAID}
                assert process.wait(60) == 0
            assert process.stdout.read() == ""
        finally:
            process.kill()


@pytest.mark.slow
def test_the_page_shows_the_words_of_a_file_and_of_the_microphone(server, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("needs chromium")
    soundfile.write(tmp_path / "said.wav", np.pad(read_samples(COMMAND, 48000), 48000), 48000)
    fake = ["ui-for-media-stream", "device-for-media-stream"]
    flags = [*(f"--use-fake-{name}" for name in fake), f"--use-file-for-fake-audio-capture={tmp_path / 'said.wav'}"]
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium, args=flags).new_page()
        page.goto(server.url)
        page.set_input_files("#file", {"name": "<b>.flac", "mimeType": "audio/flac", "buffer": COMMAND.read_bytes()})
        playwright.expect(page.locator("#words")).to_have_text(SAID, timeout=60_000)
        playwright.expect(page.locator("#status")).to_have_text("<b>.flac")
        page.click("#speak")
        playwright.expect(page.locator("#speak")).to_have_text("Stop", timeout=60_000)
        playwright.expect(page.locator("#words")).to_contain_text("kitchen", timeout=60_000)
        page.screenshot(path=tmp_path / "page.png")
        page.click("#speak")
        playwright.expect(page.locator("#speak")).to_have_text("Speak", timeout=60_000)


def test_the_sensitivity_holds_for_phrase_lists_and_wake_words(start_server):
    assert "--sensitivity" in CliRunner().invoke(cli, ["serve", "--help"]).stdout
    with start_server(sensitivity=0.0) as server:
        listed = asyncio.run(server.service.recognizer_for(phrases=("turn off the kitchen light",)))
        spotter = asyncio.run(server.service.spotter_for(("kitchen light",)))
    assert listed.transcribe(COMMAND).rejected and not spotter.spot(COMMAND).words
