"""Time and memory of every command and public function at three sizes, to find what grows faster than its input."""

import gc
import logging
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from unittest import mock

import click

from benchmarks.measure import data_folder, in_own_process, machine, peak_megabytes, print_table, timed
from benchmarks.scaling_jobs import JOBS, Call, Command

if TYPE_CHECKING:
    from benchmarks.scaling_inputs import Inputs

SIZES = ("small", "usual", "large")
STEEP = 12  # the most that a job should grow with ten times the input

_FIXED_SHARE = 0.9  # of the small size's cost; leaving a little of it in keeps noise from looking like growth
_REPEAT_SECONDS = 0.1
# The best round counts: in a virtual machine, the first touch of fresh memory can cost far more than a call itself.
_ROUNDS, _LONG_SECONDS = 3, 2.5

Arguments = Mapping[str, Any]


class Cost(NamedTuple):
    """Seconds and peak megabytes of one command or one repeated call. `start_up` is by the clock, for calls alone."""

    wall: float
    cpu: float
    megabytes: float
    start_up: float | None = None


@click.command()
@click.option("--only", "patterns", multiple=True, metavar="PATTERN", help="The jobs whose names contain this.")
@click.option("--size", "sizes", type=click.Choice(SIZES), multiple=True, help="Default: all.")
@click.option(
    "--speech",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A corpus to repeat as needed; default: librispeech-dev-other.",
)
@click.option("--cap", type=click.IntRange(1), default=120, show_default=True, help="Seconds for one measurement.")
def command(patterns: Sequence[str], sizes: Sequence[str], speech: Path | None, cap: int) -> None:
    """Run each job in a new process at each size, with its default threads. Large is ten times usual.

    A function's start-up is its imports, construction and first call on the small input; its other figures are those
    of further calls. Growth is from usual to large, net of most of what the small size costs.
    """
    from benchmarks.scaling_inputs import Inputs  # the measured processes import this module, and must start bare

    names = [name for name in JOBS if not patterns or any(pattern in name for pattern in patterns)]
    if not names:
        raise click.UsageError(f"no job matches; they are: {'; '.join(JOBS)}")
    click.echo(machine())
    # A cache of its own, so that no run finds the inputs of an earlier one compiled
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, CORTIVOX_CACHE=f"{folder}/cache"):
        inputs = Inputs(speech or data_folder("librispeech-dev-other"), Path(folder))
        click.echo("Compiling and filling the cache...", err=True)
        with suppress(BrokenProcessPool):
            in_own_process(_warm_up, {name: inputs.of(JOBS[name], "small") for name in names}, cap)
        rows, failed = [], False
        for name in names:
            costs = {size: _measure(name, inputs, size, cap) for size in SIZES if size in sizes or not sizes}
            failed |= not all(isinstance(cost, Cost) for cost in costs.values())
            rows.append([name, inputs.largest(JOBS[name]), *cells(costs)])
            click.echo(" | ".join(cell for cell in rows[-1] if cell), err=True)
    header = ("job", "large input", "start-up, s", *costs, "CPU growth", "memory growth", "note")
    print_table("Wall seconds / CPU seconds / peak MB", header, rows)
    sys.exit(failed)


def cells(costs: Mapping[str, Cost | str]) -> list[str]:
    """Return a job's start-up, cost at each size, growth of CPU time and memory, and note. A string is a failure."""
    done = {size: cost for size, cost in costs.items() if isinstance(cost, Cost)}
    start_up = min((cost.start_up for cost in done.values() if cost.start_up), default=None)
    shown = {size: f"{cost.wall:.3g} / {cost.cpu:.3g} / {cost.megabytes:.0f}" for size, cost in done.items()}
    growths = [_growth({size: getattr(cost, field) for size, cost in done.items()}) for field in ("cpu", "megabytes")]
    notes = [cost for cost in dict.fromkeys(costs.values()) if isinstance(cost, str)]
    notes += ["STEEP"] * any(growth and growth > STEEP for growth in growths)
    return [
        f"{start_up:.2f}" if start_up else "",
        *(shown.get(size, "FAILED") for size in costs),
        *(f"{growth:.1f}" if growth else "" for growth in growths),
        "; ".join(notes),
    ]


def _growth(by_size: Mapping[str, float]) -> float | None:
    if "usual" not in by_size or "large" not in by_size:
        return None
    fixed = _FIXED_SHARE * min(by_size.values()) if "small" in by_size else 0
    return (by_size["large"] - fixed) / (by_size["usual"] - fixed)


def _measure(name: str, inputs: "Inputs", size: str, cap: int) -> Cost | str:
    try:
        small, arguments = inputs.of(JOBS[name], "small"), inputs.of(JOBS[name], size)
    except Exception as error:
        return f"no input: {_one_line(error)}"
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as outputs:
        try:
            return in_own_process(_cost, name, small, arguments, cap, outputs)
        except Exception as error:
            return f"over {cap} s" if time.perf_counter() - started >= cap else _one_line(error)


def _one_line(error: Exception) -> str:
    return (getattr(error, "stderr", "") or f"{type(error).__name__}: {error}").strip().splitlines()[-1]


def _cost(name: str, small: Arguments, arguments: Arguments, cap: int, outputs: str) -> Cost:
    os.chdir(outputs)
    if isinstance(job := JOBS[name], Command):
        return _command_cost(job, arguments, cap)
    with _capped(cap):
        return _call_cost(job, small, arguments)


def _command_cost(job: Command, arguments: Arguments, cap: int) -> Cost:
    """Run from a process that is small and has no other child, since a child's peak starts at its parent's."""
    line = [sys.executable, "-m", "cortivox", *job.words(arguments)]
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    _, _, wall = timed(lambda: subprocess.run(line, text=True, check=True, timeout=cap, **streams))
    import resource  # which Windows lacks; the tests import this module there too

    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1024 if sys.platform == "linux" else 1) / 1e6)


def _call_cost(job: Call, small: Arguments, arguments: Arguments) -> Cost:
    logging.disable()
    _, _, start_up = timed(lambda: job.prepared(small)())
    gc.collect()  # or the first call's models could count towards the peak
    call = job.prepared(arguments)
    rounds = [_round(call)]
    while len(rounds) < _ROUNDS and rounds[0][0] < _LONG_SECONDS:
        rounds.append(_round(call))
    return Cost(*min(rounds), peak_megabytes(), start_up)


def _round(call: Callable[[], Any]) -> tuple[float, float]:
    """Return the wall and CPU seconds of one call, repeating a quick one."""
    n_calls, cpu_start, wall_start = 0, time.process_time(), time.perf_counter()
    while (wall := time.perf_counter() - wall_start) < _REPEAT_SECONDS or not n_calls:
        call()
        n_calls += 1
    return wall / n_calls, (time.process_time() - cpu_start) / n_calls


def _warm_up(small: Mapping[str, Arguments], cap: int) -> None:
    """Run all the jobs in one process, quietly: one that fails will say why when it is measured."""
    from cortivox.cli.main import cli

    for name, arguments in small.items():
        with (
            tempfile.TemporaryDirectory() as outputs,
            chdir(outputs),
            open(os.devnull, "w", encoding="utf-8") as nowhere,  # noqa: PTH123
            redirect_stdout(nowhere),
            redirect_stderr(nowhere),
            suppress(Exception, SystemExit),
            _capped(cap),
        ):
            if isinstance(job := JOBS[name], Command):
                cli(job.words(arguments))
            else:
                job.prepared(arguments)()


@contextmanager
def _capped(seconds: int) -> Iterator[None]:
    """End this process if the block takes longer. A signal without a handler does so even inside a kernel."""
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)
