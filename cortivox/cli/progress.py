"""Showing how far a batch has come: a bar on a terminal, and elsewhere a line now and then."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from cortivox.cli.messages import tell

_LOG_INTERVAL_SECONDS = 60


class Meter:
    """Counts inputs and audio. `advance` is a `Progress` callback, and may be called from any thread."""

    def __init__(self, n_inputs: int) -> None:
        self._n_inputs = n_inputs
        self._inputs_done = self._audio_seconds = 0.0
        self._started = self._last_told = time.perf_counter()
        self._lock = threading.Lock()
        self._bar: Any = None
        self._compilation: Any = None

    def advance(self, seconds: float, inputs: float) -> None:
        """Add seconds of audio and a number, or a fraction, of inputs."""
        with self._lock:
            self._audio_seconds += seconds
            self._inputs_done = min(self._inputs_done + inputs, self._n_inputs)
            if self._bar:
                self._bar.update(self._bar.task_ids[0], completed=self._inputs_done, description=self._status())
            elif time.perf_counter() - self._last_told > _LOG_INTERVAL_SECONDS:
                self._last_told = time.perf_counter()
                tell(self._status())

    @contextmanager
    def shown(self) -> Iterator[None]:
        """Draw the bar while the block runs, if standard error is a terminal."""
        if not sys.stderr.isatty():
            yield
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn

        columns = BarColumn(20), TaskProgressColumn(), "{task.description}"
        console = Console(stderr=True, soft_wrap=True)
        with Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
            bar.add_task("", total=self._n_inputs)
            self._bar = bar
            yield

    @contextmanager
    def compilation_apart(self) -> Iterator[None]:
        """Leave out of speeds and forecasts the time that compiling kernels takes while the block runs."""
        from numba.core.event import TimingListener, install_listener

        self._compilation = TimingListener()
        with install_listener("numba:compile", self._compilation):
            yield

    def pace(self, audio_seconds: float) -> str:
        """Describe how fast this much audio was done."""
        elapsed, compiling = self._working_seconds(), self._compiling_seconds()
        pace = f"{clock(audio_seconds)} of audio in {clock(elapsed)}, {audio_seconds / elapsed:,.1f} times real time"
        return f"{pace}, after {clock(compiling)} of compiling" if compiling else pace

    def _compiling_seconds(self) -> float:
        return self._compilation.duration if self._compilation and self._compilation.done else 0.0

    def _working_seconds(self) -> float:
        compiling = self._compiling_seconds()
        return time.perf_counter() - self._started - compiling

    def _status(self) -> str:
        elapsed = self._working_seconds()
        n_done = int(self._inputs_done + 1e-6)  # the fractions of an input may add up to slightly less than one
        status = f"{n_done:,}/{self._n_inputs:,}, {self._audio_seconds / elapsed:,.0f}x real time"
        if self._inputs_done > 0:
            status += f", {clock(elapsed * (self._n_inputs / self._inputs_done - 1))} left"
        return status


def clock(seconds: float) -> str:
    """Return a length of time as "1.5 s" or "0:57:03"."""
    return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(seconds)))
