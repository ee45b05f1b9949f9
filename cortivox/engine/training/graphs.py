"""Transcripts as graphs of phones in context, with every reading and pronunciation, and optional pauses."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from cortivox.kernels.gaussians.counts import UNALIGNED
from cortivox.models.acoustic.model import AcousticModel
from cortivox.models.acoustic.phones import BEGIN, END, INSIDE, PhoneSet
from cortivox.models.state_graph import StateGraph, best_path, graph_of_hmms, subgraph
from cortivox.models.words.text import Reading

N_STATES = 3  # of each trained phone; a state stays or moves on to the next
SILENCE = 0  # the number of the silence phone in a trained model
POSITION: int = 0  # the columns of a table of phones in context
PHONE, LEFT, RIGHT = 1, 2, 3

PhoneIds = Callable[[str], Sequence[Sequence[int]]]  # the numbered phones of each pronunciation of a word
Transcript = Sequence[Sequence[Reading]]  # the readings of each token

_EDGE = -1  # stands for the start or the end of an utterance


def hmms_in_context(phones: PhoneSet, contexts: np.ndarray) -> np.ndarray:
    """Return the HMM for each row (position, phone, left, right) of `contexts`."""
    position, phone, left, right = contexts.T
    return phones.triphones[position, phone, phones.left_contexts[left], phones.right_contexts[right]]


@dataclass(frozen=True, eq=False)
class Graphs:
    """The graphs of some utterances, end to end. A node is one phone, and its arcs lead to later nodes."""

    node_starts: np.ndarray  # (n_utterances + 1,)
    contexts: np.ndarray  # (n_nodes, 4) position in the word, phone, left and right neighbour
    is_plain: np.ndarray  # (n_nodes,) whether it is on the path of first readings and pronunciations, without pauses
    sources: np.ndarray  # (n_arcs,) nodes
    targets: np.ndarray  # (n_arcs,)
    opens: np.ndarray  # (n_nodes,) whether an utterance may begin with it
    closes: np.ndarray  # (n_nodes,)

    @classmethod
    def of(cls, transcripts: Sequence[Transcript], phone_ids: PhoneIds) -> Self:
        """Build the graphs."""
        graphs = [_in_context(_Slots(transcript, phone_ids)) for transcript in transcripts]
        contexts, is_plain, lengths, opens, closes = zip(*chain.from_iterable(graphs), strict=True)
        targets = np.arange(len(lengths)).repeat(list(map(len, lengths)))
        return cls(
            node_starts=np.cumsum([0, *map(len, graphs)]),
            contexts=np.array(contexts, np.int32),
            is_plain=np.array(is_plain),
            sources=targets - np.fromiter(chain.from_iterable(lengths), np.int64),
            targets=targets,
            opens=np.array(opens),
            closes=np.array(closes),
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arguments of the constructor."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def senones(self, phones: PhoneSet) -> np.ndarray:
        """Return the senone of each state: (n_nodes * N_STATES,)."""
        return phones.senones[hmms_in_context(phones, self.contexts)].ravel()

    def plain_states(self, utterance: int) -> np.ndarray:
        """Return the states, node * N_STATES + state, along an utterance's plain path."""
        first, stop = self.node_starts[utterance : utterance + 2]
        nodes = first + np.flatnonzero(self.is_plain[first:stop])
        return (nodes[:, None] * N_STATES + np.arange(N_STATES)).ravel()

    def align(
        self, model: AcousticModel, features: np.ndarray, frame_starts: np.ndarray, usable: np.ndarray
    ) -> np.ndarray:
        """Return each frame's state on the best path; UNALIGNED in an utterance that is not `usable` or has no path."""
        graph, scores, alignment = self._under(model.phones), None, np.full(len(features), UNALIGNED, np.int32)
        for utterance in np.flatnonzero(usable):
            frames = slice(*frame_starts[utterance : utterance + 2])
            first, stop = N_STATES * self.node_starts[utterance : utterance + 2]
            scores = model.codebook.lazy_scores(features[frames], scores)
            if (path := best_path(subgraph(graph, first, stop), scores)) is not None:
                alignment[frames] = first + path
        return alignment

    def _under(self, phones: PhoneSet) -> StateGraph:
        """Return the graphs with the senones and transitions of a model's phones."""
        hmms = hmms_in_context(phones, self.contexts)
        moving = phones.transitions[phones.matrices[hmms]]
        entering = np.eye(1, N_STATES, dtype=moving.dtype).repeat(len(hmms), axis=0)
        links, ends = (self.sources, self.targets), (self.opens, self.closes)
        return graph_of_hmms(phones.senones[hmms], entering, moving, links, ends)


class _Slots:
    """A transcript's graph of phones without context."""

    def __init__(self, transcript: Transcript, phone_ids: PhoneIds) -> None:
        self.phones: list[int] = []
        self.positions: list[int] = []
        self.before: list[list[int]] = []  # the slots that each may follow
        self.plain: list[int] = []  # the slots of the plain path
        ends = self._with_pause([_EDGE])
        for readings in transcript:
            starts, ends = ends, []
            for rank, words in enumerate(readings):
                ends += self._add_words(map(phone_ids, words), starts, is_plain=rank == 0)
        self.after: list[list[int]] = [[] for _ in range(len(self.phones) + 1)]  # the last is the start's
        for slot, sources in chain(enumerate(self.before), [(_EDGE, ends)]):
            for source in sources:
                self.after[source].append(slot)

    def phone(self, slot: int) -> int:
        return SILENCE if slot == _EDGE else self.phones[slot]

    def _add_words(self, words: Iterable[Sequence[Sequence[int]]], ends: list[int], is_plain: bool) -> list[int]:
        """Add words, each as its pronunciations, after the slots `ends`. Return the slots where they may end."""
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


class _Node(NamedTuple):
    """A slot between two given neighbours."""

    context: tuple[int, int, int, int]
    is_plain: bool
    lengths: list[int]  # how many nodes back each arc starts
    opens: bool
    closes: bool


def _in_context(slots: _Slots) -> list[_Node]:
    """Copy each slot for each pair of neighbouring phones. A pause sounds the same anywhere, and has one copy."""
    path = [_EDGE, *slots.plain, _EDGE]
    plain_neighbours = {
        own: (slots.phone(left), slots.phone(right)) for left, own, right in zip(path, path[1:], path[2:], strict=False)
    }
    nodes: list[_Node] = []
    leaving: dict[tuple[int, int], list[int]] = {}  # by slot and phone, the copies of the slot that it may follow
    for slot, phone in enumerate(slots.phones):
        before, after, is_pause = slots.before[slot], slots.after[slot], phone == SILENCE
        preceding, following = (sorted({*map(slots.phone, near)}) for near in (before, after))
        for left in [SILENCE] if is_pause else preceding:
            sources = [source for source in before if is_pause or slots.phone(source) == left]
            entered_from = [node for source in sources if source != _EDGE for node in leaving[source, phone]]
            for right in [SILENCE] if is_pause else following:
                for follower in following if is_pause else [right]:
                    leaving.setdefault((slot, follower), []).append(len(nodes))
                copy = _Node(
                    context=(INSIDE if is_pause else slots.positions[slot], phone, left, right),
                    is_plain=slot in plain_neighbours and (is_pause or plain_neighbours[slot] == (left, right)),
                    lengths=[len(nodes) - node for node in entered_from],
                    opens=_EDGE in sources,
                    closes=_EDGE in after and right == SILENCE,
                )
                nodes.append(copy)
    return nodes
