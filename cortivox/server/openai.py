"""OpenAI's API for transcriptions, with its list of models and its shape of errors."""

import asyncio
import math
import zlib
from http import HTTPStatus
from typing import Any

from starlette.datastructures import FormData, UploadFile
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import Message, Receive

from cortivox.engine.results import Result, Segment
from cortivox.server.limits import Refusal
from cortivox.server.service import Service

_FORMATS = ("json", "text", "srt", "vtt", "verbose_json")
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error", 500: "server_error"}
_MOST_FIELDS, _FIELD_BYTES = 1100, 64 * 1024
_LEAST_CONFIDENCE = 1e-6


async def transcriptions(request: Request) -> Response:
    """POST /v1/audio/transcriptions. Whatever `model` names, the served one answers."""
    service: Service = request.app.state.service
    with service.admitted("recordings", "openai"):
        bounded = Request(request.scope, _bounded(request, service))
        async with bounded.form(max_files=1, max_fields=_MOST_FIELDS, max_part_size=_FIELD_BYTES) as form:
            if not isinstance(file := form.get("file"), UploadFile):
                raise Refusal(HTTPStatus.BAD_REQUEST, "send the audio itself as the multipart field 'file'")
            if (name := _field(form, "response_format") or "json") not in _FORMATS:
                raise Refusal(HTTPStatus.BAD_REQUEST, f"response_format must be one of {', '.join(_FORMATS)}")
            if _field(form, "stream").lower() == "true":
                raise Refusal(HTTPStatus.BAD_REQUEST, "stream is not supported; for live results use the WebSocket")
            prompt = " ".join([_field(form, "prompt"), _field(form, "keywords[]")]).strip()
            language = _field(form, "language")
            recognizer = await service.recognizer_for(language, prompt)
            result = await _unless_client_leaves(request, service.transcribe(recognizer, file.file))
    if name == "json":
        return JSONResponse({"text": result.text})
    if name == "verbose_json":
        return JSONResponse(_verbose(result, recognizer.languages[0] if len(recognizer.languages) == 1 else "unknown"))
    return PlainTextResponse(result.format(name), media_type="text/vtt" if name == "vtt" else None)


async def models(request: Request) -> Response:
    """GET /v1/models, and /v1/models/NAME under any name."""
    model = {"id": request.app.state.service.model_name, "object": "model", "created": 0, "owned_by": "cortivox"}
    return JSONResponse(model if request.path_params else {"object": "list", "data": [model]})


def error_response(status: int, message: str) -> Response:
    """Return an error as OpenAI's clients read it."""
    code = "invalid_api_key" if status == HTTPStatus.UNAUTHORIZED else HTTPStatus(status).name.lower()
    error = {"message": message, "type": _ERROR_TYPES.get(status, "invalid_request_error"), "param": None, "code": code}
    headers = {"Retry-After": "1"} if status == HTTPStatus.TOO_MANY_REQUESTS else None
    return JSONResponse({"error": error}, status, headers)


def _field(form: FormData, name: str) -> str:
    return " ".join(value for value in form.getlist(name) if isinstance(value, str)).strip()


def _bounded(request: Request, service: Service) -> Receive:
    """Return the request's body, within the limits of size and of idle time."""
    limit, n_bytes = service.limits.upload_bytes, 0

    async def receive() -> Message:
        nonlocal n_bytes
        if max(n_bytes, int(request.headers.get("content-length", 0))) > limit:
            raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"the upload is over the limit of {limit:,} bytes")
        try:
            async with service.waiting(ends_on_stop=False):
                message = await request.receive()
        except TimeoutError:
            raise Refusal(HTTPStatus.REQUEST_TIMEOUT, "the upload has stalled") from None
        n_bytes += len(message.get("body", b""))
        return message

    return receive


async def _unless_client_leaves(request: Request, transcription: Any) -> Result:
    work, leaving = asyncio.ensure_future(transcription), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([work, leaving], return_when=asyncio.FIRST_COMPLETED)
    finally:
        leaving.cancel()
        has_left = work.cancel()
        await asyncio.gather(work, return_exceptions=True)
    if has_left:
        raise ClientDisconnect
    return work.result()


def _verbose(result: Result, language: str) -> dict[str, Any]:
    return {
        "task": "transcribe",
        "language": language,
        "duration": round(result.duration, 4),
        "text": result.text,
        "segments": [_segment(number, segment) for number, segment in enumerate(result.segments)],
        "words": [word.to_dict() for word in result.words],
    }


def _segment(number: int, segment: Segment) -> dict[str, Any]:
    """Clients demand Whisper's own measures too. They get the nearest that we have, or a neutral value."""
    text = segment.text.encode()
    return segment.to_dict() | {
        "id": number,
        "seek": 0,
        "tokens": [],
        "temperature": 0.0,
        "avg_logprob": round(math.log(max(segment.confidence or 0, _LEAST_CONFIDENCE)), 4),
        "compression_ratio": round(len(text) / len(zlib.compress(text)), 4),
        "no_speech_prob": 0.0,
    }
