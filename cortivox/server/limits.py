"""What one server takes, and how it says no."""

from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from cortivox.errors import CortivoxError


@dataclass(frozen=True)
class Limits:
    """The defaults lie above what users bring, and within the usual 1,024 open files."""

    upload_bytes: int = 1024**3
    audio_seconds: float = 8 * 3600  # of one recording, once decoded
    message_bytes: int = 8 * 1024**2
    recordings: int = 32  # being uploaded, waiting or being decoded
    streams: int = 256
    connections: int = 600
    idle_seconds: float = 120
    hints: int = 1000  # the words of a prompt, or the wake words of a request
    phrase_words: int = 50_000  # in all of a phrase list


def limits_for(settings: dict[str, Any]) -> Limits:
    """Return the limits for these arguments of `Recognizer`. A cortical search may hold 160 MB for an open utterance.

    >>> limits_for({}).streams, limits_for({"preset": "accurate"}).streams
    (256, 16)
    """
    is_costly = settings.get("preset") == "accurate" or settings.get("search") == "cortical"
    return Limits(streams=16) if is_costly else Limits()


class Refusal(CortivoxError):
    """A request that is turned down, with the HTTP status that says why. Other protocols give its name."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


def status_of(error: CortivoxError) -> HTTPStatus:
    """Return the status of a refusal. Any other error is the fault of the request's audio or settings."""
    return error.status if isinstance(error, Refusal) else HTTPStatus.BAD_REQUEST
