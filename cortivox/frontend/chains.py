"""Files that go on after their first header's end: chained Ogg, joined WAV, and WAV that outgrew its stated size.

FFmpeg stops at a link of a chain that has another rate or layout, and libsndfile at any, so each is read by itself.
"""

import io
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, BinaryIO

_OGG_FIRST_PAGE = b"OggS\0\2" + bytes(8)
_OGG_FIRST_PAGE_BYTES = 128  # the first pages of the tracks of one link follow each other as closely as that
_SCANNED_BYTES = 1 << 20
_TAG = re.compile(rb"\0?(ID3|TAG|APET|RIFF|[A-Za-z_][\w ]{3}...[\0-\3])", re.DOTALL)  # or a chunk of under 64 MiB
_MOST_CHUNKS = 1000


class _Link(io.RawIOBase):
    """Some bytes of a file, as a file."""

    def __init__(self, file: BinaryIO, start: int, stop: int) -> None:
        self._file, self._start, self._size, self._position = file, start, stop - start, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._start + self._position)
        data = self._file.read(max(min(len(buffer), self._size - self._position), 0))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def links(file: BinaryIO, head: bytes) -> Iterator[tuple[Any, bool]]:
    """Yield each link of a file, and whether it holds several Ogg tracks. Most files are their own only link."""
    starts = {0: False}
    if head.startswith(b"OggS"):
        for before, page in pairwise(_ogg_first_pages(file)):
            is_track = page - before <= _OGG_FIRST_PAGE_BYTES
            starts[next(reversed(starts)) if is_track else page] = is_track
    elif head.startswith(b"RIFF"):
        start = 0
        while _bytes_at(file, start := start + _chunk_size(_bytes_at(file, start)), 4) == b"RIFF":
            starts[start] = False
    for start, stop in pairwise([*starts, file.seek(0, io.SEEK_END)]):
        yield _Link(file, start, stop) if len(starts) > 1 else file, starts[start]


def outgrown_data(file: BinaryIO) -> Any:
    """Return a WAV file's samples if they go on after their stated end, as after a crash or past 4 GiB; else None."""
    place = 12
    for _ in range(_MOST_CHUNKS):
        if len(header := _bytes_at(file, place)) < 8:
            break
        if header.startswith(b"data"):
            following = _bytes_at(file, place + 8 + int.from_bytes(header[4:], "little"), 9)
            return _Link(file, place + 8, file.seek(0, io.SEEK_END)) if is_sound(following) else None
        place += _chunk_size(header)
    return None


def is_sound(data: bytes) -> bool:
    """Say whether the nine bytes that follow a WAV file's data are samples, and not a chunk or a tag."""
    return len(data) > 8 and not _TAG.match(data)


def _ogg_first_pages(file: BinaryIO) -> Iterator[int]:
    place = 0
    while data := _bytes_at(file, place, _SCANNED_BYTES + len(_OGG_FIRST_PAGE) - 1):
        yield from (place + match.start() for match in re.finditer(_OGG_FIRST_PAGE, data))
        place += _SCANNED_BYTES


def _chunk_size(header: bytes) -> int:
    size = int.from_bytes(header[4:], "little")
    return 8 + size + size % 2


def _bytes_at(file: BinaryIO, place: int, size: int = 8) -> bytes:
    file.seek(place)
    return file.read(size)
