"""The decorators through which every kernel is compiled and cached."""

import hashlib
import logging
import pickle
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba.core.caching import CompileResultCacheImpl, FunctionCache, IndexDataCacheFile, InTreeCacheLocator
from numba.core.codegen import get_host_cpu_features
from numpy._core._multiarray_umath import __cpu_features__ as _system_features

_log = logging.getLogger(__name__)
_FOLDER = Path(__file__).parent
_KERNEL_IMPORT = re.compile(r"^from cortivox\.kernels([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)

# Fast-math is stated because a callee would inherit its first caller's, and it breaks -inf.
_OPTIONS = {"nogil": True, "fastmath": False, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}

Compiled = Callable[..., Any]


def target_name() -> str:
    """Return the processor that kernels are compiled for, as LLVM calls it."""
    return numba.config.CPU_NAME or binding.get_host_cpu_name()


@cache
def target_features() -> frozenset[str]:
    """Return the instruction-set features that Numba compiles for, and ARM's dot products, which LLVM overlooks."""
    listed = numba.config.CPU_FEATURES
    if listed is None:
        listed = get_host_cpu_features() + ",+dotprod" * _system_features.get("ASIMDDP", False)
    return frozenset(feature[1:] for feature in listed.split(",") if feature.startswith("+"))


def kernel(function: Compiled) -> Compiled:
    """Compile a function that Python calls. It may not allocate: the caller owns every buffer.

    Reference counting is off, which makes passing tuples of arrays between steps free.
    """
    return _cached(function)


def step(function: Compiled) -> Compiled:
    """Compile a small part of a kernel, to be inlined into its callers. It may not allocate."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)


def outline(function: Compiled) -> Compiled:
    """Paste a function that calls routines into its callers. Compiled by itself, it would compile them all again."""
    return numba.njit(function, inline="always", **_OPTIONS)


def routine(function: Compiled) -> Compiled:
    """Compile a part of a kernel that is too large or too rarely run to force inline. It may not allocate."""
    return numba.njit(function, no_cpython_wrapper=True, **_OPTIONS)


class _CheckedFiles(IndexDataCacheFile):
    """Numba's cache files, each with a checksum and its own key.

    Numba would run damaged machine code, or the code for other arguments that a racing process saved under that name.
    What the `prepared` files hold is used first, though only others may write them.
    """

    prepared: "_CheckedFiles | None" = None

    def save(self, key: Any, data: Any) -> None:
        packed = self._dump((key, data))
        super().save(key, (zlib.crc32(packed), packed))

    def load(self, key: Any) -> Any:
        with suppress(Exception):
            if self.prepared and (data := self.prepared.load(key)):
                return data
        checksum, packed = super().load(key) or (None, b"")
        if checksum != zlib.crc32(packed):
            return None
        saved_key, data = pickle.loads(packed)
        return data if saved_key == key else None


class _ReadOnlyLocator(InTreeCacheLocator):
    """The last resort. Numba's own locators give up on a folder that they cannot write."""

    def ensure_cache_path(self) -> None:
        pass


class _Locating(CompileResultCacheImpl):
    _locator_classes = (*CompileResultCacheImpl._locator_classes, _ReadOnlyLocator)


class _ForgivingCache(FunctionCache):
    """Numba's disk cache, except that a damaged file or a full disk costs a compilation and not the run."""

    _impl_class = _Locating

    def __init__(self, function: Compiled) -> None:
        super().__init__(function)
        source, name = Path(function.__code__.co_filename), self._impl.filename_base
        first_choice = source.with_name("__pycache__")
        if numba.config.CACHE_DIR:
            first_choice = Path(numba.config.CACHE_DIR, self._impl.locator.get_suitable_cache_subpath(source))
        self._cache_file = _CheckedFiles(self.cache_path, name, None)  # the fingerprint in the name replaces a stamp
        if first_choice != Path(self.cache_path):
            self._cache_file.prepared = _CheckedFiles(first_choice, name, None)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            compiled = super().load_overload(signature, target_context)
        except Exception:
            compiled = None
            with suppress(OSError):
                self.flush()
        if compiled is None:
            _notify_once("Compiling kernels for this processor; later runs load them from a cache.")
        return compiled

    def save_overload(self, signature: Any, data: Any) -> None:
        try:
            super().save_overload(signature, data)
        except OSError:
            message = "Compiled kernels cannot be saved, so every run starts slowly; see `cortivox prepare --help`."
            _notify_once(message, logging.WARNING)


def _cached(function: Compiled) -> Compiled:
    # Numba watches only the function's own file and ignores bounds checking, so both go into the cached name.
    function.__qualname__ += "_" + _fingerprint(Path(function.__code__.co_filename))
    dispatcher = numba.njit(function, **_OPTIONS)
    with suppress(RuntimeError):  # no source file: run uncached
        dispatcher._cache = _ForgivingCache(function)
    return dispatcher


@cache
def _notify_once(message: str, level: int = logging.INFO) -> None:
    _log.log(level, message)


@cache
def _fingerprint(path: Path) -> str:
    """Hash a module together with the kernel modules that it imports."""
    source = path.read_text(encoding="utf-8")
    imported = [_fingerprint(module) for module in _imported_modules(source)]
    settings = numba.config.BOUNDSCHECK, "dotprod" in target_features()  # Numba's own key has the other features
    return hashlib.sha256(repr((source, imported, settings)).encode()).hexdigest()[:10]


def _imported_modules(source: str) -> Iterator[Path]:
    """Yield the files behind `from cortivox.kernels.FOLDER.MODULE import ...` and `...FOLDER import MODULE`."""
    for dotted, names in _KERNEL_IMPORT.findall(source):
        place = _FOLDER.joinpath(*dotted.split("."))
        modules = [place / name for name in re.findall(r"(\w+)(?: as \w+)?", names)] if place.is_dir() else [place]
        yield from (module.with_suffix(".py") for module in modules)
