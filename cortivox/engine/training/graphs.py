"""Transcripts as graphs of phones in context, with every reading and pronunciation, and optional pauses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from itertools import chain, pairwise
from typing import Self

import numpy as np

from cortivox.engine.training.statistics import new_scoring
from cortivox.kernels.training import N_STATES, NOWHERE, Band, PhoneGraph, align_frames
from cortivox.models.acoustic.model import AcousticModel
from cortivox.models.acoustic.phones import BEGIN, END, INSIDE, PhoneSet
from cortivox.models.words.text import Reading

SILENCE = 0  # the number of the silence phone in a trained model
POSITION, PHONE, LEFT, RIGHT = range(4)  # the columns of a table of phones in context

Sounds = Callable[[str], Sequence[Sequence[int]]]  # the numbered phones of each pronunciation of a word
Transcript = Sequence[Sequence[Reading]]  # the readings of each token

_BEAMS = (150.0, 1000.0, 1e9)  # each is tried if the one before loses the end
_BAND_NODES = 512
_EDGE = -1  # stands for the start or the end of an utterance


@dataclass(frozen=True, eq=False)
class Graphs:
    """The graphs of some utterances, end to end. Most arrays are as in `PhoneGraph`."""

    node_starts: np.ndarray  # (n_utterances + 1,)
    contexts: np.ndarray  # (n_nodes, 4) position in the word, phone, left and right neighbour
    is_plain: np.ndarray  # (n_nodes,) whether it is on the path of first readings and pronunciations, without pauses
    arc_starts: np.ndarray
    sources: np.ndarray
    opens: np.ndarray
    closes: np.ndarray

    @classmethod
    def of(cls, transcripts: Sequence[Transcript], sounds: Sounds) -> Self:
        """Build the graphs."""
        graphs = [_in_context(_Slots(transcript, sounds)) for transcript in transcripts]
        contexts, is_plain, sources, opens, closes = zip(*chain.from_iterable(graphs), strict=True)
        return cls(
            node_starts=np.cumsum([0, *map(len, graphs)]),
            contexts=np.array(contexts, np.int32),
            is_plain=np.array(is_plain),
            arc_starts=np.cumsum([0, *map(len, sources)]),
            sources=np.fromiter(chain.from_iterable(sources), np.int64),
            opens=np.array(opens),
            closes=np.array(closes),
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arguments of the constructor."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def hmms(self, phones: PhoneSet) -> np.ndarray:
        """Return the HMM of each node."""
        position, phone, left, right = self.contexts.T
        return phones.triphones[position, phone, phones.left_contexts[left], phones.right_contexts[right]]

    def plain_places(self, utterance: int) -> np.ndarray:
        """Return the places, node * N_STATES + state, along an utterance's plain path."""
        first, stop = self.node_starts[utterance : utterance + 2]
        nodes = first + np.flatnonzero(self.is_plain[first:stop])
        return (nodes[:, None] * N_STATES + np.arange(N_STATES)).ravel()

    def align(
        self, model: AcousticModel, features: np.ndarray, frame_starts: np.ndarray, usable: np.ndarray
    ) -> np.ndarray:
        """Return each frame's place on the best path; NOWHERE in an utterance that is not `usable` or has no path."""
        graph, scoring = self._under(model.phones), new_scoring(model.codebook)
        longest = np.diff(frame_starts).max()
        width = min(2 * np.diff(self.node_starts).max(), max(_BAND_NODES, 4 * graph.reach.max()))
        steps = np.empty((longest, width, N_STATES), np.uint16)
        band = Band(np.empty(graph.senones.shape), np.empty(longest, np.int64), steps)
        places = np.full(len(features), NOWHERE, np.int32)
        for utterance in np.flatnonzero(usable):
            frames, nodes = slice(*frame_starts[utterance : utterance + 2]), self.node_starts[utterance : utterance + 2]
            for beam in _BEAMS:
                if align_frames(scoring, graph, features[frames], *nodes, beam, band, places[frames]):
                    break
        return places

    def _under(self, phones: PhoneSet) -> PhoneGraph:
        hmms = self.hmms(phones)
        stay, move = (np.log(np.diagonal(phones.transitions, offset, 1, 2))[phones.matrices[hmms]] for offset in (0, 1))
        reach = np.zeros(len(hmms), np.int64)
        targets = np.repeat(np.arange(len(hmms)), np.diff(self.arc_starts))
        np.maximum.at(reach, targets - self.sources, self.sources)
        arcs = self.arc_starts, self.sources, reach
        return PhoneGraph(phones.senones[hmms], stay, move, *arcs, self.opens, self.closes)


