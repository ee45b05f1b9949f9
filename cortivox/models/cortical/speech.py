"""The three gated layers of speech: words, the phone slots of their pronunciations, and phone states."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from cortivox.errors import ModelError
from cortivox.models.acoustic.phones import PhoneSet
from cortivox.models.automaton import WordAutomaton
from cortivox.models.cortical.layer import Layer, ratio, row_sums, scale_rows, sparse_matrix
from cortivox.models.cortical.slot_layer import SlotBuilder, Slots
from cortivox.models.cortical.word_layer import MAX_ARCS, MAX_WORDS, Positions, refuse_past

Pronounce = Callable[[str], Sequence[Sequence[str]]]
_SWEEPS = 64  # carry a word's successors back to its first phone


@dataclass(frozen=True, eq=False)
class SpeechLayers:
    """What may be said and how it sounds, with the weights that recognition maximises. They need not sum to one."""

    phones: PhoneSet
    words: Layer
    slots: Slots
    histories: np.ndarray  # the automaton's state after each state of the word layer

    @classmethod
    def build(
        cls,
        phones: PhoneSet,
        automaton: WordAutomaton,
        pronounce: Pronounce,
        word_weight: float = 1.0,
        filler_weights: Sequence[float] | None = None,
    ) -> "SpeechLayers":
        """Build the layers, without the words that have no pronunciation. Each word and filler pays its weight."""
        refuse_past(MAX_WORDS, len(automaton.words), "distinct words")
        refuse_past(MAX_ARCS, len(automaton.labels), "n-grams or grammar arcs")
        numbers = {name: number for number, name in enumerate(phones.names)}
        variants = {word: [_numbered(word, found, numbers) for found in pronounce(word)] for word in automaton.words}
        usable = np.array([bool(variants[word]) for word in automaton.words], bool)
        positions = Positions.of(automaton, usable, word_weight)
        words = positions.word_layer()
        builder = SlotBuilder(phones, positions, [variants[word] for word in positions.names])
        weights = np.ones(len(phones.fillers)) if filler_weights is None else np.array(filler_weights)
        histories = positions.histories[np.concatenate([positions.targets, positions.paused])]
        return cls(phones, words, builder.build(len(positions.paused), weights), histories)

    def weighted(self, moves: np.ndarray) -> list[Layer]:
        """Return the layers as they are, over phone HMMs with the given `moves`.

        `moves` is (n_matrices, 1 + n_states, n_states + 1): from the entry and each state, to each state and the exit.
        """
        return [self.words, self.slots.layer, _state_layer(self.phones, self.slots, moves)]

    def normalised(self, moves: np.ndarray | None = None) -> list[Layer]:
        """Return layers of probabilities, as `CBHMM` takes them. `moves` are by default the phone set's own.

        Each copy of a last phone is entered in proportion to the words that may follow it, so that the product along
        a path stays the language model's.
        """
        words, slots = self.words, self.slots.layer
        entered = np.bincount(
            slots.parents[self.slots.firsts], self._first_shares(None) * slots.initial[self.slots.firsts]
        )
        words, _, leaving = _pushed(words, np.ones(len(words)), np.arange(len(words)), lambda _: entered)
        slots, worth, _ = _pushed(slots, leaving[slots.parents], self.slots.firsts, self._first_shares)
        first_words, first_slots = words.initial * entered, slots.initial * worth
        if moves is None:
            entries = np.zeros_like(self.phones.transitions[:, :1])
            entries[:, 0, 0] = 1
            moves = np.concatenate([entries, self.phones.transitions], axis=1)
        return [
            replace(words, initial=first_words / first_words.sum()),
            replace(slots, initial=ratio(first_slots, np.bincount(slots.parents, first_slots)[slots.parents])),
            _state_layer(self.phones, self.slots, ratio(moves, moves.sum(axis=2, keepdims=True, dtype=np.float64))),
        ]

    def _first_shares(self, masses: np.ndarray | None) -> np.ndarray:
        rivals = self.slots.rivals
        masses = np.ones(len(rivals)) if masses is None else masses
        return ratio(masses, np.bincount(rivals, masses)[rivals])


def _numbered(word: str, pronunciation: Sequence[str], numbers: dict[str, int]) -> list[int]:
    try:
        return [numbers[phone] for phone in pronunciation]
    except KeyError as error:
        raise ModelError(f"the word {word!r} has the phone {error}, which the acoustic model lacks") from None


def _pushed(
    layer: Layer, after_end: np.ndarray, firsts: np.ndarray, first_worth: Callable[[np.ndarray], np.ndarray]
) -> tuple[Layer, np.ndarray, np.ndarray]:
    """Normalise each row, weighing every arc by the mass that lies beyond it as far as the next of the `firsts`.

    Also returns what entering each state is worth, and the mass that leaves it.
    """
    n_states = len(layer)
    ending = np.zeros(layer.transitions.shape[0])
    ending[:n_states] = layer.end * after_end
    masses = np.ones(len(ending))
    for _ in range(_SWEEPS):
        worth = masses.copy()
        worth[firsts] = first_worth(masses[firsts])
        masses, before = layer.transitions @ worth + ending, masses
        if np.allclose(masses, before, rtol=1e-9, atol=0):
            break
    kept = (worth > 0) | (np.arange(len(worth)) < n_states)  # a junction may lead nowhere
    weighed = (layer.transitions @ sparse.diags_array(worth))[kept][:, kept]
    scales = ratio(1.0, row_sums(weighed) + ending[kept])
    pushed = replace(layer, transitions=scale_rows(weighed, scales), end=(ending[kept] * scales)[:n_states])
    return pushed, worth[:n_states], masses[:n_states]


def _state_layer(phones: PhoneSet, slots: Slots, moves: np.ndarray) -> Layer:
    """Give each slot a copy of its HMM."""
    n_states, matrices = phones.n_states, phones.matrices[slots.hmms]
    moves = moves.astype(np.float64)
    firsts = n_states * np.arange(len(matrices), dtype=np.int32)
    arcs = [
        (firsts + source, firsts + target, moves[matrices, 1 + source, target])
        for source, target in np.argwhere(moves[:, 1:, :-1].any(axis=0) | np.eye(n_states, dtype=bool)).tolist()
    ]
    states = np.arange(n_states, dtype=np.int32)
    return Layer(
        initial=moves[matrices, 0, :-1].ravel(),
        transitions=sparse_matrix((n_states * len(matrices),) * 2, *arcs),
        end=moves[matrices, 1:, -1].ravel(),
        parents=np.repeat(np.arange(len(matrices), dtype=np.int32), n_states),
        columns=phones.senones[slots.hmms].ravel(),
        ties=(n_states * matrices[:, None] + states).ravel(),
        labels=(n_states * slots.layer.labels[:, None].astype(np.int32) + states).ravel(),
        names=[f"{phone}.{state + 1}" for phone in phones.names for state in states],
    )
