"""Messages for the user, which go to standard error."""

import os
import sys
from pathlib import Path


def printable(text: str) -> str:
    """Return text with its control characters spelled out, so that a file name cannot command the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def tell(message: str) -> None:
    """Show one line on standard error. If nobody reads that any more, the work still goes on."""
    try:
        sys.stderr.write(printable(message) + "\n")
        sys.stderr.flush()
    except OSError:
        discard_messages()


def discard_messages() -> None:
    """Put a sink in the place of standard error."""
    sys.stderr = Path(os.devnull).open("w", encoding="utf-8", errors="backslashreplace")  # noqa: SIM115
