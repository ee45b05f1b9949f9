"""Holding a command's output for as long as the command runs."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TypeVar

import click

from cortivox.cli.messages import printable
from cortivox.errors import OutputError

Held = TypeVar("Held")


def hold(claim: AbstractContextManager[Held]) -> Held:
    """Enter a claim on an output until the command ends. Its refusal is a wrong call, since nothing has been done."""
    try:
        return click.get_current_context().with_resource(claim)
    except OutputError as error:
        raise click.UsageError(printable(str(error))) from error


def named_files() -> Iterator[Path]:
    """Yield the paths among the command's parameters, other than its output."""
    for name, value in click.get_current_context().params.items():
        if name != "output":
            yield from (path for path in (value if isinstance(value, tuple) else [value]) if isinstance(path, Path))
