"""Pronouncing dictionaries as text: Sphinx and CMUdict files, and Kaldi lexicons with or without probabilities."""

import logging
import re

from cortivox.errors import ModelError
from cortivox.files import PathLike
from cortivox.models.words.strings import without_variant_mark

_COMMENT_MARKS = (";;", "##")
_PROBABILITY = re.compile(r"\d*\.\d+(e[-+]?\d+)?|\d(\.|e[-+]?\d+)", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")

_log = logging.getLogger(__name__)


def parse_dictionary(text: str, source: PathLike) -> dict[str, list[list[str]]]:
    """Return the pronunciations of each word, from lines of `word phone phone ...`."""
    if _CONTROL.search(text):
        raise ModelError(f"{source}: not a pronouncing dictionary: it holds binary data")
    rows = {number: fields for number, line in enumerate(text.split("\n"), 1) if (fields := _fields(line))}
    # A bare "1" is a probability only where every row has one; elsewhere it may name a phone.
    weighted = all(len(fields) < 2 or fields[1] == "1" or _PROBABILITY.fullmatch(fields[1]) for fields in rows.values())
    entries: dict[str, list[list[str]]] = {}
    without_phones = []
    for number, (word, *phones) in rows.items():
        if weighted:
            del phones[:1]
        # Kaldi's lexiconp_silprob.txt has several numbers. Testing the first character spares most rows the pattern.
        while phones and phones[0][0] in ".0123456789" and _PROBABILITY.fullmatch(phones[0]):
            del phones[0]
        if phones:
            entries.setdefault(without_variant_mark(word), []).append(phones)
        else:
            without_phones.append(number)
    if not entries:
        raise ModelError(f"{source}: not a pronouncing dictionary: no line has the form 'word phone phone ...'")
    if without_phones:
        first = without_phones[0]
        message = "%s: skipped %d line(s) without phones, the first at line %d (%.40s)"
        _log.warning(message, source, len(without_phones), first, rows[first][0])
    return entries


def _fields(line: str) -> list[str]:
    fields = line.split()
    if not fields or fields[0].startswith(_COMMENT_MARKS):
        return []
    # A word may begin with "#", so only one that stands alone opens a comment.
    return fields[: fields.index("#")] if "#" in fields else fields
