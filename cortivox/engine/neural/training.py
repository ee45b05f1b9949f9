"""The training loop of the learned quantiser."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cortivox.engine.neural.augment import Augmenter, mask_features
from cortivox.engine.neural.batch_random import BatchRandom
from cortivox.engine.neural.crops import NO_LABEL, CropSampler
from cortivox.engine.neural.cuda_graph import CudaGraphed
from cortivox.engine.neural.labels import Example, hours_of
from cortivox.engine.neural.network import Network, normalise
from cortivox.engine.neural.optimiser import Optimiser
from cortivox.engine.neural.sequence import LatticeFreeMMI
from cortivox.errors import InputError, ModelError
from cortivox.files import PathLike
from cortivox.kernels.networks.quantiser import FRAMES_PER_STEP, ROWS_PER_STEP
from cortivox.kernels.simd.vectors import padded
from cortivox.models.acoustic.phones import PhoneSet
from cortivox.models.acoustic.quantiser import NetworkShape, Quantiser
from cortivox.models.cache import content_digest
from cortivox.models.formats.archive import load_archive, save_archive

CROP_FRAMES = (192, 384, 512, 1024, 512)  # batches take these lengths in turn
_MATRIX_RATE, _OTHER_RATE = 0.01, 0.002
_MATRIX_DECAY, _OTHER_DECAY = 0.08, 0.05
_WARM_UP_STEPS = 100
_COOLING_SHARE = 0.7  # of the steps, over which the rates fall to nothing
_FRAME_LOSS_WEIGHT = 0.2  # of cross-entropy beside the sequence criterion
_CHECKPOINT_KIND = "quantiser-checkpoint"
_CHECKPOINT_SECONDS = 60
_STEPS_AT_ONCE = 2 * len(CROP_FRAMES)  # between reports, each of which waits for the device

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingPlan:
    """What to train, and for how long. The last `sequence_steps` of the steps add the sequence criterion."""

    shape: NetworkShape = field(default_factory=NetworkShape)
    steps: int = 20000
    sequence_steps: int = 0
    batch_frames: int = 65536  # of 10 ms
    dropout: float = 0.1
    seed: int = 0

    @classmethod
    def for_hours(cls, hours: float) -> "TrainingPlan":
        """Return a plan that suits this much speech and a CPU."""
        width, n_blocks = (96, 4) if hours < 0.5 else (128, 6) if hours < 3 else (192, 9)
        shape = NetworkShape(stem=32, width=width, hidden=width * 3 // 2, n_blocks=n_blocks, head=64)
        return cls(shape, steps=int(np.clip(2500 * hours**0.6, 600, 20000)), batch_frames=4096)


def labelled_batch(
    sampler: CropSampler, augment: Augmenter, random: BatchRandom, n_frames: int, shape: NetworkShape
) -> tuple[Tensor, Tensor]:
    """Return augmented features (batch, frames, BANDS, CHANNELS), and a label for each row that they give."""
    crops = sampler.crops(random, n_frames)
    features = mask_features(normalise(augment(crops.energies, random)), random) * crops.heard[..., None]
    n_labelled = n_frames - shape.delay_steps * FRAMES_PER_STEP
    return features, crops.senones[:, : n_labelled : FRAMES_PER_STEP // ROWS_PER_STEP]


def smoothed_log_shares(counts: Tensor) -> Tensor:
    """Return the log priors of senones, raised for rare ones, whose posteriors are unreliable."""
    smoothed = counts + 0.02 * counts.mean()
    return (smoothed / smoothed.sum()).log()


class Trainer:
    """A network, its optimisers and its data."""

    def __init__(
        self, examples: Sequence[Example], phones: PhoneSet, sample_rate: int, plan: TrainingPlan, device: torch.device
    ) -> None:
        self.plan, self.sample_rate = plan, sample_rate
        self.n_done = 0
        self._n_since_start = 0  # the optimisers warm up again after a checkpoint, which does not hold their state
        self.sampler = CropSampler(examples, phones, sample_rate, device)
        n_sounds = int(np.clip(plan.steps * plan.batch_frames // 300_000, 4, 600))
        self.augment = Augmenter(self.sampler, sample_rate, n_sounds, np.random.default_rng(plan.seed))
        self.network = Network(plan.shape, phones.n_senones, plan.dropout).to(device, memory_format=torch.channels_last)
        self.counts = torch.ones(padded(phones.n_senones), device=device)  # of the labels that were seen
        on_gpu = device.type == "cuda"
        self._dtype = torch.bfloat16 if on_gpu else torch.float32
        self._entropy = torch.zeros((), device=device)
        self._optimiser = Optimiser(self.network, _MATRIX_DECAY, _OTHER_DECAY, self._dtype)
        self._learn = CudaGraphed(self._learn_from_batch) if on_gpu else self._learn_from_batch
        if on_gpu:
            for block in self.network.blocks:
                block.compile(dynamic=False)

    @cached_property
    def _mmi(self) -> LatticeFreeMMI:
        return LatticeFreeMMI(self.sampler.senones, len(self.counts), self._dtype)

    @property
    def log_priors(self) -> Tensor:
        """The log share of each senone among the labels that were seen."""
        return smoothed_log_shares(self.counts)

    def batch(self, n_frames: int) -> tuple[Tensor, Tensor]:
        """Return the features and labels of crops of this length."""
        random = BatchRandom(max(self.plan.batch_frames // n_frames, 1), self.sampler.device)
        return labelled_batch(self.sampler, self.augment, random, n_frames, self.plan.shape)

    def step(self) -> Tensor:
        """Learn from one batch, and return its cross-entropy in nats a row."""
        self._n_since_start += 1
        n_left = self.plan.steps - self.n_done
        pace = min(self._n_since_start / _WARM_UP_STEPS, n_left / self.plan.steps / _COOLING_SHARE, 1)
        self._optimiser.set_rates(pace * _MATRIX_RATE, pace * _OTHER_RATE)
        self._learn(CROP_FRAMES[self.n_done % len(CROP_FRAMES)], n_left <= self.plan.sequence_steps)
        self.n_done += 1
        return self._entropy.clone()

    def _learn_from_batch(self, n_frames: int, by_sequence: bool) -> None:
        features, senones = self.batch(n_frames)
        labels = senones.flatten()
        labelled = (labels != NO_LABEL).float()
        self.counts += torch.zeros_like(self.counts).index_add_(0, labels.clamp(min=0), labelled)
        n_labelled = labelled.sum().clamp(min=1)
        with torch.autocast(features.device.type, torch.bfloat16, self._dtype == torch.bfloat16, cache_enabled=False):
            logits = self.network(features.to(self._dtype))
            loss = functional.cross_entropy(logits.flatten(0, 1), labels, reduction="sum")
        self._entropy.copy_(loss.detach() / n_labelled)
        if by_sequence:
            loss = _FRAME_LOSS_WEIGHT * loss + self._mmi.loss(logits - self.log_priors.to(self._dtype), senones)

        (loss / n_labelled).backward()
        self._optimiser.step()

    def export(self) -> Quantiser:
        """Return the network as it stands, in its run-time form."""
        return self.network.export(self.log_priors, self.sampler.classes, self.sample_rate)

    def save(self, path: PathLike, run: str) -> None:
        """Write a checkpoint of the run with this name."""
        tensors = self.network.state_dict() | {"counts": self.counts}
        arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
        save_archive(path, _CHECKPOINT_KIND, {"run": run, "steps": self.n_done}, arrays)

    def resume(self, path: PathLike, run: str) -> None:
        """Go on from a checkpoint, if it is intact and belongs to the run with this name."""
        try:
            settings, arrays = load_archive(path, _CHECKPOINT_KIND)
        except ModelError as error:
            _log.warning("%s; starting afresh", error)
            return
        if settings.get("run") != run:
            _log.warning("%s was made with other speech or settings; starting afresh", path)
            return
        self.counts.copy_(torch.tensor(arrays.pop("counts")))
        self.network.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
        self.n_done = settings["steps"]
        _log.info("Resuming the network from step %d of %d", self.n_done, self.plan.steps)


def train_quantiser(
    examples: Sequence[Example],
    phones: PhoneSet,
    sample_rate: int,
    plan: TrainingPlan | None = None,
    *,
    device: str = "cpu",
    checkpoint: PathLike | None = None,
    on_step: Callable[[int, int, float], None] | None = None,
) -> Quantiser:
    """Train a quantiser on labelled examples, by default with a plan that follows their amount.

    A `checkpoint` file is written every minute and at the end, and resumed from if it is there. `on_step` is told the
    steps done, the steps planned and the recent cross-entropy. PyTorch's global random state is left as it was.
    """
    if not examples:
        raise InputError("the network has nothing to learn from: no utterance could be aligned with its transcript")
    plan = plan or TrainingPlan.for_hours(hours_of(examples))
    run = content_digest(repr(plan).encode(), *(example.senones for example in examples))
    with torch.random.fork_rng([] if device == "cpu" else None):
        torch.manual_seed(plan.seed)
        trainer = Trainer(examples, phones, sample_rate, plan, torch.device(device))
        if checkpoint and Path(checkpoint).exists():
            trainer.resume(checkpoint, run)
        torch.manual_seed(plan.seed + trainer.n_done)
        last_saved = time.monotonic()
        while n_left := plan.steps - trainer.n_done:
            losses = [trainer.step() for _ in range(min(_STEPS_AT_ONCE, n_left))]
            if checkpoint and (trainer.n_done == plan.steps or time.monotonic() - last_saved >= _CHECKPOINT_SECONDS):
                trainer.save(checkpoint, run)
                last_saved = time.monotonic()
            if on_step:
                on_step(trainer.n_done, plan.steps, float(torch.stack(losses).mean()))
    return trainer.export()
