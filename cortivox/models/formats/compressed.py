"""Files that may be packed with gzip, bzip2 or xz."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cortivox.errors import InputError
from cortivox.files import PathLike, read_bytes

MAX_UNPACKED_BYTES = 2 * 1024**3
MAX_RATIO = 100  # text and models pack to a third or a tenth; only endless repetition does this well
ANY_RATIO_BYTES = 128 * 1024**2  # so little may be packed at any ratio
_MAGIC = re.compile(rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh\d1AY&SY)|(?P<xz>\xfd7zXZ\x00)")
_OPENERS: dict[str | None, Any] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError)
_BLOCK_BYTES = 1 << 20


def read_head(path: PathLike, size: int) -> bytes:
    """Return up to `size` of the first bytes that `read_unpacked` would give; none if it would fail on them."""
    if not Path(path).is_file():  # a pipe can be read only once
        return b""
    try:
        with Path(path).open("rb") as file:
            packing = _packing(file.peek())
            return (_OPENERS[packing](file) if packing else file).read(size)
    except _DAMAGE:
        return b""


def read_unpacked(path: PathLike) -> bytes:
    """Return the content of a file, unpacked if it is packed, whatever its name."""
    data = read_bytes(path, sys.maxsize if os.path.isfile(path) else MAX_UNPACKED_BYTES)  # noqa: PTH113 (never raises)
    if not _packing(data):
        return data
    if MAX_RATIO * len(data) > ANY_RATIO_BYTES:  # it might fill memory before it is refused, so first keep nothing
        _check_stated_size(data, path)
        for _ in _unpacked_blocks(data, path):
            pass
    unpacked = io.BytesIO()
    unpacked.writelines(_unpacked_blocks(data, path))
    return unpacked.getvalue()


def _packing(data: bytes) -> str | None:
    return magic.lastgroup if (magic := _MAGIC.match(data)) else None


def _check_stated_size(data: bytes, path: PathLike) -> None:
    """A gzip file ends with its size, modulo 4 GiB. That can prove it too large, but never small enough."""
    if _packing(data) == "gzip" and MAX_UNPACKED_BYTES < int.from_bytes(data[-4:], "little") <= MAX_RATIO * len(data):
        raise InputError(f"{path}: cut short, or unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes")


def _unpacked_blocks(data: bytes, path: PathLike) -> Iterator[bytes]:
    packed = io.BytesIO(data)
    try:
        with _OPENERS[_packing(data)](packed) as file:
            while block := file.read(_BLOCK_BYTES):
                if file.tell() > MAX_UNPACKED_BYTES:
                    raise InputError(f"{path}: unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes")
                if file.tell() > max(ANY_RATIO_BYTES, MAX_RATIO * packed.tell()):
                    raise InputError(f"{path}: unpacks to more than the limit of {MAX_RATIO} times its size")
                yield block
    except _DAMAGE as error:
        raise InputError(f"{path}: damaged {_packing(data)} file ({error})") from error
