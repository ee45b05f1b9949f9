"""What a CBHMM's filter and smoother return."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cortivox.models.cortical.gated import pooled
from cortivox.models.cortical.layer import Layer
from cortivox.models.cortical.recursion import Recursion, Smoother


@dataclass(frozen=True, eq=False)
class FilterResult:
    """Each layer's (T, N) belief given the frames up to each one.

    Attributes:
        log_evidence: (T,) the log-likelihood of each frame, given the earlier ones.
        log_likelihood: their sum and the end. Only the gated mode, or a single layer, makes it a true likelihood.
        partial: whether the sequence cannot end here, so that the end was left out.
    """

    filtered: tuple[np.ndarray, ...]
    log_evidence: np.ndarray
    log_likelihood: float
    partial: bool

    @property
    def dead_frames(self) -> np.ndarray:
        """The frames that every predicted state finds impossible; there the belief is the prediction."""
        return np.flatnonzero(self.log_evidence == -np.inf)


@dataclass(frozen=True, eq=False)
class SmoothResult:
    """Each layer's (T, N) belief given later frames too; the other fields are those of `FilterResult`."""

    posteriors: tuple[np.ndarray, ...]
    log_likelihood: float
    partial: bool


@dataclass(frozen=True, eq=False)
class LayerBeliefs:
    """One layer's (T, n_labels) beliefs in each label: before a frame is heard, after it, and after all frames."""

    labels: tuple[str | int, ...]
    predicted: np.ndarray
    filtered: np.ndarray
    smoothed: np.ndarray


def beliefs_by_label(
    recursion: Recursion, layers: Sequence[Layer], log_emissions: np.ndarray
) -> tuple[LayerBeliefs, ...]:
    """Filter and smooth, adding up the states of each label block by block, so that large models fit in memory."""
    labellings = [np.unique(layer.numbers("labels"), return_inverse=True) for layer in layers]
    tables = [np.empty((3, len(log_emissions), len(labels))) for labels, _ in labellings]
    for span, filtered, smoothed in Smoother(recursion, log_emissions, detailed=True).blocks():
        for kind, rows in enumerate((filtered.plain("predictions"), filtered.plain(), smoothed)):
            for table, (labels, groups), part in zip(tables, labellings, recursion.split(rows), strict=True):
                table[kind, span] = pooled(part, groups, len(labels))
    return tuple(
        LayerBeliefs(tuple(map(layer.name_of, labels)), *table)
        for layer, (labels, _), table in zip(layers, labellings, tables, strict=True)
    )
