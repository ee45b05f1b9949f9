"""k-means clustering, the starting point of Gaussians and codebooks."""

import math

import numpy as np

_BLOCK_DISTANCES = 1 << 18  # distances held at once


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
