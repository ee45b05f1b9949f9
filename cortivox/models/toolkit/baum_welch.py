"""The one expectation-maximisation loop. A model supplies the two steps; the loop keeps the history and stops."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

import numpy as np

from cortivox.errors import InputError

_log = logging.getLogger(__name__)
_ROUNDING = 1e-9  # a smaller relative fall in log-likelihood is noise

Model = TypeVar("Model")
Counts = TypeVar("Counts")
StopReason = Literal["converged", "iteration limit", "likelihood fell"]


@dataclass(frozen=True)
class Training:
    """How a fit went. `history[k]` is the log-likelihood of the data before update k."""

    history: tuple[float, ...]
    stop_reason: StopReason

    @property
    def iter(self) -> int:
        """The number of iterations run."""
        return len(self.history)

    @property
    def converged(self) -> bool:
        """Whether the last gain was below the tolerance."""
        return self.stop_reason == "converged"


@dataclass(frozen=True)
class Fitted(Generic[Model]):
    """A trained model and how it came about."""

    model: Model
    training: Training


def baum_welch(
    model: Model,
    expect: Callable[[Model], tuple[float, Counts]],
    maximise: Callable[[Model, Counts], Model],
    *,
    iterations: int,
    tolerance: float | None = None,
    on_iteration: Callable[[Model, float], object] | None = None,
) -> Fitted[Model]:
    """Alternate `expect(model) -> (log_likelihood, counts)` and `maximise(model, counts) -> new model`.

    Stops after `iterations`, or once an iteration gains less than `tolerance`; if it lost instead, as steps with floors
    or priors can, the reason says so. With no tolerance every iteration runs. `on_iteration` receives each new model
    and the log-likelihood of the one before it.

    >>> expect = lambda mean: (-((mean - 3) ** 2), 3.0)
    >>> fitted = baum_welch(0.0, expect, lambda _, seen: seen, iterations=9, tolerance=0.1)
    >>> fitted.model, fitted.training.iter, fitted.training.stop_reason
    (3.0, 3, 'converged')
    """
    history: list[float] = []
    reason: StopReason = "iteration limit"
    while len(history) < iterations and reason == "iteration limit":
        log_likelihood, counts = expect(model)
        if not math.isfinite(log_likelihood):
            raise InputError(f"the training data have log-likelihood {log_likelihood}: no path of the model fits them")
        model = maximise(model, counts)
        gain = log_likelihood - history[-1] if history else math.inf
        history.append(float(log_likelihood))
        _log.debug("iteration %d: log-likelihood %.6f", len(history), log_likelihood)
        if on_iteration is not None:
            on_iteration(model, log_likelihood)
        if tolerance is not None and gain < tolerance:
            reason = "likelihood fell" if gain < -_ROUNDING * max(abs(log_likelihood), 1) else "converged"
    return Fitted(model, Training(tuple(history), reason))


def normalise_counts(counts: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """Return `counts` scaled to sum to 1 along the last axis; a row without counts keeps its `previous` values.

    >>> normalise_counts(np.array([[1.0, 3.0], [0.0, 0.0]]), np.eye(2)).tolist()
    [[0.25, 0.75], [0.0, 1.0]]
    """
    totals = np.add.reduce(counts, -1, keepdims=True)
    if np.count_nonzero(totals) == totals.size:
        return counts / totals
    return np.divide(counts, totals, out=np.array(previous, np.float64), where=totals > 0)
