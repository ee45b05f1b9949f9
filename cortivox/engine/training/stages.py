"""The recipe: monophones from a flat start, and then triphones twice, each time on features normalised afresh."""

import math
from dataclasses import dataclass, replace

import numpy as np

from cortivox.engine.training.graphs import LEFT, PHONE, POSITION, RIGHT
from cortivox.engine.training.statistics import estimate_gaussians, reestimate
from cortivox.engine.training.trees import (
    STATE,
    Moments,
    grouped_sums,
    monophones,
    parent_senones,
    split_moments,
    tie_states,
)
from cortivox.engine.training.workshop import LISTENING_PASSES, Expectation, Workshop
from cortivox.frontend.settings import FeatureSettings
from cortivox.kernels.training import N_STATES
from cortivox.models.acoustic.codebook import Codebook
from cortivox.models.acoustic.model import AcousticModel
from cortivox.models.acoustic.phones import PhoneSet
from cortivox.models.toolkit.baum_welch import Fitted, baum_welch
from cortivox.models.toolkit.kmeans import kmeans

CODEBOOKS = ("global", "phone", "state")
MAX_SENONES, MAX_GAUSSIANS = 20_000, 1024

_SCALES = {"global": 1.1, "phone": 0.9, "state": 0.7}  # the fewer Gaussians are shared, the sharper the scores
_MOVE_PRIOR = np.array([1.4, 0.6])  # stays and moves
_KMEANS_FRAMES = 20_000


@dataclass(frozen=True)
class Stage:
    """A new codebook, and passes in which it grows and then settles. Sizes of None follow the amount of speech."""

    name: str
    codebook: str
    growing_passes: int
    settling_passes: int
    is_flat: bool = False  # whether it starts from nothing, and so realigns as it grows
    n_words: float = math.inf  # about how much of the corpus it learns from
    n_senones: int | None = None
    n_gaussians: int | None = None  # in each codebook

    @property
    def work(self) -> int:
        """How long it takes, in passes."""
        return LISTENING_PASSES + 1 + self.growing_passes + self.settling_passes


def recipe(codebook: str, n_senones: int | None, n_gaussians: int | None) -> list[Stage]:
    """Return the stages that lead to a model with this kind of codebook."""
    return [
        Stage("monophones", "state", 16, 4, is_flat=True, n_words=12_000, n_gaussians=8),
        Stage("triphones", "state", 6, 3, n_words=30_000, n_gaussians=8),
        Stage("final triphones", codebook, 12, 6, n_senones=n_senones, n_gaussians=n_gaussians),
    ]


def flat_model(name: str, phone_names: tuple[str, ...], features: FeatureSettings) -> AcousticModel:
    """Return a model that knows nothing."""
    phones, shape = monophones(phone_names), (1, 1, features.n_features)
    weights, books = np.ones((phones.n_senones, 1, 1)), np.zeros(phones.n_senones)
    return AcousticModel(
        name, phones, features, Codebook(np.zeros(shape), np.ones(shape), weights, books, np.zeros(shape[2]))
    )


def run_stage(stage: Stage, previous: AcousticModel, moments: Moments, workshop: Workshop) -> Fitted[AcousticModel]:
    """Train a model on the alignment that the `previous` one made, whose triphones have these `moments`."""
    n_frames, phones = moments.values[:, 0].sum(), previous.phones
    if not stage.is_flat:
        phones = tie_states(phones, moments, stage.n_senones or round(1.2 * math.sqrt(n_frames)))
    n_gaussians = stage.n_gaussians or _suitable_gaussians(stage.codebook, n_frames, phones)
    if stage.codebook == "global":
        codebook = _clustered_codebook(phones, previous.features, n_gaussians, workshop)
    else:
        codebook = _single_gaussians(phones, moments, stage.codebook)
    parents, n_passes = parent_senones(phones), stage.growing_passes + stage.settling_passes
    passes, updates = iter(range(n_passes)), iter(range(1, n_passes + 1))
    first_size = codebook.means.shape[1]

    def expect(model: AcousticModel) -> tuple[float, Expectation]:
        return workshop.expect(model, realign=next(passes) >= (1 if stage.is_flat else stage.growing_passes))

    def maximise(model: AcousticModel, seen: Expectation) -> AcousticModel:
        grown = next(updates) / stage.growing_passes
        size = round(first_size * (n_gaussians / first_size) ** grown) if grown <= 1 else 0
        codebook = reestimate(model.codebook, seen.counts, parents, size)
        return replace(model, phones=_with_moves(model.phones, seen.moves), codebook=codebook)

    start = replace(previous, phones=phones, codebook=codebook, scale=_SCALES[stage.codebook])
    return baum_welch(start, expect, maximise, iterations=n_passes)


