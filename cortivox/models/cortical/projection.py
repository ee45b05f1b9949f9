"""Synchronous layers derived from gated ones."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cortivox.models.cortical.circuit import Circuit
from cortivox.models.cortical.layer import Layer
from cortivox.models.cortical.matrices import scale_rows

_FEWEST_VISITS = 1e-250  # the reciprocal must stay finite


class Projection(NamedTuple):
    """Synchronous layers, and for each of their states a gated one that it stands for."""

    layers: list[Layer]
    originals: list[np.ndarray]


def project(circuit: Circuit, by_label: Collection[int] = ()) -> Projection:
    """Give each layer the transitions that its states show from frame to frame, and link it to the layer below.

    Bottom states with one column become one state, as do states with one label in the layers `by_label`.
    States that no sequence reaches are dropped.
    """
    flat, visits = circuit.flatten(), circuit.visits()
    assert flat.end is not None  # or there would be no visits
    leaves = np.flatnonzero(visits > _FEWEST_VISITS)
    visits = visits[leaves]
    flows = scale_rows(flat.transitions[leaves][:, leaves], visits)  # how often each leaf follows each other
    projection = Projection([], [])
    states, members_below = leaves, None  # each leaf's state in the layer at hand
    for depth, layer in reversed(list(enumerate(circuit.layers))):
        labels = layer.numbers("labels")[states]
        keys = labels if depth in by_label else states
        if members_below is None:
            keys = circuit.columns[states]
        _, firsts, merged = np.unique(keys, return_index=True, return_inverse=True)
        members = sparse.csr_array((np.ones(len(leaves)), (merged, np.arange(len(leaves)))))  # (new states, leaves)
        durations = members @ visits
        projected = Layer(
            initial=members @ flat.initial[leaves],
            transitions=scale_rows(members @ flows @ members.T, 1 / durations),
            end=members @ (visits * flat.end[leaves]) / durations,
            link=None if members_below is None else members @ scale_rows(members_below.T, visits),
            columns=keys[firsts] if members_below is None else None,
            labels=labels[firsts],
            names=layer.names,
        )
        projection.layers.insert(0, projected)
        projection.originals.insert(0, states[firsts])
        if depth > 0:
            states, members_below = layer.parents[states], members
    return projection
