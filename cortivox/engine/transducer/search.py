"""From an encoder's output to tokens: the buffers and the bias of the transducer's search."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cortivox.kernels.networks.transducer import Head, Scratch, project
from cortivox.kernels.search.transducer import HASH_FACTOR, MOVE, NO_MOVE, Agenda, Bias, Limits, search
from cortivox.kernels.simd.vectors import aligned_zeros, padded
from cortivox.models.int8 import new_rows
from cortivox.models.pretrained.boosts import Bonus, boost_tree
from cortivox.models.pretrained.tokens import Tokens
from cortivox.models.words.strings import fold

_MAX_ROUNDS = 10  # tokens at one frame
_RECENT_TOKENS = 2**16  # as a factor of keys
_FRAMES_TOGETHER = 48


class Beam(NamedTuple):
    """How wide a search is."""

    width: int  # hypotheses at each frame
    nats: float  # behind the best
    blank_cost: float = 0.0  # nats; without it a beam prefers to write nothing for unclear speech
    keeps_rivals: bool = False  # otherwise, of those that end in the same four tokens only the best goes on


GREEDY = Beam(1, 0.0)


class TokenPath(NamedTuple):
    """One reading of some speech."""

    moves: np.ndarray  # (n_moves,) MOVE, blanks too
    score: float


class TokenSearch:
    """Searches with one alphabet and one list of added words. It keeps no state, so threads may share it."""

    def __init__(
        self, head: Head, tokens: Tokens, alphabet: str | None, boosts: Mapping[str, float], bonus: Bonus
    ) -> None:
        self._head, self.tokens = head, tokens
        costs = np.full(padded(len(tokens.names) + len(head.durations)), -np.inf, np.float32)
        allowed = tokens.written_with(alphabet + fold("".join(boosts))) if alphabet else True
        costs[: len(tokens.names)] = np.where(allowed, 0, -np.inf)
        self._bias = Bias(costs, tokens.classes, tokens.continues, *boost_tree(boosts, tokens, bonus))
        self._most_gain = float(self._bias.lent.max())

    def paths(self, encoded: np.ndarray, beam: Beam) -> list[TokenPath]:
        """Return the readings of (n_frames, width) outputs of the encoder that the beam holds, best first."""
        head, bias = self._head, self._bias._replace(costs=self._bias.costs.copy())
        bias.costs[len(head.embeddings) - 1] = -beam.blank_cost
        sound = aligned_zeros((len(encoded), head.embeddings.shape[1]))
        project(head, encoded, new_rows(_FRAMES_TOGETHER, encoded.shape[1]), sound)
        key_factor = HASH_FACTOR if beam.keeps_rivals else _RECENT_TOKENS
        limits = Limits(float(beam.nats), beam.nats + self._most_gain, key_factor, _MAX_ROUNDS)
        agenda = _new_agenda(head, beam.width, len(sound))
        scratch = _new_scratch(head, beam.width, len(agenda.histories), len(bias.costs))
        trail = agenda.trail[: search(head, scratch, sound, bias, limits, agenda)]
        previous = trail["previous"].tolist()
        ends = np.flatnonzero(trail["end"] == len(sound)).tolist()
        paths = [TokenPath(trail[_way_to(end, previous)], float(trail["score"][end])) for end in ends]
        return sorted(paths, key=lambda path: -path.score)


def _way_to(end: int, previous: list[int]) -> list[int]:
    way = []
    while previous[end] != NO_MOVE:
        way.append(end)
        end = previous[end]
    return way[::-1]


def _new_agenda(head: Head, width: int, n_frames: int) -> Agenda:
    n_rings = int(head.durations.max()) + 1
    n_slots = n_rings * _MAX_ROUNDS * width + 1
    return Agenda(
        waiting=np.zeros((n_rings, width), MOVE),
        counts=np.zeros(n_rings, np.int64),
        trail=np.empty((n_frames * _MAX_ROUNDS + 1) * width, MOVE),
        slots=np.zeros(width, np.int64),
        reads=np.zeros((width, 3), np.int64),
        histories=np.zeros(n_slots, np.int64),
        free_from=np.zeros(n_slots, np.int64),
        jumps=np.zeros(len(head.durations)),
        draft=np.zeros(1, MOVE),
    )


def _new_scratch(head: Head, n_rows: int, n_slots: int, n_logits: int) -> Scratch:
    width, slot_rows = head.embeddings.shape[1], len(head.layers.table) - 2
    shapes = (n_rows, width), (n_rows, 4 * width), (n_rows, n_logits), (n_slots * slot_rows, width)
    return Scratch(new_rows(n_rows, width), *map(aligned_zeros, shapes))
