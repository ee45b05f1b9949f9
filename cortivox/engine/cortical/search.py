"""Recognition by the CBHMM: the best route through its layers, with smoothed beliefs as confidences."""

import math
from functools import cached_property
from itertools import pairwise

import numpy as np

from cortivox.engine.scoring.scorer import Scorer
from cortivox.engine.search.hmm_tables import step_transitions
from cortivox.engine.search.paths import Path, Span
from cortivox.engine.search.settings import SearchSettings
from cortivox.errors import InputError
from cortivox.kernels.simd.vectors import WIDEST, aligned_zeros, padded
from cortivox.models.acoustic.phones import PhoneSet
from cortivox.models.automaton import WordAutomaton
from cortivox.models.cortical.cbhmm import CBHMM, check_mode
from cortivox.models.cortical.circuit import Circuit
from cortivox.models.cortical.inference.recursion import Filtered
from cortivox.models.cortical.inference.routes import Route, RouteMap, RouteSearch
from cortivox.models.cortical.inference.synchronous import Coupling, SynchronousRecursion
from cortivox.models.cortical.projection import project
from cortivox.models.cortical.speech import Pronounce, SpeechLayers

_BLOCK_STEPS = 32
_SLOT_LAYER = 1
# With no look-ahead, a word pays its whole language cost before any of it is heard. So the beam search's limits serve
# only where they are wide: this is the narrowest beam, in the language model's nats, and the range of `max_active`.
_LEAST_BEAM, _ACTIVE_RANGE = 20.0, (1200, 2500)
# Words share no beginnings here, so the leaves worth keeping grow with their number, within these times `max_active`.
_WORDS_PER_BREADTH, _BREADTH_RANGE = 160, (0.6, 6.0)


class CorticalGraph:
    """What may be said, as layers ready for searching. It never changes, so threads may share it.

    The layers weigh everything in the language model's nats; scores are `language_weight` times that.

    Attributes:
        cascade: the filter of a synchronous mode, whose slot layer alone is searched; None in the gated mode.
        slots: the slot of `speech` that each searched slot stands for; the first of them starts at `first_node`.
        slot_words, leaf_words: the word layer's label for each slot of `speech`, and for each searched leaf.
    """

    def __init__(
        self,
        automaton: WordAutomaton,
        pronounce: Pronounce,
        phones: PhoneSet,
        settings: SearchSettings,
        mode: str = "gated",
    ) -> None:
        self.settings, self.mode = settings, check_mode(mode)
        scale = settings.language_weight
        penalties = np.array([settings.silence_penalty] + [settings.noise_penalty] * (len(phones.fillers) - 1))
        weights = math.exp(settings.word_penalty / scale), np.exp(penalties / scale)
        self.speech = SpeechLayers.build(phones, automaton, pronounce, *weights)
        entering, moving = step_transitions(phones, settings)
        self._moves = np.concatenate([np.pad(entering, ((0, 0), (0, 1)))[:, None], moving], axis=1)
        slots = self.speech.slots.layer
        if mode == "gated":
            self.cascade, self.slots = None, np.arange(len(slots))
            circuit = Circuit(self.speech.weighted(self._moves ** (1 / scale)))
            nodes, leaf_slots = circuit.nodes[_SLOT_LAYER], circuit.layers[-1].parents
        else:
            self.cascade, self.slots = self._projected()
            circuit = self.cascade.layer_circuit(_SLOT_LAYER)
            nodes, leaf_slots = circuit.nodes[0], self.slots
        self.route_map = RouteMap(circuit, np.concatenate([nodes.starts, nodes.finishes]), scale)
        self.first_node = int(nodes.starts[0])
        self.slot_words = self.speech.words.labels[slots.parents].astype(np.int32)
        self.leaf_words = self.slot_words[leaf_slots]
        self.begins_word = np.isin(np.arange(len(slots)), self.speech.slots.firsts)

    @cached_property
    def model(self) -> CBHMM:
        """The same layers as probabilities. They take scores divided by the language weight."""
        return CBHMM(self.speech.normalised(self._moves) if self.cascade is None else self.cascade.layers, self.mode)

    def _projected(self) -> tuple[SynchronousRecursion, np.ndarray]:
        try:
            layers, originals = project(Circuit(self.speech.normalised(self._moves)))
        except InputError as error:
            raise InputError(f"too large for the mode {self.mode}: {error}; use gated, or --search viterbi") from error
        return SynchronousRecursion(layers, Coupling(self.mode)), originals[_SLOT_LAYER]


