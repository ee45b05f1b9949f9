"""Reading and writing files, with errors that name the file."""

import io
import json
import os
import secrets
import time
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from cortivox.errors import InputError

PathLike = str | os.PathLike[str]

MAX_FILE_BYTES = 1024**3
_DOCUMENTS = {
    b"{\\rtf": "an RTF document",
    b"%PDF-": "a PDF document",
    b"PK\3\4": "a ZIP archive, such as a Word (.docx) or OpenDocument file",
    b"\xd0\xcf\x11\xe0": "a Word (.doc) or other Office document",
    b"ooBinaryFile": "a binary Praat file",
}
_DRAFT_PREFIX = ".draft-"
_DRAFT_DIGITS = 12
_ABANDONED_SECONDS = 3600


def check_path(name: str, argument: object, otherwise: str) -> None:
    """Refuse an argument that should be a path by now. `otherwise` says what else it could have been."""
    if not isinstance(argument, str | os.PathLike):
        raise InputError(f"{name} is of type {type(argument).__name__}, expected a path or {otherwise}")


def read_bytes(path: PathLike, limit: int = MAX_FILE_BYTES) -> bytes:
    """Return the content of a file or a pipe, which may hold at most `limit` bytes."""
    content = io.BytesIO()
    try:
        with Path(path).open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # zero for a pipe or a device, which may never end
            while size <= limit and (block := file.read(1 << 20)):
                content.write(block)
                size = max(size, content.tell())
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{os.fspath(path)!r}: cannot be the name of a file") from error
    if size > limit:
        raise InputError(f"{path}: larger than the limit of {limit:,} bytes")
    return content.getvalue()


def decode_text(data: bytes, source: PathLike) -> str:
    """Return Unicode text without its byte-order mark and with plain line ends."""
    if kind := next((kind for start, kind in _DOCUMENTS.items() if data[:16].lstrip(BOM_UTF8).startswith(start)), None):
        raise InputError(f"{source}: is {kind}; save it as plain text")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{source}, line {line}: not UTF-8 text, but perhaps Windows-1252; save it as UTF-8"
        ) from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: PathLike, limit: int = MAX_FILE_BYTES) -> str:
    """Return the text of a file of at most `limit` bytes, as `decode_text` gives it."""
    return decode_text(read_bytes(path, limit), path)


def overwritten_input(targets: Iterable[PathLike], inputs: Iterable[PathLike]) -> PathLike | None:
    """Return the first input that is also a target, under whatever name or link."""
    existing = set(map(_identity, targets)) - {None}
    return next((path for path in inputs if _identity(path) in existing), None) if existing else None


def _identity(path: PathLike) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        status = Path(path).stat()
        return status.st_dev, status.st_ino
    return None


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a draft path with the same suffix, which replaces `path` only if the block succeeds."""
    target = Path(path).resolve()
    draft = target.with_name(f"{_DRAFT_PREFIX}{secrets.token_hex(_DRAFT_DIGITS // 2)}{target.suffix}")
    try:
        if Path(path).exists() and not target.is_file():  # a device or a pipe is written to, never replaced
            yield Path(path)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        _sweep_drafts(target.parent)
        try:
            yield draft
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from error


@lru_cache(maxsize=4096)  # once for each folder, or filling one would take quadratic time
def _sweep_drafts(folder: Path) -> None:
    """Delete the drafts that killed processes left. A recent one may belong to a write in progress."""
    for draft in folder.glob(f"{_DRAFT_PREFIX}{'[0-9a-f]' * _DRAFT_DIGITS}*"):
        with suppress(OSError):
            if time.time() - draft.lstat().st_mtime > _ABANDONED_SECONDS:
                draft.unlink()
