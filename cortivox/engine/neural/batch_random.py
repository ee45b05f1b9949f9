"""Random draws for a batch, shaped to broadcast over (batch, frames, bands)."""

import math

import torch
from torch import Tensor
from torch.nn import functional


class BatchRandom:
    """Draws one value, or one curve, for each example of a batch."""

    def __init__(self, n_examples: int, device: torch.device) -> None:
        self.n_examples, self.device = n_examples, device

    def uniform(self, low: float, high: float) -> Tensor:
        """Return (batch, 1, 1) values between two limits."""
        return torch.empty(self.n_examples, 1, 1, device=self.device).uniform_(low, high)

    def log_uniform(self, low: float, high: float) -> Tensor:
        """Return (batch, 1, 1) values whose logarithms are uniform."""
        return self.uniform(math.log(low), math.log(high)).exp()

    def decibels(self, low: float, high: float) -> Tensor:
        """Return (batch, 1, 1) power ratios between two levels in dB."""
        return self.log_uniform(10 ** (low / 10), 10 ** (high / 10))

    def bernoulli(self, probability: float) -> Tensor:
        """Return (batch, 1, 1) booleans."""
        return self.uniform(0, 1) < probability

    def curve(self, n_knots: int, n_points: int) -> Tensor:
        """Return (batch, 1, n_points) lines through standard normal knots."""
        knots = torch.randn(self.n_examples, 1, n_knots, device=self.device)
        return functional.interpolate(knots, n_points, mode="linear", align_corners=True)

    def windows(self, frames: Tensor, n_frames: int) -> Tensor:
        """Return (batch, n_frames, bands) runs from anywhere in `frames` (n, bands), around the end if need be."""
        starts = torch.randint(len(frames), (self.n_examples, 1), device=self.device)
        return frames[(starts + torch.arange(n_frames, device=self.device)) % len(frames)]
