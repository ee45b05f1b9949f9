import asyncio
import socket
from pathlib import Path

import numpy as np
import pytest
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.event import read_event
from wyoming.info import Describe, Info
from wyoming.wake import Detect, Detection

from cortivox import KeywordSpotter, Recognizer, read_samples

SAMPLES = Path(__file__).parents[2] / "samples"


def pcm_of(name, rate=16000):
    return (read_samples(SAMPLES / name, rate) * 32767).astype("<i2")


def spoken(pcm, rate=16000, channels=1):
    parts = np.array_split(pcm, 40)
    chunks = [AudioChunk(rate, 2, channels, part.repeat(channels).tobytes()) for part in parts]
    return [AudioStart(rate, 2, channels), *chunks, AudioStop()]


def answers(server, *requests):
    """Make some requests over one connection, and return the first answer to each."""

    async def converse():
        async with AsyncTcpClient("127.0.0.1", server.wyoming_port) as client:
            found = []
            for messages in requests:
                for message in messages:
                    await client.write_event(message.event())
                found.append(await client.read_event())
            return found

    return asyncio.run(converse())


def test_it_describes_its_model_and_wake_words(server):
    info = Info.from_event(*answers(server, [Describe()]))
    assert info.asr[0].models[0].languages == ["en"] and info.asr[0].models[0].installed
    assert [model.name for model in info.wake[0].models] == ["kitchen light"]


def test_speech_gets_the_words_of_transcribe(server):
    pcm, stereo = pcm_of("sample.flac"), pcm_of("command.flac", 48000)
    found = answers(server, [Transcribe(language="en-GB"), *spoken(pcm)], spoken(stereo, 48000, 2), spoken(pcm[:0]))
    wanted = [Recognizer().transcribe(pcm, 16000).text, "turn on the kitchen light", ""]
    assert [Transcript.from_event(event).text for event in found] == wanted


@pytest.mark.parametrize(("names", "name"), [(None, "kitchen light"), (["garage", "Kitchen_light"], "Kitchen_light")])
def test_a_wake_word_is_reported_by_the_name_that_was_asked_for(server, names, name):
    pcm = np.pad(pcm_of("command.flac"), (0, 16000))
    detection = Detection.from_event(*answers(server, [Detect(names), *spoken(pcm)[:-1]]))
    (hit,) = KeywordSpotter("kitchen light").spot(pcm, 16000).words
    assert detection.name == name and detection.timestamp == pytest.approx(1000 * hit.end, abs=60)


def test_other_speech_wakes_nothing(server):
    assert answers(server, [Detect(), *spoken(pcm_of("corpus/02.flac"))])[0].type == "not-detected"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"type": "audio-chunk", "payload_length": 1000000000000}', "limit"),
        ('{"type": "audio-chunk", "data": {"rate": 0, "width": 2, "channels": 1}}', "rate"),
        ('{"type": "audio-chunk", "data": {"rate": 8000, "width": 0, "channels": 1}}', "whole frames"),
        ('{"type": "transcribe", "data": {"language": "de"}}', "'de'"),
        ('{"type": "detect", "data": {"names": [3]}}', "wrong type"),
        (
            '{"type": "detect"}\n'
            '{"type": "audio-chunk", "data": {"rate": 8000, "width": 2, "channels": 1, "timestamp": "soon"}}',
            "wrong type",
        ),
        ("[]", "wrong type"),
        ("POST / HTTP/1.1", None),
    ],
)
def test_a_bad_event_gets_an_error_and_the_connection_ends(server, line, cause):
    with socket.create_connection(("127.0.0.1", server.wyoming_port), 60) as connection:
        connection.sendall(line.encode() + b"\n")
        with connection.makefile("rb") as file:
            assert cause is None or cause in read_event(file).data["text"]
            assert file.read() == b""


def test_an_idle_connection_is_closed(impatient):
    assert answers(impatient, [AudioStart(16000, 2, 1)]) == [None]
