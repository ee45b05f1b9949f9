"""Runs benchmarks: `python -m benchmarks [NAME [OPTIONS]]...`, or all of them if none is named."""

import os
import sys
from importlib import import_module
from pathlib import Path

import click


def benchmark_names() -> list[str]:
    """Return the names of the modules here that define a `command`, without importing them."""
    modules = sorted(Path(__file__).parent.glob("[!_]*.py"))
    return [module.stem for module in modules if "\ndef command(" in module.read_text(encoding="utf-8")]


def main(arguments: list[str]) -> None:
    """Run each benchmark that is named, with the options that follow its name."""
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = "1"
    names = benchmark_names()
    if arguments and arguments[0] not in names:
        click.echo(f"Usage: python -m benchmarks [NAME [OPTIONS]]...\nNames: {', '.join(names)}; each has --help.")
        sys.exit(0 if arguments[0] in ("-h", "--help") else 2)

    calls: list[list[str]] = []
    for previous, argument in zip(["", *(arguments or names)], arguments or names, strict=False):
        if argument in names and not previous.startswith("-"):
            calls.append([])
        calls[-1].append(argument)
    status = 0
    for name, *options in calls:
        try:
            import_module(f"benchmarks.{name}").command.main(options, f"python -m benchmarks {name}")
        except SystemExit as stop:
            status = status or int(stop.code or 0)
    sys.exit(status)


if __name__ == "__main__":
    main(sys.argv[1:])
