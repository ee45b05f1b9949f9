"""From a word network with empty arcs to a small WordAutomaton that gives each sequence its best path's weight."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from cortivox.errors import GrammarError
from cortivox.models.automaton import WordAutomaton

MAX_COPIED_ARCS = 1_000_000

_END = ""  # the word on the arc that leaves the final state: no real word is empty
_BEYOND = -1  # where that arc leads

_WordArcs = dict[tuple[str, int], float]  # (word, other state) -> log probability


class _Side:
    """The arcs that leave each state, or those that enter it."""

    def __init__(self) -> None:
        self.words: dict[int, _WordArcs] = defaultdict(dict)
        self.empty: dict[int, dict[int, float]] = defaultdict(dict)


def without_empty_arcs(
    arcs: Iterable[tuple[int, str | None, int, float]], start: int, final: int, name: str
) -> WordAutomaton:
    """Return the automaton of arcs (source, word or None, target, log probability), without dead states.

    No arc may enter `start`, and no log probability may be positive. `name` is for messages.
    """
    leaving, entering = _Side(), _Side()
    _connect(leaving, entering, final, _END, _BEYOND, 0.0)
    for source, word, target, log_prob in arcs:
        _connect(leaving, entering, source, word, target, log_prob)
    _remove_empty_arcs(leaving, entering, start, name)
    histories = _merge_equal_futures(leaving, _leading_to_end(entering), start)
    if not any(word != _END for arcs_out in histories for word, _ in arcs_out):
        raise GrammarError(f"{name}: allows no words to be said")
    return _pack(histories)


def _connect(ahead: _Side, behind: _Side, state: int, word: str | None, other: int, log_prob: float) -> None:
    """Add an arc unless a better one is there. With the sides swapped, it is added in reverse."""
    if word is not None:
        if log_prob > ahead.words[state].get((word, other), -math.inf):
            ahead.words[state][word, other] = behind.words[other][word, state] = log_prob
    elif state != other and log_prob > ahead.empty[state].get(other, -math.inf):
        ahead.empty[state][other] = behind.empty[other][state] = log_prob


def _remove_empty_arcs(leaving: _Side, entering: _Side, start: int, name: str) -> None:
    """Clear the empty arcs from one side of one state at a time, always where that copies the fewest arcs.

    A cleared side never gains an empty arc again. Choosing the side is what keeps a loop over n words at O(n) arcs;
    always copying a state's successors, as the textbook does, can give n squared.
    """
    sides = [(entering, leaving), (leaving, entering)]  # the first wins ties, because it keeps a tree a tree
    queue = [
        (_growth(ahead, behind, state), side, state)
        for side, (ahead, behind) in enumerate(sides)
        for state in ahead.empty
        if state != start
    ]
    heapq.heapify(queue)
    copied = 0
    while queue:
        expected, side, state = heapq.heappop(queue)
        ahead, behind = sides[side]
        if not ahead.empty[state]:
            continue
        growth = _growth(ahead, behind, state)
        if growth > expected:
            heapq.heappush(queue, (growth, side, state))
            continue
        copied += max(growth, 0)
        if copied > MAX_COPIED_ARCS:
            raise GrammarError(f"{name}: too large: its optional parts need over {MAX_COPIED_ARCS:,} arcs")
        _clear(ahead, behind, state)


def _growth(ahead: _Side, behind: _Side, state: int) -> int:
    """Return how many more arcs there are after `_clear`."""
    n_cleared = len(ahead.empty[state])
    n_behind = len(behind.words.get(state, ())) + len(behind.empty.get(state, ()))
    return n_behind * n_cleared - n_cleared - (0 if ahead.words.get(state) else n_behind)


def _clear(ahead: _Side, behind: _Side, state: int) -> None:
    """Replace the empty arcs ahead of a state by copies of the arcs behind it."""
    arcs_behind: list[tuple[str | None, int, float]] = [
        *((word, before, log_prob) for (word, before), log_prob in behind.words[state].items()),
        *((None, before, log_prob) for before, log_prob in behind.empty[state].items()),
    ]
    for after, extra in ahead.empty.pop(state).items():
        del behind.empty[after][state]
        for word, before, log_prob in arcs_behind:
            _connect(ahead, behind, before, word, after, log_prob + extra)
    if not ahead.words[state]:  # now a dead end
        for word, before in behind.words.pop(state):
            del ahead.words[before][word, state]
        for before in behind.empty.pop(state):
            del ahead.empty[before][state]


def _leading_to_end(entering: _Side) -> set[int]:
    alive, pending = {_BEYOND}, [_BEYOND]
    while pending:
        for _, source in entering.words[pending.pop()]:
            if source not in alive:
                alive.add(source)
                pending.append(source)
    return alive


def _merge_equal_futures(leaving: _Side, alive: set[int], start: int) -> list[_WordArcs]:
    """Return the arcs of each history, the start last. States whose arcs are the same become one history."""
    standing_for: dict[int, int] = {}
    by_future: dict[frozenset[tuple[str, int, float]], int] = {}
    for state in _successors_first(leaving, alive, start):
        future = frozenset(
            [(word, standing_for.get(to, to), cost) for (word, to), cost in leaving.words[state].items() if to in alive]
        )
        standing_for[state] = by_future.setdefault(future, state)
    kept = sorted(by_future.values(), key=lambda state: state == standing_for[start])
    numbers = {state: number for number, state in enumerate(kept)}
    histories: list[_WordArcs] = [{} for _ in kept]
    for arcs, state in zip(histories, kept, strict=True):
        for (word, target), log_prob in leaving.words[state].items():
            if target in alive:
                key = (word, _BEYOND if word == _END else numbers[standing_for[target]])
                arcs[key] = max(log_prob, arcs.get(key, -math.inf))
    return histories


def _successors_first(leaving: _Side, alive: set[int], start: int) -> Iterator[int]:
    unseen = alive - {start, _BEYOND}
    path = [(start, iter(leaving.words[start]))]
    while path:
        for _, target in path[-1][1]:
            if target in unseen:
                unseen.remove(target)
                path.append((target, iter(leaving.words[target])))
                break
        else:
            yield path.pop()[0]


def _pack(histories: list[_WordArcs]) -> WordAutomaton:
    finals = np.array([arcs.pop((_END, _BEYOND), -math.inf) for arcs in histories], np.float32)
    numbers: dict[str, int] = {}
    sources = np.repeat(np.arange(len(histories), dtype=np.int32), [len(arcs) for arcs in histories])
    labels = np.array([numbers.setdefault(word, len(numbers)) for arcs in histories for word, _ in arcs], np.int32)
    targets = np.array([target for arcs in histories for _, target in arcs], np.int32)
    log_probs = np.array([log_prob for arcs in histories for log_prob in arcs.values()], np.float32)
    start = len(histories) - 1
    return WordAutomaton.without_backoff(tuple(numbers), (sources, labels, targets), log_probs, finals, start)
