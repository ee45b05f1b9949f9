import itertools

import numpy as np
import pytest

from cortivox import CBHMM, InputError, ModelError
from cortivox.models.acoustic.phones import BEGIN, END, INSIDE, SINGLE, PhoneSet
from cortivox.models.automaton import WordAutomaton
from cortivox.models.cortical.circuit import Circuit
from cortivox.models.cortical.inference.routes import RouteMap, RouteSearch
from cortivox.models.cortical.speech import SpeechLayers
from cortivox.models.cortical.speech import words as word_layer
from tests.models.cortical.cases import close

NAMES = ("SIL", "A", "B", "C")
LEXICON = {"a": ["A"], "bc": ["BC", "C"], "cab": ["CAB"], "unknown": []}
WORD_WEIGHT, PAUSE_WEIGHT, N_HMMS = 0.7, 0.4, 9


def pronounce(word):
    return LEXICON[word]


def random_phones(rng):
    """Phones of one state that lasts exactly one frame, so that a frame sequence is a phone sequence."""
    triphones = rng.integers(4, N_HMMS, size=(4, 4, 4, 4), dtype=np.int32)
    triphones[SINGLE, 1, 2] = triphones[SINGLE, 1, 3]
    contexts, senones = np.arange(4, dtype=np.int32), np.arange(N_HMMS, dtype=np.int32)[:, None]
    return PhoneSet(
        NAMES, (0,), contexts, contexts, triphones, senones, np.zeros(N_HMMS, np.int32), np.array([[[0, 1.0]]])
    )


def automaton_of(arcs, finals, shorter, backoffs):
    sources, labels, targets, weights = map(np.array, zip(*arcs, strict=True))
    with np.errstate(divide="ignore"):
        logs = np.log(weights), np.log(finals), np.array(shorter), np.log(backoffs)
    return WordAutomaton(list(LEXICON), sources, labels, targets, *logs, start=1)


BIGRAM = automaton_of(
    [(0, 0, 2, 0.3), (0, 1, 3, 0.3), (0, 2, 0, 0.2), (0, 3, 0, 0.1), (1, 1, 3, 0.6), (2, 0, 2, 0.5), (3, 2, 0, 0.7)],
    finals=[0.1, 0.05, 0.2, 0.1],
    shorter=[-1, 0, 0, 2],
    backoffs=[1, 0.4, 0.3, 0.2],
)
GRAMMAR = automaton_of(
    [(1, 0, 2, 0.5), (1, 0, 3, 0.3), (1, 1, 4, 0.2), (2, 2, 0, 1), (3, 1, 3, 0.5), (4, 3, 0, 1)],
    finals=[1, 0, 0, 0.5, 0],
    shorter=[-1] * 5,
    backoffs=[1] * 5,
)


def utterances(automaton, history, n_frames, first=False):
    """Yield the weight and the (phone, place) sequence of every way to fill the frames."""
    if n_frames == 0:
        yield np.exp(automaton.finals[history]), []
        return
    ways, backoff, source = [(PAUSE_WEIGHT, [(0, None)], history)], 1.0, history
    while source >= 0:
        for arc in np.flatnonzero(automaton.sources == source):
            for sounds in LEXICON[automaton.words[automaton.labels[arc]]]:
                places = [SINGLE] if len(sounds) == 1 else [BEGIN, *[INSIDE] * (len(sounds) - 2), END]
                weight = WORD_WEIGHT * backoff * np.exp(automaton.log_probs[arc])
                ways.append((weight, list(zip(map(NAMES.index, sounds), places, strict=True)), automaton.targets[arc]))
        backoff, source = backoff * np.exp(automaton.backoffs[source]), automaton.shorter[source]
    if first:  # an initial probability is the sum of its routes
        starts = {(tuple(sounds), target) for _, sounds, target in ways}
        ways = [
            (sum(way[0] for way in ways if way[1:] == (list(sounds), target)), list(sounds), target)
            for sounds, target in starts
        ]
    for weight, sounds, target in ways:
        if len(sounds) <= n_frames:
            for rest_weight, rest in utterances(automaton, target, n_frames - len(sounds)):
                yield weight * rest_weight, sounds + rest


def score(phones, sounds, frames):
    padded = [0, *(phone for phone, _ in sounds), 0]
    hmms = [
        0 if place is None else phones.triphones[place, phone, padded[t], padded[t + 2]]
        for t, (phone, place) in enumerate(sounds)
    ]
    return np.exp(frames[np.arange(len(frames)), hmms].sum())


@pytest.mark.parametrize(("automaton", "seed"), list(itertools.product([BIGRAM, GRAMMAR], range(3))))
def test_every_utterance_has_its_triphones_and_its_weight(automaton, seed):
    rng = np.random.default_rng(seed)
    phones, frames = random_phones(rng), 2 * rng.normal(size=(4, N_HMMS))
    speech = SpeechLayers.build(phones, automaton, pronounce, WORD_WEIGHT, [PAUSE_WEIGHT])
    circuit = Circuit(speech.weighted(np.array([[[1.0, 0], [0, 1]]])))
    expected = [
        weight * score(phones, sounds, frames) for weight, sounds in utterances(automaton, 1, len(frames), True)
    ]
    flat = circuit.flatten()
    total = flat.initial * np.exp(frames[0, flat.columns])
    for frame in frames[1:]:
        total = (total @ flat.transitions) * np.exp(frame[flat.columns])
    assert total @ flat.end == pytest.approx(sum(expected), rel=1e-12)
    search = RouteSearch(RouteMap(circuit, marks=circuit.nodes[1].starts))
    search.advance(frames)
    close(search.best().log_probability, np.log(max(expected)))


@pytest.mark.parametrize("mode", ["gated", "fused"])
@pytest.mark.parametrize("automaton", [BIGRAM, GRAMMAR])
def test_normalised_layers_are_a_model_that_hears_the_words(automaton, mode):
    phones = random_phones(np.random.default_rng(0))
    model = CBHMM(SpeechLayers.build(phones, automaton, pronounce).normalised(), mode)
    triphones = [(SINGLE, 1, 0, 3), (BEGIN, 3, 1, 1), (INSIDE, 1, 3, 2), (END, 2, 1, 0)]
    frames = -30.0 * (1 - np.eye(N_HMMS))[[0, *(phones.triphones[key] for key in triphones), 0]]
    assert model.decode(frames).labels[1] == ["SIL", "A", "C", "A", "B", "SIL"]
    words = model.beliefs(frames)[0]
    if mode == "gated":
        assert [words.labels[best] for best in words.smoothed.argmax(axis=1)[:3]] == ["<pause>", "a", "cab"]


def test_what_cannot_be_built_is_named(monkeypatch):
    phones = random_phones(np.random.default_rng(0))
    with pytest.raises(InputError, match="nothing can be said"):
        SpeechLayers.build(phones, GRAMMAR, lambda _: [])
    with pytest.raises(ModelError, match="'a' has the phone 'Z'"):
        SpeechLayers.build(phones, GRAMMAR, lambda _: ["Z"])
    monkeypatch.setattr(word_layer, "MAX_POSITIONS", 2)
    with pytest.raises(InputError, match=r"at most 2 word positions.*gated search"):
        SpeechLayers.build(phones, GRAMMAR, pronounce)
