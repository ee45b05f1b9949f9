"""What all benchmarks share: where the data are, fair timing, processes of their own, and tables."""

import multiprocessing
import os
import platform
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

import click

Value = TypeVar("Value")

DATA = Path(os.environ.get("CORTIVOX_DATA", Path(__file__).parents[2] / "shared" / "data"))
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+64bit,+sse,+sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt,+avx,+avx2,+fma,+f16c,+bmi,+bmi2",
}


@dataclass(frozen=True)
class Timing:
    """The CPU seconds of one call, over several rounds."""

    median: float
    least: float
    most: float


def data_folder(name: str) -> Path:
    """Return a set of the benchmark data, which lie in the folder that CORTIVOX_DATA names."""
    if not (DATA / name).exists():
        raise click.ClickException(f"{DATA / name} is missing; set CORTIVOX_DATA to the folder that holds {name}")
    return DATA / name


def timed(function: Callable[[], Value]) -> tuple[Value, float, float]:
    """Call once, and return the value, the CPU seconds of the whole process and the wall seconds."""
    cpu, wall = time.process_time(), time.perf_counter()
    value = function()
    return value, time.process_time() - cpu, time.perf_counter() - wall


def race(contenders: Mapping[str, Callable[[], Any]], rounds: int = 5, min_seconds: float = 0.02) -> dict[str, Timing]:
    """Warm each contender up, then time them in turn, repeating a quick one for at least `min_seconds` a round."""
    for function in contenders.values():
        function()
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, function in contenders.items():
            n_calls, start = 0, time.process_time()
            while (elapsed := time.process_time() - start) < min_seconds or not n_calls:
                function()
                n_calls += 1
            seconds[name].append(elapsed / n_calls)
    return {name: Timing(statistics.median(times), min(times), max(times)) for name, times in seconds.items()}


def in_own_process(
    function: Callable[..., Value], *arguments: Any, environment: Mapping[str, str] | None = None
) -> Value:
    """Call a module-level function in a new interpreter, with further environment variables such as `AVX2`."""
    spawn = multiprocessing.get_context("spawn")
    with mock.patch.dict(os.environ, environment or {}), ProcessPoolExecutor(1, spawn) as process:
        return process.submit(function, *arguments).result()


def peak_megabytes() -> float:
    """Return the most memory that this process has had resident."""
    if sys.platform == "linux":  # getrusage would include the peak of the parent before it started this process
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6
    import resource  # which Windows lacks; the tests import this module there too

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def processor() -> str:
    """Return the processor's own name, and the one under which kernels are compiled for it."""
    import numba
    from llvmlite.binding import get_host_cpu_name

    names = []
    if sys.platform == "linux":
        names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    elif sys.platform == "darwin":
        names = subprocess.getoutput("sysctl -n machdep.cpu.brand_string").splitlines()
    name = names[0] if names else platform.processor() or platform.machine()
    return f"{name} ({numba.config.CPU_NAME or get_host_cpu_name()})"


def machine() -> str:
    """Return one line on the processor and the versions that matter."""
    import numba

    return f"{processor()}, {os.cpu_count()} cores, Python {platform.python_version()}, Numba {numba.__version__}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table with aligned columns. Floats keep three digits, and None leaves its cell empty."""
    cells = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    lines = ("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)
    click.echo("\n".join([f"\n### {title}\n", *lines]))


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"
    return "" if value is None else str(value)
