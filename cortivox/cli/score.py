"""`cortivox score`: the word error rate, and where the errors are."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import click

from cortivox.cli.messages import printable, tell
from cortivox.engine.batch.corpus import matched_to
from cortivox.engine.output.error_rate import UNNAMED, Edit, ErrorCounts, compare, read_transcripts
from cortivox.errors import InputError

_TRANSCRIPTS = click.Path(exists=True, path_type=Path)
_N_COMMON_ERRORS = 10


@click.command("score")
@click.argument("reference", type=_TRANSCRIPTS)
@click.argument("hypotheses", type=_TRANSCRIPTS)
@click.option("--plain", is_flag=True, help="Take each text file as one transcript, without ids.")
@click.option("--summary", is_flag=True, help="Print the totals alone.")
@click.option("--json", "as_json", is_flag=True, help="Print the totals alone, as JSON.")
def command(reference: Path, hypotheses: Path, plain: bool, summary: bool, as_json: bool) -> None:
    """Count and list the word errors of HYPOTHESES, ignoring letter case and punctuation.

    Each is a Kaldi text file, the text or jsonl output of transcribe, subtitles, a data folder, or a folder of
    text or subtitle files. Errors are shown as [said -> heard].
    """
    total, common = ErrorCounts(), Counter[str]()
    pairs = _pairs(reference, hypotheses, plain)
    for name, texts in pairs.items():
        counts, edits = compare(*texts)
        total += counts
        if counts.errors and not (summary or as_json):
            common.update(_shown(edit) for edit in edits if edit.reference != edit.hypothesis)
            click.echo(printable(f"{name} ({counts.errors}/{counts.words}): {' '.join(map(_shown, edits))}".lstrip()))
    if not total.words:
        raise InputError(f"{reference}: holds no words")
    if as_json:
        click.echo(json.dumps({"word_error_rate": total.rate, "utterances": len(pairs), **asdict(total)}))
        return
    if repeated := [f"{n:6} {printable(error)}" for error, n in common.most_common(_N_COMMON_ERRORS) if n > 1]:
        click.echo("\n".join(["", "Most common errors:", *repeated, ""]))
    click.echo(
        f"Word error rate {total.rate:.2%} (errors {total.errors}, words {total.words}, utterances {len(pairs)}; "
        f"substitutions {total.substitutions}, deletions {total.deletions}, insertions {total.insertions})"
    )


def _pairs(reference: Path, hypotheses: Path, plain: bool) -> dict[str, tuple[str, str]]:
    """Return what was said and what was heard in each utterance of the reference."""
    said, heard = read_transcripts(reference, plain), read_transcripts(hypotheses, plain)
    said, heard = _with_id_restored(said, heard), _with_id_restored(heard, said)
    if UNNAMED in said or (UNNAMED in heard and len(said) == 1):
        return {UNNAMED: (" ".join(said.values()), " ".join(heard.values()))}
    heard = matched_to(said, heard)
    if said and heard and said.keys().isdisjoint(heard):
        raise InputError(f"{reference} and {hypotheses} have no id in common; for texts without ids, add --plain")
    if missing := [name for name in said if name not in heard]:
        tell(f"Warning: {len(missing)} utterances, such as {missing[0]}, have no hypothesis and count as deleted")
    if extra := [name for name in heard if name not in said]:
        tell(f"Warning: {len(extra)} hypotheses, such as {extra[0]}, have no reference and are left out")
    return {name: (text, heard.get(name, "")) for name, text in said.items()}


def _with_id_restored(texts: dict[str, str], others: dict[str, str]) -> dict[str, str]:
    """A lone line looks like plain text, but is a table if the other side knows its first word as an id."""
    first, *rest = texts.get(UNNAMED, "").split() or [UNNAMED]
    return {first: " ".join(rest)} if first and first in others else texts


def _shown(edit: Edit) -> str:
    said, heard = " ".join(edit.reference), " ".join(edit.hypothesis)
    return said if said == heard else f"[{said or '*'} -> {heard or '*'}]"
