"""`cortivox train`: train an acoustic model from transcribed speech."""

from pathlib import Path
from typing import Any

import click

from cortivox.cli import options
from cortivox.cli.messages import tell
from cortivox.cli.progress import Meter, clock

corpus = click.argument("corpus", type=click.Path(exists=True, path_type=Path))
model_output = options.together(
    click.option(
        "--output", "-o", required=True, type=click.Path(path_type=Path), metavar="MODEL", help="The file to write."
    ),
    click.option("--overwrite", is_flag=True, help="Replace the output if it exists."),
)


class ShareMeter(Meter):
    """Shows how much of one long job is done."""

    def __init__(self) -> None:
        super().__init__(1)

    def add(self, share: float) -> None:
        """Count a further share of the job."""
        self.advance(0.0, share)

    def _status(self) -> str:
        left = self._working_seconds() * (1 / self._inputs_done - 1)
        return f"about {clock(left)} left" if self._bar else f"{self._inputs_done:.0%} done, about {clock(left)} left"


@click.command("train")
@corpus
@model_output
@click.option("--dict", "dictionary", type=options.EXISTING_FILE, help="Pronunciations; default: the English ones.")
@click.option("--graphemes", is_flag=True, help="Use letters as phones, in place of a dictionary.")
@click.option("--language", metavar="TAG", help="Such as de or pt-BR: how numbers are read. The model keeps it.")
@click.option(
    "--codebook",
    type=click.Choice(["global", "phone", "state"]),
    help="Semi-continuous, phonetically tied or continuous; default: state.",
)
@click.option("--senones", type=click.IntRange(1), metavar="N", help="Tied states; default: by the amount of speech.")
@click.option("--gaussians", type=click.IntRange(1), metavar="N", help="Gaussians in each codebook; likewise.")
@click.option("--network", is_flag=True, help="Go on to train a learned quantiser; needs the extra 'neural'.")
@options.rate
@options.jobs
@options.scheduler
def command(corpus: Path, output: Path, jobs: int | None, scheduler: str | None, **settings: Any) -> None:
    """Train an acoustic model from transcribed speech.

    CORPUS is a Kaldi-style data folder, or a folder of recordings with a .txt or .lab file beside each. The same
    command resumes a run that was stopped.
    """
    if settings["graphemes"] and settings["dictionary"]:
        raise click.UsageError("Give only one of --dict and --graphemes.")
    from cortivox.engine.batch.cluster import cluster_executor
    from cortivox.engine.training import train

    with (
        cluster_executor(scheduler, jobs) as (executor, jobs),
        (meter := ShareMeter()).shown(),
        meter.compilation_apart(),
    ):
        report = train(corpus, output, executor=executor, jobs=jobs, progress=meter.add, **options.given(**settings))
    for line in report.lines():
        tell(line)
    tell(f"Wrote {output}.")
