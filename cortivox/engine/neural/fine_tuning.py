"""Teaching a trained quantiser some new speech, without letting it forget the rest."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cortivox.engine.neural.augment import Augmenter
from cortivox.engine.neural.batch_random import BatchRandom
from cortivox.engine.neural.crops import NO_LABEL, CropSampler
from cortivox.engine.neural.labels import Example
from cortivox.engine.neural.network import Network
from cortivox.engine.neural.optimiser import Optimiser
from cortivox.engine.neural.training import CROP_FRAMES, labelled_batch, smoothed_log_shares
from cortivox.kernels.networks.quantiser import FRAMES_PER_STEP
from cortivox.models.acoustic.phones import PhoneSet
from cortivox.models.acoustic.quantiser import Quantiser

_EPOCHS, _MOST_STEPS = 10, 300
_SPARE_FRAMES = 64  # in a crop, for the look-ahead and a slower tempo
_N_SOUNDS = 8
_ROWS_AT_ONCE = 256  # so that their scores stay in the cache
_WARM_UP_SHARE = 0.05


@dataclass(frozen=True)
class FineTuningPlan:
    """How long and how fast to learn, and how much of it to keep."""

    steps: int
    batch_frames: int = 4096  # of 10 ms
    longest_crop: int = max(CROP_FRAMES)  # a batch of single words would otherwise be mostly padding
    matrix_rate: float = 0.004
    other_rate: float = 0.0005
    new_share: float = 0.4  # of each weight; the rest is the old one, without which other speech is forgotten

    @classmethod
    def for_examples(cls, examples: Sequence[Example]) -> "FineTuningPlan":
        """Return a plan that hears them ten times, up to a limit on how far the weights drift."""
        lengths = [len(example.senones) + _SPARE_FRAMES for example in examples]
        steps = min(_EPOCHS * sum(lengths) // cls.batch_frames + 1, _MOST_STEPS)
        return cls(steps, longest_crop=int(np.quantile(lengths, 0.9)) // FRAMES_PER_STEP * FRAMES_PER_STEP)


class FineTuner:
    """Minimises cross-entropy in every layer but the last, which holds what is known of senones that are not heard.

    A quantiser's scores are log posteriors less the log priors of its own training. They become posteriors again by
    the priors of the new speech, so that the network learns its sounds and not how often each one occurs.
    """

    def __init__(
        self, quantiser: Quantiser, examples: Sequence[Example], phones: PhoneSet, plan: FineTuningPlan
    ) -> None:
        self._old, self._plan = quantiser, plan
        self._dtype = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
        self._sampler = CropSampler(examples, phones, quantiser.sample_rate, torch.device("cpu"))
        self._augment = Augmenter(self._sampler, quantiser.sample_rate, _N_SOUNDS, np.random.default_rng(0))
        self.network = Network.of(quantiser).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._optimiser = Optimiser(self.network, 0.0, 0.0, self._dtype)

        classes, last = self._sampler.classes, self.network.senones.requires_grad_(False)
        log_priors = smoothed_log_shares(torch.bincount(self._sampler.senones, minlength=len(classes)).float())
        log_priors[classes != torch.arange(len(classes))] = -torch.inf
        self._biases = torch.full_like(last.bias, -torch.inf, dtype=self._dtype)
        self._biases[: len(classes)] = last.bias[: len(classes)] + log_priors
        self._weights = last.weight.to(self._dtype)

    def step(self, number: int) -> None:
        """Learn from one batch."""
        plan = self._plan
        n_frames = min(CROP_FRAMES[number % len(CROP_FRAMES)], plan.longest_crop)
        random = BatchRandom(max(plan.batch_frames // n_frames, 1), self._sampler.device)
        features, senones = labelled_batch(self._sampler, self._augment, random, n_frames, self._old.shape)
        with torch.autocast("cpu", torch.bfloat16, self._dtype == torch.bfloat16):
            heads = self.network.heads(features.to(self._dtype))
        heads.backward(self._gradient(heads.detach().flatten(0, 1), senones.flatten()).view_as(heads))
        pace = min((number + 1) / (_WARM_UP_SHARE * plan.steps), 1) * (1 - number / plan.steps)
        self._optimiser.set_rates(pace * plan.matrix_rate, pace * plan.other_rate)
        self._optimiser.step()

    def export(self) -> Quantiser:
        """Return the mixture of the old and the new weights."""
        mixed, learned = Network.of(self._old), self.network.state_dict()
        for name, weights in mixed.state_dict().items():
            weights.lerp_(learned[name], self._plan.new_share)
        n_senones = self._old.n_senones
        return mixed.export(torch.zeros(n_senones), torch.arange(n_senones), self._old.sample_rate)

    def _gradient(self, heads: Tensor, labels: Tensor) -> Tensor:
        """Return that of the mean cross-entropy by the head vectors, without ever holding all the scores."""
        gradient, labelled = torch.zeros_like(heads), torch.nonzero(labels != NO_LABEL)[:, 0]
        for rows in labelled.split(_ROWS_AT_ONCE):
            errors = torch.addmm(self._biases, heads[rows], self._weights.T).softmax(1)
            errors[torch.arange(len(rows)), labels[rows]] -= 1
            gradient[rows] = errors @ self._weights / len(labelled)
        return gradient


def fine_tuned(
    quantiser: Quantiser, examples: Sequence[Example], phones: PhoneSet, on_work: Callable[[float], None]
) -> Quantiser:
    """Return a quantiser that has learned from the examples. `on_work` is told each further share that is done."""
    plan = FineTuningPlan.for_examples(examples)
    with torch.random.fork_rng([]), torch.enable_grad(), _one_thread():
        torch.manual_seed(0)
        tuner = FineTuner(quantiser, examples, phones, plan)
        for number in range(plan.steps):
            tuner.step(number)
            on_work(1 / plan.steps)
        return tuner.export()


@contextmanager
def _one_thread() -> Iterator[None]:
    """A step is many small operations, at each of which threads wait for one another: for long, on a busy machine."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
