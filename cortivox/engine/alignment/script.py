"""The spoken words of a transcript as a network, and windows on it that forgive what the speaker did differently.

Each token is one arc, or several for alternative readings and for those of several words. A window adds three ways out:

    garbage   a loop at each token, for sound that the text lacks
    skips     the arcs of a token also leave from the two tokens before it, and from the one after
    jumps     every token backs off to a hub, from which any token of the window may start

Texts mostly stray by whole sentences, so a jump costs more for each of its ends that lies inside one.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from cortivox.engine.tuning.preset import ScriptCosts
from cortivox.models.automaton import NO_HISTORY, WordAutomaton
from cortivox.models.word_graph import GARBAGE
from cortivox.models.words.text import Token

_SKIPS = (1, 2, -1)  # the last says a token again
_NEARNESS, _BACKWARDS = 0.1, 1.5  # small costs of a jump, which decide between the copies of a repeated sentence
_HUB = 0


class Script:
    """Place `p` is the `p`th token that can be pronounced. Arcs are in order of their places."""

    def __init__(self, tokens: Sequence[Token], numbers: Iterable[int] = (), sentences: Sequence[int] = ()) -> None:
        """Take the tokens with some `numbers`. `sentences` says which sentence each of all the tokens belongs to."""
        self.token_numbers = [number for number in numbers if tokens[number].readings]
        self.sentences = [sentences[number] for number in self.token_numbers]
        self.is_inside_sentence = np.diff([-1, *self.sentences, -2]) == 0  # for each place, and the end
        self._readings = [tokens[number].readings for number in self.token_numbers]
        self.words: list[str] = []
        arcs: list[tuple[int, int, int]] = []  # a state is a place, or a negative number inside a reading
        for place, readings in enumerate(self._readings):
            for reading in readings:
                states = [place, *range(-len(arcs) - 1, -len(arcs) - len(reading), -1), place + 1]
                arcs += zip([place] * len(reading), states, states[1:], strict=False)
                self.words += reading
        self.places, self.sources, self.targets = np.array(arcs, np.int32).reshape(-1, 3).T

    def __len__(self) -> int:
        return len(self._readings)

    def likeliest_words(self) -> list[tuple[str, int]]:
        """Return the likeliest reading of the whole text, with the place of each word."""
        return [(word, place) for place, readings in enumerate(self._readings) for word in readings[0]]

    def likeliest_arcs(self, places: range) -> list[int]:
        """Return the arcs of the likeliest reading of some places."""
        firsts = self.places.searchsorted(places).tolist()
        return [
            first + n for place, first in zip(places, firsts, strict=True) for n in range(len(self._readings[place][0]))
        ]

    def window(self, ranges: Sequence[range], last_arc: int | None, costs: ScriptCosts) -> WordAutomaton:
        """Return an automaton for some ranges of places that starts after an arc, or at the start of the text.

        Its words are the numbers of arcs, so a path tells where in the text each of its words stands.
        """
        start = 0 if last_arc is None else int(self.targets[last_arc])
        here = 0 if last_arc is None else int(self.places[last_arc])
        arcs = np.unique(np.concatenate([np.arange(*self.places.searchsorted([r.start, r.stop])) for r in ranges]))
        sources, targets = self.sources[arcs], self.targets[arcs]
        states = np.unique(np.concatenate([sources, targets, [start]]))
        places, opening = states[states >= 0], np.flatnonzero(sources >= 0)

        def history(state: np.ndarray | int) -> np.ndarray:
            return states.searchsorted(state) + _HUB + 1

        ends, distances = history(targets), sources[opening] - here
        nearness = _NEARNESS * np.log1p(np.abs(distances)) + _BACKWARDS * (distances < 0)
        surcharges = costs.mid_sentence * ((states < 0) | self.is_inside_sentence[states.clip(0)])
        groups = [
            (history(sources), np.arange(len(arcs)), ends, 0.0),
            (history(places), len(arcs), history(places), costs.garbage),
            (_HUB, opening, ends[opening], nearness + surcharges[states.searchsorted(sources[opening])]),
        ]
        for n_skipped in _SKIPS:
            origins = history(sources[opening]) - n_skipped
            valid = (origins >= history(places[0])) & (origins <= len(states))
            groups.append((origins[valid], opening[valid], ends[opening[valid]], abs(n_skipped) * costs.skip))
        origins, labels, destinations, prices = _columns(groups)
        return WordAutomaton(
            words=[*map(str, arcs.tolist()), GARBAGE],
            sources=origins.astype(np.int32),
            labels=labels.astype(np.int32),
            targets=destinations.astype(np.int32),
            log_probs=-prices.astype(np.float32),
            finals=np.where(np.append(-1, states) == len(self), 0, -costs.skip).astype(np.float32),
            shorter=np.array([NO_HISTORY] + [_HUB] * len(states), np.int32),
            backoffs=(-costs.jump - np.append(0, surcharges)).astype(np.float32),
            start=int(history(start)),
        )

    def bigrams(self, weight: float) -> WordAutomaton:
        """Return a weighted language model of the whole text, under which speech may start and end anywhere."""
        from cortivox.models.ngram.kneser_ney import kneser_ney
        from cortivox.models.ngram.sentences import Sentences

        automaton = kneser_ney(Sentences.of([[word for word, _ in self.likeliest_words()]]), 2).automaton()
        weighted = {name: np.float32(weight) * getattr(automaton, name) for name in ("log_probs", "backoffs")}
        return replace(automaton, **weighted, finals=np.zeros_like(automaton.finals), start=0)


def _columns(groups: Sequence[tuple]) -> np.ndarray:
    """Join groups of arcs, each four columns of which the third is an array and the others may be numbers."""
    table, first = np.empty((4, sum(len(group[2]) for group in groups))), 0
    for group in groups:
        for column, values in zip(table, group, strict=True):
            column[first : first + len(group[2])] = values
        first += len(group[2])
    return table
