"""`cortivox transcribe`: speech to text."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from cortivox.cli import options


@click.command("transcribe")
@options.inputs
@options.model
@options.language
@options.dictionary
@options.vocabulary
@options.sensitivity
@options.preset
@options.search
@options.cortical_mode
@click.option(
    "--alternatives", type=click.IntRange(0), default=0, metavar="N", help="List the N best readings in jsonl."
)
@options.stream
@options.batch
def command(
    inputs: tuple[str, ...],
    model: str | Path | None,
    language: str | None,
    dictionary: Path | None,
    lm: Path | None,
    grammar: Path | None,
    phrases: Path | None,
    words: Path | None,
    sensitivity: float | None,
    preset: str | None,
    search: str | None,
    cortical_mode: str | None,
    alternatives: int,
    stream: bool,
    **batch_options: Any,
) -> None:
    """Turn speech into text or subtitles.

    INPUT is an audio or video file, a folder, a Kaldi-style data folder, a NeMo manifest, or - for standard input.
    """
    from cortivox.cli.runner import Batch

    vocabulary = options.given(lm=lm, grammar=grammar, phrases=phrases)
    if len(vocabulary) > 1:
        raise click.UsageError("Give only one of --lm, --grammar and --phrases.")
    if sensitivity is not None and not (grammar or phrases):
        raise click.UsageError("--sensitivity needs --grammar or --phrases.")
    if cortical_mode and search != "cortical":
        raise click.UsageError("--cortical-mode needs --search cortical.")
    is_builtin = model in (None, "en-us", "en-us-gaussian") and not (grammar or phrases)
    batch = Batch(inputs, stream=stream, may_suggest_parakeet=is_builtin, **batch_options)
    if alternatives and "jsonl" not in batch.formats:
        raise click.UsageError("--alternatives needs --format jsonl.")

    from cortivox.engine.recognizer import Recognizer

    decoding = options.given(
        language=language, sensitivity=sensitivity, preset=preset, search=search, cortical_mode=cortical_mode
    )
    recognizer = Recognizer(**options.given(model=model, dictionary=dictionary, words=words), **vocabulary, **decoding)
    if stream:
        batch.run_streams(partial(recognizer.stream, alternatives=alternatives), recognizer.sample_rate)
    else:
        batch.run(partial(recognizer.transcribe_many, alternatives=alternatives))
