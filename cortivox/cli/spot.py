"""`cortivox spot`: finding phrases."""

from pathlib import Path
from typing import Any

import click

from cortivox.cli import options


@click.command("spot")
@options.inputs
@click.option("--keyword", "-k", "phrases", multiple=True, metavar="PHRASE", help="A phrase to find; may be repeated.")
@click.option("--keywords", "listed", type=options.EXISTING_FILE, help="The phrases to find, one a line.")
@options.sensitivity
@options.model
@options.language
@options.dictionary
@click.option("--words", type=options.EXISTING_FILE, help="Further pronunciations, one word a line.")
@options.preset
@options.stream
@options.batch
def command(
    inputs: tuple[str, ...],
    phrases: tuple[str, ...],
    listed: Path | None,
    sensitivity: float | None,
    model: str | Path | None,
    language: str | None,
    dictionary: Path | None,
    words: Path | None,
    preset: str | None,
    stream: bool,
    **batch_options: Any,
) -> None:
    """Find phrases in speech, and list the start, end and score of each hit.

    INPUT is an audio or video file, a folder, a Kaldi-style data folder, a NeMo manifest, or - for standard input.
    """
    from cortivox.cli.runner import Batch

    if bool(phrases) == bool(listed):
        raise click.UsageError("Give the phrases to find with either --keyword or --keywords.")
    batch = Batch(inputs, with_times=True, stream=stream, **batch_options)

    from cortivox.engine.spotter import KeywordSpotter

    settings = options.given(model=model, dictionary=dictionary, words=words, sensitivity=sensitivity, preset=preset)
    spotter = KeywordSpotter(listed or phrases, language=language, **settings)
    if stream:
        batch.run_streams(spotter.stream, spotter.sample_rate)
    else:
        batch.run(spotter.spot_many)
