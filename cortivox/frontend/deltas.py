"""Cepstra to feature vectors: the cepstra and their differences over time."""

import numpy as np

from cortivox.frontend.settings import FeatureSettings


class DeltaStream:
    """Adds differences to cepstra as they come. The first and last frames stand in for those beyond the ends."""

    def __init__(self, settings: FeatureSettings) -> None:
        self._long = settings.long_deltas
        self._reach = 4 if self._long else 3
        self._held = np.zeros((0, settings.n_cepstra), np.float32)

    def feed(self, cepstra: np.ndarray, final: bool) -> np.ndarray:
        """Return (n_frames, n_features) for the frames whose neighbours are now known."""
        reach = self._reach
        context = np.concatenate([self._held if len(self._held) else cepstra[:1].repeat(reach, 0), cepstra])
        if final:
            context = np.concatenate([context, context[-1:].repeat(reach, 0)])
        n_frames = max(0, len(context) - 2 * reach)
        self._held = context[n_frames:]

        def at(shift: int) -> np.ndarray:
            return context[reach + shift : reach + shift + n_frames]

        parts = [at(0), at(2) - at(-2), (at(3) - at(-1)) - (at(1) - at(-3))]
        return np.hstack([*parts, (at(4) - at(-4))[:, 1:]] if self._long else parts)
