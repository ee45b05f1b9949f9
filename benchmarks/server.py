"""`cortivox serve` under load from this machine: its overhead, many live streams, overload, and a long mixed run."""

import asyncio
import json
import random
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
from websockets.asyncio.client import connect
from wyoming.audio import AudioChunk, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.wake import Detect

from benchmarks.measure import data_folder, print_table
from cortivox import Recognizer, read_samples
from cortivox.engine.batch.corpus import read_corpus

PARTS = ("overhead", "live", "overload", "soak")
RATE, CHUNK_SECONDS = 16000, 0.1
_SAMPLE = Path(__file__).parents[1] / "samples" / "corpus" / "02.flac"
_FORM = {"Content-Type": "multipart/form-data; boundary=part"}
_ROUTE = "/v1/audio/transcriptions"


class Served(NamedTuple):
    """A server in a process of its own."""

    port: int
    wyoming_port: int

    def gauges(self) -> list[float]:
        """Return its resident megabytes, open files and CPU seconds, which it reports only on Linux."""
        connection = HTTPConnection("127.0.0.1", self.port)
        connection.request("GET", "/metrics")
        text = connection.getresponse().read().decode()
        connection.close()
        names = {"resident_memory_bytes": 1e6, "open_fds": 1, "cpu_seconds_total": 1}
        return [float(re.findall(rf"^process_{name} (.*)", text, re.M)[0]) / unit for name, unit in names.items()]


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--model", default="en-us", show_default=True)
@click.option("--streams", "n_streams", default=100, show_default=True, help="How many speak at once.")
@click.option("--seconds", default=30, show_default=True, help="Of the streams, and of the overload.")
@click.option("--minutes", default=1.0, show_default=True, help="Of the soak.")
def command(parts: tuple[str, ...], model: str, n_streams: int, seconds: int, minutes: float) -> None:
    """Measure the server, with clients on the same cores."""
    measures = {
        "overhead": lambda served: _overhead(served, model),
        "live": lambda served: asyncio.run(_streams(served, n_streams, seconds)),
        "overload": lambda served: asyncio.run(_overload(served, seconds)),
        "soak": lambda served: asyncio.run(_soak(served, minutes)),
    }
    for part in parts or PARTS:
        with _server(model) as served:
            measures[part](served)


@contextmanager
def _server(model: str) -> Iterator[Served]:
    call = [sys.executable, "-m", "cortivox", "serve", "--model", model, "--port=0", "--wyoming-port=0", "--rate=16000"]
    with subprocess.Popen(call, stderr=subprocess.PIPE, text=True) as process:
        try:
            ready = next(line for line in process.stderr if line.startswith("Ready"))
            yield Served(*map(int, re.findall(r"127\.0\.0\.1:(\d+)", ready)))
        finally:
            process.terminate()
            sys.stderr.write(process.stderr.read())


def _form(audio: bytes, prompt: str = "") -> bytes:
    head = '--part\r\nContent-Disposition: form-data; name="{}"{}\r\n\r\n'
    fields = f"{head.format('prompt', '')}{prompt}\r\n{head.format('file', '; filename=a')}"
    return fields.encode() + audio + b"\r\n--part--\r\n"


def _pcm(samples: np.ndarray) -> bytes:
    return (samples * 32767).astype("<i2").tobytes()


def _overhead(served: Served, model: str) -> None:
    recognizer, connection, body = (
        Recognizer(model),
        HTTPConnection("127.0.0.1", served.port),
        _form(_SAMPLE.read_bytes()),
    )
    rounds = []
    for _ in range(50):
        times = [time.perf_counter()]
        text = recognizer.transcribe(_SAMPLE).text
        times.append(time.perf_counter())
        connection.request("POST", _ROUTE, body, _FORM)
        assert json.load(connection.getresponse()) == {"text": text}
        rounds.append(1000 * np.diff([*times, time.perf_counter()]))
    called, posted = np.median(rounds, axis=0).tolist()
    header = ["Python", "HTTP", "more", "first request"]
    print_table("A 3 s file, median ms", header, [[called, posted, posted - called, float(rounds[0][1])]])


