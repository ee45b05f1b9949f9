"""Recognition in the synchronous modes, which skip nothing in their layers and so suit small vocabularies."""

from itertools import pairwise

import numpy as np

from cortivox.engine.cortical.full_layers import FullLayers
from cortivox.engine.scoring.scorer import Scorer, ready_rows
from cortivox.engine.search.paths import Path, Span
from cortivox.engine.search.settings import SearchSettings
from cortivox.errors import InputError
from cortivox.models.cortical.circuit import Circuit
from cortivox.models.cortical.inference.recursion import Filtered
from cortivox.models.cortical.inference.routes import Route, RouteMap, RouteSearch
from cortivox.models.cortical.inference.smoothing import beliefs_by_label
from cortivox.models.cortical.inference.synchronous import Coupling, SynchronousRecursion
from cortivox.models.cortical.projection import project
from cortivox.models.cortical.results import LayerBeliefs
from cortivox.models.cortical.speech.words import PAUSE_NAME

_BLOCK_STEPS = 32
_SLOT_LAYER = 1
# With no look-ahead, a word pays its whole language cost before any of it is heard. So the beam search's limits serve
# only where they are wide: this is the narrowest beam, in the language model's nats, and the range of `max_active`.
_LEAST_BEAM, _ACTIVE_RANGE = 20.0, (1200, 2500)
# Words share no beginnings here, so the leaves worth keeping grow with their number, within these times `max_active`.
_WORDS_PER_BREADTH, _BREADTH_RANGE = 160, (0.6, 6.0)


class SlotMap:
    """The slot layer of a synchronous mode, ready for searching. It never changes, so threads may share it.

    Attributes:
        cascade: the mode's filter.
        slots: the slot of the layers that each searched slot stands for; the first of them starts at `first_node`.
        slot_words: the word layer's label for each slot of the layers.
    """

    def __init__(self, layers: FullLayers, settings: SearchSettings, mode: str) -> None:
        self.speech, self.settings = layers.speech, settings
        try:
            projected, originals = project(Circuit(layers.normalised()))
        except InputError as error:
            raise InputError(f"too large for the mode {mode}: {error}; use gated") from error
        self.cascade, self.slots = SynchronousRecursion(projected, Coupling(mode)), originals[_SLOT_LAYER]
        circuit, slots = self.cascade.layer_circuit(_SLOT_LAYER), self.speech.slots
        nodes = circuit.nodes[0]
        self.route_map = RouteMap(circuit, np.concatenate([nodes.starts, nodes.finishes]), settings.language_weight)
        self.first_node = int(nodes.starts[0])
        self.slot_words = self.speech.words.labels[slots.layer.parents].astype(np.int32)
        self.begins_word = np.isin(np.arange(len(slots.layer)), slots.firsts)

    def beliefs(self, rows: np.ndarray) -> tuple[LayerBeliefs, ...]:
        """Return each layer's beliefs over the (n_steps, n_senones) scores of an utterance."""
        return beliefs_by_label(self.cascade, rows.astype(np.float64) / self.settings.language_weight)


class SynchronousSearch:
    """One thread's Search. It reads the words off the slot layer's innovations."""

    def __init__(self, graph: SlotMap) -> None:
        self.graph, settings = graph, graph.settings
        breadth = np.clip(graph.slot_words.max() / _WORDS_PER_BREADTH, *_BREADTH_RANGE)
        most = int(breadth * np.clip(settings.max_active, *_ACTIVE_RANGE))
        self._search = RouteSearch(graph.route_map, max(settings.beam, _LEAST_BEAM * settings.language_weight), most)
        self.start()

    def start(self) -> None:
        """Begin an utterance."""
        self._search.start()
        self._filtered: Filtered | None = None
        self._blocks: list[np.ndarray] = []

    def advance(self, scorer: Scorer) -> None:
        """Take every row that the scorer has ready."""
        rows = ready_rows(scorer, self.graph.speech.phones.n_senones)
        rows -= rows.max(axis=1, keepdims=True)
        for first in range(0, len(rows), _BLOCK_STEPS):
            self._blocks.append(rows[first : first + _BLOCK_STEPS])
            self._search.advance(self._innovations(self._blocks[-1]))

    def partial(self) -> list[Span]:
        """Return the finished words of the best path so far."""
        return self._spans(self._search.best(ended=False))[:-1]

    def finish(self, n_best: int = 1) -> list[Path]:
        """End the utterance and return its best path; this search offers no others."""
        route = self._search.best()
        spans = self._spans(route)
        if spans:
            words = self.graph.beliefs(np.concatenate(self._blocks))[0]
            beliefs = dict(zip(words.labels, words.smoothed.T, strict=True))
            spans = [
                span._replace(posterior=float(beliefs[span.word or PAUSE_NAME][span.start : span.end].mean()))
                for span in spans
            ]
        return [Path(spans, route.log_probability, not route.partial)]

    def _innovations(self, rows: np.ndarray) -> np.ndarray:
        cascade, scale = self.graph.cascade, self.graph.settings.language_weight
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
        is_new = np.diff(slots, prepend=-1) != 0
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
