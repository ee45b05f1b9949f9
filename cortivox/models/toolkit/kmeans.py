"""k-means clustering, the starting point of Gaussians and codebooks."""

import math

import numpy as np

from cortivox.errors import InputError

_BLOCK_DISTANCES = 1 << 18  # distances held at once
_SIMILAR_SPREADS = 2
_ROUNDING = 1e-9
_FRAMES_PER_CLUSTER = 500  # k-means needs no more than a sample
_BULK, _OUTLYING = 0.99, 30  # an outlier lies this many times as far from the median as that share of the frames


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

    standardised = centres * units, labels
    return standardised if log_volume(standardised) < log_volume(plain) - 1e-6 else plain  # the same clusters tie


def sample_of(frames: np.ndarray, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Return enough of `frames` (T, D) to find clusters in. Where values are missing, the fullest are filled in."""
    size = min(len(frames), _FRAMES_PER_CLUSTER * n_clusters)
    sample = frames[rng.choice(len(frames), size, replace=False)]
    if not np.isnan(sample).any():
        return sample
    gaps = np.isnan(frames)
    if (empty := gaps.all(axis=0)).any():
        raise InputError(f"X has only missing values in column {empty.argmax()}, expected some to start from")
    n_gaps = gaps.sum(axis=1)
    fullest = np.flatnonzero(n_gaps <= np.quantile(n_gaps[n_gaps < frames.shape[1]], 0.2))
    sample = frames[rng.choice(fullest, min(size, len(fullest)), replace=False)]
    return np.where(np.isnan(sample), np.nanmedian(frames, axis=0), sample)


def without_outliers(sample: np.ndarray, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the bulk of a sample, and the outliers among all the `frames` that it was drawn from."""
    centre = np.median(sample, axis=0)
    reach = _OUTLYING * np.quantile(abs(sample - centre), _BULK, axis=0, method="lower")
    low, high = np.where(reach > 0, (centre - reach, centre + reach), ((-np.inf,), (np.inf,)))
    is_bulk = ((sample >= low) & (sample <= high)).all(axis=1)
    if is_bulk.mean() <= 1 / 2:  # so few frames that each is the farthest in some feature
        return sample, frames[:0]
    outliers = frames[np.unique(np.flatnonzero((frames < low) | (frames > high)) // frames.shape[1])]
    return sample[is_bulk], np.where(np.isnan(outliers), centre, outliers)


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