def _suitable_gaussians(codebook: str, n_frames: float, phones: PhoneSet) -> int:
    """Return the size of a codebook: a multiple of four, which is how many Gaussians are scored at once."""
    hours, parents = n_frames / 360_000, parent_senones(phones)
    if codebook == "global":
        size = min(256 * hours**0.25, 512)
    else:
        n_leaves = phones.n_senones - len(np.unique(parents[parents != np.arange(len(parents))]))
        size = 8000 * hours**0.6 / (n_leaves if codebook == "state" else len(phones.names))
    return int(np.clip(4 * round(size / 4), 4, MAX_GAUSSIANS // 2))


def _single_gaussians(phones: PhoneSet, moments: Moments, codebook: str) -> Codebook:
    """Return one Gaussian for each phone or senone; that of all frames where there are none."""
    keys, parents = moments.keys.T, parent_senones(phones)
    left, right = phones.left_contexts[keys[LEFT]], phones.right_contexts[keys[RIGHT]]
    senones = phones.senones[phones.triphones[keys[POSITION], keys[PHONE], left, right], keys[STATE]]
    values = grouped_sums(moments.values, senones, phones.n_senones)
    books = np.arange(phones.n_senones)
    if codebook == "phone":
        books = np.searchsorted(phones.senones[: len(phones.names), 0], books, "right") - 1
        values = grouped_sums(values, books, len(phones.names))
    else:
        values = np.where((parents == books)[:, None], grouped_sums(values, parents, len(parents)), values)
    values[values[:, 0] == 0] = moments.values.sum(axis=0)
    means, variances = estimate_gaussians(*split_moments(values[:, None]))
    return Codebook(means, variances, np.ones((len(books), 1, 1)), books, np.zeros(means.shape[2]))


def _clustered_codebook(phones: PhoneSet, features: FeatureSettings, n_gaussians: int, workshop: Workshop) -> Codebook:
    """Return one codebook for cepstra, one for deltas and one for second deltas, by k-means on a sample of frames."""
    rng, share = np.random.default_rng(0), _KMEANS_FRAMES // len(workshop.shards) + 1
    frames = np.concatenate([rng.permutation(shard.read("features")["features"])[:share] for shard in workshop.shards])
    streams, spreads = np.arange(features.n_features) // features.n_cepstra, frames.std(axis=0) + 1e-3
    means, variances = np.empty((2, 1, n_gaussians, features.n_features))
    for stream in range(streams.max() + 1):
        own = streams == stream
        centres, labels = kmeans(frames[:, own] / spreads[own], n_gaussians, rng, iterations=5)
        means[0][:, own] = centres * spreads[own]
        variances[0][:, own] = np.square(frames[:, own] - means[0][labels][:, own]).mean(axis=0) + 1e-3
    weights = np.full((phones.n_senones, streams.max() + 1, n_gaussians), 1 / n_gaussians)
    return Codebook(means, variances, weights, np.zeros(phones.n_senones), streams)


def _with_moves(phones: PhoneSet, moves: np.ndarray) -> PhoneSet:
    chances = (moves + _MOVE_PRIOR) / (moves + _MOVE_PRIOR).sum(axis=2, keepdims=True)
    chain = chances[..., :1] * np.eye(N_STATES, N_STATES + 1) + chances[..., 1:] * np.eye(N_STATES, N_STATES + 1, 1)
    return replace(phones, transitions=chain.astype(np.float32))
