"""Grammars and phrase lists: what may be said, and what it means."""

import heapq
import os
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

from cortivox.errors import GrammarError
from cortivox.files import PathLike
from cortivox.models.automaton import WordAutomaton
from cortivox.models.formats.fsg import fsg_network, is_fsg
from cortivox.models.formats.phrases import phrase_network
from cortivox.models.grammar.empty_arcs import without_empty_arcs
from cortivox.models.grammar.matches import match_of
from cortivox.models.grammar.network import FINAL, START, UNKNOWN, Arc, Match, Meaning, Network, quoted
from cortivox.models.words.pronouncer import Pronouncer
from cortivox.models.words.text import Reading, Token

MAX_SPOKEN_WORDS = 1_000_000  # over all readings of all text

_BETWEEN_TEXTS = "\n|\n"  # silent, and keeps one text from changing how the next is read
_UNKNOWN = re.compile(re.escape(UNKNOWN), re.IGNORECASE)

_ReadingsByText = dict[str | None, list[tuple[Reading, ...]]]
_Step = tuple[int, float, Meaning | None]  # target, log probability, and the meaning of the arc that it ends


class Grammar:
    """A JSGF grammar, Sphinx FSG or phrase list that has been read and checked. It does not depend on a model.

    >>> from cortivox.models.words.lexicon import Lexicon
    >>> pronouncer = Pronouncer(Lexicon({"go": [("G", "OW")], "two": [("T", "UW")]}))
    >>> Grammar.from_jsgf("public <move> = Go [(2..2) {far}];").compile(pronouncer).match(["go", "two"])
    Match(rule='move', tags=('far',), phrase=None, slots={'far': 2})
    """

    def __init__(self, network: Network) -> None:
        self._network = network

    def __repr__(self) -> str:
        return f"<Grammar from {self._network.source}>"

    @classmethod
    def read(cls, path: PathLike) -> "Grammar":
        """Read a JSGF or FSG file, told apart by content. Imports are looked for beside it."""
        from cortivox.models.formats.jsgf import jsgf_network, read_grammar_text

        source = os.fspath(path)
        text = read_grammar_text(source)
        return cls(fsg_network(text, source) if is_fsg(text) else jsgf_network(text, source, Path(source).parent))

    @classmethod
    def from_jsgf(cls, text: str, folder: PathLike | None = None) -> "Grammar":
        """Read JSGF from a string. It can import other grammars only if `folder` says where they are."""
        from cortivox.models.formats.jsgf import jsgf_network

        return cls(jsgf_network(text.removeprefix("\ufeff"), "<grammar>", None if folder is None else Path(folder)))

    @classmethod
    def from_phrases(cls, phrases: Iterable[str] | PathLike) -> "Grammar":
        """Allow exactly one phrase of a list, or of a file with one phrase a line."""
        return cls(phrase_network(phrases))

    def compile(self, pronouncer: Pronouncer) -> "SpokenGrammar":
        """Read the grammar's text aloud with a model's dictionary."""
        return SpokenGrammar(self._network, pronouncer)


class SpokenGrammar:
    """A grammar in spoken words: `automaton` is for the search, and `match` interprets what the search found."""

    def __init__(self, network: Network, pronouncer: Pronouncer) -> None:
        self._steps = _SpokenNetwork(network, pronouncer).steps
        arcs = ((source, word, to, cost) for (source, word), steps in self._steps.items() for to, cost, _ in steps)
        self.automaton: WordAutomaton = without_empty_arcs(arcs, START, FINAL, network.source)

    def match(self, words: Sequence[str], spelled: Callable[[str], str] = str) -> Match | None:
        """Return the meaning of the likeliest path that says `words`, or None if the grammar does not allow them.

        The words that fill a slot go through `spelled`.
        """
        age = count(0, -1)  # among equals the newest goes first, which follows the path that was written first
        queue: list[tuple[float, int, int, int, Any]] = [(0.0, next(age), 0, START, None)]
        settled = set()
        while queue:
            cost, _, position, state, trail = heapq.heappop(queue)
            if (position, state) == (len(words), FINAL):
                return match_of(_unwound(trail), words, spelled)
            if (position, state) in settled:
                continue
            settled.add((position, state))
            for advance, word in enumerate([None, *words[position : position + 1]]):
                for target, log_prob, meaning in reversed(self._steps.get((state, word), ())):
                    longer = (trail, meaning, position) if meaning else trail
                    heapq.heappush(queue, (cost - log_prob, next(age), position + advance, target, longer))
        return None


