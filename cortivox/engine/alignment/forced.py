"""Plain forced alignment: the search picks pronunciations and pauses, and a chain of their states gives the times."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cortivox.engine.alignment.chain import hmms_of
from cortivox.engine.scoring.scorer import RowScorer, Scorer, ready_rows
from cortivox.engine.search.beam import BeamSearch
from cortivox.engine.search.hmm_tables import hmm_tables, step_transitions
from cortivox.engine.search.paths import Span
from cortivox.engine.search.settings import SearchSettings
from cortivox.models.acoustic.phones import PhoneSet
from cortivox.models.automaton import WordAutomaton
from cortivox.models.state_graph import StateGraph, best_path, graph_of_hmms
from cortivox.models.word_graph import Pronounce, compile_graph

_WIDER_BEAM = 3  # a transcript has few rivals, so a wide beam is cheap


class StateAlignment(NamedTuple):
    """Where each word and state lies."""

    spans: list[Span]  # the words and fillers
    senones: np.ndarray  # (n_steps,)
    fit: float  # by how much these senones trail the best one at an average step: at most 0


def all_rows(scorer: Scorer, samples: np.ndarray, n_senones: int) -> np.ndarray:
    """Return the scores of one whole utterance, (n_steps, n_senones).

    >>> from cortivox import QuantiserScorer, load_model, read_samples
    >>> quantiser = load_model("en-us").quantiser
    >>> samples = read_samples("samples/command.flac", quantiser.sample_rate)
    >>> all_rows(QuantiserScorer(quantiser), samples, quantiser.n_senones).shape[1]
    5126
    """
    scorer.start()
    scorer.feed(samples, final=True)
    return ready_rows(scorer, n_senones)


def state_chain(spans: Sequence[Span], phones: PhoneSet, settings: SearchSettings) -> StateGraph:
    """Join the triphones of some words and fillers, with a pause before and after them."""
    hmms = hmms_of(spans, phones)
    entering, moving = (weights[phones.matrices[hmms]] for weights in step_transitions(phones, settings))
    entering, moving = entering / entering.sum(axis=1, keepdims=True), moving / moving.sum(axis=2, keepdims=True)
    order = np.arange(len(hmms))
    return graph_of_hmms(
        phones.senones[hmms], entering, moving, (order[:-1], order[1:]), (order == 0, order[::-1] == 0)
    )


def senones_along(
    spans: Sequence[Span], rows: np.ndarray, phones: PhoneSet, settings: SearchSettings
) -> np.ndarray | None:
    """Return the senone of each row on the best way through the states of some spans, or None if there is none."""
    chain = state_chain(spans, phones, settings)
    path = best_path(chain, rows)
    return None if path is None else chain.senones[path].astype(np.int32)


class ForcedAligner:
    """Aligns utterances with words that are known to be all that was said. Threads may share it."""

    def __init__(self, phones: PhoneSet, pronounce: Pronounce, settings: SearchSettings) -> None:
        self._phones, self._pronounce = phones, pronounce
        self._settings = replace(settings, beam=_WIDER_BEAM * settings.beam, word_beam=1, lattice_beam=1)
        self._acoustics = hmm_tables(phones, self._settings)

    def align_words(self, words: Sequence[str], rows: np.ndarray) -> list[Span]:
        """Return the words and fillers of the best alignment with rows of scores; none if there is none."""
        graph = compile_graph(_one_sentence(words), self._pronounce, self._phones)
        search, scorer = BeamSearch(graph, self._acoustics, self._settings), RowScorer(0)
        scorer.feed(rows, final=True)
        search.advance(scorer)
        (path,) = search.finish()
        return path.spans if path.complete else []

    def align_states(self, words: Sequence[str], rows: np.ndarray) -> StateAlignment | None:
        """Return the best alignment of spoken words with rows of scores, or None if there is none."""
        spans = self.align_words(words, rows)
        senones = senones_along(spans, rows, self._phones, self._settings) if spans else None
        return None if senones is None else StateAlignment(spans, senones, sum(s.acoustic for s in spans) / len(rows))


def _one_sentence(words: Sequence[str]) -> WordAutomaton:
    numbers = {word: number for number, word in enumerate(dict.fromkeys(words))}
    places = np.arange(len(words) + 1, dtype=np.int32)
    arcs = places[:-1], np.array([numbers[word] for word in words], np.int32), places[1:]
    finals = np.where(places == len(words), 0, -np.inf).astype(np.float32)
    return WordAutomaton.without_backoff(list(numbers), arcs, np.zeros(len(words), np.float32), finals)
