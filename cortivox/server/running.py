"""Listening on the ports, and stopping cleanly."""

import asyncio
import ipaddress
import logging
import socket
import time
from contextlib import suppress
from typing import Any

import uvicorn

from cortivox.errors import InputError
from cortivox.server.access import Access
from cortivox.server.app import application
from cortivox.server.service import Service
from cortivox.server.wyoming import Connection

_log = logging.getLogger(__name__)


def bound_socket(host: str, port: int) -> socket.socket:
    """Return a socket that holds an address, and that refuses connections until the server is ready."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        bound = socket.socket(family, kind, protocol)
        if not hasattr(socket, "SO_EXCLUSIVEADDRUSE"):  # on Windows the option would let two servers share a port
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind(address)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}") from error
    return bound


def is_loopback(bound: socket.socket) -> bool:
    """Say whether only this machine can reach a socket."""
    return ipaddress.ip_address(bound.getsockname()[0]).is_loopback


class Server(uvicorn.Server):
    """HTTP and WebSocket on one socket, and Wyoming on another if it is given."""

    def __init__(
        self, service: Service, access: Access, vosk_rate: int, http: socket.socket, wyoming: socket.socket | None
    ) -> None:
        config = uvicorn.Config(
            application(service, access, vosk_rate),
            http="h11",
            ws="websockets-sansio",
            ws_max_size=service.limits.message_bytes,
            ws_per_message_deflate=False,  # audio does not shrink
            ws_ping_interval=None,  # a client that sends faster than it is decoded would miss its pong
            limit_concurrency=service.limits.connections,
            lifespan="off",
            log_level="error",  # and no access log, which would show the keys of WebSockets
            access_log=False,
            server_header=False,
            proxy_headers=False,
        )
        super().__init__(config)
        self._service, self._http, self._wyoming = service, http, wyoming
        self._clients: set[Any] = set()  # the tasks of Wyoming's
        self._idle_since: dict[Any, float] = {}

    def run_until_stopped(self) -> None:
        """Serve until Ctrl-C or SIGTERM, and then until the running requests have their answers."""
        with suppress(KeyboardInterrupt):  # uvicorn raises the signal again at its end
            self.run([self._http])

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        try:
            if self._wyoming:
                self._listener = await asyncio.start_server(self._serve_wyoming, sock=self._wyoming)
            await super().startup(sockets)
        except OSError as error:
            raise InputError(f"cannot listen: {error.strerror}") from error
        also = f", and for Wyoming on {_url('tcp', self._wyoming)}" if self._wyoming else ""
        _log.info("Ready: listening on %s%s", _url("http", self._http), also)

    async def on_tick(self, counter: int) -> bool:
        """Close the connections that never finish a request's head, which uvicorn would keep."""
        now, connections = time.monotonic(), self.server_state.connections
        waiting = (
            one for one in connections if hasattr(one, "cycle") and (not one.cycle or one.cycle.response_complete)
        )
        self._idle_since = {(one, one.cycle): self._idle_since.get((one, one.cycle), now) for one in waiting}
        for (connection, _), since in self._idle_since.items():
            if now - since > self._service.limits.idle_seconds:
                connection.transport.abort()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for listener in [*self.servers, *([self._listener] if self._wyoming else [])]:
            listener.close()
        self._service.stop()
        while (self._clients or self._service.running["streams"]) and not self.force_exit:
            await asyncio.sleep(0.05)
        await super().shutdown(sockets)

    async def _serve_wyoming(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._clients.add(task := asyncio.current_task())
        try:
            has_room = len(self._clients) + len(self.server_state.connections) <= self._service.limits.connections
            await Connection(self._service, reader, writer).serve(has_room)
        finally:
            self._clients.discard(task)


def _url(scheme: str, bound: socket.socket) -> str:
    host, port = bound.getsockname()[:2]
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"
