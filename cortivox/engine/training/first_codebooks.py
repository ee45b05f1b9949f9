"""The codebook that a stage starts from, and the size that it should grow to."""

from collections.abc import Sequence

import numpy as np

from cortivox.engine.adaptation.counts import grouped_sums
from cortivox.engine.training.graphs import hmms_in_context
from cortivox.engine.training.reestimation import estimate_gaussians
from cortivox.engine.training.shards import Shard
from cortivox.engine.training.tree_stats import STATE, TreeStats, split_stats
from cortivox.engine.training.trees import parent_senones
from cortivox.frontend.settings import FeatureSettings
from cortivox.kernels.gaussians.codebook import GROUP
from cortivox.models.acoustic.codebook import Codebook
from cortivox.models.acoustic.phones import PhoneSet
from cortivox.models.toolkit.kmeans import kmeans

_MOST_BY_DEFAULT = 512  # Gaussians in one codebook
_KMEANS_FRAMES, _KMEANS_ITERATIONS = 20_000, 5
_LEAST_SPREAD = 1e-3


def suitable_size(kind: str, hours: float, phones: PhoneSet) -> int:
    """Return the Gaussians in each codebook of a kind, in whole groups of those that are scored at once."""
    if kind == "global":
        size = 256 * hours**0.25
    else:
        size = 8000 * hours**0.6 / (_n_leaves(phones) if kind == "state" else len(phones.names))
    return int(np.clip(GROUP * round(size / GROUP), GROUP, _MOST_BY_DEFAULT))


def _n_leaves(phones: PhoneSet) -> int:
    parents = parent_senones(phones)
    has_parent = parents != np.arange(len(parents))
    return phones.n_senones - len(np.unique(parents[has_parent]))


def single_gaussians(kind: str, phones: PhoneSet, stats: TreeStats) -> Codebook:
    """Return one Gaussian for each "phone" or "state"; that of all frames where it has seen none."""
    senones = phones.senones[hmms_in_context(phones, stats.keys[:, :STATE]), stats.keys[:, STATE]]
    values, books = grouped_sums(stats.values, senones, phones.n_senones), np.arange(phones.n_senones)
    if kind == "phone":
        first_senones = phones.senones[: len(phones.names), 0]
        books = np.searchsorted(first_senones, books, "right") - 1
        values = grouped_sums(values, books, len(phones.names))
    else:  # a state without context has seen what its leaves have
        parents = parent_senones(phones)
        values = np.where((parents == books)[:, None], grouped_sums(values, parents, len(parents)), values)
    values[values[:, 0] == 0] = stats.values.sum(axis=0)
    means, variances = estimate_gaussians(*split_stats(values[:, None]))
    return Codebook(means, variances, np.ones((len(books), 1, 1)), books, streams=np.zeros(means.shape[2]))


def global_codebook(n_gaussians: int, n_senones: int, features: FeatureSettings, shards: Sequence[Shard]) -> Codebook:
    """Return one codebook whose streams are cepstra, deltas and second deltas, by k-means on a sample of frames."""
    rng, share = np.random.default_rng(0), _KMEANS_FRAMES // len(shards) + 1
    frames = np.concatenate([rng.permutation(shard.features())[:share].copy() for shard in shards])
    spreads = frames.std(axis=0) + _LEAST_SPREAD
    streams = np.arange(features.n_features) // features.n_cepstra
    n_streams = streams.max() + 1
    means, variances = np.empty((2, n_gaussians, features.n_features))
    for stream in range(n_streams):
        own = streams == stream
        centres, labels = kmeans(frames[:, own] / spreads[own], n_gaussians, rng, _KMEANS_ITERATIONS)
        means[:, own] = centres * spreads[own]
        variances[:, own] = np.square(frames[:, own] - means[labels][:, own]).mean(axis=0) + _LEAST_SPREAD
    weights = np.full((n_senones, n_streams, n_gaussians), 1 / n_gaussians)
    return Codebook(means[None], variances[None], weights, np.zeros(n_senones), streams)
