"""The sums over an unpruned active set, against the exact CBHMM of the same words."""

from dataclasses import replace

import numpy as np
import pytest

from cortivox.engine.cortical import active_beliefs, search, sums
from cortivox.engine.cortical.full_layers import FullLayers
from cortivox.engine.search import buffers
from cortivox.engine.search.hmm_tables import hmm_tables
from cortivox.kernels.cbhmm.word_layer import CANDIDATE, choose_words, weigh_candidates
from cortivox.models.cortical.circuit import Circuit
from cortivox.models.word_graph import compile_graph
from tests.engine.search.test_search import (
    LEXICON,
    UNPRUNED,
    automaton_of,
    decode,
    random_backoff_model,
    random_grammar,
    random_task,
    words_of,
)


@pytest.fixture
def unpruned(monkeypatch):
    monkeypatch.setattr(sums, "LEAST_BELIEF", 1e-10)
    monkeypatch.setattr(active_beliefs, "LEAST_PEAK", 1e-7)


def exact_beliefs(automaton, phones, settings, rows):
    """Return each layer's smoothed beliefs by label, from a plain forward-backward over the flattened CBHMM."""
    full = FullLayers(automaton, LEXICON.get, phones, settings)
    layers = full.speech.weighted(full.moves ** (1 / settings.language_weight))
    flat = Circuit(layers).flatten()
    evidence = np.exp(rows[:, flat.columns].astype(float) / settings.language_weight)
    forward, backward = [flat.initial * evidence[0]], [flat.end]
    for early, late in zip(evidence[1:], evidence[:0:-1], strict=True):
        forward.append(forward[-1] @ flat.transitions * early)
        backward.append(flat.transitions @ (late * backward[-1]))
    smoothed = np.array(forward) * backward[::-1]
    smoothed /= smoothed.sum(axis=1, keepdims=True)
    beliefs, states = [], np.arange(smoothed.shape[1])
    for layer in layers[::-1]:
        labels = layer.labels[states]
        beliefs.insert(0, {layer.name_of(label): smoothed[:, labels == label].sum(axis=1) for label in set(labels)})
        states = states if layer.parents is None else layer.parents[states]
    return beliefs


@pytest.mark.parametrize(("n_states", "frames_per_step"), [(3, 1), (3, 2), (5, 1), (1, 1)])
@pytest.mark.parametrize("seed", range(3))
def test_smoothed_beliefs_are_those_of_the_exact_cbhmm(unpruned, seed, n_states, frames_per_step):
    phones, automaton, graph, rows = random_task(seed, random_grammar, n_states, 25)
    settings = replace(UNPRUNED, frames_per_step=frames_per_step, block_steps=3, lookahead_steps=2)
    found = active_beliefs.ActiveBeliefs(graph, phones, hmm_tables(phones, settings), settings)(rows)
    for layer, exact in zip(found, exact_beliefs(automaton, phones, settings, rows), strict=True):
        expected = np.column_stack([exact.get(label, np.zeros(len(rows))) for label in layer.labels])
        np.testing.assert_allclose(layer.smoothed, expected, atol=2e-4)
        for table in (layer.predicted, layer.filtered, expected):
            np.testing.assert_allclose(table.sum(axis=1), 1, atol=2e-4)


def test_the_filter_shares_a_beginning_among_its_words_as_the_language_model_does(unpruned):
    phones, _, _, rows = random_task(0, random_grammar, 3, 12)
    automaton = automaton_of([(0, 3, 1, np.log(0.2)), (0, 4, 1, np.log(0.8))], [-np.inf, 0], [-1, -1], [0, 0])
    graph = compile_graph(automaton, LEXICON.get, phones)
    words = active_beliefs.ActiveBeliefs(graph, phones, hmm_tables(phones, UNPRUNED), UNPRUNED)(rows)[0]
    for table in (words.predicted, words.filtered, words.smoothed):
        rare, common = (table[:, words.labels.index(word)] for word in ("ca", "ka"))
        assert common.max() > 0.1
        np.testing.assert_allclose(4 * rare, common, atol=1e-4)


def test_results_depend_neither_on_chunks_nor_on_the_room_to_begin_with(monkeypatch):
    phones, _, graph, rows = random_task(0, random_backoff_model, 3, 400)
    settings = replace(UNPRUNED, beam=25, max_active=40)
    monkeypatch.setattr(search, "_FEW_WORDS", 0)
    arguments = graph, hmm_tables(phones, settings), settings, False
    roomy = search.CorticalSearch(*arguments)
    decode(graph, phones, settings, rows[::-1], search=roomy)
    (expected,) = decode(graph, phones, settings, rows, search=roomy)
    for module, name in ((search, "_FIRST_CELLS"), (buffers, "_FIRST_SLOTS"), (sums, "_WORDS_PER_STEP")):
        monkeypatch.setattr(module, name, 1)
    monkeypatch.setattr(sums, "_BELIEFS_PER_CELL", 1)
    assert len(words_of(expected)) > 20
    assert decode(graph, phones, settings, rows, chunk=7, search=search.CorticalSearch(*arguments)) == [expected]


@pytest.mark.parametrize("is_closed", [False, True])
def test_too_few_steps_give_an_incomplete_path(monkeypatch, is_closed):
    monkeypatch.setattr(search, "_FEW_WORDS", 0)
    phones, _, _, rows = random_task(0, random_grammar, 3, 2)
    graph = compile_graph(automaton_of([(0, 2, 1, 0.0)], [-np.inf, 0], [-1, -1], [0, 0]), LEXICON.get, phones)
    cortical = search.CorticalSearch(graph, hmm_tables(phones, UNPRUNED), UNPRUNED, is_closed)
    for n_steps in range(3):
        (path,) = decode(graph, phones, UNPRUNED, rows[:n_steps], search=cortical)
        assert (path.complete, words_of(path)) == (False, ())


def test_the_words_chosen_need_not_be_those_of_the_best_path():
    # The paths are "0 1" at 0.4, "2 3" at 0.3 and "2 4" at 0.3, so word 2 is likelier than word 0.
    candidates = np.zeros(6, CANDIDATE)
    candidates[["word", "start", "end", "posterior"]] = [
        (0, 0, 10, 0.4),
        (1, 10, 20, 0.4),
        (2, 0, 9, 0.3),
        (2, 0, 10, 0.3),
        (3, 9, 20, 0.3),
        (4, 10, 20, 0.3),
    ]
    weigh_candidates(candidates)
    candidates = candidates[candidates["end"].argsort(kind="stable")]
    last = candidates[choose_words(candidates, np.empty(21, np.int32))]
    assert [candidates[last["previous"]]["word"], last["word"]] == [2, 1]
