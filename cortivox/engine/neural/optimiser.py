"""How the quantiser's network follows its gradients: Muon for the hidden matrices, and AdamW for the rest."""

import torch

from cortivox.engine.neural.muon import Muon
from cortivox.engine.neural.network import Network

_LONGEST_GRADIENT = 2.0


class Optimiser:
    """Its rates are tensors, so that a step can be replayed on a GPU."""

    def __init__(self, network: Network, matrix_decay: float, other_decay: float, dtype: torch.dtype) -> None:
        self._network, device = network, network.head.weight.device
        self._matrix_rate, self._other_rate = (torch.zeros((), device=device) for _ in range(2))
        hidden_layers = list(network.shape.layer_sizes(network.n_senones))[1:-1]
        others, on_gpu = dict(network.named_parameters()), device.type == "cuda"
        self._muon = Muon([others.pop(f"{name}.weight") for name in hidden_layers], matrix_decay, dtype)
        self._adam = torch.optim.AdamW(
            others.values(), self._other_rate, (0.9, 0.98), weight_decay=other_decay, fused=True, capturable=on_gpu
        )

    def set_rates(self, matrix_rate: float, other_rate: float) -> None:
        """Choose the size of the next steps."""
        self._matrix_rate.fill_(matrix_rate)
        self._other_rate.fill_(other_rate)

    def step(self) -> None:
        """Move the weights, and clear their gradients."""
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), _LONGEST_GRADIENT)
        self._muon.step(self._matrix_rate)
        self._adam.step()
        self._network.zero_grad()
