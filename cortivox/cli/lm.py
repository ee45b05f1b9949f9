"""`cortivox lm`: build an n-gram model."""

import logging
import zlib
from contextlib import suppress
from pathlib import Path

import click

from cortivox.cli.options import EXISTING_FILE

_log = logging.getLogger(__name__)


@click.command("lm")
@click.argument("text_files", metavar="TEXT_FILE...", nargs=-1, required=True, type=EXISTING_FILE)
@click.option(
    "--output",
    "-o",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The ARPA file to write; a name ending in .gz is compressed.",
)
@click.option("--overwrite", is_flag=True, help="Replace the output even if it is no language model.")
@click.option("--order", type=click.IntRange(1, 32), default=3, show_default=True, help="Words in the longest n-grams.")
@click.option("--language", metavar="TAG", default="en", show_default=True, help="How numbers and symbols are read.")
@click.option("--dict", "dictionary", type=EXISTING_FILE, help="Spell words as this dictionary does.")
@click.option(
    "--mix",
    metavar="WEIGHT",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="Give the text this share of the probability, and the default English model the rest.",
)
@click.option("--test", type=EXISTING_FILE, help="Print the model's perplexity on this text.")
def command(
    text_files: tuple[Path, ...],
    output: Path,
    overwrite: bool,
    order: int,
    language: str,
    dictionary: Path | None,
    mix: float | None,
    test: Path | None,
) -> None:
    """Build an n-gram language model from ordinary text.

    A line break or a full stop ends a sentence. Give the result to other commands with --lm.
    """
    from cortivox.cli.outputs import hold, named_files
    from cortivox.engine.language_model import build_lm, measure_perplexity
    from cortivox.saving import claimed, head_of

    hold(claimed(output, named_files()))
    if not overwrite and not _is_replaceable(head_of(output)):  # as from `--output notes/*.txt`
        raise click.UsageError(f"{output}: exists and is no language model; give --overwrite to replace it")
    model = build_lm(text_files, order=order, language=language, dictionary=dictionary, mix=mix)
    model.write_arpa(output)
    counts = ", ".join(f"{count:,} {length}-grams" for length, count in enumerate(model.counts, 1))
    _log.info("Wrote %s: %s.", output, counts)
    if test:
        found = measure_perplexity(model, test, language=language, dictionary=dictionary)
        click.echo(
            f"perplexity {found.value:.2f} on {found.n_words} words in {found.n_sentences} sentences; "
            f"{found.without_unknown:.2f} without the {found.n_unknown} unknown words"
        )


def _is_replaceable(head: bytes) -> bool:
    """Say whether a file that begins so is empty or an ARPA model, compressed or not."""
    with suppress(zlib.error):
        head = zlib.decompressobj(wbits=31).decompress(head) or head
    return not head or b"\\data\\" in head
