"""Mapping a function over many items on threads or any executor: in order, and with a bounded number in flight."""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from numbers import Integral
from typing import Any, TypeVar

from cortivox.errors import InputError

Item = TypeVar("Item")
Value = TypeVar("Value")
Map = Callable[..., Iterator]  # like `map`, but it may use threads

_TASKS_PER_JOB = 8  # enough that the workers stay busy behind one slow item
_LARGEST_GROUP = 64


def job_count(jobs: int | None) -> int:
    """Return `jobs`, or for None the number of cores that this process may use."""
    if jobs is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not isinstance(jobs, Integral) or jobs < 1:
        raise InputError(f"jobs must be a positive whole number, not {jobs!r}")
    return int(jobs)


def ordered_map(
    function: Callable[[Item], Value], items: Iterable[Item], executor: Executor | None = None, jobs: int | None = None
) -> Generator[Value, None, None]:
    """Yield `function(item)` for each item, in order, taking items only as there is room for them.

    Without an executor the work runs on `jobs` threads; with one, `jobs` says how many tasks it runs at once. Closing
    the iterator cancels what has not begun.

    >>> list(ordered_map(abs, [-1, 2, -3], jobs=2))
    [1, 2, 3]
    """
    jobs = job_count(jobs)
    if executor is not None:
        yield from _submitted(function, items, executor, _TASKS_PER_JOB * jobs)
    elif jobs == 1:
        yield from map(function, items)
    else:
        with ThreadPoolExecutor(jobs, "cortivox") as threads:
            yield from _submitted(function, items, threads, _TASKS_PER_JOB * jobs)


def _submitted(
    function: Callable[[Item], Value], items: Iterable[Item], executor: Executor, limit: int
) -> Iterator[Value]:
    pending: deque[Future[Value]] = deque()
    try:
        for item in items:
            pending.append(executor.submit(_call, function, item, os.urandom(16)))
            while pending and (len(pending) >= limit or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def _call(function: Callable[[Item], Value], item: Item, _token: bytes) -> Value:
    """The token makes each task unique: Dask answers one that it has seen from memory, though its files may change."""
    return function(item)


def short_together(
    items: Iterable[Item], length_of: Callable[[Item], float | None], most: float
) -> Iterator[list[Item]]:
    """Yield the items in order, those that take up to a third of `most` in groups of at most that length.

    >>> list(short_together([3, 3, 3, 2, 5, 1, None], lambda item: item, 10))
    [[3, 3, 3], [2], [5], [1], [None]]
    """
    group: list[Item] = []
    total = 0.0
    for item in items:
        length = length_of(item) if most else None
        length = max(length, most / _LARGEST_GROUP) if length is not None and length <= most / 3 else math.inf
        if group and total + length > most:
            yield group
            group, total = [], 0.0
        if length == math.inf:
            yield [item]
        else:
            group, total = [*group, item], total + length
    if group:
        yield group


def helped_map(
    function: Callable[[Item], Value], items: Iterable[Item], helpers: ThreadPoolExecutor, jobs: int
) -> Iterator[Value]:
    """Yield `function(item)` for each item, in order, computed by this thread and by any helper that is idle.

    The caller may itself be one of the helpers: it never waits for work that has not begun, so nothing deadlocks.
    """
    pending: deque[_Chore] = deque()

    def oldest_value() -> Any:
        for chore in pending:
            if pending[0].outcome.done():
                break
            chore.do()
        return pending.popleft().outcome.result()

    try:
        for item in items:
            if pending:  # a lone item needs no help
                helpers.submit(pending[-1].do)
            pending.append(_Chore(function, item))
            if len(pending) > 2 * jobs:
                yield oldest_value()
        if len(pending) > 1:
            helpers.submit(pending[-1].do)
        while pending:
            yield oldest_value()
    finally:
        for chore in pending:
            chore.work.clear()


class _Chore:
    """One call, made by whichever thread comes first. That thread takes the item away, so a queue cannot keep it."""

    def __init__(self, function: Callable[[Any], Any], item: Any) -> None:
        self.work = [(function, item)]
        self.outcome: Future[Any] = Future()

    def do(self) -> None:
        try:
            function, item = self.work.pop()
        except IndexError:
            return
        try:
            self.outcome.set_result(function(item))
        except Exception as error:
            self.outcome.set_exception(error)
