"""Vosk's WebSocket protocol: a configuration, then mono 16-bit PCM with one answer to each message, then `eof`."""

import json
import time
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from starlette import status
from starlette.websockets import WebSocket, WebSocketDisconnect

from cortivox.engine.recognizer import Recognizer
from cortivox.engine.results import Result
from cortivox.engine.results.finishing import Draft, finished
from cortivox.errors import CortivoxError, InputError
from cortivox.frontend.samples import checked_rate
from cortivox.server.limits import status_of
from cortivox.server.service import Service

_PARTIAL_SECONDS = 0.25  # of audio between fresh guesses; more if a guess costs over this share of real time:
_PARTIAL_SHARE = 0.2
_REASON_BYTES = 120  # what a close frame can hold
_SLICE_SECONDS = 2  # of a long message, so that other streams get their turn


@dataclass(frozen=True)
class _Config:
    sample_rate: float
    phrase_list: tuple[str, ...] = ()
    words: bool = True
    max_alternatives: int = 0

    def updated(self, given: Any) -> "_Config":
        """Take the settings that we know. Any other, such as `model`, is passed over."""
        try:
            phrases = given.get("phrase_list", list(self.phrase_list)) or []
            if not (isinstance(phrases, list) and all(isinstance(phrase, str) for phrase in phrases)):
                raise InputError("phrase_list must be a list of strings")
            return _Config(
                checked_rate(float(given.get("sample_rate", self.sample_rate))),
                tuple(phrase for phrase in phrases if phrase.strip()),
                bool(given.get("words", self.words)),
                int(given.get("max_alternatives", self.max_alternatives)),
            )
        except (AttributeError, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"the config cannot be used: {error}") from error


class _Recognition:
    """One stream of a connection. It begins `offset` seconds into the connection's audio."""

    def __init__(self, recognizer: Recognizer, config: _Config, offset: float) -> None:
        self._stream = recognizer.stream(config.sample_rate, alternatives=config.max_alternatives)
        self._config, self._offset, self.now = config, offset, offset
        self._ended: list[Result] = []
        self._guess, self._next_guess = "", 0.0

    def feed(self, pcm: bytes, is_last_slice: bool) -> dict[str, Any]:
        self.now += len(pcm) / 2 / self._config.sample_rate
        self._ended += self._stream.feed(pcm)
        if is_last_slice and self._ended:
            return self._final()
        if is_last_slice and self.now >= self._next_guess:
            began, self._guess = time.thread_time(), self._stream.partial
            self._next_guess = self.now + max(_PARTIAL_SECONDS, (time.thread_time() - began) / _PARTIAL_SHARE)
        return {"partial": self._guess}

    def finish(self) -> dict[str, Any]:
        self._ended += self._stream.finish()
        return self._final()

    def _final(self) -> dict[str, Any]:
        result, self._ended, self._guess = finished(Draft.of_results(self._ended)), [], ""
        if not self._config.max_alternatives:
            return self._reading(result)
        others = result.alternatives or [result]
        return {"alternatives": [self._reading(other) | {"confidence": other.confidence or 0.0} for other in others]}

    def _reading(self, result: Result) -> dict[str, Any]:
        plain = (word.shifted(self._offset).to_dict() for word in result.words)
        words = [{"conf": word.pop("confidence"), **word} for word in plain]
        reading = {"result": words if self._config.words else None, "slots": dict(result.slots)}
        return {name: value for name, value in reading.items() if value} | {"text": result.text}


async def recognise(socket: WebSocket) -> None:
    """Serve one connection. An error closes it, with the cause as the reason."""
    service: Service = socket.app.state.service
    with suppress(WebSocketDisconnect):
        await socket.accept()
        try:
            with service.admitted("streams", "vosk"):
                await _converse(socket, service, _Config(socket.app.state.vosk_rate))
        except CortivoxError as error:
            is_busy = status_of(error) == HTTPStatus.TOO_MANY_REQUESTS
            reason = str(error).encode(errors="replace")[:_REASON_BYTES].decode(errors="ignore")
            await socket.close(status.WS_1013_TRY_AGAIN_LATER if is_busy else status.WS_1008_POLICY_VIOLATION, reason)


async def _converse(socket: WebSocket, service: Service, config: _Config) -> None:
    recognition, offset = None, 0.0
    while True:
        message = await _next_message(socket, service)
        if isinstance(message, bytes):
            if recognition is None:
                recognition = _Recognition(await service.recognizer_for(phrases=config.phrase_list), config, offset)
            size = 2 * round(_SLICE_SECONDS * config.sample_rate)
            for first in range(0, len(message) or 1, size):
                pcm, is_last = message[first : first + size], first + size >= len(message)
                answer = await service.live(len(pcm) / 2 / config.sample_rate, recognition.feed, pcm, is_last)
            await _send(socket, service, answer)
        elif "config" in message:
            config = config.updated(message["config"])
        elif message.keys() & {"eof", "reset", "away"}:
            await _send(socket, service, await service.live(0, recognition.finish) if recognition else {"text": ""})
            recognition, offset = None, recognition.now if recognition else offset
            if "reset" not in message:
                return await socket.close(status.WS_1001_GOING_AWAY if "away" in message else 1000)
        else:
            raise InputError("a text message must hold config, eof or reset")


async def _next_message(socket: WebSocket, service: Service) -> bytes | dict[str, Any]:
    """Return audio or a command. A client that idles, or whose server stops, still gets its last words."""
    try:
        async with service.waiting(ends_on_stop=True):
            message = await socket.receive()
    except TimeoutError:
        return {"away": 1}
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    if message.get("bytes") is not None:
        return message["bytes"]
    with suppress(ValueError, RecursionError):
        if isinstance(command := json.loads(message["text"]), dict):
            return command
    raise InputError("a text message must be a JSON object; send audio in binary messages")


async def _send(socket: WebSocket, service: Service, answer: dict[str, Any]) -> None:
    try:
        async with service.waiting(ends_on_stop=False):
            # Some clients look for the very characters that Vosk writes, such as '"partial" : ""'.
            await socket.send_text(json.dumps(answer, ensure_ascii=False, separators=(", ", " : ")))
    except TimeoutError:
        raise WebSocketDisconnect from None
