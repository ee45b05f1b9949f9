"""Each layer's beliefs over a recording, for users and for the plot."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from cortivox.engine.alignment.forced import all_rows
from cortivox.engine.cortical.active_beliefs import OTHER_NAME, ActiveBeliefs
from cortivox.engine.cortical.full_layers import FullLayers, full_layers, ngram_counts, pronouncing
from cortivox.engine.cortical.synchronous import SlotMap
from cortivox.engine.inputs.sources import Clock, Cut
from cortivox.engine.recognition.graph_decoder import GraphDecoder
from cortivox.engine.results import Word
from cortivox.errors import InputError
from cortivox.kernels.search.layout import Acoustics
from cortivox.models.automaton import WordAutomaton
from cortivox.models.cortical.cbhmm import CBHMM, check_mode
from cortivox.models.cortical.results import LayerBeliefs
from cortivox.models.cortical.speech.words import PAUSE_NAME
from cortivox.models.grammar.network import UNKNOWN

MAX_SECONDS = 600
_MOST_ARCS, _MOST_SLOTS = 2_000, 80_000  # of a vocabulary whose beliefs skip nothing

Believe = Callable[[np.ndarray], tuple[LayerBeliefs, ...]]  # from the scores of an utterance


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
    decoder: GraphDecoder, acoustics: Acoustics, mode: str, samples: np.ndarray, is_one_utterance: bool
) -> SpeechBeliefs:
    """Return the beliefs over mono samples at the model's rate, among all that the decoder may say."""
    source, phones = decoder.sources.audio, decoder.vocabulary.lang.phones
    if len(samples) > MAX_SECONDS * source.rate:
        raise InputError(f"beliefs cover at most {MAX_SECONDS} s of audio; choose a part with start and end")
    seconds, believe = len(samples) / source.rate, _believer(decoder, acoustics, check_mode(mode))
    parts, heard = [], list[Word[Any]]()
    for cut in [Cut(0.0, seconds, samples)] if is_one_utterance else source.cuts([samples]):
        paths = decoder.paths(source.new_scorer(), cut.signal)
        heard += decoder.hypotheses(paths, Clock(cut.start, cut.end, source.step_seconds))[0].words
        rows = all_rows(source.new_scorer(), cut.signal, phones.n_senones)
        if len(rows):
            parts.append((round(cut.start / source.step_seconds), believe(rows)))
    n_steps, silence = int(np.ceil(seconds / source.step_seconds)), phones.names[phones.silence]
    words_layer, phones_layer, states_layer = (
        _joined([(first, layers[depth]) for first, layers in parts], n_steps, pause)
        for depth, pause in enumerate((PAUSE_NAME, silence, f"{silence}.1"))
    )
    return SpeechBeliefs(words_layer, phones_layer, states_layer, source.step_seconds, tuple(heard))


def _believer(decoder: GraphDecoder, acoustics: Acoustics, mode: str) -> Believe:
    """Return exact beliefs if the vocabulary is small, and else the gated ones over the active set.

    Another mode then runs on a loop of the words that those believe in.
    """
    vocabulary, settings = decoder.vocabulary, decoder.preset.search
    if vocabulary.is_closed and UNKNOWN in vocabulary.automaton.words:
        raise InputError(f"beliefs cannot show {UNKNOWN}, which has no phones")
    if sum(ngram_counts(vocabulary)) <= _MOST_ARCS and len(vocabulary.automaton.labels) <= _MOST_ARCS:
        layers = full_layers(vocabulary, settings, mode)
        if mode != "gated":
            return SlotMap(layers, settings, mode).beliefs
        if len(layers.speech.slots.hmms) <= _MOST_SLOTS:
            model = CBHMM(layers.normalised())
            return lambda rows: model.beliefs(rows / settings.language_weight)
    gated = ActiveBeliefs(vocabulary.graph, vocabulary.lang.phones, acoustics, settings)
    if mode == "gated":
        return gated

    def among_believed_words(rows: np.ndarray) -> tuple[LayerBeliefs, ...]:
        layers = gated(rows)
        words = [str(word) for word in layers[0].labels if word not in (OTHER_NAME, PAUSE_NAME)]
        if not words:
            return layers
        loop = FullLayers(_word_loop(words), pronouncing(vocabulary), vocabulary.lang.phones, settings)
        return SlotMap(loop, settings, mode).beliefs(rows)

    return among_believed_words


def _word_loop(words: Sequence[str]) -> WordAutomaton:
    here, labels = np.zeros(len(words), np.int32), np.arange(len(words), dtype=np.int32)
    return WordAutomaton.without_backoff(
        words, (here, labels, here), np.full(len(words), -np.log(len(words))), np.zeros(1)
    )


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
