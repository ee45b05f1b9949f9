"""Sphinx finite-state grammars: numbered states, and transitions with a probability and at most one word."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

from cortivox.errors import GrammarError
from cortivox.models.grammar.network import FINAL, START, Meaning, Network, Place, check_length, quoted
from cortivox.models.words.strings import without_variant_mark

_FORMS = {
    "NUM_STATES": "count",
    "START_STATE": "state",
    "FINAL_STATE": "state",
    "TRANSITION": "from to probability [word]",
}
_SHORT_KEYWORDS = {keyword[0]: keyword for keyword in _FORMS}
_FILLER = re.compile(r"<.+>|\[.+\]|\+\+.+\+\+")  # the search allows silence and noise everywhere

_Field = tuple[str, Place]


def is_fsg(text: str) -> bool:
    """Tell an FSG from other grammar text."""
    return re.search(r"^[^\S\n]*FSG_BEGIN(?!\S)", text, re.MULTILINE | re.IGNORECASE | re.ASCII) is not None


def fsg_network(text: str, source: str) -> Network:
    """Read FSG text. Its name becomes the matched rule."""
    check_length(len(text), source)
    lines = _lines(unicodedata.normalize("NFC", text), source)
    heading = next(fields for fields in lines if fields[0][0].upper() == "FSG_BEGIN")
    reader = _Reader(Network(source), " ".join(word for word, _ in heading[1:]) or None)
    for (keyword, place), *fields in lines:
        if keyword.upper() == "FSG_END":
            return reader.finish(place)
        reader.read(keyword, fields, place)
    raise GrammarError(f"{source}: ends before FSG_END")


def _lines(text: str, source: str) -> Iterator[list[_Field]]:
    for number, line in enumerate(text.split("\n"), 1):
        content = re.split(r"(?:^|\s)#", line, maxsplit=1)[0]
        if fields := [(match[0], Place(source, number, match.start() + 1)) for match in re.finditer(r"\S+", content)]:
            yield fields


class _Reader:
    def __init__(self, network: Network, name: str | None) -> None:
        self._network = network
        self._name = name
        self._n_states: int | None = None
        self._states: dict[int, int] = defaultdict(network.new_state)
        self._seen: set[str] = set()

    def read(self, written: str, fields: list[_Field], place: Place) -> None:
        keyword = _SHORT_KEYWORDS.get(written.upper(), written.upper())
        if keyword not in _FORMS:
            raise place.error(f"expected {', '.join(_FORMS)} or FSG_END, found {quoted(written)}")
        if len(fields) not in ((3, 4) if keyword == "TRANSITION" else (1,)):
            raise place.error(f"expected '{keyword} {_FORMS[keyword]}'")
        self._seen.add(keyword)
        if keyword == "NUM_STATES":
            self._n_states = _whole_number(*fields[0])
        elif keyword == "START_STATE":
            self._network.add(START, self._state(*fields[0]), place, meaning=Meaning(self._name))
        elif keyword == "FINAL_STATE":
            self._network.add(self._state(*fields[0]), FINAL, place)
        else:
            self._read_transition(fields)

    def finish(self, place: Place) -> Network:
        if missing := [keyword for keyword in ("START_STATE", "FINAL_STATE") if keyword not in self._seen]:
            raise place.error(f"the grammar has no {missing[0]}")
        return self._network

    def _read_transition(self, fields: list[_Field]) -> None:
        source, target, probability = self._state(*fields[0]), self._state(*fields[1]), _probability(*fields[2])
        word, place = fields[-1]
        text = None if len(fields) == 3 or _FILLER.fullmatch(word) else without_variant_mark(word)
        if probability:
            self._network.add(source, target, place, text=text, log_prob=math.log(probability))

    def _state(self, text: str, place: Place) -> int:
        number = _whole_number(text, place)
        if self._n_states is None:
            raise place.error("NUM_STATES must come before the first state")
        if number >= self._n_states:
            raise place.error(f"state {number} does not exist: NUM_STATES is {self._n_states}, counted from 0")
        return self._states[number]


def _whole_number(text: str, place: Place) -> int:
    if not re.fullmatch("[0-9]{1,18}", text):
        raise place.error(f"expected a whole number, found {quoted(text)}")
    return int(text)


def _probability(text: str, place: Place) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value <= 1:
        raise place.error(f"expected a probability from 0 to 1, such as 0.5, found {quoted(text)}")
    return value
