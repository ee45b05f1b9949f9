"""The scale of the data, from the moments of the Gaussians that share it, and the floors that follow from it."""

import math

import numpy as np

from cortivox.kernels.jit import kernel, step

_VARIANCE_FLOOR = 1e-8  # of the data's own variance: it only stops a collapse onto one point
_SMALL_VARIANCE = 0.1
_LEAST_VARIANCE = 1e-12  # stands in for the variance of a feature that never changes
_LEAST_SPREAD = 1e-9  # of such a feature's value: scores under a narrower Gaussian would be rounding noise
_FARTHEST = 1e3  # the data's variance counts up to this many times that within a usual Gaussian
_ROUNDING = 1e-12


@step
def _noise(mean: float) -> float:
    return (_LEAST_SPREAD * mean) ** 2 + _VARIANCE_FLOOR * _LEAST_VARIANCE


@step
def _scale(
    means: np.ndarray, sizes: np.ndarray, shifts: np.ndarray, squares: np.ndarray, feature: int
) -> tuple[float, bool]:
    """Return a feature's variance, with a Gaussian far from the others counted as nearer, and whether it varies."""
    frames, centre, overall = 1e-300, 0.0, 0.0
    spread_frames = log_usual = 0.0  # of the Gaussians that have not collapsed onto a point
    for gaussian in range(len(means)):
        size = sizes[gaussian, feature]
        if size > 0:
            shift, square = shifts[gaussian, feature] / size, squares[gaussian, feature] / size
            mean, variance = means[gaussian, feature] + shift, square - shift**2
            overall += size * (variance + (mean - centre) ** 2 * (frames / (frames + size)))
            frames, centre = frames + size, centre + (mean - centre) * (size / (frames + size))
            if size >= 2 and variance > _ROUNDING * square + _noise(mean):
                spread_frames, log_usual = spread_frames + size, log_usual + size * math.log(variance)
    if spread_frames:
        return min(overall / frames, _FARTHEST * math.exp(log_usual / spread_frames)), True
    return overall / frames, overall / frames > _noise(centre)


@kernel
def scale_features(
    means: np.ndarray,
    sizes: np.ndarray,
    shifts: np.ndarray,
    squares: np.ndarray,
    shares: np.ndarray,
    floors: np.ndarray,
) -> None:
    """Write the least variance (K, D) of each Gaussian, from weighted sums (K, D) about its mean.

    `shares` (D,) is what an amount of variance is multiplied by: 1, unless the feature varies, but only a little.
    """
    for feature in range(means.shape[1]):
        scale, varies = _scale(means, sizes, shifts, squares, feature)
        shares[feature] = min(scale / _SMALL_VARIANCE, 1.0) if varies else 1.0
        for gaussian in range(len(means)):
            least = _LEAST_VARIANCE + (_LEAST_SPREAD * means[gaussian, feature]) ** 2
            floors[gaussian, feature] = _VARIANCE_FLOOR * max(scale, least)
