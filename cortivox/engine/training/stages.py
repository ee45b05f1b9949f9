"""The recipe: monophones from a flat start, and then triphones twice, each time on features normalised afresh."""

import math
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from cortivox.engine.training.checkpoints import Checkpoint, Record
from cortivox.engine.training.first_codebooks import global_codebook, single_gaussians, suitable_size
from cortivox.engine.training.flat_start import chain_transitions
from cortivox.engine.training.graphs import PHONE, SILENCE
from cortivox.engine.training.misfits import misfit_mask
from cortivox.engine.training.moments import Moments
from cortivox.engine.training.reestimation import reestimate
from cortivox.engine.training.training_set import TrainingSet
from cortivox.engine.training.trees import parent_senones, tie_states
from cortivox.engine.training.workshop import LISTENING_PASSES, Expectation, Workshop
from cortivox.errors import InputError
from cortivox.models.acoustic.model import AcousticModel
from cortivox.models.toolkit.baum_welch import Fitted, baum_welch

MAX_SENONES, MAX_GAUSSIANS = 20_000, 1024

_SCALES = {"global": 1.1, "phone": 0.9, "state": 0.7}  # the fewer Gaussians are shared, the sharper the scores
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
        """How long it takes, in passes: listening, gathering moments and re-estimating."""
        return LISTENING_PASSES + 1 + self.n_passes


def recipe(codebook: str, senones: int | None, gaussians: int | None) -> list[Stage]:
    """Return the stages that lead to a model with this kind of codebook, and at most these sizes."""
    if codebook not in _SCALES:
        raise InputError(f"codebook is {codebook!r}, expected one of {', '.join(_SCALES)}")
    for name, size, most in (("senones", senones, MAX_SENONES), ("gaussians", gaussians, MAX_GAUSSIANS)):
        if size is not None and not (isinstance(size, Integral) and 1 <= size <= most):
            raise InputError(f"{name} is {size!r}, expected a whole number from 1 to {most}")
    return [
        Stage("monophones", "state", 16, 4, is_flat=True, n_words=12_000, n_gaussians=8),
        Stage("triphones", "state", 6, 3, n_words=30_000, n_gaussians=8),
        Stage("final triphones", codebook, 12, 6, n_senones=senones, n_gaussians=gaussians),
    ]


def run_stage(stage: Stage, before: Checkpoint, speech: TrainingSet, workshop: Workshop) -> Checkpoint:
    """Listen with the model so far, leave out what does not fit its text, and train a new model on that alignment."""
    heard = workshop.listen(before.model, stage.is_flat)
    faults = [(number, outcome.fault) for number, outcome in enumerate(heard) if outcome.fault]
    n_frames, fits = np.array([(outcome.n_frames, outcome.fit) for outcome in heard]).T
    is_misfit = misfit_mask(fits, n_frames)
    seconds = float(n_frames[~is_misfit].sum()) / before.model.features.frame_rate
    speech.require_speech(seconds, faults)

    moments = workshop.gather(left_out=is_misfit)
    fitted = _fit(stage, before.model, moments, workshop)
    seen = {SILENCE, *moments.keys[:, PHONE].tolist()}
    record = Record(
        likelihoods=before.record.likelihoods | {stage.name: list(fitted.training.history)},
        faults=faults,
        misfits=sorted(np.flatnonzero(is_misfit).tolist(), key=fits.__getitem__),
        seconds=seconds,
        unseen_phones=[name for number, name in enumerate(fitted.model.phones.names) if number not in seen],
    )
    return Checkpoint(before.n_stages + 1, fitted.model, record)


def _fit(stage: Stage, previous: AcousticModel, moments: Moments, workshop: Workshop) -> Fitted[AcousticModel]:
    """Tie the states and start a codebook from `moments`, and run the stage's passes."""
    n_frames, phones = moments.values[:, 0].sum(), previous.phones
    if not stage.is_flat:
        phones = tie_states(phones, moments, stage.n_senones or round(1.2 * math.sqrt(n_frames)))
    hours = n_frames / (3600 * previous.features.frame_rate)
    n_gaussians = stage.n_gaussians or suitable_size(stage.codebook, hours, phones)
    if stage.codebook == "global":
        codebook = global_codebook(n_gaussians, phones.n_senones, previous.features, workshop.shards)
    else:
        codebook = single_gaussians(stage.codebook, phones, moments)
    start = replace(previous, phones=phones, codebook=codebook, scale=_SCALES[stage.codebook])
    passes = _Passes(stage, start, n_gaussians, workshop)
    return baum_welch(start, passes.expect, passes.maximise, iterations=stage.n_passes)


class _Passes:
    """The two steps of a stage's expectation-maximisation, which change as its passes go by."""

    def __init__(self, stage: Stage, start: AcousticModel, n_gaussians: int, workshop: Workshop) -> None:
        self._stage, self._workshop, self._parents = stage, workshop, parent_senones(start.phones)
        self._first_size, self._last_size = start.codebook.means.shape[1], n_gaussians
        self._n_done = 0

    def expect(self, model: AcousticModel) -> tuple[float, Expectation]:
        # The alignment by the last stage's model is better than any by a codebook that has yet to grow.
        n_kept = 1 if self._stage.is_flat else self._stage.growing_passes
        return self._workshop.expect(model, realign=self._n_done >= n_kept)

    def maximise(self, model: AcousticModel, seen: Expectation) -> AcousticModel:
        self._n_done += 1
        codebook = reestimate(model.codebook, seen.counts, self._parents, self._size_to_split_to())
        moves = seen.moves + _MOVE_PRIOR
        phones = replace(model.phones, transitions=chain_transitions(moves / moves.sum(axis=2, keepdims=True)))
        return replace(model, phones=phones, codebook=codebook)

    def _size_to_split_to(self) -> int:
        """Grow by the same factor in each growing pass; after them, 0 asks for no splits."""
        grown = self._n_done / self._stage.growing_passes
        return round(self._first_size * (self._last_size / self._first_size) ** grown) if grown <= 1 else 0
