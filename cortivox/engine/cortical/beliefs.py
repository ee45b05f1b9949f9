"""Each layer's beliefs over a recording, for users and for the plot."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from cortivox.engine.alignment.forced import all_rows
from cortivox.engine.cortical.search import CorticalGraph
from cortivox.engine.cortical.vocabulary import cortical_graph, ngram_counts, pronouncing
from cortivox.engine.decoder import Decoder
from cortivox.engine.results import Word
from cortivox.engine.search.paths import Path
from cortivox.engine.vocabulary import ClosedVocabulary
from cortivox.errors import InputError
from cortivox.frontend.segmenter import Piece, whole_utterances
from cortivox.models.automaton import WordAutomaton
from cortivox.models.cortical.results import LayerBeliefs
from cortivox.models.cortical.speech.words import PAUSE_NAME
from cortivox.models.grammar.model import Grammar
from cortivox.models.word_graph import WordGraph

MAX_SECONDS = 600
_N_RIVALS = 30
_UNLIKELY_END = -20.0  # the log probability of stopping where a grammar does not
_MOST_ARCS, _MOST_SLOTS = 2_000, 80_000  # a larger vocabulary is narrowed to the rivals


@dataclass(frozen=True, eq=False)
class SpeechBeliefs:
    """What each layer believes at each step of a recording. Outside utterances, all believe in a pause.

    Attributes:
        words, phones, states: each with `labels` and (T, n_labels) `predicted`, `filtered` and `smoothed` beliefs.
        step_seconds: the time between rows.
        heard: the recognised words, timed from the first row.
    """

    words: LayerBeliefs
    phones: LayerBeliefs
    states: LayerBeliefs
    step_seconds: float
    heard: tuple[Word, ...]


def speech_beliefs(decoder: Decoder, samples: np.ndarray, text: str | None = None) -> SpeechBeliefs:
    """Return the beliefs over mono samples at the model's rate: among all that may be said, or along a known text."""
    setup = decoder.acoustic_setup
    if len(samples) > MAX_SECONDS * setup.sample_rate:
        raise InputError(f"beliefs cover at most {MAX_SECONDS} s of audio; choose a part with start and end")
    if text is not None and not (isinstance(text, str) and text.strip()):
        raise InputError(f"text is {text!r:.60}, expected the words that were spoken")
    if text is None:
        pieces = list(whole_utterances([samples], setup.sample_rate))
    else:
        sentence = Grammar.from_phrases([" ".join(text.split())])
        transcript = ClosedVocabulary(setup, sentence, decoder.vocabulary.added, or_nothing=False)
        decoder, pieces = Decoder(setup, transcript, "cortical", decoder.cortical_mode), [Piece(0, samples, True)]
    listener = _Listener(decoder)
    n_steps = int(np.ceil(len(samples) / setup.sample_rate / setup.step_seconds))
    parts, heard = [], list[Word]()
    for piece in pieces:
        layers, words = listener.listen(piece)
        parts.append((round(piece.start_sample / setup.sample_rate / setup.step_seconds), layers))
        heard += words
    silence = setup.phones.names[setup.phones.silence]
    words_layer, phones_layer, states_layer = (
        _joined([(first, layers[depth]) for first, layers in parts if layers], n_steps, pause)
        for depth, pause in enumerate((PAUSE_NAME, silence, f"{silence}.1"))
    )
    return SpeechBeliefs(words_layer, phones_layer, states_layer, setup.step_seconds, tuple(heard))


