"""`cortivox plot`: a recording's spectrogram, beliefs and words."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cortivox.cli import options
from cortivox.cli.messages import tell
from cortivox.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from cortivox.engine.results import AnyWord

_LONGEST_SECONDS = 20


@click.command("plot")
@click.argument("audio", type=options.EXISTING_FILE)
@click.option(
    "--output", "-o", required=True, type=click.Path(dir_okay=False, path_type=Path), help="A .png, .svg or .pdf file."
)
@click.option("--text", type=options.EXISTING_FILE, help="What was said: show its alignment.")
@click.option("--start", type=click.FloatRange(0, 1e6), default=0.0, metavar="SECONDS", help="Where to begin.")
@click.option("--end", type=click.FloatRange(0, 1e6), metavar="SECONDS", help=f"At most {_LONGEST_SECONDS} s later.")
@options.model
@options.dictionary
@options.vocabulary
@options.preset
@options.search
@options.cortical_mode
@options.rate
def command(
    audio: Path, output: Path, text: Path | None, start: float, end: float | None, sample_rate: int | None, **given: Any
) -> None:
    """Draw the spectrogram, the words, and each layer's prediction against its belief, on one time axis."""
    from cortivox.cli.outputs import hold, named_files
    from cortivox.saving import claimed

    given = options.given(**given)
    if len(given.keys() & {"lm", "grammar", "phrases"}) + (text is not None) > 1:
        raise click.UsageError("Give only one of --lm, --grammar, --phrases and --text.")
    seconds = _LONGEST_SECONDS if end is None else round(end - start, 6)
    if not (start >= 0 and 0 < seconds <= _LONGEST_SECONDS):  # NaN fails too
        raise click.UsageError(f"--end must be after --start, by at most {_LONGEST_SECONDS} s.")
    hold(claimed(output, named_files()))

    from cortivox.engine.cortical.plot import SUFFIXES, draw_beliefs, save_figure
    from cortivox.engine.recognizer import Recognizer
    from cortivox.frontend.audio import read_samples

    if output.suffix.lower() not in SUFFIXES:
        raise click.UsageError(f"--output must end in one of {', '.join(SUFFIXES)}.")
    if text:
        given.pop("search", None)  # a transcript needs no search of the whole vocabulary
    recognizer = Recognizer(**given)
    rate = recognizer.sample_rate
    samples = read_samples(audio, rate, sample_rate, start, start + _LONGEST_SECONDS + 1 if end is None else end)
    if end is None and len(samples) > _LONGEST_SECONDS * rate:
        if text:
            raise click.UsageError(f"--text needs a part of at most {_LONGEST_SECONDS} s; give --start and --end.")
        tell(f"Drawing {_LONGEST_SECONDS} s from {start:g} s; choose another part with --start and --end.")
        samples = samples[: _LONGEST_SECONDS * rate]
    if text:
        spoken = _aligned_words(audio, text, samples, rate, given)
        beliefs = replace(recognizer.beliefs(samples, rate, text=" ".join(w.word for w in spoken)), heard=spoken)
    else:
        beliefs = recognizer.beliefs(samples, rate)
    save_figure(draw_beliefs(samples, rate, beliefs, start), output)


def _aligned_words(
    audio: Path, text: Path, samples: "np.ndarray", rate: int, given: dict[str, Any]
) -> "tuple[AnyWord, ...]":
    """Return the words of a text that are heard in the samples, with their times."""
    from cortivox.engine.aligner import Aligner

    aligner = Aligner(**{name: given[name] for name in given.keys() & {"model", "dictionary", "words", "preset"}})
    try:
        return tuple(word for word in aligner.align(samples, text, rate).words if word.start is not None)
    except InputError as error:
        raise InputError(f"cannot align {audio} with {text}: {error}") from error
