from dataclasses import replace

import numpy as np
import pytest

from cortivox import CBHMM, InputError, Layer
from tests.models.cortical.cases import (
    EXAMPLE_FRAMES,
    EXAMPLE_GATED,
    close,
    random_tree,
)


def test_projected_rows_sum_to_one_and_unreachable_states_are_dropped():
    layers = random_tree(np.random.default_rng(5), (3, 5, 11))
    for layer in CBHMM(layers).project().layers:
        close(layer.transitions.sum(axis=1) + layer.end, 1)
    unreachable = replace(EXAMPLE_GATED[0], initial=[0, 1], transitions=[[0.1, 0.7], [0, 0.8]])
    projected = CBHMM([unreachable, EXAMPLE_GATED[1]], mode="fused")
    assert projected.decode(EXAMPLE_FRAMES).labels == (["short"], [2])
    merged = CBHMM([replace(layers[0], labels=[0, 1, 1]), *layers[1:]]).project(by_label=[0])
    assert [len(layer) for layer in merged.layers] == [2, 5, 11]


@pytest.mark.parametrize(("stay", "end"), [(1.00005, 1e-6), (1, 1e-30)])
def test_an_end_lost_in_rounding_is_named(stay, end):
    with pytest.raises(InputError, match="too unlikely"):
        CBHMM([Layer([1], [[stay]], [end]), Layer([1], [[0.5]], [0.5], parents=[0])], "fused")
