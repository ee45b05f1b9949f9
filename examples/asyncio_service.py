"""Many live streams in one asyncio service, with one shared recogniser.

A client sends 16-bit PCM at 16 kHz over TCP and gets a line of JSON for each utterance. This script starts the service
on a free loopback port, plays the sample recordings to it all at once, and stops.
"""

import asyncio
import json
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import soundfile

from cortivox import Recognizer

RATE = 16000
CHUNK_BYTES = 6400  # a fifth of a second
SAMPLES = Path(__file__).parents[1] / "samples" / "corpus"


async def serve(recognizer: Recognizer, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Decode one connection. The kernels release the GIL, so in threads they leave the event loop free."""
    stream = recognizer.stream(sample_rate=RATE)
    with closing(writer), suppress(ConnectionError):
        while chunk := await reader.read(CHUNK_BYTES):
            await send(writer, await asyncio.to_thread(stream.feed, chunk))
        await send(writer, await asyncio.to_thread(stream.finish))


async def send(writer: asyncio.StreamWriter, results: list) -> None:
    writer.writelines(json.dumps(result.to_dict()).encode() + b"\n" for result in results)
    await writer.drain()


async def call(port: int, recording: Path) -> None:
    """Play one recording to the service, and print what comes back."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    with closing(writer):
        writer.write(soundfile.read(recording, dtype="int16")[0].tobytes())
        writer.write_eof()
        async for line in reader:
            print(f"{recording.name}: {json.loads(line)['text']}")


async def main() -> None:
    async with await asyncio.start_server(partial(serve, Recognizer()), "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        await asyncio.gather(*(call(port, recording) for recording in sorted(SAMPLES.glob("*.flac"))))


if __name__ == "__main__":
    asyncio.run(main())
