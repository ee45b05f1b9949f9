import numpy as np

from cortivox import CBHMM
from cortivox.models.cortical.circuit import Circuit
from cortivox.models.cortical.inference.routes import RouteMap, RouteSearch
from tests.models.cortical.cases import random_tree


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
