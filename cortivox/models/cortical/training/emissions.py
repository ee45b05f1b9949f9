"""Emissions that are trained along with a CBHMM's layers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cortivox.errors import InputError
from cortivox.models.toolkit.emissions import Emissions, Parameters, score_frames, trained
from cortivox.models.toolkit.hmm import HMM


@dataclass(frozen=True)
class TrainedEmissions:
    """Scores from the emission parameters of an HMM, whose chain plays no part."""

    owner: HMM
    parameters: Parameters
    batch: Any
    n_frames: int

    @classmethod
    def of(cls, owner: HMM, values: Any) -> "TrainedEmissions":
        """Begin with the parameters that an HMM has."""
        if not isinstance(owner, HMM):
            raise InputError(f"emissions is {owner!r:.60}, expected an HMM")
        kind, parameters = owner.emission_family(), owner.checked_parameters()
        frames = kind.observations(values, parameters, owner.missing == "ignore")
        return cls(owner, parameters, kind.batch(frames), len(frames))

    @property
    def log_emissions(self) -> np.ndarray:
        """The (T, V) natural logs."""
        return self._scored[1]

    def trained(self, posteriors: np.ndarray) -> "TrainedEmissions":
        """Return the next step's emissions, given each frame's (T, V) smoothed belief in each column."""
        kind = self._scored[0]
        counts = kind.count(self.parameters, self.batch, posteriors)
        return replace(self, parameters=trained(kind, self.parameters, counts, self.owner.params))

    def keep(self) -> None:
        """Give the HMM these parameters, as the outcome of training."""
        self.owner.adopt_parameters(self.parameters)

    @cached_property
    def _scored(self) -> tuple[Emissions, np.ndarray]:
        kind = self.owner.emission_family()
        return kind, score_frames(kind, self.parameters, self.batch, (self.n_frames, self.owner.n_components))
