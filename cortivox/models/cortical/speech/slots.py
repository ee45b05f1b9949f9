"""The middle layer of speech: a *slot* for each phone of each pronunciation of each word position.

A first or last phone has one copy for each HMM that its possible neighbours call for. Words meet in junctions, one
for each (history, class of the last phone, class of the next), which back off as their histories do. So the arcs
grow with the language model, not with the square of the vocabulary.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cortivox.models.acoustic.phones import BEGIN, END, INSIDE, SINGLE, PhoneSet
from cortivox.models.cortical.layer import Layer
from cortivox.models.cortical.matrices import sparse_matrix
from cortivox.models.cortical.speech.limits import MAX_PHONES, refuse_past
from cortivox.models.cortical.speech.words import Positions

Pronunciations = Sequence[Sequence[int]]
Arcs = tuple[np.ndarray, np.ndarray, np.ndarray | float]


class Slots(NamedTuple):
    """The slot layer, and what the layers around it need to know of it."""

    layer: Layer
    hmms: np.ndarray  # (n_slots,)
    firsts: np.ndarray  # the slots that begin a word or filler
    rivals: np.ndarray  # for each of those, a number that it shares with its copies for other next phones


class _Sounds(NamedTuple):
    """The phones of every pronunciation of every position, end to end."""

    phones: np.ndarray
    positions: np.ndarray
    is_first: np.ndarray
    is_last: np.ndarray


class _Contexts(NamedTuple):
    """Every pair of neighbour classes that a sound can have, and the slot that then stands for it."""

    sounds: np.ndarray
    lefts: np.ndarray
    rights: np.ndarray
    slots: np.ndarray


class SlotBuilder:
    """Works out which neighbours each word position can have, and builds the slots for those alone."""

    def __init__(self, phones: PhoneSet, positions: Positions, pronunciations: Sequence[Pronunciations]) -> None:
        self._phones, self._positions = phones, positions
        self._sounds = sounds = _spell_out(positions, pronunciations)
        self._n_left, self._n_right = phones.triphones.shape[2:]
        ends = np.zeros((len(positions.finals), self._n_left))
        ended_histories = positions.targets[sounds.positions[sounds.is_last]]
        ends[ended_histories, phones.left_contexts[sounds.phones[sounds.is_last]]] = 1
        starts = np.zeros((len(positions.words), self._n_right))
        starts[sounds.positions[sounds.is_first], phones.right_contexts[sounds.phones[sounds.is_first]]] = 1
        self._before = positions.with_backoff(ends, to_shorter=True) > 0  # the classes that can precede each history
        self._after = positions.with_backoff(positions.successors @ starts, to_shorter=False) > 0  # or follow it
        self._junctions = np.flatnonzero(self._before[:, :, None] & self._after[:, None, :])
        self._contexts, self._slot_sounds, self._hmms, self._rivals = self._copy_sounds()

    def build(self, n_pauses: int, filler_weights: np.ndarray) -> Slots:
        """Return the slots of the words, followed by a slot for each filler in each pause."""
        phones, sounds, contexts = self._phones, self._sounds, self._contexts
        fillers, n_spoken = np.tile(phones.fillers, n_pauses), len(self._hmms)
        n_slots = n_spoken + len(fillers)
        initial, end = np.zeros(n_slots), np.ones(n_slots)
        initial[n_spoken:], end[:n_spoken] = np.tile(filler_weights, n_pauses), 0
        after_pause = sounds.is_first[contexts.sounds] & (contexts.lefts == phones.left_contexts[phones.silence])
        before_pause = sounds.is_last[contexts.sounds] & (contexts.rights == phones.right_contexts[phones.silence])
        initial[contexts.slots[after_pause]] = end[contexts.slots[before_pause]] = 1
        arcs = self._within_words(), self._out_of_words(n_slots), self._backing_off(n_slots), self._into_words(n_slots)
        pauses = len(self._positions.words) + np.repeat(np.arange(n_pauses), len(phones.fillers))
        layer = Layer(
            initial=initial,
            transitions=sparse_matrix((n_slots + len(self._junctions),) * 2, *arcs),
            end=end,
            parents=np.concatenate([sounds.positions[self._slot_sounds], pauses]),
            labels=np.concatenate([sounds.phones[self._slot_sounds], fillers]),
            names=phones.names,
        )
        firsts = np.concatenate([np.flatnonzero(sounds.is_first[self._slot_sounds]), np.arange(n_spoken, n_slots)])
        rivals = np.concatenate([self._rivals, -1 - np.arange(len(fillers))])[firsts]
        return Slots(layer, np.concatenate([self._hmms, fillers]), firsts, np.unique(rivals, return_inverse=True)[1])

    def _copy_sounds(self) -> tuple[_Contexts, np.ndarray, np.ndarray, np.ndarray]:
        """Return the contexts, and each slot's sound, HMM and rivals. Contexts that sound the same share a slot."""
        phones, (spoken, _, is_first, is_last) = self._phones, self._sounds
        sounds, lefts, rights = self._list_contexts()
        places = np.where(is_first, np.where(is_last, SINGLE, BEGIN), np.where(is_last, END, INSIDE))
        triphones = _first_equal(np.column_stack([phones.senones, phones.matrices]))[phones.triphones]
        hmms = triphones[places[sounds], spoken[sounds], lefts, rights]
        # A one-phone word's copies for two left neighbours may merge only if they agree for every right neighbour.
        equal_lefts = np.array([_first_equal(table) for table in triphones[SINGLE]])
        kinds = np.where(places[sounds] == SINGLE, equal_lefts[spoken[sounds], lefts], 0)
        families = sounds * self._n_left + kinds
        keys, firsts, slots = np.unique(families * len(phones.matrices) + hmms, return_index=True, return_inverse=True)
        rivals = np.where(is_last[sounds[firsts]], families[firsts] * len(phones.matrices), keys)
        return _Contexts(sounds, lefts, rights, slots), sounds[firsts], hmms[firsts], rivals

    def _list_contexts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the sound, left class and right class of every context that can occur."""
        phones, positions, (spoken, owners, is_first, is_last) = self._phones, self._positions, self._sounds
        lefts = np.eye(self._n_left, dtype=bool)[phones.left_contexts[np.roll(spoken, 1)]]
        lefts[is_first] = (positions.successors.T @ self._before > 0)[owners[is_first]]
        lefts[is_first, phones.left_contexts[phones.silence]] = True
        rights = np.eye(self._n_right, dtype=bool)[phones.right_contexts[np.roll(spoken, -1)]]
        rights[is_last] = self._after[positions.targets[owners[is_last]]]
        rights[is_last, phones.right_contexts[phones.silence]] = True
        sounds, left = np.nonzero(lefts)
        rows, right = np.nonzero(rights[sounds])
        return sounds[rows], left[rows], right

    def _junction(self, histories: np.ndarray, lefts: np.ndarray, rights: np.ndarray) -> np.ndarray:
        """Return the number of the junction in which each history meets each pair of classes."""
        keys = (histories.astype(np.int64) * self._n_left + lefts) * self._n_right + rights
        return np.searchsorted(self._junctions, keys)

    def _within_words(self) -> Arcs:
        """Join each copy of a phone to each copy of the next."""
        slots, shape = np.arange(len(self._hmms)), (len(self._hmms), len(self._sounds.phones))
        going_on = slots[~self._sounds.is_last[self._slot_sounds]]
        next_sounds = sparse_matrix(shape, (going_on, self._slot_sounds[going_on] + 1, 1.0))
        arcs = (next_sounds @ sparse_matrix(shape, (slots, self._slot_sounds, 1.0)).T).tocoo()
        return arcs.row, arcs.col, 1.0

    def _out_of_words(self, first_junction: int) -> Arcs:
        """Join each copy of a last phone to the junctions of the next phones that it was made for."""
        sounds, contexts = self._sounds, self._contexts
        keys = (contexts.slots * self._n_right + contexts.rights)[sounds.is_last[contexts.sounds]]
        slots, rights = np.divmod(np.unique(keys), self._n_right)
        histories = self._positions.targets[sounds.positions[self._slot_sounds[slots]]]
        lefts = self._phones.left_contexts[sounds.phones[self._slot_sounds[slots]]]
        wanted = self._after[histories, rights]
        return slots[wanted], first_junction + self._junction(histories, lefts, rights)[wanted], 1.0

    def _backing_off(self, first_junction: int) -> Arcs:
        """Join each junction to the shorter history's one for the same classes."""
        histories, lefts, rights = np.unravel_index(self._junctions, (*self._before.shape, self._n_right))
        arcs = self._positions.backoffs[histories].tocoo()
        wanted = self._after[arcs.col, rights[arcs.row]]
        targets = self._junction(arcs.col, lefts[arcs.row], rights[arcs.row])
        return first_junction + arcs.row[wanted], first_junction + targets[wanted], arcs.data[wanted]

    def _into_words(self, first_junction: int) -> Arcs:
        """Join each junction to the first slots that suit it, by (history, left) -> (position, left) -> slot."""
        sounds, contexts, n_left = self._sounds, self._contexts, self._n_left
        successors = self._positions.successors.tocoo()
        arcs, lefts = np.nonzero(self._before[successors.row])
        entries = successors.row[arcs] * n_left + lefts, successors.col[arcs] * n_left + lefts, successors.data[arcs]
        words = sparse_matrix((self._before.size, successors.shape[1] * n_left), entries)
        first = sounds.is_first[contexts.sounds]
        entries = sounds.positions[contexts.sounds[first]] * n_left + contexts.lefts[first], contexts.slots[first], 1.0
        joined = (words @ sparse_matrix((words.shape[1], len(self._hmms)), entries).sign()).tocoo()
        rights = self._phones.right_contexts[sounds.phones[self._slot_sounds[joined.col]]]
        histories, lefts = np.divmod(joined.row, n_left)
        return first_junction + self._junction(histories, lefts, rights), joined.col, joined.data


def _spell_out(positions: Positions, pronunciations: Sequence[Pronunciations]) -> _Sounds:
    lengths = np.array([sum(map(len, variants)) for variants in pronunciations])[positions.words]
    refuse_past(MAX_PHONES, lengths.sum(), "phones in all word positions")
    variants = [variant for word in positions.words for variant in pronunciations[word]]
    is_last = np.zeros(lengths.sum(), bool)
    is_last[np.cumsum([len(variant) for variant in variants]) - 1] = True
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return _Sounds(np.concatenate(variants), owners, np.roll(is_last, 1), is_last)


def _first_equal(rows: np.ndarray) -> np.ndarray:
    """Return the number of the first row that equals each row."""
    whole = np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, firsts, groups = np.unique(whole, return_index=True, return_inverse=True)
    return firsts[groups]
