"""Files that may be gzipped."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

from cortivox.errors import InputError
from cortivox.files import PathLike, read_bytes

MAX_UNPACKED_BYTES = 2 * 1024**3
MAX_RATIO = 100  # text and models pack to a third or a tenth; only endless repetition does this well
ANY_RATIO_BYTES = 128 * 1024**2  # so little may be packed at any ratio
_GZIP_MAGIC = b"\x1f\x8b"
_BLOCK_BYTES = 1 << 20


def read_head(path: PathLike, size: int) -> bytes:
    """Return up to `size` of the first bytes that `read_unpacked` would give; none if it would fail on them."""
    if not Path(path).is_file():  # a pipe can be read only once
        return b""
    try:
        with Path(path).open("rb") as file:
            return (gzip.open(file) if file.peek().startswith(_GZIP_MAGIC) else file).read(size)
    except (OSError, EOFError, zlib.error):
        return b""


def read_unpacked(path: PathLike) -> bytes:
    """Return the content of a file, unpacked if it is gzipped, whatever its name."""
    data = read_bytes(path, sys.maxsize if os.path.isfile(path) else MAX_UNPACKED_BYTES)  # noqa: PTH113 (never raises)
    if not data.startswith(_GZIP_MAGIC):
        return data
    if MAX_RATIO * len(data) > ANY_RATIO_BYTES:  # it might fill memory before it is refused, so first keep nothing
        _check_stated_size(data, path)
        for _ in _unpacked_blocks(data, path):
            pass
    unpacked = io.BytesIO()
    unpacked.writelines(_unpacked_blocks(data, path))
    return unpacked.getvalue()


def _check_stated_size(data: bytes, path: PathLike) -> None:
    """A gzip file ends with its size, modulo 4 GiB. That can prove it too large, but never small enough."""
    if MAX_UNPACKED_BYTES < int.from_bytes(data[-4:], "little") <= MAX_RATIO * len(data):
        raise InputError(f"{path}: cut short, or unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes")


def _unpacked_blocks(data: bytes, path: PathLike) -> Iterator[bytes]:
    packed = io.BytesIO(data)
    try:
        with gzip.open(packed) as file:
            while block := file.read(_BLOCK_BYTES):
                if file.tell() > MAX_UNPACKED_BYTES:
                    raise InputError(f"{path}: unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes")
                if file.tell() > max(ANY_RATIO_BYTES, MAX_RATIO * packed.tell()):
                    raise InputError(f"{path}: unpacks to more than the limit of {MAX_RATIO} times its size")
                yield block
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: damaged gzip file ({error})") from error
