"""Borrowing the workers of a Dask cluster as an ordinary executor."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager

from cortivox.errors import CortivoxError, InputError

CONNECT_SECONDS = 4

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
        from distributed.comm import CommClosedError
    except ImportError as error:
        raise InputError("--scheduler needs Dask; install Cortivox with its extra: pip install '.[cluster]'") from error
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{address}: no Dask scheduler answers there ({error})") from error
    with client:
        if not any(client.nthreads().values()):
            _log.info("The cluster at %s has no workers yet; waiting for one.", address)
            client.wait_for_workers(1)
        executor = client.get_executor(pure=False)
        try:
            yield executor, jobs or sum(client.nthreads().values())
        except KilledWorker as error:
            raise CortivoxError(f"{address}: workers died again and again on one task; see their logs") from error
        except (CancelledError, CommClosedError) as error:
            raise CortivoxError(f"{address}: the scheduler was lost, or it cancelled the work") from error
        finally:
            executor.shutdown(wait=False)