class CorticalSearch:
    """One thread's Search. The synchronous modes read their words off the slot layer's innovations."""

    def __init__(self, graph: CorticalGraph) -> None:
        self.graph, settings = graph, graph.settings
        self._n_senones = graph.speech.phones.n_senones
        self._rows = aligned_zeros((_BLOCK_STEPS, padded(self._n_senones) + WIDEST))
        breadth = np.clip(graph.slot_words.max() / _WORDS_PER_BREADTH, *_BREADTH_RANGE)
        most = int(breadth * np.clip(settings.max_active, *_ACTIVE_RANGE))
        beam = max(settings.beam, _LEAST_BEAM * settings.language_weight)
        self._search = RouteSearch(graph.route_map, beam, most, smoothing=True)
        self._filtered: Filtered | None = None

    def start(self) -> None:
        """Begin an utterance."""
        self._search.start()
        self._filtered = None

    def advance(self, scorer: Scorer) -> None:
        """Take every row that the scorer has ready."""
        while ready := scorer.ready:
            rows = self._rows[:ready]
            scorer.fill(rows, 1.0, False)
            rows[:, : self._n_senones] -= rows[:, : self._n_senones].max(axis=1, keepdims=True)
            self._search.advance(rows if self.graph.cascade is None else self._innovations(rows))

    def partial(self) -> list[Span]:
        """Return the finished words of the best path so far."""
        return self._spans(self._search.best(ended=False))[:-1]

    def finish(self, n_best: int = 1) -> list[Path]:
        """End the utterance and return its best path; this search offers no others."""
        route = self._search.best()
        spans = self._spans(route)
        if spans:
            slots, bounds = self._slots_of(route)
            wanted = np.repeat(self.graph.slot_words[slots], np.diff(bounds))
            beliefs = self._search.beliefs_in(wanted, self.graph.leaf_words, self.graph.settings.lattice_beam)
            spans = [span._replace(posterior=float(beliefs[span.start : span.end].mean())) for span in spans]
        return [Path(spans, route.log_probability, not route.partial)]

    def _innovations(self, rows: np.ndarray) -> np.ndarray:
        cascade, scale = self.graph.cascade, self.graph.settings.language_weight
        assert cascade is not None
        filtered = cascade.filter(rows.astype(np.float64) / scale, self._filtered, detailed=True)
        self._filtered = filtered.last()
        return np.ascontiguousarray(scale * cascade.log_innovations(filtered, _SLOT_LAYER), np.float32)

    def _slots_of(self, route: Route) -> tuple[np.ndarray, list[int]]:
        """Return a route's slots and the steps between them. Its records alternate: a slot starts, then it finishes."""
        slots = self.graph.slots[route.nodes[::2] - self.graph.first_node]
        return slots, [*route.frames[::2].tolist(), self._search.n_frames]

    def _spans(self, route: Route) -> list[Span]:
        """Return the words and fillers of a route. The literal mode may begin inside a word, which is left out."""
        graph, speech, settings = self.graph, self.graph.speech, self.graph.settings
        slots, bounds = self._slots_of(route)
        entered, left = route.scores[::2], np.append(route.scores[1::2], route.last_score)  # each slot's two scores
        # A synchronous slot starts anew at every step, so there only a change of slot is a new phone.
        is_new = np.ones(len(slots), bool) if graph.cascade is None else np.diff(slots, prepend=-1) != 0
        firsts = np.flatnonzero(is_new & graph.begins_word[slots])
        spans = []
        for first, end in pairwise([*firsts.tolist(), len(slots)]):
            position, label = speech.slots.layer.parents[slots[first]], graph.slot_words[slots[first]]
            is_pause = label == speech.words.labels[-1]
            paid = entered[first] - (left[first - 1] if first else 0.0) - settings.word_penalty
            span = Span(
                None if is_pause else str(speech.words.name_of(label)),
                tuple(speech.slots.layer.labels[slots[first:end][is_new[first:end]]].tolist()),
                bounds[first],
                bounds[end],
                int(speech.histories[position]),
                acoustic=float((left[first:end] - entered[first:end]).sum()),
                language=0.0 if is_pause else min(float(paid) / settings.language_weight, 0.0),
            )
            spans.append(span)
        return spans
