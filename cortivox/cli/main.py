"""The `cortivox` command: finds each subcommand on demand, and turns errors into messages and exit statuses."""

import gc
import logging
import os
import signal
import sys
from importlib import import_module
from io import TextIOBase, TextIOWrapper
from typing import Any

import click

from cortivox import __version__
from cortivox.cli.messages import discard_messages, printable, tell
from cortivox.errors import CortivoxError

# Each lives in the module of its name as `command`. The summaries stand here so that --help imports none of them.
_COMMANDS = {
    "transcribe": "Turn speech into text or subtitles.",
    "align": "Find the times of the words and phones of a known text.",
    "spot": "Find phrases in speech.",
    "train": "Train an acoustic model from transcribed speech.",
    "adapt": "Fit a model to a speaker or a microphone.",
    "lm": "Build an n-gram language model from text.",
    "score": "Count and list the word errors of transcripts.",
    "plot": "Draw a recording's spectrogram, beliefs and words.",
    "serve": "Serve the clients of OpenAI, Vosk and Wyoming.",
    "prepare": "Do all first-run work now, so that later runs start quickly.",
}
_INTERRUPTED = 130


class _Notices(logging.Handler):
    """Shows the library's notices on whatever is standard error at the moment; a progress bar replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.capitalize()}: " if record.levelno >= logging.WARNING else ""
        tell(prefix + record.getMessage())


class _ClosedOutput(TextIOBase):
    def write(self, text: str) -> int:
        raise CortivoxError("standard output is closed")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"cortivox.cli.{cmd_name}").command if cmd_name in _COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, TextIOWrapper):  # pipes and files get UTF-8 on every system
            sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
        logger, notices = logging.getLogger("cortivox"), _Notices()
        level = logger.level
        logger.addHandler(notices)
        logger.setLevel(logging.INFO)
        try:
            return super().invoke(ctx)
        except CortivoxError as error:
            raise click.ClickException(printable(str(error))) from error
        except KeyboardInterrupt:
            tell("Interrupted.")
            ctx.exit(_INTERRUPTED)
        finally:
            logger.removeHandler(notices)
            logger.setLevel(level)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="cortivox")
def cli() -> None:
    """Fast speech recognition, alignment and keyword spotting on the CPU."""


def _prepare_standard_streams() -> None:
    """Stand in for closed streams, whose descriptors would otherwise go to the first files that we open."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)
    sys.stdout = sys.stdout or _ClosedOutput()
    if sys.stderr is None:
        discard_messages()


def main() -> None:
    """Run the command line, in a process of its own."""
    # Our threads work on separate inputs; those of the BLAS would only compete with them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _prepare_standard_streams()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Importing Numba makes many lasting objects. Searching them for garbage, then and at exit, slows a short run.
    gc.set_threshold(50_000)
    try:
        cli(prog_name="cortivox")
    except MemoryError:
        sys.exit("Error: out of memory")
    except (OSError, CortivoxError) as error:  # mostly standard output, which is closed or on a full disk
        sys.exit(f"Error: {printable(str(error))}")
    finally:
        gc.freeze()
