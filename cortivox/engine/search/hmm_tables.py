"""A model's phone HMMs as the search reads them: at its step length, in logs, and with the garbage phone added."""

import numpy as np

from cortivox.engine.search.settings import SearchSettings
from cortivox.errors import ModelError
from cortivox.kernels.search.layout import HMM_LANES, LEAVE, MOVE, PHONE, SKIP, STAY, Acoustics
from cortivox.kernels.simd.vectors import aligned_copy
from cortivox.models.acoustic.phones import PhoneSet


def step_transitions(phones: PhoneSet, settings: SearchSettings) -> tuple[np.ndarray, np.ndarray]:
    """Return each matrix's weights of entering (n_matrices, n_states) and of moving (..., n_states + 1) in one step."""
    moving = phones.transitions.astype(np.float64)
    entering = np.zeros(moving.shape[:2])
    entering[:, 0] = 1
    if settings.frames_per_step == 2:
        if phones.n_states > 1:  # half of the phones begin in mid-step, and those may have moved on by its end
            entering[:, 1] = moving[:, 0, 1] / 2
        twice = moving[:, :, :-1] @ moving
        twice[:, :, -1] += moving[:, :, -1]
        moving = np.tril(twice, 2)
    return entering**settings.transition_weight, moving**settings.transition_weight


def hmm_tables(phones: PhoneSet, settings: SearchSettings) -> Acoustics:
    """Lay out the phones for the search. Garbage becomes the last phone and senone; as a context it is a pause."""
    if phones.n_states >= HMM_LANES:
        raise ModelError(f"the model's HMMs have {phones.n_states} states; the limit is {HMM_LANES - 1}")
    garbage = len(phones.names)  # its HMM takes the number of its phone, like every phone without context

    def renumbered(hmms: np.ndarray) -> np.ndarray:
        return hmms + (hmms >= garbage)

    table = np.zeros(garbage + 1, PHONE)
    table["left_class"] = np.append(phones.left_contexts, phones.left_contexts[phones.silence])
    table["column"] = np.append(phones.right_contexts, phones.right_contexts[phones.silence]) + 1
    table["repeat"] = -1 if phones.repeats is None else np.append(renumbered(phones.repeats), -1)
    table["cost"] = settings.phone_change
    table["cost"][list(phones.fillers)] = settings.noise_penalty
    table["cost"][phones.silence] = settings.silence_penalty

    triphones = np.insert(renumbered(phones.triphones), garbage, garbage, axis=1)
    senones = np.insert(phones.senones, garbage, phones.n_senones, axis=0)
    return Acoustics(
        phones=table,
        fillers=np.array(phones.fillers, np.int32),
        triphones=np.ascontiguousarray(triphones, np.int32),
        senones=np.pad(senones, ((0, 0), (0, max(0, 3 - phones.n_states)))).astype(np.int32, order="C"),
        matrices=np.insert(phones.matrices, garbage, len(phones.transitions)).astype(np.int32),
        moves=_moves(*step_transitions(phones, settings)),
        senone_ranges=_senone_ranges(triphones, senones),
    )


def _moves(entering: np.ndarray, moving: np.ndarray) -> np.ndarray:
    n_states = entering.shape[1]
    entering = np.vstack([entering, np.eye(1, n_states)])
    free = np.eye(n_states, n_states + 1) + np.eye(n_states, n_states + 1, 1)
    moving = np.concatenate([moving, free[None]])  # garbage pays nothing for its length
    moves = np.zeros((len(moving), 4, 2 * HMM_LANES))  # spare lanes let the look-ahead read past the last state
    for kind, distance in ((STAY, 0), (MOVE, 1), (SKIP, 2)):
        moves[:, kind, 1 + distance : 1 + n_states] = np.diagonal(moving[:, :, :-1], distance, 1, 2)
    moves[:, MOVE, 1] = entering[:, 0]
    moves[:, SKIP, 2] = entering[:, 1:2].sum(axis=1)
    moves[:, LEAVE, 1 : 1 + n_states] = moving[:, :, -1]
    with np.errstate(divide="ignore"):
        return aligned_copy(np.log(moves))


def _senone_ranges(triphones: np.ndarray, senones: np.ndarray) -> np.ndarray:
    ranges = np.zeros((triphones.shape[1], senones.shape[1], 2), np.int32)
    for state, by_hmm in enumerate(senones.T):
        used, plain = by_hmm[triphones], by_hmm[: len(ranges)]
        ranges[:, state, 0] = np.minimum(used.min(axis=(0, 2, 3)), plain)
        ranges[:, state, 1] = np.maximum(used.max(axis=(0, 2, 3)), plain) + 1
    return ranges
