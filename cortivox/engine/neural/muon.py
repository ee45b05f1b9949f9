"""Muon: momentum whose step is the nearest orthogonal matrix. It trains small networks in far fewer steps than Adam."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # a quintic that drives every singular value to about one


class Muon:
    """Updates weight matrices. Unlike PyTorch's own, it stacks those of one shape, which a GPU needs to stay busy."""

    def __init__(self, matrices: Iterable[Tensor], weight_decay: float, dtype: torch.dtype) -> None:
        groups = defaultdict(list)
        for matrix in matrices:
            groups[matrix.shape].append(matrix)
        self._groups = [(group, torch.zeros_like(torch.stack(group).detach())) for group in groups.values()]
        self._weight_decay, self._dtype = weight_decay, dtype

    @torch.no_grad()
    def step(self, rate: Tensor) -> None:
        """Move every matrix against its gradient."""
        for group, momentum in self._groups:
            gradients = torch.stack([matrix.grad for matrix in group])
            momentum.lerp_(gradients, 1 - _MOMENTUM)
            steps = _orthogonal(gradients.lerp(momentum, _MOMENTUM).flatten(2).to(self._dtype))
            size = rate * max(1, steps.shape[1] / steps.shape[2]) ** 0.5
            updated = torch.stack(group) * (1 - rate * self._weight_decay) - size * steps.reshape_as(gradients).float()
            torch._foreach_copy_(group, list(updated))


def _orthogonal(matrices: Tensor) -> Tensor:
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonal(matrices.mT).mT
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices
