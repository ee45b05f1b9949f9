"""Checks that a phone set from a file is safe for the search, which indexes by it without looking."""

import numpy as np

from cortivox.errors import ModelError
from cortivox.models.acoustic.phones import PhoneSet


def check_phones(phones: PhoneSet) -> None:
    """Raise a ModelError that gives what was found and what was expected, unless the arrays fit together."""
    n_phones = len(phones.names)
    if not all(isinstance(name, str) for name in phones.names) or len(set(phones.names)) != n_phones:
        raise ModelError("the names of the phones must be distinct strings")
    if not phones.fillers or not all(type(phone) is int and 0 <= phone < n_phones for phone in phones.fillers):
        raise ModelError(f"the fillers are {phones.fillers}, expected one or more of the {n_phones} phones")
    for name, n_axes in (("triphones", 4), ("senones", 2), ("transitions", 3)):
        if (array := getattr(phones, name)).ndim != n_axes or not array.size:
            raise ModelError(f"the {name} have shape {array.shape}, expected {n_axes} axes")
    (n_hmms, n_states), (n_left, n_right) = phones.senones.shape, phones.triphones.shape[2:]
    _check_indices("left contexts", phones.left_contexts, (n_phones,), n_left)
    _check_indices("right contexts", phones.right_contexts, (n_phones,), n_right)
    _check_indices("triphones", phones.triphones, (4, n_phones, n_left, n_right), n_hmms)
    _check_indices("senones", phones.senones, (max(n_hmms, n_phones), n_states), phones.senones.size)
    _check_indices("matrices", phones.matrices, (n_hmms,), len(phones.transitions))
    _check_transitions(phones.transitions, n_states)


def _check_indices(name: str, indices: np.ndarray, shape: tuple[int, ...], count: int) -> None:
    if indices.shape != shape or indices.dtype.kind != "i":
        raise ModelError(f"the {name} are {indices.dtype} of shape {indices.shape}, expected integers of shape {shape}")
    if not 0 <= indices.min() <= indices.max() < count:
        raise ModelError(f"the {name} run from {indices.min()} to {indices.max()}, expected 0 to {count - 1}")


def _check_transitions(transitions: np.ndarray, n_states: int) -> None:
    if transitions.shape != (shape := (len(transitions), n_states, n_states + 1)):
        raise ModelError(f"the transitions have shape {transitions.shape}, expected {shape}")
    if not ((transitions >= 0) & (transitions < 1.001)).all() or not (transitions.sum(axis=2) < 1.001).all():
        raise ModelError("the transitions are not probabilities")
    if np.tril(transitions, -1).any() or np.triu(transitions, 3).any():
        raise ModelError("the transitions may only stay, move on or skip one state")
