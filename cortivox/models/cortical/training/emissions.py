"""Emissions that are trained along with a CBHMM's layers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cortivox.errors import InputError
from cortivox.models.toolkit.emissions import Parameters, Scores
from cortivox.models.toolkit.hmm import HMM
from cortivox.models.toolkit.workspace import Workspace


@dataclass(frozen=True)
class TrainedEmissions:
    """Scores from the emission parameters of an HMM, whose chain plays no part."""

    owner: HMM
    parameters: Parameters
    batch: Any

    @classmethod
    def of(cls, owner: HMM, values: Any) -> "TrainedEmissions":
        """Begin with the parameters that an HMM has."""
        if not isinstance(owner, HMM):
            raise InputError(f"emissions is {owner!r:.60}, expected an HMM")
        kind, parameters = owner.emission_family(), owner.checked_parameters()
        return cls(owner, parameters, kind.batch(kind.observations(values, parameters[kind.sized_by].shape[-1])))

    @property
    def log_emissions(self) -> np.ndarray:
        """The (T, V) natural logs."""
        return self._scored.per_frame()

    def trained(self, posteriors: np.ndarray) -> "TrainedEmissions":
        """Return the next step's emissions, given each frame's (T, V) smoothed belief in each column."""
        kind, counts = self.owner.emission_family(), self._scored.tally(posteriors)
        return replace(self, parameters=kind.trained(self.parameters, counts, self.owner.params))

    def keep(self) -> None:
        """Give the HMM these parameters, as the outcome of training."""
        self.owner.adopt_parameters(self.parameters)

    @cached_property
    def _scored(self) -> Scores:
        return self.owner.emission_family().score(self.parameters, self.batch, Workspace())
