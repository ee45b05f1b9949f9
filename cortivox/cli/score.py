"""`cortivox score`: the word error rate, and where the errors are."""

import json
import re
from collections import Counter
from dataclasses import asdict
from functools import partial
from pathlib import Path

import click

from cortivox.cli.messages import printable, tell
from cortivox.engine.batch.corpus import matched_to
from cortivox.engine.output.error_rate import Edit, ErrorCounts, comparable_words, compare, normalised_words
from cortivox.engine.output.references import UNNAMED, read_both
from cortivox.errors import InputError

_TRANSCRIPTS = click.Path(exists=True, path_type=Path)
_LANGUAGE_CODE = re.compile(r"[a-zA-Z]{2,3}(?:[-_]\w+)*")
_N_COMMON_ERRORS = 10


@click.command("score")
@click.argument("reference", type=_TRANSCRIPTS)
@click.argument("hypotheses", type=_TRANSCRIPTS)
@click.option("--ids/--plain", default=None, help="The lines of text files begin with ids, or each file is one text.")
@click.option("--verbatim", is_flag=True, help="Ignore only letter case and punctuation.")
@click.option("--language", default="en", metavar="CODE", help="The language that is spoken; default: en.")
@click.option("--summary", is_flag=True, help="Print the totals alone.")
@click.option("--json", "as_json", is_flag=True, help="Print the totals alone, as JSON.")
def command(
    reference: Path, hypotheses: Path, ids: bool | None, verbatim: bool, language: str, summary: bool, as_json: bool
) -> None:
    """Count and list the word errors of HYPOTHESES, after Whisper's normaliser.

    Each is a Kaldi text or .trn file, the text or jsonl output of transcribe, subtitles, a TextGrid, a data folder, or
    a folder of such files. Errors are shown as [said -> heard].
    """
    if not _LANGUAGE_CODE.fullmatch(language):
        raise click.BadParameter(f"{language!r} is not a code such as en, de or pt-BR", param_hint="--language")
    total, common = ErrorCounts(), Counter[str]()
    pairs = _pairs(reference, hypotheses, ids)
    words_of = comparable_words if verbatim else partial(normalised_words, language=language)
    for name, texts in pairs.items():
        counts, edits = compare(*texts, words_of)
        total += counts
        if counts.errors and not (summary or as_json):
            common.update(_shown(edit) for edit in edits if edit.reference != edit.hypothesis)
            click.echo(printable(f"{name} ({counts.errors}/{counts.words}): {' '.join(map(_shown, edits))}".lstrip()))
    if as_json:
        click.echo(json.dumps({"word_error_rate": total.rate, "utterances": len(pairs), **asdict(total)}))
        return
    if repeated := [f"{n:6} {printable(error)}" for error, n in common.most_common(_N_COMMON_ERRORS) if n > 1]:
        click.echo("\n".join(["", "Most common errors:", *repeated, ""]))
    click.echo(
        f"Word error rate {total.rate:.2%} (errors {total.errors}, words {total.words}, utterances {len(pairs)}; "
        f"substitutions {total.substitutions}, deletions {total.deletions}, insertions {total.insertions})"
    )


def _pairs(reference: Path, hypotheses: Path, ids: bool | None) -> dict[str, tuple[str, str]]:
    """Return what was said and what was heard in each utterance of the reference."""
    said, heard = read_both(reference, hypotheses, ids)
    if not any(name or text.strip() for name, text in (*said.items(), *heard.items())):
        raise InputError(f"{reference}: holds no words")
    if UNNAMED in heard and not heard[UNNAMED].strip():
        heard = {}
    if UNNAMED in said or (UNNAMED in heard and len(said) == 1):
        return {UNNAMED: ("\n".join(said.values()), "\n".join(heard.values()))}
    heard = matched_to(said, heard)
    if said and heard and said.keys().isdisjoint(heard):
        raise InputError(f"{reference} and {hypotheses} have no id in common; for texts without ids, add --plain")
    if missing := [name for name in said if name not in heard]:
        tell(f"Warning: {len(missing)} utterances, such as {missing[0]}, have no hypothesis and count as deleted")
    if extra := [name for name in heard if name not in said]:
        tell(f"Warning: {len(extra)} hypotheses, such as {extra[0]}, have no reference and are left out")
    return {name: (text, heard.get(name, "")) for name, text in said.items()}


def _shown(edit: Edit) -> str:
    said, heard = " ".join(edit.reference), " ".join(edit.hypothesis)
    return said if said == heard else f"[{said or '*'} -> {heard or '*'}]"
