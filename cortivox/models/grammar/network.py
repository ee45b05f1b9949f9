"""The form that JSGF, FSG and phrase lists are all read into: a network of written text, with empty arcs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from cortivox.errors import GrammarError

MAX_CHARACTERS = 4_000_000
MAX_FILE_BYTES = 4 * (MAX_CHARACTERS + 1)  # UTF-32 with its byte-order mark
MAX_SIZE = 500_000  # words and operators, with every rule written out where it is used
START, FINAL = 0, 1
UNKNOWN = "[unk]"  # the word for any speech that a grammar does not spell out


class Match(NamedTuple):
    """What a word sequence means: its public rule, tags in spoken order, listed phrase as written and slots."""

    rule: str | None = None
    tags: tuple[str, ...] = ()
    phrase: str | None = None
    slots: Mapping[str, str | int] = {}


class Meaning(NamedTuple):
    """One arc's share of a match. Tagged items nest, so each tag ends the latest one that is still open."""

    rule: str | None = None
    phrase: str | None = None
    n_opened: int = 0  # tagged items that begin where the arc does
    tags: tuple[str, ...] = ()  # of those that end where it does, inner first
    number: int | None = None  # of a range, which the arc's text stands for


NO_MEANING = Meaning()


class Place(NamedTuple):
    """A position in a grammar's source, counted from one."""

    source: str
    line: int
    column: int

    def error(self, cause: str) -> GrammarError:
        return GrammarError(f"{self.source}, line {self.line}, column {self.column}: {cause}")


class Arc(NamedTuple):
    source: int
    target: int
    text: str | None  # one or more tokens as written; None on an empty arc
    log_prob: float  # at most zero
    meaning: Meaning
    place: Place


@dataclass
class Network:
    """The paths from START to FINAL are what may be said. No arc enters START."""

    source: str
    arcs: list[Arc] = field(default_factory=list)
    n_states: int = 2
    size: int = 0

    def new_state(self) -> int:
        self.n_states += 1
        return self.n_states - 1

    def add(
        self,
        source: int,
        target: int,
        place: Place,
        *,
        text: str | None = None,
        log_prob: float = 0.0,
        meaning: Meaning = NO_MEANING,
    ) -> None:
        self.arcs.append(Arc(source, target, text, log_prob, meaning, place))
        self.grow(len(text.split()) if text else 1, place)

    def grow(self, amount: int, place: Place) -> None:
        """Count work against the size limit."""
        self.size += amount
        if self.size > MAX_SIZE:
            raise place.error(f"the grammar is too large: written out, it has over {MAX_SIZE:,} words and operators")


def check_length(n_characters: int, source: str) -> None:
    """Refuse a source that is too long before any time goes into parsing it."""
    if n_characters > MAX_CHARACTERS:
        raise GrammarError(f"{source}: too large: the limit is {MAX_CHARACTERS:,} characters")


def check_size(n_parts: int, source: str) -> None:
    """Refuse a source whose words and operators pass the limit as they stand, before anything is built from them."""
    if n_parts > MAX_SIZE:
        raise GrammarError(f"{source}: too large: it has over {MAX_SIZE:,} words and operators")


def quoted(text: str, longest: int = 40) -> str:
    """Return the beginning of a user's text, fit for a one-line message."""
    return repr(text if len(text) <= longest else text[:longest] + "...")
