"""Adapting to untranscribed talk with a teacher: the time, and the word errors on talk like it and on read speech."""

import tempfile
from pathlib import Path

import click

from benchmarks.measure import data_folder, machine, peak_megabytes, print_table, timed
from cortivox import Recognizer, adapt
from cortivox.engine.batch.corpus import read_corpus
from cortivox.engine.output.error_rate import count_errors, normalised_words

SETS = ("consultations", "librispeech-dev-clean")


@click.command()
@click.option("--talk", type=click.Path(exists=True, path_type=Path), help="The recordings to learn from.")
@click.option("--teacher", default="parakeet", show_default=True)
@click.option("--jobs", default=2, show_default=True)
@click.option("--quick", is_flag=True, help="Measure the default preset alone.")
def command(talk: Path | None, teacher: str, jobs: int, quick: bool) -> None:
    """Adapt the built-in model to the recordings of --talk."""
    if talk is None:
        click.echo("Adapting with a teacher needs --talk.")
        return
    click.echo(machine())
    with tempfile.TemporaryDirectory() as folder:
        report, cpu, wall = timed(lambda: adapt(talk, Path(folder, "model"), teacher=teacher, jobs=jobs))
    click.echo("\n".join(report.lines()))
    click.echo(f"{wall:,.0f} s with {jobs} jobs, {cpu:,.0f} CPU seconds, {peak_megabytes():,.0f} MB")
    rows = [
        [
            name,
            preset,
            *(_error_rate(Recognizer(model, preset=preset), name, jobs) for model in ("en-us", report.model)),
        ]
        for preset in (["balanced"] if quick else ["fast", "balanced", "accurate"])
        for name in SETS
    ]
    print_table("Adapting with a teacher", ["set", "preset", "errors % before", "after"], rows)


def _error_rate(recognizer: Recognizer, name: str, jobs: int) -> float:
    utterances = read_corpus(data_folder(name))
    texts = [result.text for result in recognizer.transcribe_many(utterances, jobs=jobs)]
    return 100 * count_errors([utterance.text or "" for utterance in utterances], texts, normalised_words).rate
