import asyncio
import gc
import io
import socket
import threading
import weakref
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import openai
import pytest
import soundfile

from cortivox import Recognizer, read_samples

SAMPLES = Path(__file__).parents[2] / "samples"
SAMPLE = SAMPLES / "sample.flac"


@pytest.fixture
def client(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="any", max_retries=0) as client:
        yield client


@pytest.fixture(scope="module")
def expected():
    return Recognizer().transcribe(SAMPLE)


def transcribed(client, file=SAMPLE, **options):
    return client.audio.transcriptions.create(**{"model": "whisper-1", "file": file, **options})


def encoded(samples, kind="WAV"):
    soundfile.write(file := io.BytesIO(), samples, 16000, format=kind)
    return file.getvalue()


def upload(server, body, length=None):
    """Send a request by hand, and return its socket."""
    body = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n' + body + b"\r\n--b--\r\n"
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    head = "POST /v1/audio/transcriptions HTTP/1.1\r\nHost: localhost\r\nContent-Type: multipart/form-data; boundary=b"
    connection.sendall(f"{head}\r\nContent-Length: {length or len(body)}\r\n\r\n".encode() + body)
    return connection


def test_every_format_has_the_words_of_transcribe(client, expected):
    assert transcribed(client).text == expected.text
    for name in ("text", "srt", "vtt"):
        assert transcribed(client, response_format=name) == expected.format(name)
    verbose = transcribed(client, response_format="verbose_json", timestamp_granularities=["word"], language="en")
    type(verbose).model_validate(verbose.model_dump(), strict=True)
    assert [(w.word, w.start, w.end) for w in verbose.words] == [(w.word, w.start, w.end) for w in expected.words]
    assert [segment.text for segment in verbose.segments] == [segment.text for segment in expected.segments]
    assert (verbose.language, verbose.duration) == ("en", pytest.approx(expected.duration, abs=1e-3))


def test_any_model_is_the_served_one(client, expected):
    assert [model.id for model in client.models.list()] == [client.models.retrieve("a/b").id] == ["en-us"]
    assert transcribed(client, model="../owner/model").text == expected.text


def test_a_prompt_adds_its_rare_words_to_that_request_alone(client, expected):
    file, prompt = SAMPLES / "corpus" / "03.flac", "She sells a Large ORANGES brand."
    assert transcribed(client, file, prompt=prompt).text == "she bought a large bag of fresh ORANGES"
    assert transcribed(client, file).text == "she bought a large bag of fresh oranges"
    assert transcribed(client, prompt=str(SAMPLES / "sample.txt")).text == expected.text


def test_the_recognisers_of_old_prompts_are_freed(server):
    gc.disable()
    try:
        variants = [weakref.ref(asyncio.run(server.service.recognizer_for(prompt=f"Zorb{end}"))) for end in "aeiou"]
        decoders = [item for item in gc.get_objects() if type(item) is type(server.service.recognizer._decoder)]
    finally:
        gc.enable()
    assert [bool(variant()) for variant in variants] == [False, False, False, True, True]
    assert sum(word.word.startswith("zorb") for one in decoders for word in one.vocabulary.added) <= 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"file": ("talk.wav", b"not audio")}, "the audio"),
        ({"file": ("list.m3u", f"#EXTM3U\n#EXTINF:1,\n{SAMPLE}\n".encode())}, "the audio"),
        ({"file": ("long.flac", encoded(np.zeros(16000 * 120), "FLAC"))}, "longer than the limit of 100 s"),
        ({"response_format": "docx"}, "response_format"),
        ({"language": "de"}, "'de'"),
        ({"prompt": "word " * 2000}, "1,000 words"),
        ({"stream": True}, "WebSocket"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_gets_its_cause_and_spoils_no_other(client, expected, options, cause):
    with pytest.raises(openai.BadRequestError) as caught:
        transcribed(client, **options)
    assert cause in caught.value.body["message"] and caught.value.type == "invalid_request_error"
    assert transcribed(client).text == expected.text


def test_a_header_that_states_no_length_is_not_too_long(client):
    wav = bytearray(encoded(np.tile(read_samples(SAMPLE, 16000), 4)))
    wanted = transcribed(client, ("a.wav", bytes(wav))).text
    wav[4:8] = wav[40:44] = b"\xff" * 4
    assert transcribed(client, ("a.wav", bytes(wav))).text == wanted


def test_an_unknown_path_has_an_error_of_the_same_shape(client):
    with pytest.raises(openai.NotFoundError) as caught:
        client.files.list()
    assert caught.value.code == "not_found"


def test_a_large_upload_is_refused_before_it_is_sent(server):
    with upload(server, b"", length=10**10) as connection:
        assert b" 413 " in connection.recv(100)


def test_a_full_queue_answers_429_and_recovers(server, client, expected):
    with ExitStack() as stalled:
        for _ in range(server.service.limits.recordings):
            stalled.enter_context(upload(server, b"", length=1000))
        server.until(lambda: server.service.running["recordings"] == server.service.limits.recordings)
        with pytest.raises(openai.RateLimitError):
            transcribed(client)
    server.until(lambda: not server.service.running["recordings"])
    assert transcribed(client).text == expected.text


def test_idle_connections_are_closed(impatient):
    with upload(impatient, b"", length=1000) as stalled, socket.create_connection(stalled.getpeername(), 60) as mute:
        mute.sendall(b"GET / HT")
        assert b" 408 " in stalled.recv(100)
        assert mute.recv(100) == b""


def test_a_client_that_leaves_frees_its_work(server, monkeypatch):
    decoder, calls, has_left = server.service.recognizer._decoder, [], threading.Event()
    monkeypatch.setattr(
        decoder, "paths", lambda *given, real=decoder.paths: calls.append(has_left.wait(60)) or real(*given)
    )
    with upload(server, encoded(np.tile(np.pad(read_samples(SAMPLES / "command.flac", 16000), 12000), 25))):
        server.until(lambda: server.service.running["recordings"])
    threading.Timer(0.3, has_left.set).start()
    server.until(lambda: not server.service.running["recordings"])
    assert len(calls) < 10
