"""The beam search against an enumeration of every word sequence, pause and pronunciation."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest

from cortivox.engine.scoring.scorer import RowScorer
from cortivox.engine.search import buffers
from cortivox.engine.search.beam import BeamSearch
from cortivox.engine.search.hmm_tables import hmm_tables, step_transitions
from cortivox.engine.search.settings import SearchSettings
from cortivox.models.acoustic.phones import BEGIN, END, PhoneSet
from cortivox.models.automaton import WordAutomaton
from cortivox.models.word_graph import GARBAGE, compile_graph, with_words

NAMES = ("SIL", "a", "b", "c")
LEXICON = {"a": ["a"], "ab": ["ab", "ac"], "abc": ["abc"], "ca": ["ca"], "ka": ["ca"]}
WORDS = list(LEXICON)
UNPRUNED = SearchSettings(
    language_weight=1.5, word_penalty=-0.5, silence_penalty=-1, beam=1e4, word_beam=1, max_active=5000, lattice_beam=1e3
)


def random_phones(rng, n_states):
    n_hmms = 4 * 6
    owners = np.arange(n_hmms) % 4
    senones = (owners[:, None] * n_states + np.arange(n_states)) * 3 + rng.integers(3, size=(n_hmms, n_states))
    senones[3, -1] = 12 * n_states - 1
    triphones = np.arange(4)[None, :, None, None] + 4 * rng.integers(6, size=(4, 4, 4, 4))
    triphones[:, 0] = 0
    transitions = np.triu(np.tril(rng.uniform(0.2, 1, (4, n_states, n_states + 1)), 2))
    transitions /= transitions.sum(axis=2, keepdims=True)
    return PhoneSet(NAMES, (0,), np.arange(4), np.arange(4), triphones, senones, owners, transitions)


def automaton_of(arcs, finals, shorter, backoffs, start=0, words=WORDS):
    sources, labels, targets = (np.array(column, np.int32) for column in list(zip(*arcs, strict=True))[:3])
    log_probs = np.array([arc[3] for arc in arcs], np.float32)
    return WordAutomaton(words, sources, labels, targets, log_probs, *map(np.array, (finals, shorter, backoffs)), start)


def random_backoff_model(rng):
    shorter = [-1, 0, 0, 0, 1, 1, 2]
    arcs = [
        (history, word, rng.integers(7), -rng.uniform(0, 4))
        for history, word in product(range(7), range(5))
        if history == 0 or rng.random() < 0.4
    ]
    return automaton_of(arcs, -rng.uniform(0, 3, 7), shorter, rng.uniform(-2, 0.3, 7), start=4)


def random_grammar(rng):
    arcs = [(*triple, -rng.uniform(0, 3)) for triple in product(range(3), range(5), range(3)) if rng.random() < 0.35]
    return automaton_of([*arcs, (0, 0, 1, -3.5)], [-np.inf, -1.0, -0.3], [-1] * 3, [0.0] * 3)


def successors(automaton, history, word):
    own = np.flatnonzero((automaton.sources == history) & (automaton.labels == word))
    if len(own) or automaton.shorter[history] < 0:
        return [(automaton.targets[arc], automaton.log_probs[arc]) for arc in own]
    inherited = successors(automaton, automaton.shorter[history], word)
    return [(target, log_prob + automaton.backoffs[history]) for target, log_prob in inherited]


def enumerate_sentences(automaton, phones, settings, rows):
    """Return the best score of every word sequence that fits, by a plain Viterbi over each chain of triphones."""
    with np.errstate(divide="ignore"):
        entering, moving = map(np.log, step_transitions(phones, settings))
    rows = rows - rows[:, np.unique(phones.senones[phones.triphones])].max(axis=1, keepdims=True)

    @cache
    def exits(hmms):
        """The best score of leaving the last HMM at each boundary."""
        if not hmms:
            return np.array([0] + [-np.inf] * len(rows))
        before, matrix = exits(hmms[:-1]), phones.matrices[hmms[-1]]
        states, out = np.full(phones.n_states, -np.inf), [-np.inf]
        for entry, row in zip(before, rows, strict=False):
            states = np.maximum((states[:, None] + moving[matrix, :, :-1]).max(axis=0), entry + entering[matrix])
            states += row[phones.senones[hmms[-1]]]
            out.append((states + moving[matrix, :, -1]).max())
        return np.array(out)

    def hmms_of(sounds):
        padded = [0] + [phone for phone, _ in sounds] + [0]
        return tuple(
            phones.triphones[place, phone, padded[i], padded[i + 2]] for i, (phone, place) in enumerate(sounds)
        )

    best = {}

    def extend(words, sounds, history, score):
        leaving = exits(hmms_of(sounds))
        if np.isinf(leaving).all():
            return
        total = leaving[-1] + score + settings.language_weight * automaton.finals[history]
        best[words] = max(best.get(words, -np.inf), total)
        extend(words, [*sounds, (0, 0)], history, score + settings.silence_penalty)
        for label, word in enumerate(automaton.words):
            for letters, (target, log_prob) in product(LEXICON[word], successors(automaton, history, label)):
                places = [BEGIN * (i == 0) + END * (i == len(letters) - 1) for i in range(len(letters))]
                longer = [*sounds, *zip(map(NAMES.index, letters), places, strict=True)]
                extend(
                    (*words, word), longer, target, score + settings.language_weight * log_prob + settings.word_penalty
                )

    extend((), [], automaton.start, 0)
    return best


def decode(graph, phones, settings, rows, n_best=1, chunk=1000, search=None):
    search = search or BeamSearch(graph, hmm_tables(phones, settings), settings)
    search.start()
    scorer = RowScorer(0.01)
    for start in range(0, len(rows), chunk):
        scorer.feed(rows[start : start + chunk], final=False)
        search.advance(scorer)
    return search.finish(n_best)


def words_of(path):
    return tuple(span.word for span in path.spans if span.word)


def random_task(seed, make_automaton, n_states, n_steps):
    rng = np.random.default_rng(seed)
    phones, automaton = random_phones(rng, n_states), make_automaton(rng)
    rows = rng.normal(0, 3, (n_steps, phones.n_senones)).astype(np.float32)
    return phones, automaton, compile_graph(automaton, LEXICON.get, phones), rows


@pytest.mark.parametrize("make_automaton", [random_backoff_model, random_grammar])
@pytest.mark.parametrize(("n_states", "frames_per_step", "n_steps"), [(3, 1, 9), (3, 2, 4), (5, 1, 14), (1, 1, 4)])
@pytest.mark.parametrize("seed", range(3))
def test_the_unpruned_search_finds_the_best_of_all_sentences(seed, n_states, frames_per_step, n_steps, make_automaton):
    phones, automaton, graph, rows = random_task(seed, make_automaton, n_states, n_steps)
    settings = replace(UNPRUNED, frames_per_step=frames_per_step, block_steps=3, lookahead_steps=2)
    truth = enumerate_sentences(automaton, phones, settings, rows)
    (path,) = decode(graph, phones, settings, rows)
    assert path.complete
    assert truth[words_of(path)] == pytest.approx(max(truth.values()), abs=1e-4)
    offset = path.score - max(truth.values())  # the rows' best senones, over slightly different sets
    parts = sum(s.acoustic + (1.5 * s.language - 0.5 if s.word else -1) for s in path.spans)
    assert parts + 1.5 * automaton.finals[path.spans[-1].history] == pytest.approx(path.score, abs=1e-3)
    assert offset <= 1e-4
    assert [span.start for span in path.spans[1:]] == [span.end for span in path.spans[:-1]]
    assert path.spans[-1].end == n_steps


def test_results_depend_neither_on_chunks_nor_on_earlier_utterances():
    phones, _, graph, rows = random_task(0, random_backoff_model, 3, 3000)
    settings = replace(UNPRUNED, beam=25, max_active=12, lattice_beam=8)
    search = BeamSearch(graph, hmm_tables(phones, settings), settings)
    first = decode(graph, phones, settings, rows, search=search)
    decode(graph, phones, settings, rows[::-1], search=search)
    assert len(first[0].spans) > 100
    assert decode(graph, phones, settings, rows, chunk=7, search=search) == first


def test_buffers_that_are_too_small_grow_and_lose_no_path(monkeypatch):
    phones, _, graph, rows = random_task(0, random_backoff_model, 3, 100)
    settings = replace(UNPRUNED, lattice_beam=2)
    roomy = BeamSearch(graph, hmm_tables(phones, settings), settings)
    monkeypatch.setattr(buffers, "_FIRST_SLOTS", 1)
    monkeypatch.setattr(buffers, "_FIRST_RECORDS", 1)
    cramped = BeamSearch(graph, hmm_tables(phones, settings), settings)
    assert decode(graph, phones, settings, rows, search=cramped) == decode(graph, phones, settings, rows, search=roomy)
    assert cramped.statistics == roomy.statistics
    assert roomy.statistics.active_hmms > 50 * roomy.statistics.steps == 5000
    assert roomy.statistics.dropped_hmms == 0


def test_ties_far_past_max_active_are_dropped_with_a_warning_and_a_count(caplog):
    phones, rows = random_phones(np.random.default_rng(0), 5), np.zeros((2, 60), np.float32)  # no word can end
    fan = automaton_of([(0, 0, target, 0.0) for target in range(10_000)], [0.0] * 10_000, [-1] * 10_000, [0.0] * 10_000)
    settings = replace(UNPRUNED, max_active=10)
    search = BeamSearch(compile_graph(fan, LEXICON.get, phones), hmm_tables(phones, settings), settings)
    decode(None, phones, settings, rows, search=search)
    assert f"{search.statistics.dropped_hmms} that tied with the best were dropped" in caplog.text


def test_open_searches_share_one_cache_of_arcs():
    phones, _, graph, rows = random_task(0, random_backoff_model, 3, 60)
    searches = [BeamSearch(graph, hmm_tables(phones, UNPRUNED), UNPRUNED) for _ in range(3)]
    for search in searches:
        scorer = RowScorer(0.01)
        scorer.feed(rows, final=False)
        search.advance(scorer)
    assert [len(caches) for caches in buffers._idle_arcs[graph].values()] == [1]


@pytest.mark.parametrize("seed", range(3))
def test_forgetting_arcs_all_the_time_changes_nothing(seed, monkeypatch):
    def decoded():
        phones, _, graph, rows = random_task(seed, random_backoff_model, 3, 60)
        return decode(graph, phones, UNPRUNED, rows)

    expected = decoded()
    for name in "_LASTING_ARCS", "_PASSING_ARCS", "_LISTS":
        monkeypatch.setattr(buffers, name, 4)
    assert decoded() == expected


def test_alternatives_differ_and_get_worse_and_homophones_share_the_posterior():
    phones, _, _, rows = random_task(1, random_grammar, 3, 40)
    loop = automaton_of([(0, word, 0, -1.0) for word in range(5)], [0.0], [-1], [0.0])
    paths = decode(compile_graph(loop, LEXICON.get, phones), phones, replace(UNPRUNED, lattice_beam=20), rows, n_best=8)
    assert len({words_of(path) for path in paths}) == 8
    assert [path.score for path in paths] == sorted((path.score for path in paths), reverse=True)
    homophones = [span for path in paths for span in path.spans if span.word in ("ca", "ka")]
    assert homophones
    assert all(0 < span.posterior <= 0.501 for span in homophones)


def test_too_few_steps_give_an_incomplete_path():
    phones, _, _, rows = random_task(0, random_grammar, 3, 2)
    graph = compile_graph(automaton_of([(0, 2, 1, 0.0)], [-np.inf, 0], [-1, -1], [0, 0]), LEXICON.get, phones)
    for n_steps in range(3):
        (path,) = decode(graph, phones, UNPRUNED, rows[:n_steps])
        assert not path.complete
        assert words_of(path) == ()


@pytest.mark.parametrize("seed", range(4))
def test_added_words_decode_like_a_model_built_with_them(seed):
    phones, whole, graph, rows = random_task(seed, random_backoff_model, 3, 60)
    kept, moved = whole.labels != 1, (whole.labels == 1) & (whole.sources == 0)
    whole.targets[moved] = 0

    def part(arcs):
        return replace(
            whole, **{name: getattr(whole, name)[arcs] for name in ("sources", "labels", "targets", "log_probs")}
        )

    added = automaton_of([(0, 0, 0, whole.log_probs[moved][0])], [0.0], [-1], [0.0], words=["ab"])
    grafted = with_words(compile_graph(part(kept), LEXICON.get, phones), added, LEXICON.get, phones)
    graph = compile_graph(part(kept | moved), LEXICON.get, phones)
    settings = replace(UNPRUNED, lattice_beam=10)
    (expected,), (found,) = decode(graph, phones, settings, rows), decode(grafted, phones, settings, rows)
    assert words_of(found) == words_of(expected)
    assert found.score == pytest.approx(expected.score, abs=1e-3)


def test_garbage_trails_the_best_senone_by_its_cost():
    phones, _, _, rows = random_task(0, random_grammar, 3, 50)
    automaton = automaton_of([(0, 0, 1, 0.0)], [-np.inf, 0], [-1, -1], [0, 0], words=[GARBAGE])
    settings = replace(UNPRUNED, garbage_cost=0.25, silence_penalty=-100, lattice_beam=10)
    (path,) = decode(compile_graph(automaton, LEXICON.get, phones), phones, settings, rows)
    assert [(span.word, span.acoustic) for span in path.spans] == [(GARBAGE, pytest.approx(-12.5))]
