"""The recipe: monophones from a flat start, and then triphones twice, each time on features normalised afresh."""

import math
from dataclasses import dataclass, replace

import numpy as np

from cortivox.engine.training.checkpoints import Checkpoint, Record
from cortivox.engine.training.config import ACOUSTIC_SCALES, TrainingConfig
from cortivox.engine.training.first_codebooks import global_codebook, single_gaussians, suitable_size
from cortivox.engine.training.flat_start import chain_transitions
from cortivox.engine.training.graphs import PHONE, SILENCE
from cortivox.engine.training.misfits import misfit_mask
from cortivox.engine.training.reestimation import reestimate
from cortivox.engine.training.training_set import TrainingSet
from cortivox.engine.training.tree_stats import TreeStats
from cortivox.engine.training.trees import parent_senones, tie_states
from cortivox.engine.training.work_folder import FEATURE_PASSES, Accumulators, WorkFolder
from cortivox.models.acoustic.model import AcousticModel
from cortivox.models.toolkit.baum_welch import Fitted, baum_welch

_MOVE_PRIOR = np.array([1.4, 0.6])  # stays and moves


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
    def n_passes(self) -> int:
        """How often the model is re-estimated."""
        return self.growing_passes + self.settling_passes

    @property
    def work(self) -> int:
        """How long it takes, in passes: aligning, accumulating tree statistics and re-estimating."""
        return FEATURE_PASSES + 1 + self.n_passes


def recipe(config: TrainingConfig) -> list[Stage]:
    """Return the stages that lead to the model that is asked for."""
    return [
        Stage("monophones", "state", 16, 4, is_flat=True, n_words=12_000, n_gaussians=8),
        Stage("triphones", "state", 6, 3, n_words=30_000, n_gaussians=8),
        Stage("final triphones", config.codebook, 12, 6, n_senones=config.senones, n_gaussians=config.gaussians),
    ]


def run_stage(stage: Stage, before: Checkpoint, training_set: TrainingSet, work: WorkFolder) -> Checkpoint:
    """Align with the model so far, leave out what does not fit its text, and train a new model on that alignment."""
    outcomes = work.align(before.model, stage.is_flat)
    faults = [(number, outcome.fault) for number, outcome in enumerate(outcomes) if outcome.fault]
    n_frames, fits = np.array([(outcome.n_frames, outcome.fit) for outcome in outcomes]).T
    is_misfit = misfit_mask(fits, n_frames)
    seconds = float(n_frames[~is_misfit].sum()) / before.model.features.frame_rate
    training_set.require_speech(seconds, faults)

    stats = work.accumulate_tree_stats(left_out=is_misfit)
    fitted = _fit(stage, before.model, stats, work)
    seen = {SILENCE, *stats.keys[:, PHONE].tolist()}
    record = Record(
        likelihoods=before.record.likelihoods | {stage.name: list(fitted.training.history)},
        faults=faults,
        misfits=sorted(np.flatnonzero(is_misfit).tolist(), key=fits.__getitem__),
        seconds=seconds,
        unseen_phones=[name for number, name in enumerate(fitted.model.phones.names) if number not in seen],
    )
    return Checkpoint(before.n_stages + 1, fitted.model, record)


def _fit(stage: Stage, previous: AcousticModel, stats: TreeStats, work: WorkFolder) -> Fitted[AcousticModel]:
    """Tie the states and start a codebook from `stats`, and run the stage's passes."""
    n_frames, phones = stats.values[:, 0].sum(), previous.phones
    if not stage.is_flat:
        phones = tie_states(phones, stats, stage.n_senones or round(1.2 * math.sqrt(n_frames)))
    hours = n_frames / (3600 * previous.features.frame_rate)
    n_gaussians = stage.n_gaussians or suitable_size(stage.codebook, hours, phones)
    if stage.codebook == "global":
        codebook = global_codebook(n_gaussians, phones.n_senones, previous.features, work.shards)
    else:
        codebook = single_gaussians(stage.codebook, phones, stats)
    start = replace(previous, phones=phones, codebook=codebook, scale=ACOUSTIC_SCALES[stage.codebook])
    passes = _Passes(stage, start, n_gaussians, work)
    return baum_welch(start, passes.expect, passes.maximise, iterations=stage.n_passes)


class _Passes:
    """The two steps of a stage's expectation-maximisation, which change as its passes go by."""

    def __init__(self, stage: Stage, start: AcousticModel, n_gaussians: int, work: WorkFolder) -> None:
        self._stage, self._work, self._parents = stage, work, parent_senones(start.phones)
        self._first_size, self._last_size = start.codebook.means.shape[1], n_gaussians
        self._n_done = 0

    def expect(self, model: AcousticModel) -> tuple[float, Accumulators]:
        # The alignment by the last stage's model is better than any by a codebook that has yet to grow.
        n_kept = 1 if self._stage.is_flat else self._stage.growing_passes
        return self._work.accumulate(model, realign=self._n_done >= n_kept)

    def maximise(self, model: AcousticModel, seen: Accumulators) -> AcousticModel:
        self._n_done += 1
        codebook = reestimate(model.codebook, seen.counts, self._parents, self._size_to_split_to())
        moves = seen.moves + _MOVE_PRIOR
        phones = replace(model.phones, transitions=chain_transitions(moves / moves.sum(axis=2, keepdims=True)))
        return replace(model, phones=phones, codebook=codebook)

    def _size_to_split_to(self) -> int:
        """Grow by the same factor in each growing pass; after them, 0 asks for no splits."""
        grown = self._n_done / self._stage.growing_passes
        return round(self._first_size * (self._last_size / self._first_size) ** grown) if grown <= 1 else 0
