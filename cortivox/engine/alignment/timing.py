"""From edges between frames to seconds: where in the signal a change that the frames show took place."""

from itertools import pairwise

import numpy as np

from cortivox.frontend.cepstra import sphinx_cosines, sphinx_framing
from cortivox.frontend.settings import FeatureSettings

_SHORTEST_PHONE, _SHORTEST_PAUSE = 0.005, 0.025  # seconds
_NEIGHBOURS = np.arange(-4, 5)


class FrameClock:
    """The times of one front end's frames. Edge `k` lies between frames `k - 1` and `k`."""

    def __init__(self, settings: FeatureSettings) -> None:
        self._settings, cosines = settings, sphinx_cosines(settings)
        self._level_gain, self._gains = cosines[:, 0].sum(), np.linalg.norm(cosines, axis=0).astype(np.float32)
        power = np.square(sphinx_framing(settings).window)
        self._window_variance = np.average(np.square(np.arange(len(power)) - (len(power) - 1) / 2), weights=power)

    def seconds(self, edges: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Return the times of fractional edges, given the features (n_frames, n_features) between which they lie."""
        settings, cepstra = self._settings, features[:, : self._settings.n_cepstra]
        changes = np.zeros((len(cepstra) + 1, cepstra.shape[1]), np.float32)
        changes[1:-1] = cepstra[1:] - cepstra[:-1]
        edges = self._drawn_to_change(edges, changes)
        # A frame describes the centre of the energy in its window: the middle, moved towards the louder side.
        slopes = np.interp(edges, np.arange(len(changes)), changes[:, 0]) / (self._level_gain * settings.hop)
        middles = edges * settings.hop + (settings.window_length - settings.hop) / 2
        return (middles + self._window_variance * slopes) / settings.sample_rate

    def _drawn_to_change(self, edges: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """States place an edge to about half a window; within that, it is where the spectrum changes."""
        spread = self._settings.window_length / (2 * self._settings.hop)
        near = np.rint(edges).astype(int)[:, None] + _NEIGHBOURS
        sizes = np.sqrt(np.square(changes) @ self._gains**-2) + 1e-3
        weights = np.exp(-0.5 * np.square((near - edges[:, None]) / spread)) * sizes.take(near, mode="clip")
        return (weights * near).sum(axis=1) / weights.sum(axis=1)


def sound_edges(times: np.ndarray, pauses: np.ndarray, start: float, duration: float) -> list[list[float]]:
    """Return the edges of the phones between each two `pauses`, which index `times`.

    `times` count from `start`. The edges lie in order within `duration`.
    Each phone gets some length, and a pause that is too short closes.

    >>> sound_edges(np.array([0, 0.2, 0.5, 0.49, 0.5, 1.2, 1.2]), np.array([0, 3, 5]), 2.0, 1.0)
    [[2.2, 2.5, 2.505], [2.505, 3.0]]
    """
    lengths = np.append(0, np.full(len(times) - 1, min(_SHORTEST_PHONE, duration / len(times))))
    lengths[pauses + 1] = 0
    least = lengths.cumsum()
    times = np.maximum.accumulate(times - least).clip(0, duration - least[-1]) + least
    closed = pauses[times[pauses + 1] - times[pauses] < _SHORTEST_PAUSE]
    times[closed] = times[closed + 1] = (times[closed] + times[closed + 1]) / 2
    edges = (start + times).round(4).tolist()
    return [edges[before + 1 : after + 1] for before, after in pairwise(pauses.tolist())]
