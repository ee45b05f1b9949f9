"""A disk cache of arrays that are slow to build, keyed by content and mapped into memory.

An entry is one file:  checksum | length of the index | index | array | array ...  with each array aligned.
The checksum covers the key and every later byte. Entries appear by renaming and are never changed, so
processes that start together need no lock: at worst each builds the same entry.
"""

import ast
import logging
import mmap
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import xxhash
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from cortivox import __version__
from cortivox.errors import InputError
from cortivox.files import atomic_path
from cortivox.files import file_digest as file_digest

Arrays = dict[str, np.ndarray]

MAX_CACHE_BYTES = 8 * 1024**3
_ALIGNMENT = 64
_CHECKSUM_BYTES = _LENGTH_BYTES = 8
_SUFFIX = ".cortivox-cache"  # only such files are ever deleted, whatever else shares the folder

INSTALLED_CACHE = Path(sys.prefix, "var", "cache", "cortivox")  # which every user of this Python reads

_log = logging.getLogger(__name__)
_used: set[Path] = set()


def cache_folder() -> Path:
    """Return the folder that `CORTIVOX_CACHE` names, or else the user's cache folder. It may not exist."""
    if named := os.environ.get("CORTIVOX_CACHE"):
        return Path(named).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("cortivox")


def content_digest(*parts: bytes | np.ndarray) -> str:
    """Return a hash of some bytes or arrays."""
    digest = xxhash.xxh3_128()
    for part in parts:
        digest.update(xxhash.xxh3_128_digest(_raw(part) if isinstance(part, np.ndarray) else part))
    return digest.hexdigest()


def cached_arrays(name: str, key_parts: Iterable[object], build: Callable[[], Mapping[str, np.ndarray]]) -> Arrays:
    """Return what `build` returns, from the cache if it is there and intact.

    The `repr` of `key_parts` must tell apart everything that the arrays depend on: give digests, strings and numbers.
    Cached or not, the arrays are read-only, C-contiguous and aligned to 64 bytes.
    """
    key = content_digest(repr((__version__, name, *key_parts)).encode())
    path = cache_folder() / f"{name}-{key}{_SUFFIX}"
    places = [path] if os.environ.get("CORTIVOX_CACHE") else [path, INSTALLED_CACHE / path.name]
    _used.add(path)
    for place in places:
        if (arrays := _open_entry(place, key)) is not None:
            return arrays
    pieces = list(_entry_pieces(build()))
    if not _store(path, key, pieces):
        return _in_memory(pieces)
    del pieces  # so that a large entry is never in memory twice
    return _open_entry(path, key) or _in_memory(list(_entry_pieces(build())))


def install_used_entries() -> Path:
    """Make the entries that this process has used available to other users, if it may. Return where they are."""
    if os.environ.get("CORTIVOX_CACHE") or not os.access(sys.prefix, os.W_OK):
        return cache_folder()
    for path in filter(Path.exists, _used):
        _evict(INSTALLED_CACHE, keep_bytes=MAX_CACHE_BYTES - path.stat().st_size)
        with atomic_path(INSTALLED_CACHE / path.name) as draft:
            draft.unlink()
            try:
                draft.hardlink_to(path)
            except OSError:  # another disk
                shutil.copyfile(path, draft)
    return INSTALLED_CACHE


def _open_entry(path: Path, key: str) -> Arrays | None:
    try:
        with path.open("rb") as file:
            entry = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except (OSError, ValueError):  # missing or empty
        return None
    if entry[:_CHECKSUM_BYTES] != _checksum(key, [entry[_CHECKSUM_BYTES:]]):
        return None
    with suppress(OSError):
        os.utime(path)  # eviction goes by last use
    return _arrays_of(entry)


def _store(path: Path, key: str, pieces: list[memoryview]) -> bool:
    size = sum(map(len, pieces))
    if size > MAX_CACHE_BYTES:
        return False
    _evict(path.parent, keep_bytes=MAX_CACHE_BYTES - size)
    try:
        with atomic_path(path) as draft, draft.open("wb") as file:
            file.writelines([_checksum(key, pieces), *pieces])
    except InputError:
        _notify_uncached(path.parent)
        return False
    return True


def _evict(folder: Path, keep_bytes: int) -> None:
    """Delete the entries that have gone unused for longest. A process that has one mapped keeps it."""
    entries = []
    with suppress(OSError):
        for path in folder.glob(f"*{_SUFFIX}"):
            with suppress(OSError):
                status = path.stat()
                entries.append((status.st_mtime, status.st_size, path))
    for _, size, path in sorted(entries, reverse=True):
        keep_bytes -= size
        if keep_bytes < 0:
            with suppress(OSError):
                path.unlink()


def _in_memory(pieces: list[memoryview]) -> Arrays:
    entry = mmap.mmap(-1, _CHECKSUM_BYTES + sum(map(len, pieces)))
    entry.seek(_CHECKSUM_BYTES)
    for piece in pieces:
        entry.write(piece)
    return _arrays_of(memoryview(entry).toreadonly())


def _entry_pieces(arrays: Mapping[str, np.ndarray]) -> Iterator[memoryview]:
    """Yield everything that follows the checksum, without copying the arrays."""
    index = repr([(name, dtype_to_descr(array.dtype), array.shape) for name, array in arrays.items()]).encode()
    yield memoryview(len(index).to_bytes(_LENGTH_BYTES, "little") + index)
    position = _CHECKSUM_BYTES + _LENGTH_BYTES + len(index)
    for array in arrays.values():
        padding = -position % _ALIGNMENT
        yield memoryview(bytes(padding))
        yield _raw(array)
        position += padding + array.nbytes


def _arrays_of(entry: memoryview) -> Arrays:
    index_start = _CHECKSUM_BYTES + _LENGTH_BYTES
    position = index_start + int.from_bytes(entry[_CHECKSUM_BYTES:index_start], "little")
    arrays = {}
    for name, description, shape in ast.literal_eval(str(entry[index_start:position], "utf-8")):
        position += -position % _ALIGNMENT
        arrays[name] = np.ndarray(shape, descr_to_dtype(description), entry, position)
        position += arrays[name].nbytes
    return arrays


def _raw(array: np.ndarray) -> memoryview:
    return np.ravel(array).view(np.uint8).data


def _checksum(key: str, pieces: Iterable[memoryview]) -> bytes:
    digest = xxhash.xxh3_64(key.encode())
    for piece in pieces:
        digest.update(piece)
    return digest.digest()


@cache
def _notify_uncached(folder: Path) -> None:
    _log.warning(
        "Cannot write to %s, so every run starts slowly; set CORTIVOX_CACHE, or see `cortivox prepare --help`.", folder
    )
