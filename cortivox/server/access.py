"""Who may use the server: no web page from elsewhere, and if there is a key, only those who have it."""

import ipaddress
import secrets
from collections.abc import Collection
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from cortivox.server.limits import Refusal

_OPEN_PATHS = ("/", "/health")  # over HTTP, these neither decode nor tell anything


@dataclass(frozen=True)
class Access:
    """The key, if there is one, and the host names under which the server may be reached besides its addresses."""

    key: str | None = field(default=None, repr=False)
    names: Collection[str] = ()

    def check(self, connection: HTTPConnection) -> None:
        """Raise a `Refusal` unless a request or a WebSocket may go on."""
        host, origin = connection.headers.get("host", "").lower(), connection.headers.get("origin")
        if origin is not None and not self._is_own_page(origin.lower(), host):
            raise Refusal(HTTPStatus.FORBIDDEN, "a web page from elsewhere may not use this server")
        if self.key is None:
            # A page can point a name of its own at our address, and so pass for one of ours. It cannot know a key.
            name = _name_in(f"//{host}")
            if not (name == "localhost" or name in self.names or _is_address(name)):
                raise Refusal(HTTPStatus.FORBIDDEN, "this server does not answer to that name; see --allow-host")
        elif connection.scope["type"] != "http" or connection.scope["path"] not in _OPEN_PATHS:
            bearer = connection.headers.get("authorization", "").partition(" ")[2].strip()
            given = bearer or connection.query_params.get("key", "")  # browsers and Vosk's clients can set no header
            if not secrets.compare_digest(given.encode(), self.key.encode()):
                raise Refusal(HTTPStatus.UNAUTHORIZED, "the API key is missing or wrong")

    def _is_own_page(self, origin: str, host: str) -> bool:
        return origin in (f"http://{host}", f"https://{host}") or _name_in(origin) in self.names


def _name_in(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        return bool(ipaddress.ip_address(name))
    except ValueError:
        return False
