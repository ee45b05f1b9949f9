"""Synchronous layers derived from gated ones."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from cortivox.models.cortical.circuit import Circuit
from cortivox.models.cortical.layer import Layer, scale_rows

_FEWEST_VISITS = 1e-250  # the reciprocal must stay finite


def project(circuit: Circuit, by_label: Sequence[int] = ()) -> tuple[list[Layer], list[np.ndarray]]:
    """Give each layer the transitions that its states show from frame to frame, and link it to the layer below.

    Bottom states with one column become one state, as do states with one label in the layers `by_label`.
    States that no sequence reaches are dropped. Also returns an original state for each new one.
    """
    flat, visits = circuit.flatten(), circuit.visits()
    leaves = np.flatnonzero(visits > _FEWEST_VISITS)
    visits, initial = visits[leaves], flat.initial[leaves]
    flows = scale_rows(flat.transitions[leaves][:, leaves], visits)
    assert flat.end is not None
    layers: list[Layer] = []
    originals: list[np.ndarray] = []
    states, below = leaves, None
    for depth, layer in reversed(list(enumerate(circuit.layers))):
        keys = (
            circuit.columns[states]
            if below is None
            else layer.numbers("labels")[states]
            if depth in by_label
            else states
        )
        _, firsts, merged = np.unique(keys, return_index=True, return_inverse=True)
        members = sparse.csr_array((np.ones(len(leaves)), (merged, np.arange(len(leaves)))))
        durations = members @ visits
        originals.insert(0, states[firsts])
        projected = Layer(
            initial=members @ initial,
            transitions=scale_rows(members @ flows @ members.T, 1 / durations),
            end=members @ (visits * flat.end[leaves]) / durations,
            link=None if below is None else members @ scale_rows(below.T, visits),
            columns=keys[firsts] if below is None else None,
            labels=layer.numbers("labels")[originals[0]],
            names=layer.names,
        )
        layers.insert(0, projected)
        states, below = None if layer.parents is None else layer.parents[states], members  # type: ignore[assignment]
    return layers, originals
