"""The rules for every file that a user asks for, be it a transcript, a model or a picture.

A file is replaced whole or not at all, and keeps its permissions. An input or a recording is never replaced. A device,
a pipe or an open descriptor is written to. One run at a time works towards an output.
"""

import logging
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from cortivox.errors import AudioError, OutputError
from cortivox.files import PathLike, atomic_path, writing_to

_HEAD_BYTES = 4096
_MOST_LINKS = 40
_DESCRIPTOR = re.compile(r"/(?:dev|proc/\w+)/fd/(\d+)")
_OUR_BINARY_FILES = re.compile(rb'.{8}\{"|\x1f\x8b|\x89PNG|%PDF', re.DOTALL)  # safetensors, gzip and pictures

_log = logging.getLogger(__name__)


@contextmanager
def saving(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a file to write, which replaces `path` only if the block succeeds."""
    with writing_to(path):
        if is_stream(path):
            with open_stream(path) as file:
                yield file
            return
        refuse_recording(path)
        with atomic_path(path) as draft, draft.open("wb") as file:
            yield file


@contextmanager
def claimed(path: PathLike, inputs: Iterable[PathLike | int] = (), overwrite: bool = True) -> Iterator[Path]:
    """Refuse now, rather than when the work is done, a file that may not be written; and keep other runs off it.

    `inputs` are the paths and descriptors that the work reads.
    """
    if os.path.isdir(path):  # noqa: PTH112 (unlike Path.is_dir, it never raises)
        raise OutputError(f"{path}: is a folder, but the output is one file")
    if is_stream(path):
        yield Path(path)
        return
    refuse_inputs([path], inputs)
    refuse_recording(path)
    with locked(hidden_beside(path, "lock"), path):
        if not overwrite and os.path.exists(path):  # noqa: PTH110
            raise OutputError(f"{path}: exists; give --overwrite to replace it")
        yield Path(path)


def hidden_beside(path: PathLike, purpose: str) -> Path:
    """Return the name of a hidden file that belongs to an output, whichever link leads to that."""
    real = Path(os.path.realpath(path))
    return real.with_name(f".{real.name}.{purpose}")


def refuse_inputs(targets: Iterable[PathLike], inputs: Iterable[PathLike | int]) -> None:
    """Stop if a target is one of the inputs, under whatever name or link."""
    existing = {identity: target for target in targets if (identity := _identity(target))}
    for identity in map(_identity, inputs if existing else ()):
        if identity in existing:
            raise OutputError(f"{existing[identity]}: is also an input, which the output would overwrite")


def refuse_recording(path: PathLike) -> None:
    """Stop if a file is a recording, by its suffix, that of the file that it links to, or its content."""
    if not _identity(path):
        return
    from cortivox.frontend.containers import CONTAINER_SUFFIXES, HEADERLESS_SUFFIXES

    suffixes = {Path(name).suffix.lower() for name in (path, os.path.realpath(path))}
    if suffixes & (CONTAINER_SUFFIXES | HEADERLESS_SUFFIXES) or _has_sound(path):
        raise OutputError(f"{path}: is a recording, which the output would overwrite")


def head_of(path: PathLike) -> bytes:
    """Return the first bytes of a regular file, and none for anything else."""
    if is_stream(path) or not _identity(path):
        return b""
    with writing_to(path), Path(path).open("rb") as file:
        return file.read(_HEAD_BYTES)


def is_binary(head: bytes) -> bool:
    """Say whether a file that begins so is no text, in any encoding."""
    return bool(re.search(rb"[\x00-\x07]", head)) and not re.match(rb"(\xff\xfe|\xfe\xff\0)[\t\n\r -~]", head)


def is_stream(path: PathLike) -> bool:
    """Say whether a path is a device, a pipe or an open descriptor, such as /dev/stdout, whatever that leads to."""
    with suppress(OSError, ValueError):
        mode = Path(path).stat().st_mode
        return _descriptor(path) is not None or not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))
    return False


def open_stream(path: PathLike) -> BinaryIO:
    """Open a device, a pipe or a descriptor. Opening a descriptor's file anew would lose its place in that file."""
    descriptor = _descriptor(path)
    return Path(path).open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb")


@contextmanager
def locked(lock: Path, output: PathLike) -> Iterator[None]:
    """Hold a lock file for an output, or refuse. The system lets go of it when a run is killed."""
    with ExitStack() as stack:
        with writing_to(output):
            _require_writable(lock, output)
            lock.parent.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(lock, os.O_RDWR | os.O_CREAT | getattr(os, "O_TEMPORARY", 0), 0o666)
        stack.callback(os.close, descriptor)
        if not _took_lock(descriptor, output) or _identity(descriptor) != _identity(lock):  # its holder removed it
            raise OutputError(f"{output}: another run is writing it; wait for that, or choose another output")
        if sys.platform != "win32":  # there, closing deletes it
            stack.callback(lock.unlink, missing_ok=True)
        yield


def _took_lock(descriptor: int, output: PathLike) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    except OSError:
        _log.warning("%s: its file system has no locks, so a second run on this output would go unnoticed.", output)
    return True


def _require_writable(path: Path, output: PathLike) -> None:
    nearest = next(filter(os.path.exists, path.absolute().parents))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise OutputError(f"{output}: cannot be written: {nearest} is not a folder that you may write to")


def _identity(file: PathLike | int) -> tuple[int, int] | None:
    """Return what a regular file has in common with all links to it."""
    with suppress(OSError, ValueError):
        status = os.stat(file)  # noqa: PTH116 (Path takes no descriptor)
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


def _descriptor(path: PathLike) -> int | None:
    link = Path(path).absolute()
    for _ in range(_MOST_LINKS):
        if named := _DESCRIPTOR.fullmatch(str(link.parent.resolve() / link.name)):
            return int(named[1])
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return None


def _has_sound(path: PathLike) -> bool:
    head = head_of(path)
    if not is_binary(head) or _OUR_BINARY_FILES.match(head):
        return False
    from cortivox.frontend.audio import Recording

    try:
        return any(len(block) for block in Recording(path, 16000))
    except AudioError:
        return False
