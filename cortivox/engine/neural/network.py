"""The quantiser's network in PyTorch, step for step as its kernel runs it, and its export."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cortivox.kernels.networks import quantiser as runtime
from cortivox.kernels.networks.dense import NORM_FLOOR
from cortivox.kernels.simd.vectors import padded
from cortivox.models.acoustic.quantiser import NetworkShape, Quantiser


def normalise(energies: Tensor) -> Tensor:
    """Return the network's input (batch, frames, BANDS, CHANNELS) for mel energies (batch, frames, BANDS)."""
    loudness = (energies + runtime.ENERGY_FLOOR).sqrt().mean(2, keepdim=True)
    logs = (energies + runtime.ENERGY_FLOOR + runtime.RELATIVE_FLOOR * loudness**2).log()
    # Weights that grow with time make a ratio of running sums forget the past.
    times = torch.arange(energies.shape[1], dtype=torch.float64, device=energies.device)
    weights = loudness * (-math.log(runtime.MEAN_DECAY) * times[:, None]).exp()
    sums = (weights * torch.cat([2 * loudness.log(), logs], 2)).cumsum(1)
    means = (sums / weights.cumsum(1)).float()
    previous = torch.cat([logs[:, :1], logs[:, :-1]], 1)
    channels = torch.stack([logs - means[..., :1], logs - means[..., 1:], logs - previous], 3) * runtime.FEATURE_SCALE
    return functional.pad(channels.clamp(-runtime.FEATURE_LIMIT, runtime.FEATURE_LIMIT), (0, 1), value=1.0)


def _unit_power(values: Tensor) -> Tensor:
    return functional.rms_norm(values, values.shape[-1:], eps=NORM_FLOOR)


class _Block(nn.Module):
    def __init__(self, shape: NetworkShape, dropout: float) -> None:
        super().__init__()
        self.expand = nn.Linear(shape.width, 2 * shape.hidden)
        self.filter = nn.Conv2d(shape.hidden, shape.hidden, (runtime.TAPS, 1), groups=shape.hidden)
        self.mean_tap = nn.Parameter(torch.zeros(shape.hidden))
        self.dropout = nn.Dropout(dropout)
        self.contract = nn.Linear(shape.hidden, shape.width)

    def forward(self, residual: Tensor, averaging: Tensor) -> Tensor:
        gated = functional.glu(self.expand(_unit_power(residual)))
        hidden = functional.silu(self._filtered(gated) + torch.bmm(averaging, gated) * self.mean_tap)
        return self.contract(self.dropout(hidden))

    def _filtered(self, gated: Tensor) -> Tensor:
        with_past = functional.pad(gated, (0, 0, runtime.TAPS - 1, 0))
        if torch.compiler.is_compiling():  # shifted products fuse into one kernel, far faster than cuDNN's
            taps = enumerate(self.filter.weight[:, 0, :, 0].T)
            return sum(with_past[:, age : age + gated.shape[1]] * tap for age, tap in taps) + self.filter.bias
        return self.filter(with_past[:, :, None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1)[:, :, 0]

    def filters(self) -> Tensor:
        return torch.vstack([self.filter.weight[:, 0, :, 0].T, self.mean_tap, self.filter.bias])

    def set_filters(self, filters: Tensor) -> None:
        self.filter.weight[:, 0, :, 0] = filters[:-2].T
        self.mean_tap[:], self.filter.bias[:] = filters[-2:]


class Network(nn.Module):
    """Maps features (batch, frames, BANDS, CHANNELS) to logits (batch, rows, padded(n_senones)), a row every 20 ms.

    The rows stop `shape.delay_steps` steps before the frames do. Frames past the end of an utterance are all zero.
    """

    def __init__(self, shape: NetworkShape, n_senones: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.shape, self.n_senones = shape, n_senones
        self.first = nn.Conv2d(runtime.CHANNELS, shape.stem, (runtime.STEM_SPAN, runtime.FIRST_HEIGHT), stride=2)
        self.second = nn.Conv2d(shape.stem, shape.stem, (runtime.STEM_SPAN, runtime.SECOND_HEIGHT), stride=2)
        self.projection = nn.Linear(runtime.SECOND_PLACES * shape.stem, shape.width)
        self.blocks = nn.ModuleList(_Block(shape, dropout) for _ in range(shape.n_blocks))
        self.head = nn.Linear(shape.width, runtime.ROWS_PER_STEP * shape.head)
        self.senones = nn.Linear(shape.head, padded(n_senones))

    @classmethod
    @torch.no_grad()
    def of(cls, quantiser: Quantiser) -> "Network":
        """Return a network whose logits are a quantiser's scores: the inverse of `export`."""
        network = cls(quantiser.shape, quantiser.n_senones)
        arrays = {name: torch.tensor(array) for name, array in quantiser.arrays.items()}
        for block, filters in zip(network.blocks, arrays["filters"], strict=True):
            block.set_filters(filters)
        for name, (n_outputs, _) in quantiser.shape.layer_sizes(quantiser.n_senones).items():
            layer = network.get_submodule(name)
            weights = layer.weight.movedim(1, -1)[:n_outputs]
            weights.copy_((arrays[f"{name}.weights"] * arrays[f"{name}.scales"][:, None]).view(weights.shape))
            layer.bias[:n_outputs] = arrays[f"{name}.biases"]
        return network

    def forward(self, features: Tensor) -> Tensor:
        return self.senones(self.heads(features))

    def heads(self, features: Tensor) -> Tensor:
        """Return the input of the last layer, (batch, rows, shape.head)."""
        image = features.permute(0, 3, 1, 2)
        for convolution in (self.first, self.second):
            image = convolution(functional.pad(image, (0, 0, runtime.STEM_PAST, 0))).relu()
        residual = self.projection(image.permute(0, 2, 3, 1).flatten(2))

        steps = torch.arange(residual.shape[1], device=residual.device)
        ages = (steps[:, None] - steps).clamp(min=0)
        averaging = (runtime.SUMMARY_RATE * (math.log1p(-runtime.SUMMARY_RATE) * ages).exp()).tril().to(residual.dtype)
        averaging = averaging.expand(len(residual), -1, -1)
        for block, delays in zip(self.blocks, self.shape.delays, strict=True):
            residual = block(residual, averaging) + (functional.pad(residual, (0, 0, 1, -1)) if delays else residual)

        heads = self.head(_unit_power(residual[:, self.shape.delay_steps :]))
        return heads.reshape(len(heads), -1, self.shape.head)

    @torch.no_grad()
    def export(self, log_priors: Tensor, classes: Tensor, sample_rate: int) -> Quantiser:
        """Return the run-time form, in which a senone scores the logit of its class less that class's log prior."""
        arrays = {"filters": torch.stack([block.filters() for block in self.blocks])}
        for name, (n_outputs, _) in self.shape.layer_sizes(self.n_senones).items():
            layer = self.get_submodule(name)
            weights = layer.weight.movedim(1, -1).flatten(1)[:n_outputs]
            scales = weights.abs().amax(1).clamp(min=1e-12) / 127
            arrays[f"{name}.weights"] = (weights / scales[:, None]).round().to(torch.int8)
            arrays[f"{name}.scales"], arrays[f"{name}.biases"] = scales, layer.bias[:n_outputs]
        arrays["senones.biases"] = arrays["senones.biases"] - log_priors[: self.n_senones]
        arrays |= {name: array[classes] for name, array in arrays.items() if name.startswith("senones.")}
        copies = {name: np.array(array.detach().cpu().numpy(), order="C") for name, array in arrays.items()}
        return Quantiser(sample_rate, self.n_senones, self.shape, copies)
