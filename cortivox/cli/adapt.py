"""`cortivox adapt`: fit a model to a speaker or a microphone."""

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
@options.dictionary
@click.option("--lm", type=options.EXISTING_FILE, help="For speech without a transcript; default: the model's.")
@options.rate
@options.jobs
def command(corpus: Path, output: Path, **settings: Any) -> None:
    """Fit a model to a speaker or a microphone.

    CORPUS is a recording, a folder of them or a Kaldi-style data folder. Where there is no transcript, the words that
    the recogniser is sure of take its place.
    """
    from cortivox.engine.training.adapt import adapt

    with (meter := ShareMeter()).shown(), meter.compilation_apart():
        report = adapt(corpus, output, progress=meter.add, **options.given(**settings))
    speech = f"{report.transcribed_seconds:,.1f} s of transcribed and {report.recognised_seconds:,.1f} s of recognised"
    tell(f"Wrote {output}, from {speech} speech. Method: {report.method}.")
