"""A real server on loopback, with limits small enough to reach."""

import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest

from cortivox.server.access import Access
from cortivox.server.limits import Limits
from cortivox.server.running import Server, bound_socket
from cortivox.server.service import Service

LIMITS = Limits(upload_bytes=4_000_000, audio_seconds=100, message_bytes=400_000, recordings=3, streams=3)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def serving(access=None, **settings):
    service, sockets = Service(settings, ("kitchen light",), 2, LIMITS), [bound_socket("127.0.0.1", 0) for _ in "ab"]
    server = Server(service, access or Access(), 8000, *sockets)
    port, wyoming_port = (bound.getsockname()[1] for bound in sockets)
    thread = threading.Thread(target=server.run_until_stopped)
    thread.start()
    until(lambda: server.started)
    try:
        yield SimpleNamespace(
            service=service,
            port=port,
            wyoming_port=wyoming_port,
            url=f"http://127.0.0.1:{port}",
            ws=f"ws://127.0.0.1:{port}",
            until=until,
            stop=lambda: setattr(server, "should_exit", True),
        )
    finally:
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="session")
def start_server():
    return serving


@pytest.fixture(scope="session")
def shared_server():
    with serving() as server:
        yield server


@pytest.fixture
def server(shared_server):
    yield shared_server
    shared_server.service.limits = LIMITS
    until(lambda: not shared_server.service.running.total())


@pytest.fixture
def impatient(server):
    server.service.limits = replace(LIMITS, idle_seconds=0.3)
    return server