class _Listener:
    """Recognises utterances, and runs the CBHMM's filter and smoother over each."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder, self._setup = decoder, decoder.acoustic_setup
        self._whole = _whole_graph(decoder)
        if self._whole is None and decoder.cortical_graph:  # only the beam search names rivals
            self._decoder = Decoder(decoder.acoustic_setup, decoder.vocabulary, "viterbi", decoder.cortical_mode)

    def listen(self, piece: Piece) -> tuple[tuple[LayerBeliefs, ...], tuple[Word, ...]]:
        """Return the three layers' beliefs, or none if there is nothing to believe in, and the words."""
        setup, decoder = self._setup, self._decoder
        paths = decoder.paths(setup.new_scorer(), piece.samples, 1 if self._whole else _N_RIVALS)
        start, end = piece.start_sample, piece.start_sample + len(piece.samples)
        words = decoder.readings(paths, start / setup.sample_rate, end / setup.sample_rate)[0].words
        rows = all_rows(setup.new_scorer(), piece.samples, setup.phones.n_senones)
        graph = self._whole or self._rivals(paths)
        if graph is None or not len(rows):
            return (), words
        rows /= setup.preset.search.language_weight
        return graph.model.beliefs(rows), words

    def _rivals(self, paths: Sequence[Path]) -> CorticalGraph | None:
        setup, settings = self._setup, self._setup.preset.search
        word_cost = settings.word_penalty / settings.language_weight
        automaton = _automaton_of(paths, self._decoder.vocabulary.graph, word_cost)
        if not automaton.words:
            return None
        pronounce = pronouncing(setup, self._decoder.vocabulary)
        return CorticalGraph(automaton, pronounce, setup.phones, settings, self._decoder.cortical_mode)


def _whole_graph(decoder: Decoder) -> CorticalGraph | None:
    """Return the layers of all that may be said, if they are small enough for beliefs that skip nothing."""
    graph, vocabulary = decoder.cortical_graph, decoder.vocabulary
    if graph is None and sum(ngram_counts(vocabulary)) <= _MOST_ARCS and len(vocabulary.automaton.labels) <= _MOST_ARCS:
        graph = cortical_graph(decoder.acoustic_setup, vocabulary, decoder.cortical_mode)
    return graph if graph and len(graph.speech.slots.hmms) <= _MOST_SLOTS else None


def _automaton_of(paths: Sequence[Path], graph: WordGraph, word_cost: float) -> WordAutomaton:
    """Return the small part of the language model that some paths went through, given that one of them was said."""
    histories, words, arcs, ends = {graph.start: 0}, dict[str, int](), {}, set()
    for path in paths:
        source = 0
        for span in path.spans:
            if span.word is not None:
                target = histories.setdefault(span.history, len(histories))
                arcs[source, words.setdefault(span.word, len(words)), target] = span.language + word_cost
                source = target
        ends.add(source)
    sources, labels, targets = np.array(list(arcs), np.int32).reshape(-1, 3).T
    log_probs, finals = np.array(list(arcs.values())), np.full(len(histories), -np.inf)
    finals[list(ends)] = graph.kernel.histories["final"][list(histories)][list(ends)].clip(_UNLIKELY_END)
    rests = finals  # of all ways on from each history; without them a rare beginning would count as much as any other
    for _ in range(max(len(path.spans) for path in paths)):
        rests, beyond = finals.copy(), rests[targets]
        np.logaddexp.at(rests, sources, log_probs + beyond)
    log_probs += rests[targets] - rests[sources]
    return WordAutomaton.without_backoff(list(words), (sources, labels, targets), log_probs, finals - rests)


def _joined(parts: Sequence[tuple[int, LayerBeliefs]], n_steps: int, pause: str) -> LayerBeliefs:
    """Lay the utterances' beliefs on one time axis, from the step where each begins."""
    labels = list(dict.fromkeys([*(label for _, part in parts for label in part.labels), pause]))
    columns = {label: column for column, label in enumerate(labels)}
    tables = np.zeros((3, n_steps, len(labels)), np.float32)
    tables[:, :, columns[pause]] = 1
    for first, part in parts:
        merging = sparse.eye_array(len(labels), format="csr")[[columns[label] for label in part.labels]]
        for table, rows in zip(tables, (part.predicted, part.filtered, part.smoothed), strict=True):
            place = table[first : first + len(rows)]
            place[:] = 0
            place += rows[: len(place)] @ merging
    return LayerBeliefs(tuple(labels), *tables)
