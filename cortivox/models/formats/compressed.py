"""Files that may be gzipped."""

import gzip
import io
import sys
import zlib
from pathlib import Path

from cortivox.errors import InputError
from cortivox.files import PathLike, read_bytes

MAX_UNPACKED_BYTES = 2 * 1024**3
_GZIP_MAGIC = b"\x1f\x8b"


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
    data = read_bytes(path, sys.maxsize if Path(path).is_file() else MAX_UNPACKED_BYTES)
    if not data.startswith(_GZIP_MAGIC):
        return data
    unpacked = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(data)) as file:
            while block := file.read(1 << 20):
                unpacked.write(block)
                if unpacked.tell() > MAX_UNPACKED_BYTES:
                    raise InputError(f"{path}: unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes")
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: damaged gzip file ({error})") from error
    return unpacked.getvalue()
