"""Where training begins: a model that knows nothing, and an alignment that needs no model."""

import numpy as np

from cortivox.engine.training.graphs import N_STATES, SILENCE, Graphs
from cortivox.frontend.settings import FeatureSettings
from cortivox.kernels.gaussians.counts import UNALIGNED
from cortivox.models.acoustic.codebook import Codebook
from cortivox.models.acoustic.model import AcousticModel
from cortivox.models.acoustic.phones import PhoneSet

_QUIET_SHARE = 0.3  # of the range of an utterance's levels; what is below is taken for silence
_SHORTEST_PAUSE = 15  # frames


def chain_transitions(probabilities: np.ndarray) -> np.ndarray:
    """Return transitions (n_phones, N_STATES, N_STATES + 1) from the (n_phones, N_STATES, 2) stays and moves."""
    stays, moves = (np.eye(N_STATES, N_STATES + 1, offset) for offset in (0, 1))
    return (probabilities[..., :1] * stays + probabilities[..., 1:] * moves).astype(np.float32)


def monophones(names: tuple[str, ...]) -> PhoneSet:
    """Return phones that ignore their context."""
    numbers, anywhere = np.arange(len(names), dtype=np.int32), np.zeros(len(names), np.int32)
    return PhoneSet(
        names,
        fillers=(SILENCE,),
        left_contexts=anywhere,
        right_contexts=anywhere,
        triphones=np.tile(numbers[:, None, None], (4, 1, 1, 1)),
        senones=np.arange(len(names) * N_STATES, dtype=np.int32).reshape(-1, N_STATES),
        matrices=numbers,
        transitions=chain_transitions(np.tile([0.7, 0.3], (len(names), N_STATES, 1))),
    )


def flat_model(name: str, phone_names: tuple[str, ...], features: FeatureSettings) -> AcousticModel:
    """Return monophones that all share one standard Gaussian."""
    phones, shape = monophones(phone_names), (1, 1, features.n_features)
    codebook = Codebook(
        means=np.zeros(shape),
        variances=np.ones(shape),
        weights=np.ones((phones.n_senones, 1, 1)),
        books=np.zeros(phones.n_senones),
        streams=np.zeros(features.n_features),
    )
    return AcousticModel(name, phones, features, codebook)


def equal_alignment(features: np.ndarray, graphs: Graphs, utterance: int) -> np.ndarray:
    """Give an utterance's quiet stretches to silence, and share its other frames equally among its text's states."""
    alignment = np.full(len(features), UNALIGNED, np.int32)
    opening_pause = graphs.node_starts[utterance] * N_STATES
    for first, stop in _pauses(features[:, 0]):
        alignment[first:stop] = opening_pause + _spread(N_STATES, stop - first)
    spoken, states = np.flatnonzero(alignment == UNALIGNED), graphs.plain_states(utterance)
    alignment[spoken] = states[_spread(len(states), len(spoken))]
    return alignment


def _pauses(levels: np.ndarray) -> list[tuple[int, int]]:
    """Return the first frame and the end of each quiet stretch that is long, or at an edge."""
    if not len(levels):
        return []
    low, high = np.quantile(levels, [0.02, 0.9])
    is_quiet = levels < low + _QUIET_SHARE * (high - low)
    runs = np.flatnonzero(np.diff(is_quiet, prepend=False, append=False)).reshape(-1, 2)
    return [
        (first, stop) for first, stop in runs if stop - first >= _SHORTEST_PAUSE or not first or stop == len(levels)
    ]


def _spread(n_states: int, n_frames: int) -> np.ndarray:
    """Return each frame's state when all states last equally long."""
    return np.arange(n_frames) * n_states // max(n_frames, 1)
