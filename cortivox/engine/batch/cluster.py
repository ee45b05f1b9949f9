"""Borrowing the workers of a Dask cluster as an executor for `ordered_map`."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import contextmanager
from typing import Any

from cortivox.errors import CortivoxError, InputError

CONNECT_SECONDS = 4
_CHECK_SECONDS = 0.5

_log = logging.getLogger(__name__)


@contextmanager
def cluster_executor(address: str | None, jobs: int | None = None) -> Iterator[tuple[Executor | None, int | None]]:
    """Yield the `executor` and `jobs` for a batch: those of the Dask scheduler at `address`, or for None, local ones.

    Unless `jobs` is given, it is the number of threads that the cluster has now.
    """
    if address is None:
        yield None, jobs
        return
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise InputError("--scheduler needs Dask; install Cortivox with its extra: pip install '.[cluster]'") from error
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{address}: no Dask scheduler answers there ({error})") from error
    with _without_tracebacks(), client:
        if not any(client.nthreads().values()):
            _log.info("The cluster at %s has no workers yet; waiting for one.", address)
            client.wait_for_workers(1)
        try:
            yield _ClusterExecutor(client, address), jobs or sum(client.nthreads().values())
        except KilledWorker as error:
            raise CortivoxError(f"{address}: workers died again and again on one task; see their logs") from error


@contextmanager
def _without_tracebacks() -> Iterator[None]:
    """Keep Dask's client from logging a traceback for a lost scheduler, which is reported in one line."""

    def is_plain(record: logging.LogRecord) -> bool:
        return not record.exc_info

    # Whichever of Dask's parts was sending at that moment logs it, and all of them share these handlers.
    outlets = (logging.getLogger("distributed.client"), *logging.getLogger("distributed").handlers)
    for outlet in outlets:
        outlet.addFilter(is_plain)
    try:
        yield
    finally:
        for outlet in outlets:
            outlet.removeFilter(is_plain)


class _ClusterExecutor(Executor):
    """Dask's executor, except that losing the scheduler is an error: Dask's own futures may then wait for ever.

    Tasks that are left over end when the client closes.
    """

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._tasks = client.get_executor(pure=False)

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self.check()
        return _ClusterFuture(self._tasks.submit(function, *args, **kwargs), self)

    def check(self, was_cancelled: bool = False) -> None:
        if was_cancelled or self._client.status != "running":
            raise CortivoxError(f"{self._address}: the scheduler was lost, or it cancelled the work")


class _ClusterFuture:
    """The part of a future that `ordered_map` uses."""

    def __init__(self, task: Future[Any], executor: _ClusterExecutor) -> None:
        self._task, self._executor = task, executor

    def done(self) -> bool:
        return self._task.done()

    def cancel(self) -> bool:
        return False

    def result(self) -> Any:
        while not wait([self._task], _CHECK_SECONDS).done:
            self._executor.check()
        self._executor.check(self._task.cancelled())
        return self._task.result()
