"""Beliefs given a whole sequence: the time-reversed pass."""

from collections.abc import Iterator

import numpy as np

from cortivox.models.cortical.inference.recursion import NO_COUNTS, Filtered, Recursion, block_spans
from cortivox.models.cortical.matrices import pooled
from cortivox.models.cortical.results import LayerBeliefs


class Smoother:
    """The time-reversed pass over a whole sequence, in memory that grows with the square root of its length.

    Creating it runs the filter and keeps one belief per block; `blocks` filters each block again on the way back.
    """

    def __init__(self, recursion: Recursion, log_emissions: np.ndarray, detailed: bool = False) -> None:
        self._recursion, self._log_emissions, self._detailed = recursion, log_emissions, detailed
        self._spans = block_spans(recursion, len(log_emissions))
        self._checkpoints: list[Filtered | None] = [None]
        self.log_likelihood = 0.0
        for span in self._spans:
            self._final = recursion.filter(log_emissions[span], self._checkpoints[-1], detailed)
            self._checkpoints.append(self._final.last())
            self.log_likelihood += float(self._final.log_likelihoods.sum())
        self.ending = recursion.end(self._final, NO_COUNTS)
        self.log_likelihood += self.ending.log_probability

    def blocks(self, counts: np.ndarray = NO_COUNTS) -> Iterator[tuple[slice, Filtered, np.ndarray]]:
        """Yield each block's frames, the filter's findings and the smoothed rows, last block first."""
        recursion, filtered = self._recursion, self._final
        last = recursion.end(filtered, counts).belief
        smoothed = np.vstack([recursion.smooth(filtered.beliefs[:-1], filtered.logs, last, counts), last])
        yield self._spans[-1], filtered, smoothed
        for index in reversed(range(len(self._spans) - 1)):
            span = self._spans[index]
            filtered = recursion.filter(self._log_emissions[span], self._checkpoints[index], self._detailed)
            smoothed = recursion.smooth(filtered.beliefs, filtered.logs, smoothed[0], counts)
            yield span, filtered, smoothed

    def rows(self) -> np.ndarray:
        """Return the smoothed rows of all frames."""
        rows = np.empty((len(self._log_emissions), self._recursion.width))
        for span, _, smoothed in self.blocks():
            rows[span] = smoothed
        return rows


def beliefs_by_label(recursion: Recursion, log_emissions: np.ndarray) -> tuple[LayerBeliefs, ...]:
    """Filter and smooth, adding up the states of each label block by block, so that large models fit in memory."""
    layers = recursion.layers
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
