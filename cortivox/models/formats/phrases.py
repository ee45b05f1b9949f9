"""Lists with one entry a line, and phrase lists as networks."""

import math
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator

from cortivox.errors import GrammarError
from cortivox.files import PathLike, read_text
from cortivox.models.grammar.network import (
    FINAL,
    MAX_FILE_BYTES,
    START,
    Meaning,
    Network,
    Place,
    check_length,
    check_size,
)

_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1b]")
_COMMENT = re.compile(r"#+(\s|$)")
_GRAMMAR_START = re.compile(r"#JSGF\b|FSG_BEGIN\b|public\s*<[^<>]+>\s*=")


def listed_lines(path: PathLike) -> Iterator[tuple[str, Place]]:
    """Yield the lines of a list, without outer spaces, blank lines and comments ("# " at the start)."""
    text, source = read_text(path, MAX_FILE_BYTES), os.fspath(path)
    check_length(len(text), source)
    if control := _CONTROL.search(text):
        before = text[: control.start()].split("\n")
        place = Place(source, len(before), len(before[-1]) + 1)
        raise place.error(f"found the control character {control[0]!r}; save the list as plain text")
    for number, line in enumerate(text.split("\n"), 1):
        if (entry := line.strip()) and not _COMMENT.match(entry):
            yield entry, Place(source, number, line.index(entry[0]) + 1)


def phrase_network(phrases: Iterable[str] | PathLike) -> Network:
    """Return the network of equally likely phrases, given as strings or as the path of a file."""
    if isinstance(phrases, str | os.PathLike):
        source, entries = os.fspath(phrases), listed_lines(phrases)
    else:
        source = "<phrases>"
        entries = _listed_strings(phrases, source)
    places: dict[str, Place] = {}
    for entry, place in entries:
        if _GRAMMAR_START.match(entry):
            raise place.error("this is a grammar, not a phrase list; give it as --grammar (grammar= in Python)")
        places.setdefault(unicodedata.normalize("NFC", " ".join(entry.split())), place)
    check_size(sum(phrase.count(" ") + 1 for phrase in places), source)
    if not places:
        raise GrammarError(f"{source}: has no phrases")
    network, log_prob = Network(source), -math.log(len(places))
    for phrase, place in places.items():
        network.add(START, FINAL, place, text=phrase, log_prob=log_prob, meaning=Meaning(phrase=phrase))
    return network


def _listed_strings(phrases: Iterable[str], source: str) -> Iterator[tuple[str, Place]]:
    if not isinstance(phrases, Iterable) or isinstance(phrases, bytes):
        raise GrammarError(f"{source}: expected a list of strings or a path, found {type(phrases).__name__}")
    n_characters = 0
    for number, phrase in enumerate(phrases, 1):
        place = Place(source, number, 1)
        if not isinstance(phrase, str):
            raise place.error(f"a phrase must be a string, not {type(phrase).__name__}")
        n_characters += len(phrase)
        check_length(n_characters, source)
        if phrase.strip():
            yield phrase, place
