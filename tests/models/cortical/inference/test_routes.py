import numpy as np
import pytest

from cortivox import CBHMM
from cortivox.models.cortical.circuit import Circuit
from cortivox.models.cortical.inference.routes import RouteMap, RouteSearch
from tests.models.cortical.cases import (
    close,
    random_tree,
)


def test_a_pruned_search_keeps_its_records_few_and_finds_the_best_route():
    rng = np.random.default_rng(6)
    model, frames = CBHMM(random_tree(rng, (5, 30), across_parents=False)), 4 * rng.normal(size=(2000, 30))
    circuit = Circuit(model.layers)
    search = RouteSearch(RouteMap(circuit, marks=circuit.nodes[0].starts), beam=40, most=20)
    for _ in range(2):
        search.start()
        for block in np.array_split(frames, 7):
            search.advance(block)
        assert search.best().frames.tolist() == [segment.start for segment in model.decode(frames).segments[0]]


def test_smoothing_along_an_unpruned_trail_is_exact():
    rng = np.random.default_rng(7)
    model, frames = CBHMM(random_tree(rng, (3, 6, 40))), -3 * rng.random((600, 40))
    search = RouteSearch(RouteMap(Circuit(model.layers), marks=np.zeros(0, int), scale=8), beam=1e4, smoothing=True)
    wanted = rng.integers(6, size=len(frames), dtype=np.int32)
    for _ in range(2):
        search.advance(8 * frames)
        beliefs = search.beliefs_in(wanted, model.layers[2].parents)
        close(beliefs, model.smooth(frames).posteriors[1][np.arange(len(frames)), wanted], 1e-6)


@pytest.mark.parametrize("n_blocks", [9, 600])
def test_a_trail_that_is_laid_again_gives_the_same_beliefs_in_little_room(monkeypatch, n_blocks):
    rng = np.random.default_rng(7)
    model, frames = CBHMM(random_tree(rng, (3, 6, 40))), -12 * rng.random((600, 40))
    circuit, wanted = Circuit(model.layers), rng.integers(6, size=len(frames), dtype=np.int32)
    search = RouteSearch(RouteMap(circuit, marks=circuit.nodes[0].starts), beam=40, most=30, smoothing=True)

    def run():
        for block in np.array_split(frames, n_blocks):
            search.advance(block)
        n_prints, route = search._tokens.progress["n_prints"][0], search.best()
        return n_prints, route.frames.tolist(), search.beliefs_in(wanted, model.layers[2].parents, beam=5)

    n_prints, starts, beliefs = run()
    assert n_prints > 10 * len(frames) and beliefs[:50].any()
    monkeypatch.setattr("cortivox.models.cortical.inference.routes._MOST_FOOTPRINTS", 100)
    for n_held, same_starts, same_beliefs in (run(), run()):
        assert n_held < n_prints / 5 and same_starts == starts
        close(same_beliefs, beliefs, 1e-9)
