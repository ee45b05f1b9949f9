"""The routes of the HTTP port, behind the check of who may use them."""

from http import HTTPStatus
from importlib.resources import files

import prometheus_client as prometheus
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from cortivox.errors import CortivoxError
from cortivox.server import openai, vosk
from cortivox.server.access import Access
from cortivox.server.limits import Refusal, status_of
from cortivox.server.service import Service

# The page loads nothing from elsewhere, and no other page may frame it.
_PAGE_POLICY = (
    "default-src 'self'; script-src 'unsafe-inline' blob:; style-src 'unsafe-inline'; img-src data:; "
    "frame-ancestors 'none'"
)


def application(service: Service, access: Access, vosk_rate: int) -> Starlette:
    """Return the ASGI application. `vosk_rate` is that of a WebSocket's audio if its client states none."""
    app = Starlette(
        routes=[
            Route("/", _page),
            WebSocketRoute("/", vosk.recognise),
            Route("/v1/audio/transcriptions", openai.transcriptions, methods=["POST"]),
            Route("/v1/models", openai.models),
            Route("/v1/models/{name:path}", openai.models),
            Route("/health", _health),
            Route("/metrics", _metrics),
        ],
        middleware=[Middleware(_guarded, access)],
        exception_handlers=dict.fromkeys([CortivoxError, HTTPException, ClientDisconnect, Exception], _error),
    )
    app.state.service, app.state.vosk_rate = service, vosk_rate
    return app


def _guarded(app: ASGIApp, access: Access) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        answer = app
        try:
            access.check(HTTPConnection(scope))
        except Refusal as refusal:
            answer = (
                openai.error_response(refusal.status, str(refusal)) if scope["type"] == "http" else WebSocketClose()
            )
        await answer(scope, receive, send)

    return guard


async def _page(_: Request) -> Response:
    page = files("cortivox.server").joinpath("page.html").read_text("utf-8")
    return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY})


async def _health(_: Request) -> Response:
    return JSONResponse({"status": "ok"})


async def _metrics(request: Request) -> Response:
    text = prometheus.generate_latest(request.app.state.service.registry)
    return Response(text, media_type=prometheus.CONTENT_TYPE_LATEST)


async def _error(_: Request, error: Exception) -> Response:
    if isinstance(error, CortivoxError):
        return openai.error_response(status_of(error), str(error))
    if isinstance(error, HTTPException):
        return openai.error_response(error.status_code, error.detail)
    if isinstance(error, ClientDisconnect):
        return openai.error_response(HTTPStatus.BAD_REQUEST, "the client has left")
    return openai.error_response(HTTPStatus.INTERNAL_SERVER_ERROR, "the server failed; its log says why")
