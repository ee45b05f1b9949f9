"""Reading and writing files, with errors that name the file."""

import hashlib
import io
import json
import os
import secrets
import stat
import sys
import time
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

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


def file_digest(path: PathLike) -> str:
    """Return a hash of a file's content."""
    from xxhash import xxh3_128

    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, xxh3_128).hexdigest()  # type: ignore[arg-type]
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error


@contextmanager
def writing_to(destination: PathLike) -> Iterator[None]:
    """Turn the system's errors into ones that name the destination."""
    try:
        yield
    except BrokenPipeError:
        raise  # the reader has all that it wants, and the command line ends quietly
    except OSError as error:
        raise InputError(f"{destination}: cannot be written: {error.strerror or error}") from error


def open_like(path: Path, original: Path) -> BinaryIO:
    """Open a file to append to. A new one is no more readable to others than `original`, if that exists."""
    mode = 0o666
    with suppress(OSError):
        mode &= original.stat().st_mode | 0o600
    return open(path, "ab", opener=lambda name, flags: os.open(name, flags, mode))


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield an empty draft with the same suffix, which replaces `path` only if the block succeeds.

    This is for files of our own, such as caches. Those that a user asks for go through `cortivox.saving`.
    """
    target = Path(os.path.realpath(path))
    draft = target.with_name(f"{_DRAFT_PREFIX}{secrets.token_hex(_DRAFT_DIGITS // 2)}{target.suffix}")
    with writing_to(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        _sweep_drafts(target.parent)
        try:
            open_like(draft, target).close()
            yield draft
            if target.exists():
                _succeed(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _succeed(old: Path, new: Path) -> None:
    """Give a new file the owner and permissions of the one that it replaces, and put it out of a power cut's reach."""
    with new.open("ab") as file:
        os.fsync(file.fileno())
    status = old.stat()
    if sys.platform != "win32":
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):  # only root may give a file away
                os.chown(new, owner, group)
    with suppress(OSError):  # some file systems have no permissions
        new.chmod(stat.S_IMODE(status.st_mode))


@lru_cache(maxsize=4096)  # once for each folder, or filling one would take quadratic time
def _sweep_drafts(folder: Path) -> None:
    """Delete the drafts that killed processes left. A recent one may belong to a write in progress."""
    for draft in folder.glob(f"{_DRAFT_PREFIX}{'[0-9a-f]' * _DRAFT_DIGITS}*"):
        with suppress(OSError):
            if time.time() - draft.lstat().st_mtime > _ABANDONED_SECONDS:
                draft.unlink()
