"""Codebooks and counts for the tests of training."""

import numpy as np

from cortivox.engine.adaptation.counts import add_frames, no_counts
from cortivox.models.acoustic.codebook import Codebook


def random_codebook(rng, books, n_gaussians, streams):
    shape = (max(books) + 1, n_gaussians, len(streams))
    weights = rng.dirichlet(np.ones(n_gaussians), (len(books), max(streams) + 1))
    return Codebook(rng.normal(0, 2, shape), rng.uniform(0.5, 2, shape), weights, books, streams)


def counted(codebook, features, senones):
    counts = no_counts(codebook)
    return counts, add_frames(counts, codebook, features, senones)
