"""Each layer's beliefs over a recording, for users and for the plot."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from scipy import sparse

from cortivox.engine.alignment.forced import all_rows
from cortivox.engine.cortical.search import CorticalGraph, CorticalSearch
from cortivox.engine.cortical.vocabulary import cortical_graph, ngram_counts, pronouncing
from cortivox.engine.inputs.sources import Clock, Cut
from cortivox.engine.recognition.decoder import DecoderConfig
from cortivox.engine.recognition.graph_decoder import GraphDecoder
from cortivox.engine.results import Word
from cortivox.engine.search.paths import Path
from cortivox.errors import InputError
from cortivox.models.automaton import WordAutomaton
from cortivox.models.cortical.results import LayerBeliefs
from cortivox.models.cortical.speech.words import PAUSE_NAME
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
    heard: tuple[Word[Any], ...]


def speech_beliefs(
    decoder: GraphDecoder,
    beam_decoder: Callable[[], GraphDecoder],
    config: DecoderConfig,
    samples: np.ndarray,
    is_one_utterance: bool,
) -> SpeechBeliefs:
    """Return the beliefs over mono samples at the model's rate, among all that the decoder may say."""
    source, phones = decoder.sources.audio, decoder.vocabulary.lang.phones
    if len(samples) > MAX_SECONDS * source.rate:
        raise InputError(f"beliefs cover at most {MAX_SECONDS} s of audio; choose a part with start and end")
    seconds, whole = len(samples) / source.rate, _whole_graph(decoder, config)
    if whole is None and config.search == "cortical":  # only the beam search names rivals
        decoder = beam_decoder()
    parts, heard = [], list[Word[Any]]()
    for cut in [Cut(0.0, seconds, samples)] if is_one_utterance else source.cuts([samples]):
        paths = decoder.paths(source.new_scorer(), cut.signal, 1 if whole else _N_RIVALS)
        heard += decoder.hypotheses(paths, Clock(cut.start, cut.end, source.step_seconds))[0].words
        rows = all_rows(source.new_scorer(), cut.signal, phones.n_senones)
        if len(rows) and (graph := whole or _rivals(decoder, paths, config.cortical_mode)):
            rows /= decoder.preset.search.language_weight
            parts.append((round(cut.start / source.step_seconds), graph.model.beliefs(rows)))
    n_steps, silence = int(np.ceil(seconds / source.step_seconds)), phones.names[phones.silence]
    words_layer, phones_layer, states_layer = (
        _joined([(first, layers[depth]) for first, layers in parts], n_steps, pause)
        for depth, pause in enumerate((PAUSE_NAME, silence, f"{silence}.1"))
    )
    return SpeechBeliefs(words_layer, phones_layer, states_layer, source.step_seconds, tuple(heard))


def _rivals(decoder: GraphDecoder, paths: Sequence[Path], mode: str) -> CorticalGraph | None:
    vocabulary, settings = decoder.vocabulary, decoder.preset.search
    automaton = _automaton_of(paths, vocabulary.graph, settings.word_penalty / settings.language_weight)
    if not automaton.words:
        return None
    return CorticalGraph(automaton, pronouncing(vocabulary), vocabulary.lang.phones, settings, mode)


def _whole_graph(decoder: GraphDecoder, config: DecoderConfig) -> CorticalGraph | None:
    """Return the layers of all that may be said, if they are small enough for beliefs that skip nothing."""
    graph, vocabulary = None, decoder.vocabulary
    if config.search == "cortical":
        with decoder.searches.borrowed() as search:
            graph = cast(CorticalSearch, search).graph
    elif sum(ngram_counts(vocabulary)) <= _MOST_ARCS and len(vocabulary.automaton.labels) <= _MOST_ARCS:
        graph = cortical_graph(vocabulary, decoder.preset.search, config.cortical_mode)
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