class _Slots:
    """A transcript's graph of phones without context."""

    def __init__(self, transcript: Transcript, sounds: Sounds) -> None:
        self.phones: list[int] = []
        self.positions: list[int] = []
        self.before: list[list[int]] = []
        self.plain: list[int] = []
        ends = self._with_pause([_EDGE])
        for readings in transcript:
            ends = [
                end
                for rank, words in enumerate(readings)
                for end in self._add_words(map(sounds, words), ends, rank == 0)
            ]
        self.after: list[list[int]] = [[] for _ in range(len(self.phones) + 1)]  # the last is the start's
        for slot, sources in chain(enumerate(self.before), [(_EDGE, ends)]):
            for source in sources:
                self.after[source].append(slot)

    def phone(self, slot: int) -> int:
        return SILENCE if slot == _EDGE else self.phones[slot]

    def _add_words(self, words: "map[Sequence[Sequence[int]]]", ends: list[int], is_plain: bool) -> list[int]:
        for variants in words:
            if is_plain:
                self.plain += range(len(self.phones), len(self.phones) + len(variants[0]))
            ends = self._with_pause([self._add_chain(phones, ends) for phones in variants])
        return ends

    def _with_pause(self, ends: list[int]) -> list[int]:
        return [*ends, self._add_chain([SILENCE], ends)]

    def _add_chain(self, phones: Sequence[int], ends: list[int]) -> int:
        for index, phone in enumerate(phones):
            self.positions.append((index == 0) * BEGIN | (index == len(phones) - 1) * END)
            self.phones.append(phone)
            self.before.append(ends)
            ends = [len(self.phones) - 1]
        return ends[0]


def _in_context(slots: _Slots) -> list[tuple]:
    """Copy each slot for each pair of neighbours. A row holds the context, is_plain, the arcs, opens and closes."""
    plain_path = [_EDGE, *slots.plain, _EDGE]
    plain = {own: (slots.phone(left), slots.phone(right)) for (left, own), (_, right) in pairwise(pairwise(plain_path))}
    rows: list[tuple] = []
    leaving: dict[tuple[int, int], list[int]] = {}  # the copies of a slot that a given phone may follow
    for slot, phone in enumerate(slots.phones):
        before, after = slots.before[slot], slots.after[slot]
        is_pause = phone == SILENCE  # which needs no copies
        lefts, rights = ([SILENCE] if is_pause else sorted({*map(slots.phone, near)}) for near in (before, after))
        for left in lefts:
            sources = [source for source in before if is_pause or slots.phone(source) == left]
            nodes = [node for source in sources if source != _EDGE for node in leaving[source, phone]]
            for right in rights:
                for following in {*map(slots.phone, after)} if is_pause else [right]:
                    leaving.setdefault((slot, following), []).append(len(rows))
                context = (INSIDE if is_pause else slots.positions[slot], phone, left, right)
                is_plain = slot in plain and (is_pause or plain[slot] == (left, right))
                arcs = [len(rows) - node for node in nodes]
                rows.append((context, is_plain, arcs, _EDGE in sources, _EDGE in after and right == SILENCE))
    return rows
