"""The options that several commands share, as decorators. Each parameter is named as in the Python interface."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

FORMATS = ("text", "prose", "jsonl", "csv", "srt", "vtt", "ctm", "textgrid")
PRESETS = ("fast", "balanced", "accurate")
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

Decorator = Callable[[Any], Any]


def together(*decorators: Decorator) -> Decorator:
    """Return one decorator for several options, which the help lists in this order."""

    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def given(**arguments: Any) -> dict[str, Any]:
    """Return the arguments that the user gave, leaving the others to the library's defaults."""
    return {name: value for name, value in arguments.items() if value is not None}


def _name_or_path(_context: click.Context, _parameter: click.Parameter, value: str | None) -> str | Path | None:
    """Mark a model on disk as a path, which a cluster's workers then find from any folder."""
    is_name = value in ("en-us", "en-us-gaussian") or (value == "parakeet" and not Path(value, "config.json").is_file())
    return Path(value) if value and not is_name and Path(value).exists() else value


def _channel(_context: click.Context, _parameter: click.Parameter, value: str) -> str | int:
    if value.lower() in ("auto", "mix", "separate"):
        return value.lower()
    if not (value.isdecimal() and len(value) < 5 and int(value)):
        raise click.BadParameter(f"{value!r} is not auto, mix, separate or a number from 1.")
    return int(value)


inputs = click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
model = click.option(
    "--model",
    metavar="NAME_OR_PATH",
    callback=_name_or_path,
    envvar="CORTIVOX_MODEL",
    help="en-us, parakeet (for transcribing: far fewer errors, 25 languages, a download), en-us-gaussian, a Cortivox "
    "model file, a Sphinx folder, or a Hugging Face model by name or folder. Default: $CORTIVOX_MODEL, else en-us.",
)
language = click.option("--language", metavar="CODE", help="The language that is spoken, such as en or de.")
dictionary = click.option("--dict", "dictionary", type=EXISTING_FILE, help="Pronunciations; default: the model's.")
vocabulary = together(
    click.option("--lm", type=EXISTING_FILE, help="An n-gram language model; default: the model's."),
    click.option("--grammar", type=EXISTING_FILE, help="A JSGF or FSG grammar of what may be said."),
    click.option("--phrases", type=EXISTING_FILE, help="The phrases that may be said, one a line."),
    click.option("--words", type=EXISTING_FILE, help="Names and jargon to favour, one a line."),
)
sensitivity = click.option(
    "--sensitivity", type=click.FloatRange(0, 1), help="More accepts more, both true and false; default: 0.5."
)
search = click.option(
    "--search", type=click.Choice(["viterbi", "cortical"]), help="Beam search (the default), or the cortical decoder."
)
preset = click.option("--preset", type=click.Choice(PRESETS), help="Speed against errors; default: balanced.")
rate = click.option(
    "--rate",
    "sample_rate",
    type=click.IntRange(1_000, 768_000),
    metavar="HZ",
    help="The rate of headerless 16-bit PCM.",
)
jobs = click.option(
    "--jobs", "-j", type=click.IntRange(1, 1024), metavar="N", help="Threads; default: the cores that may be used."
)
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")
cortical_mode = click.option(
    "--cortical-mode",
    type=click.Choice(["gated", "fused", "bottom_up", "literal"]),
    help="How the CBHMM's layers are coupled; default: gated.",
)
stream = click.option("--stream", is_flag=True, help="Give results as the audio arrives.")

# What `cortivox.cli.runner.Batch` takes, besides the inputs.
batch = together(
    click.option(
        "--format",
        "-f",
        "formats",
        multiple=True,
        type=click.Choice(FORMATS, case_sensitive=False),
        help="Default: from the suffix of --output, else text. May be repeated for a folder.",
    ),
    click.option("--output", "-o", default="-", metavar="PATH", help="A file, or a folder for one file per input."),
    click.option("--skip-existing", is_flag=True, help="Resume: leave out the inputs whose output is already there."),
    click.option(
        "--channel",
        metavar="auto|mix|separate|N",
        default="auto",
        callback=_channel,
        help="By default, channels are decoded apart if they carry different talkers. N counts from 1.",
    ),
    click.option("--track", type=click.IntRange(1), metavar="N", help="An audio track, from 1; default: the file's."),
    click.option("--overwrite", is_flag=True, help="Replace the files in an output folder, or outdated results."),
    rate,
    jobs,
    scheduler,
)
