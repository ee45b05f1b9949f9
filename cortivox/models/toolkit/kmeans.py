"""k-means clustering, the starting point of Gaussians and codebooks."""

import math

import numpy as np

_BLOCK_DISTANCES = 1 << 18  # distances held at once
_SIMILAR_SPREADS = 2
_ROUNDING = 1e-9


def kmeans(
    points: np.ndarray, n_clusters: int, rng: np.random.Generator, iterations: int = 25
) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres (n_clusters, D) and labels (n,) of finite `points` (n, D), from a greedy k-means++ start.

    A cluster that loses all its points keeps its centre; with too few distinct points, centres repeat.

    >>> centres, _ = kmeans(np.array([[0.0], [2.0], [10.0], [12.0]]), 2, np.random.default_rng(0))
    >>> sorted(centres.ravel().tolist())
    [1.0, 11.0]
    """
    origin = points.mean(axis=0, dtype=np.float64)
    points = points - origin  # distances come from dot products, which an offset would swamp
    centres = _spread_centres(points, n_clusters, rng)
    labels = _nearest_centres(points, centres)
    for _ in range(iterations):
        sizes = np.bincount(labels, minlength=n_clusters)[:, None]
        sums = np.stack([np.bincount(labels, column, n_clusters) for column in points.T], axis=1)
        np.divide(sums, sizes, out=centres, where=sizes > 0)
        previous, labels = labels, _nearest_centres(points, centres)
        if np.array_equal(previous, labels):
            break
    return centres + origin, labels


def kmeans_in_any_units(points: np.ndarray, n_clusters: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return what `kmeans` does, on the features as they are or standardised, whichever leaves the smaller volume.

    A feature may spread widely because it tells the clusters apart, or only because its unit is small.
    """
    plain, spreads = kmeans(points, n_clusters, rng), points.std(axis=0)
    varies = spreads > _ROUNDING * abs(points[0])
    if spreads.max(where=varies, initial=0) <= _SIMILAR_SPREADS * spreads.min(where=varies, initial=np.inf):
        return plain
    units = np.where(varies, spreads, 1)
    centres, labels = kmeans(points / units, n_clusters, rng)

    def log_volume(clusters: tuple[np.ndarray, np.ndarray]) -> float:
        errors = (points - clusters[0][clusters[1]]) / units
        return np.log(np.square(errors).mean(axis=0) + _ROUNDING).sum(where=varies)

    return min(plain, (centres * units, labels), key=log_volume)


def _nearest_centres(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    half_norms, block = (centres**2).sum(axis=1) / 2, max(_BLOCK_DISTANCES // len(centres), 1)
    blocks = (points[start : start + block] for start in range(0, len(points), block))
    return np.concatenate([(part @ centres.T - half_norms).argmax(axis=1) for part in blocks])


def _spread_centres(points: np.ndarray, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Draw a few candidates for each centre, in proportion to their squared distance so far, and keep the best."""
    norms, n_candidates = (points**2).sum(axis=1), 4 + int(math.log(n_clusters))
    chosen = [int(rng.integers(len(points)))]
    distances = ((points - points[chosen[0]]) ** 2).sum(axis=1)
    while len(chosen) < n_clusters:
        cumulative = distances.cumsum()
        candidates = cumulative[:-1].searchsorted(rng.random(n_candidates) * cumulative[-1])
        outcomes = np.clip(norms[candidates, None] + norms - 2 * points[candidates] @ points.T, 0, distances)
        best = outcomes.sum(axis=1).argmin()
        chosen.append(candidates[best])
        distances = outcomes[best]
    return points[chosen]