async def _streams(served: Served, n_streams: int, seconds: int) -> None:
    """Each client says real utterances with pauses between them, in real time."""
    sounds = [read_samples(one.path, RATE) for one in read_corpus(data_folder("librispeech-dev-clean"))]
    hiss = np.random.default_rng(0).normal(0, 3e-4, RATE).astype(np.float32)
    turns = [
        [part for sound in (sounds * 2)[4 * n % len(sounds) :][:20] for part in (sound, hiss)] for n in range(n_streams)
    ]
    talks = [_pcm(np.concatenate(turn)[: seconds * RATE]) for turn in turns]
    cpu = served.gauges()[2]
    speaking = asyncio.gather(*(_delays(served, talk, n / n_streams) for n, talk in enumerate(talks)))
    await asyncio.sleep(seconds - 1)
    megabytes = (await asyncio.to_thread(served.gauges))[0]
    delays = np.concatenate(await speaking)
    row = [n_streams, len(delays), *np.percentile(delays, [50, 95]).tolist(), f"{np.mean(delays <= 1):.1%}", megabytes]
    header = ["streams", "finals", "median s", "95th percentile", "within 1 s", "MB", "cores used"]
    print_table("Final results after the end of speech", header, [[*row, (served.gauges()[2] - cpu) / seconds]])


async def _delays(served: Served, pcm: bytes, lag: float) -> list[float]:
    size, delays = round(2 * RATE * CHUNK_SECONDS), []
    async with connect(f"ws://127.0.0.1:{served.port}", compression=None, ping_interval=None) as socket:
        began = time.monotonic() + lag
        for number, first in enumerate(range(0, len(pcm), size), 1):
            await asyncio.sleep(began + number * CHUNK_SECONDS - time.monotonic())
            await socket.send(pcm[first : first + size])
            if words := json.loads(await socket.recv()).get("result"):
                delays.append(time.monotonic() - began - words[-1]["end"])
    return delays


async def _posted(served: Served, body: bytes, leaves_after: int | None = None) -> int | str:
    """Return the status of one upload on a connection of its own, which the client may drop after some bytes."""
    head = f"POST {_ROUTE} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {_FORM['Content-Type']}\r\n"
    reader, writer = await asyncio.open_connection("127.0.0.1", served.port)
    try:
        writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body[:leaves_after])
        return "dropped" if leaves_after else int((await reader.readline()).split()[1])
    except (OSError, IndexError):
        return "reset"
    finally:
        writer.close()


async def _overload(served: Served, seconds: int) -> None:
    """Ten times as many clients as the queue holds send one upload after another."""
    body, rows = _form(_SAMPLE.read_bytes()), []

    async def client(statuses: Counter[Any], until: float) -> None:
        while time.monotonic() < until:
            statuses[status := await _posted(served, body)] += 1
            await asyncio.sleep(0.3 * (status != 200))

    for n_clients in (2, 320, 320, 2):
        statuses, until = Counter[Any](), time.monotonic() + seconds / 4
        await asyncio.gather(*(client(statuses, until) for _ in range(n_clients)))
        answered, refused = statuses.pop(200, 0), statuses.pop(429, 0)
        rows.append([n_clients, answered, refused, statuses.total(), *served.gauges()[:2]])
    print_table(f"Uploads, {seconds / 4:g} s a row", ["clients", "200", "429", "other", "MB", "open files"], rows)


async def _soak(served: Served, minutes: float) -> None:
    """Every kind of request, about three a second. A third are dropped on the way."""
    rng, audio, pcm = random.Random(0), _SAMPLE.read_bytes(), _pcm(read_samples(_SAMPLE, RATE))

    async def upload(leaves: bool) -> None:
        prompt = f"Zorb{rng.choice('aeiou')}l{rng.choice('aeiou')}t" if rng.random() < 0.05 else ""
        body = _form(rng.choice([audio, audio, audio[:5000], b"no audio"]), prompt)
        await _posted(served, body, rng.choice([len(body) // 2, len(body)]) if leaves else None)

    async def vosk(leaves: bool) -> None:
        socket = await connect(f"ws://127.0.0.1:{served.port}", open_timeout=None)
        phrases = [f"garden {rng.randrange(100)}"] if rng.random() < 0.2 else []
        for message in (json.dumps({"config": {"phrase_list": phrases}}), pcm[:50000], pcm[50000:], '{"eof" : 1}'):
            await socket.send(message)
        await socket.recv()
        socket.transport.abort() if leaves else await socket.wait_closed()

    async def wyoming(leaves: bool) -> None:
        async with AsyncTcpClient("127.0.0.1", served.wyoming_port) as client:
            messages = [Detect(), AudioChunk(RATE, 2, 1, pcm), AudioStop()][rng.randrange(2) : 3 - leaves]
            for message in messages:
                await client.write_event(message.event())
            assert leaves or await client.read_event()

    rows, n_requests, began = [], 0, time.monotonic()
    for part in range(1, 7):
        while time.monotonic() < began + part * 10 * minutes:
            await rng.choice([upload, vosk, wyoming])(rng.random() < 1 / 3)
            await asyncio.sleep(0.3)
            n_requests += 1
        await asyncio.sleep(1)
        rows.append([part * minutes / 6, n_requests, *served.gauges()[:2]])
    print_table("Mixed requests and dropped connections", ["minutes", "requests", "MB", "open files"], rows)
