"""Messages for the user, which go to standard error."""

import sys


def printable(text: str) -> str:
    """Return text with its control characters spelled out, so that a file name cannot command the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def tell(message: str) -> None:
    """Show one line on standard error."""
    sys.stderr.write(printable(message) + "\n")
    sys.stderr.flush()
