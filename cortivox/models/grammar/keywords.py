"""Keywords as a graph for the search: every phrase branches off a background that fits any sound, and never returns.

               +---------------------------------+
               |                                 v
    <garbage> BACKGROUND --any phone--> NEIGHBOURED --> "smart" --> "mirror" --> its end --any phone--> SPENT

The single phones on both sides give the first and last phone of a phrase their real neighbours in running speech.
Leaving the background costs `HANDICAP`, which no phrase wins back. The background therefore always leads the beam,
and each phrase is measured against it alone: phrases may overlap, and adding one takes nothing from another.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count

import numpy as np

from cortivox.errors import GrammarError
from cortivox.files import PathLike
from cortivox.models.acoustic.phones import PhoneSet
from cortivox.models.automaton import WordAutomaton
from cortivox.models.formats.phrases import phrase_network
from cortivox.models.grammar.network import UNKNOWN, Arc, quoted
from cortivox.models.word_graph import GARBAGE, compile_graph
from cortivox.models.words.pronouncer import Pronouncer

MAX_KEYWORDS, MAX_TOKENS = 1000, 20
BACKGROUND, NEIGHBOURED, SPENT, FIRST_END = range(4)  # histories; phrase k ends in FIRST_END + k
HANDICAP = 1.0  # in units of the search's language weight

_WordArc = tuple[int, str, int]


class Keywords:
    """A list of phrases, as written and as a graph. Immutable."""

    def __init__(self, phrases: Iterable[str] | PathLike, pronouncer: Pronouncer, phones: PhoneSet) -> None:
        network = phrase_network(phrases)
        if len(network.arcs) > MAX_KEYWORDS:
            raise GrammarError(f"{network.source}: has {len(network.arcs):,} keywords; the limit is {MAX_KEYWORDS:,}")
        self.phrases = tuple(str(listed.text) for listed in network.arcs)
        self.most_phones = max(
            len(phones) for phrase in self.phrases for phones in pronouncer.phrase_pronunciations(phrase) or [()]
        )
        ends = range(FIRST_END, FIRST_END + len(self.phrases))
        neighbours, new_histories = _neighbours(phones), count(ends.stop)

        arcs = [(BACKGROUND, GARBAGE, BACKGROUND), *((BACKGROUND, word, NEIGHBOURED) for word in neighbours)]
        for listed, end in zip(network.arcs, ends, strict=True):
            own = list(_phrase_arcs(listed, pronouncer, end, new_histories))
            arcs += own + [(NEIGHBOURED, word, target) for source, word, target in own if source == BACKGROUND]
            arcs += [(end, word, SPENT) for word in neighbours]
        automaton = _automaton(arcs, next(new_histories))
        self.graph = compile_graph(
            automaton, lambda word: neighbours.get(word) or pronouncer.pronunciations(word), phones
        )
        if len(self.graph.unpronounced):
            word = self.graph.words[self.graph.unpronounced[0]]
            raise GrammarError(f"the dictionary pronounces {quoted(word)} with phones that the model lacks")


def _neighbours(phones: PhoneSet) -> dict[str, list[tuple[str]]]:
    """Return a word of one phone for each kind of context; a model without contexts needs none."""
    if phones.triphones.shape[2] == 1:
        return {}
    by_context = dict(zip(zip(phones.left_contexts, phones.right_contexts, strict=True), phones.names, strict=True))
    del by_context[phones.left_contexts[phones.silence], phones.right_contexts[phones.silence]]
    return {f"<{name}>": [(name,)] for name in by_context.values()}


def _phrase_arcs(listed: Arc, pronouncer: Pronouncer, end: int, new_histories: Iterator[int]) -> Iterator[_WordArc]:
    """Yield the arcs of every reading of a phrase, from the background to its end."""
    if UNKNOWN in str(listed.text).lower():
        raise listed.place.error(f"{UNKNOWN} stands for any speech, so a keyword cannot hold it")
    tokens = pronouncer.tokens(str(listed.text))
    if not 0 < len(tokens) <= MAX_TOKENS:
        raise listed.place.error(f"{quoted(str(listed.text))} has {len(tokens)} words; a keyword has 1 to {MAX_TOKENS}")
    joints = [BACKGROUND, *(next(new_histories) for _ in tokens[1:]), end]
    for token, before, after in zip(tokens, joints, joints[1:], strict=False):
        if not token.readings:
            raise listed.place.error(f"cannot pronounce {quoted(token.written)} with this dictionary")
        for reading in token.readings:
            histories = [before, *(next(new_histories) for _ in reading[1:]), after]
            yield from zip(histories, reading, histories[1:], strict=False)


def _automaton(arcs: Sequence[_WordArc], n_histories: int) -> WordAutomaton:
    numbers: dict[str, int] = {}
    numbered = [(source, numbers.setdefault(word, len(numbers)), target) for source, word, target in arcs]
    sources, labels, targets = np.array(numbered, np.int32).T
    log_probs = np.where((sources == BACKGROUND) & (targets != BACKGROUND), -HANDICAP, 0).astype(np.float32)
    finals = np.zeros(n_histories, np.float32)
    return WordAutomaton.without_backoff(list(numbers), (sources, labels, targets), log_probs, finals, BACKGROUND)
