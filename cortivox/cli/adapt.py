"""`cortivox adapt`: fit a model to a speaker, a microphone or a kind of talk."""

from pathlib import Path
from typing import Any

import click

from cortivox.cli import options
from cortivox.cli.messages import tell
from cortivox.cli.train import ShareMeter, corpus, model_output


@click.command("adapt")
@corpus
@model_output
@options.model
@click.option("--teacher", metavar="NAME_OR_PATH", help="A better model, such as parakeet, to write the transcripts.")
@options.dictionary
@click.option("--lm", type=options.EXISTING_FILE, help="For speech without a transcript; default: the model's.")
@options.rate
@options.jobs
def command(corpus: Path, output: Path, **settings: Any) -> None:
    """Fit a model to a speaker, a microphone or a kind of talk.

    CORPUS is a recording, a folder of them or a Kaldi-style data folder. Where there is no transcript, the teacher
    writes one; without a teacher, the words that the recogniser is sure of take its place.
    """
    from cortivox.engine.training.adapt import adapt

    with (meter := ShareMeter()).shown(), meter.compilation_apart():
        report = adapt(corpus, output, progress=meter.add, **options.given(**settings))
    for line in report.lines():
        tell(line)
    tell(f"Wrote {output}.")
