"""Scoring recordings that lack the top of the spectrum, such as telephone speech.

The missing filters move the cepstra only along a few known directions. Taking those directions out of both the
features and the Gaussians comes close to integrating them out, and costs nothing per frame.
"""

import numpy as np

from cortivox.frontend.cepstra import LinearMap, sphinx_cosines
from cortivox.frontend.settings import FeatureSettings
from cortivox.models.acoustic.codebook import Codebook

UNCERTAINTY = 30.0  # the variance of a missing log energy, as a multiple of that of one that was heard


def blind_projection(settings: FeatureSettings, codebook: Codebook, n_heard: int) -> np.ndarray:
    """Return the matrix (n_features, n_features) that shrinks what the filters from `n_heard` up contribute."""
    cosines, n = sphinx_cosines(settings), settings.n_cepstra
    typical = np.sqrt(np.median(codebook.variances, axis=(0, 1)))
    projection = np.zeros((len(typical), len(typical)))
    for start in range(0, len(typical), n):
        block, spread = slice(start, start + n), typical[start : start + n]
        directions = cosines[:, n - len(spread) :] / spread
        directions /= np.sqrt(np.square(directions).sum(axis=0).mean())
        missing = directions[n_heard:]
        strengths, axes = np.linalg.eigh(missing.T @ missing)
        shrink = axes / np.sqrt(1 + UNCERTAINTY * strengths) @ axes.T
        projection[block, block] = spread[:, None] * shrink / spread
    return projection


def projected_codebook(codebook: Codebook, projection: np.ndarray) -> Codebook:
    """Return the codebook for projected features. In the directions taken out, all Gaussians are equally wide."""
    means, variances = (array.reshape(-1, len(projection)) for array in (codebook.means, codebook.variances))
    kept, typical = np.square(projection), np.median(variances, axis=0)
    means = LinearMap(projection.T)(means)
    variances = LinearMap(kept.T)(variances) + np.maximum(typical - (kept * typical).sum(axis=1), 0)
    return codebook.with_gaussians(means.reshape(codebook.means.shape), variances.reshape(codebook.means.shape))
