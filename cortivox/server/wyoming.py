"""The Wyoming protocol, as Home Assistant speaks it: what is offered, speech to text, and wake words."""

import asyncio
import wave
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from tempfile import SpooledTemporaryFile
from typing import Any

from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioChunkConverter, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event, async_read_event, async_write_event
from wyoming.info import AsrModel, AsrProgram, Attribution, Describe, Info, WakeModel, WakeProgram
from wyoming.ping import Ping, Pong
from wyoming.wake import Detect, Detection, NotDetected

from cortivox import __version__
from cortivox.engine.results import Result
from cortivox.errors import CortivoxError, InputError
from cortivox.frontend.samples import checked_rate
from cortivox.server.limits import Refusal, status_of
from cortivox.server.service import Service

_SPOOLED_BYTES = 1024**2
_FAULTS_OF_FIELDS = KeyError, TypeError, AttributeError, ValueError, OverflowError, RecursionError  # none is checked


@dataclass
class _BoundedReader:
    """The library reads as many bytes as an event claims to have."""

    reader: asyncio.StreamReader
    limit: int

    async def readline(self) -> bytes:
        return await self.reader.readline()

    async def readexactly(self, n_bytes: int) -> bytes:
        if n_bytes > self.limit:
            raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"an event is over the limit of {self.limit:,} bytes")
        return await self.reader.readexactly(n_bytes)


class Connection:
    """One client, which may make one request after another. An error is its last event."""

    def __init__(self, service: Service, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._service, self._writer = service, writer
        self._reader: Any = _BoundedReader(reader, service.limits.message_bytes)

    async def serve(self, has_room: bool) -> None:
        """Answer until the client leaves or idles, or the server stops."""
        try:
            with suppress(OSError, EOFError):  # which include a wait that ran out
                await self._answer_or_refuse(has_room)
        finally:
            self._writer.close()

    async def _answer_or_refuse(self, has_room: bool) -> None:
        try:
            if not has_room:
                raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, "the server is at its limit of connections; try again")
            while True:
                await self._answer(await self._read(ends_on_stop=True))
        except CortivoxError as error:
            await self._write(Error(str(error), status_of(error).name.lower()))
        except _FAULTS_OF_FIELDS:
            await self._write(Error("an event lacks a field, or has one of the wrong type", "bad_request"))

    async def _answer(self, event: Event) -> None:
        if Describe.is_type(event.type):
            await self._write(self._info())
        elif Ping.is_type(event.type):
            await self._write(Pong(event.data.get("text")))
        elif Detect.is_type(event.type):
            with self._service.admitted("streams", "wyoming"):
                await self._detect(Detect.from_event(event).names)
        elif any(kind.is_type(event.type) for kind in (Transcribe, AudioStart, AudioChunk)):
            with self._service.admitted("recordings", "wyoming"):
                await self._transcribe(event)

    async def _transcribe(self, event: Event) -> None:
        """The client finds the end of the speech, so the whole of it is decoded as a file would be."""
        service, asked = self._service, event.data if Transcribe.is_type(event.type) else {}
        hints = [*(asked.get("transcript_names") or []), *(asked.get("transcript_terms") or [])]
        recognizer, text = await service.recognizer_for(asked.get("language"), " ".join(hints)), ""
        chunk = _checked_chunk(event) if AudioChunk.is_type(event.type) else await self._next_chunk(False)
        if chunk:
            with SpooledTemporaryFile(_SPOOLED_BYTES) as file:
                await self._record(chunk, file)
                text = (await service.transcribe(recognizer, file)).text
        await self._write(Transcript(text))

    async def _record(self, first: AudioChunk, file: Any) -> None:
        limit, converter = self._service.limits.upload_bytes, AudioChunkConverter(first.rate, 2, 1)
        with wave.open(file, "wb") as wav:
            wav.setparams((1, 2, first.rate, 0, "NONE", ""))
            chunk: AudioChunk | None = first
            while chunk:
                wav.writeframesraw(converter.convert(chunk).audio)
                if file.tell() > limit:
                    raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"the audio is over {limit:,} bytes")
                chunk = await self._next_chunk(False)
        file.seek(0)

    async def _detect(self, names: list[str] | None) -> None:
        """Any name is taken for the phrase that it spells, whether it was offered or not."""
        service = self._service
        name_of = {" ".join(name.replace("_", " ").split()): name for name in names or service.wake_words}
        spotter, has_woken = await service.spotter_for(tuple(name_of)), False

        async def report(hits: list[Result], origin: int) -> None:
            nonlocal has_woken
            for word in (word for hit in hits for word in hit.words):
                await self._write(Detection(name_of.get(word.word, word.word), origin + round(1000 * word.end)))
                has_woken = True

        if chunk := await self._next_chunk(True):
            stream, converter = spotter.stream(chunk.rate), AudioChunkConverter(chunk.rate, 2, 1)
            origin = int(chunk.timestamp or 0)
            while chunk:
                await report(await service.live(chunk.seconds, stream.feed, converter.convert(chunk).audio), origin)
                chunk = await self._next_chunk(True)
            await report(await service.live(0, stream.finish), origin)
        if not has_woken:
            await self._write(NotDetected())

    async def _next_chunk(self, ends_on_stop: bool) -> AudioChunk | None:
        """Return the next audio, or None at its end."""
        while not AudioStop.is_type((event := await self._read(ends_on_stop)).type):
            if AudioChunk.is_type(event.type):
                return _checked_chunk(event)
            if any(kind.is_type(event.type) for kind in (Describe, Ping)):
                await self._answer(event)
        return None

    async def _read(self, ends_on_stop: bool) -> Event:
        async with self._service.waiting(ends_on_stop):
            event = await async_read_event(self._reader)
        if event is None:  # also for what is no event, such as a web page's request
            raise EOFError
        return event

    async def _write(self, message: Any) -> None:
        async with self._service.waiting(ends_on_stop=False):
            await async_write_event(message.event(), self._writer)

    def _info(self) -> Info:
        service, credit = self._service, (Attribution("Cortivox", ""), True)
        model = AsrModel(service.model_name, *credit, service.model_name, None, list(service.recognizer.languages))
        wake_words = [WakeModel(phrase, *credit, phrase, None, ["en"], phrase) for phrase in service.wake_words]
        return Info(
            asr=[AsrProgram("cortivox", *credit, "Speech to text", __version__, [model])],
            wake=[WakeProgram("cortivox", *credit, "Wake words", __version__, wake_words)],
        )


def _checked_chunk(event: Event) -> AudioChunk:
    chunk = AudioChunk.from_event(event)
    chunk.rate = round(checked_rate(chunk.rate))
    if (
        chunk.width not in (1, 2, 3, 4)
        or chunk.channels not in (1, 2)
        or len(chunk.audio) % (chunk.width * chunk.channels)
    ):
        raise InputError("audio must be whole frames of one or two channels, with 1 to 4 bytes a sample")
    return chunk
