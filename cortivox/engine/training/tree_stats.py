"""Sums of the frames that each state of each triphone has seen: all that trees and first Gaussians are made from."""

from typing import NamedTuple, Self

import numpy as np

from cortivox.engine.adaptation.counts import grouped_sums

STATE = 4  # the column of a key that follows those of a phone in context


class TreeStats(NamedTuple):
    """A row for each state of each triphone that occurs."""

    keys: np.ndarray  # (n_rows, 5) position, phone, left, right and state
    values: np.ndarray  # (n_rows, 1 + 2 * n_features) the number of frames, their sum and the sum of their squares

    @classmethod
    def of_frames(cls, keys: np.ndarray, frames: np.ndarray) -> Self:
        """Sum `frames` (n_frames, n_features), each of which has a row of `keys`."""
        frames = frames.astype(np.float64)
        return cls._pooled(keys, np.column_stack([np.ones(len(frames)), frames, np.square(frames)]))

    def joined(self, other: "TreeStats") -> Self:
        """Return the stats of the frames of both."""
        return self._pooled(np.concatenate([self.keys, other.keys]), np.concatenate([self.values, other.values]))

    @classmethod
    def _pooled(cls, keys: np.ndarray, values: np.ndarray) -> Self:
        codes = np.ravel_multi_index(tuple(keys.T), keys.max(axis=0, initial=0) + 1)
        _, firsts, groups = np.unique(codes, return_index=True, return_inverse=True)
        return cls(keys[firsts], grouped_sums(values, groups, len(firsts)))


def split_stats(values: np.ndarray) -> list[np.ndarray]:
    """Return the frames (..., 1), the sums and the squares (..., n_features) in rows of stats."""
    return np.split(values, [1, 1 + values.shape[-1] // 2], axis=-1)


def variances_of(values: np.ndarray) -> np.ndarray:
    """Return the variances (..., n_features) of the frames in rows of stats."""
    frames, sums, squares = split_stats(values)
    frames = np.maximum(frames, 1)
    return squares / frames - np.square(sums / frames)
