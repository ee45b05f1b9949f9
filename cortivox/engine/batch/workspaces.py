"""Reusing objects that are costly to make and that only one thread may use at a time."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

Workspace = TypeVar("Workspace")

_MOST_IDLE = max(8, os.cpu_count() or 1)  # so that the memory of a burst of streams is given back


class Workspaces(Generic[Workspace]):
    """A pool that grows on demand. It holds no lock, so a forked process can go on using it."""

    def __init__(self, make: Callable[[], Workspace]) -> None:
        self._make = make
        self._idle: deque[Workspace] = deque(maxlen=_MOST_IDLE)

    def take(self) -> Workspace:
        """Return a workspace that is the caller's until it is given back."""
        try:
            return self._idle.pop()
        except IndexError:
            return self._make()

    def give_back(self, workspace: Workspace) -> None:
        """Offer a workspace to the next caller."""
        self._idle.append(workspace)

    @contextmanager
    def borrowed(self) -> Iterator[Workspace]:
        """Lend a workspace to a block; it is dropped if the block fails."""
        workspace = self.take()
        yield workspace
        self.give_back(workspace)
