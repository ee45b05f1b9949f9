"""A lattice-free sequence criterion (maximum mutual information) over a senone bigram.

Cross-entropy asks for the right senone at each step alone. This asks that paths near the alignment outweigh all other
paths through a chain of senones, which is closer to what the search needs.
"""

import torch
from torch import Tensor
from torch.nn import functional

from cortivox.engine.neural.crops import NO_LABEL

_ACOUSTIC_SCALE = 0.4  # against the chain's log probabilities; about one over the search's language weight
_TOLERANCE = 2  # rows by which a senone may come early or late
_LEAK = 1e-4  # the probability of a jump to anywhere, so that no path dies out


class LatticeFreeMMI:
    """A Markov chain over senones at 20 ms, counted from labels at 10 ms."""

    def __init__(self, senones: Tensor, n_columns: int, dtype: torch.dtype) -> None:
        counts = torch.bincount(senones[:-2] * n_columns + senones[2:], minlength=n_columns**2).view(n_columns, -1)
        totals = counts.sum(1)
        self._shares = (totals + 1) / (totals + 1).sum()
        transitions = counts / totals.clamp(min=1)[:, None] + _LEAK * self._shares
        self._both_ways = torch.stack([transitions, transitions.T]).to(dtype)

    def loss(self, scores: Tensor, senones: Tensor) -> Tensor:
        """Return a sum with the criterion's gradient, for scores (batch, rows, columns) and labels (batch, rows)."""
        labelled = (senones != NO_LABEL)[..., None]
        with torch.no_grad():
            relative = (scores - scores.amax(2, keepdim=True)) * _ACOUSTIC_SCALE
            free = (relative.clamp(min=-25) * labelled).exp()
            nearby = functional.pad(senones, (_TOLERANCE, _TOLERANCE), value=NO_LABEL).unfold(1, 2 * _TOLERANCE + 1, 1)
            nearby = nearby.where(nearby != NO_LABEL, senones[..., None]).clamp(min=0)
            near = (free * ~labelled).scatter_(2, nearby, free.gather(2, nearby))
            anywhere, aligned = self.posteriors(torch.cat([free, near])).chunk(2)
            gradient = (anywhere - aligned) * labelled
        return (scores * gradient).sum(dtype=torch.float32)

    def posteriors(self, emissions: Tensor) -> Tensor:
        """Return each row's state posteriors, given likelihoods (batch, rows, columns)."""
        forwards = emissions.transpose(0, 1)
        both = torch.stack([forwards, forwards.flip(0)], 1)  # the two recursions advance together
        predicted = torch.empty_like(both)
        predicted[0, 0].copy_(self._shares)
        predicted[0, 1].fill_(1)
        for row in range(len(both) - 1):
            joint = predicted[row] * both[row]
            torch.bmm(joint / joint.sum(2, keepdim=True), self._both_ways, out=predicted[row + 1])
        joint = predicted[:, 0] * forwards * predicted[:, 1].flip(0)
        return (joint / (joint.sum(2, keepdim=True) + 1e-36)).transpose(0, 1)