class _SpokenNetwork:
    """A network with each text replaced by its readings. Texts that leave one state share their first words."""

    def __init__(self, network: Network, pronouncer: Pronouncer) -> None:
        self.steps: dict[tuple[int, str | None], list[_Step]] = {}  # by source and word
        self._new_states = count(network.n_states)
        self._after: dict[tuple[int, Any], int] = {}
        spoken = _read_aloud(network.arcs, pronouncer)
        _check_spoken_size(network, spoken)
        for arc in network.arcs:
            state = self._after_weight(arc.source, arc.log_prob) if arc.text is not None else arc.source
            for readings in spoken.get(arc.text, ()):
                state = self._after_token(state, readings)
            self._add(state, None, (arc.target, arc.log_prob if arc.text is None else 0.0, arc.meaning))

    def _add(self, source: int, word: str | None, step: _Step) -> None:
        self.steps.setdefault((source, word), []).append(step)

    def _after_weight(self, state: int, log_prob: float) -> int:
        """Pay before the words, so that the search knows the cost when it prunes."""
        return self._follow(state, None, log_prob) if log_prob else state

    def _after_token(self, state: int, readings: tuple[Reading, ...]) -> int:
        if len(readings) == 1:
            return self._after_words(state, readings[0])
        if (state, readings) not in self._after:
            joint = self._after[state, readings] = next(self._new_states)
            for reading in readings:
                self._add(self._after_words(state, reading[:-1]), reading[-1], (joint, 0.0, None))
        return self._after[state, readings]

    def _after_words(self, state: int, words: Reading) -> int:
        for word in words:
            state = self._follow(state, word, 0.0)
        return state

    def _follow(self, state: int, word: str | None, log_prob: float) -> int:
        key = (state, word or log_prob)
        if key not in self._after:
            self._after[key] = next(self._new_states)
            self._add(state, word, (self._after[key], log_prob, None))
        return self._after[key]


def _read_aloud(arcs: list[Arc], pronouncer: Pronouncer) -> _ReadingsByText:
    """Return the readings of each token of each text. One call for all texts reads a repeated token once."""
    places = {arc.text: arc.place for arc in arcs if arc.text is not None}
    whole = _BETWEEN_TEXTS.join(places)
    tokens = pronouncer.tokens(_UNKNOWN.sub("  |  ", whole))  # as long, and silent
    tokens += [Token(UNKNOWN, *found.span(), ((UNKNOWN,),)) for found in _UNKNOWN.finditer(whole)]
    tokens.sort(key=lambda token: token.start)
    tokens.reverse()
    spoken: _ReadingsByText = {}
    end = 0
    for text, place in places.items():
        end += len(text) + len(_BETWEEN_TEXTS)
        spoken[text] = []
        while tokens and tokens[-1].start < end:
            token = tokens.pop()
            if not token.readings:
                raise place.error(f"cannot pronounce {quoted(token.written)} with this dictionary")
            spoken[text].append(token.readings)
        if not spoken[text]:
            raise place.error(f"{quoted(text)} has nothing that can be said")
    return spoken


def _check_spoken_size(network: Network, spoken: _ReadingsByText) -> None:
    sizes = {text: sum(map(len, chain.from_iterable(tokens))) for text, tokens in spoken.items()}
    if sum(sizes.get(arc.text, 0) for arc in network.arcs) > MAX_SPOKEN_WORDS:
        raise GrammarError(f"{network.source}: too large: read aloud, it has over {MAX_SPOKEN_WORDS:,} words")


def _unwound(trail: Any) -> list[tuple[Meaning, int]]:
    steps = []
    while trail:
        trail, meaning, position = trail
        steps.append((meaning, position))
    return steps[::-1]
