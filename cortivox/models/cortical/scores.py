"""The emissions of the frames that a CBHMM is trained on: given once, or trained along with its layers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from cortivox.errors import InputError
from cortivox.models.toolkit.emissions import Parameters, Scores
from cortivox.models.toolkit.hmm import HMM
from cortivox.models.toolkit.workspace import Workspace


class ScoreSource(Protocol):
    """The emissions at one step of training."""

    @property
    def log_emissions(self) -> Any:
        """(T, V) natural logs."""

    def trained(self, posteriors: np.ndarray) -> "ScoreSource":
        """Return the next step's, given each frame's smoothed belief in each column."""

    def keep(self) -> None:
        """Make this step the outcome of training."""


@dataclass(frozen=True)
class FixedScores:
    """Scores from elsewhere, which training leaves alone."""

    log_emissions: Any

    def trained(self, posteriors: np.ndarray) -> ScoreSource:
        return self

    def keep(self) -> None:
        """There is nothing to keep."""


@dataclass(frozen=True)
class TrainedScores:
    """Scores from the emission parameters of an HMM, whose chain plays no part."""

    owner: HMM
    parameters: Parameters
    batch: Any

    @classmethod
    def of(cls, owner: HMM, values: Any) -> "TrainedScores":
        """Begin with the parameters that an HMM has."""
        if not isinstance(owner, HMM):
            raise InputError(f"emissions is {owner!r:.60}, expected an HMM")
        kind, parameters = owner.emission_family(), owner.checked_parameters()
        return cls(owner, parameters, kind.batch(kind.observations(values, parameters[kind.sized_by].shape[-1])))

    @property
    def log_emissions(self) -> np.ndarray:
        return self._scored.per_frame()

    def trained(self, posteriors: np.ndarray) -> ScoreSource:
        kind, letters = self.owner.emission_family(), self.owner.params
        new = kind.update(self.parameters, self._scored.tally(posteriors), letters)
        changes = {name: values for name, values in new.items() if kind.letters[name] in letters}
        return replace(self, parameters=self.parameters | changes)

    def keep(self) -> None:
        self.owner.adopt_parameters(self.parameters)

    @cached_property
    def _scored(self) -> Scores:
        return self.owner.emission_family().score(self.parameters, self.batch, Workspace())
