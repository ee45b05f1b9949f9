"""Words, slots and phone states as one stack of layers, with the weights of recognition or as probabilities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from cortivox.errors import ModelError
from cortivox.models.acoustic.phones import PhoneSet
from cortivox.models.automaton import WordAutomaton
from cortivox.models.cortical.layer import Layer
from cortivox.models.cortical.matrices import ratio, row_sums, scale_rows, shares, sparse_matrix
from cortivox.models.cortical.speech.limits import MAX_ARCS, MAX_WORDS, refuse_past
from cortivox.models.cortical.speech.slots import SlotBuilder, Slots
from cortivox.models.cortical.speech.words import Positions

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
        """Build the layers of what an automaton lets be said, without the words that have no pronunciation.

        Each word is multiplied by `word_weight`, and each of the phone set's fillers by its own weight.

        >>> from cortivox import load_model
        >>> zero, one = np.zeros(1, np.int32), np.ones(1, np.int32)
        >>> automaton = WordAutomaton.without_backoff(["no"], (zero, zero, one), np.zeros(1), np.array([-np.inf, 0]))
        >>> speech = SpeechLayers.build(load_model("en-us-gaussian").phones, automaton, lambda _: [["N", "OW"]])
        >>> [layer.name_of(layer.labels[0]) for layer in speech.normalised()]
        ['no', 'N', 'N.1']
        """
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
        words, slots, firsts = self.words, self.slots.layer, self.slots.firsts
        rival_shares = partial(shares, groups=self.slots.rivals)
        word_worths = np.bincount(slots.parents[firsts], rival_shares(np.ones(len(firsts))) * slots.initial[firsts])
        words, _, leaving = _pushed(words, np.ones(len(words)), np.arange(len(words)), lambda _: word_worths)
        slots, slot_worths, _ = _pushed(slots, leaving[slots.parents], firsts, rival_shares)
        first_words = words.initial * word_worths
        moves = _own_moves(self.phones) if moves is None else moves
        return [
            replace(words, initial=first_words / first_words.sum()),
            replace(slots, initial=shares(slots.initial * slot_worths, slots.parents)),
            _state_layer(self.phones, self.slots, ratio(moves, moves.sum(axis=2, keepdims=True, dtype=np.float64))),
        ]


def _own_moves(phones: PhoneSet) -> np.ndarray:
    """Return a phone set's transitions as `moves`, with every HMM entered at its first state."""
    entries = np.zeros_like(phones.transitions[:, :1])
    entries[:, 0, 0] = 1
    return np.concatenate([entries, phones.transitions], axis=1)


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
