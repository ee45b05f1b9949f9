"""What a finished stage leaves in the work folder, so that a stopped run can go on from there."""

import logging
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from cortivox.errors import ModelError
from cortivox.models.acoustic.model import AcousticModel, load_model
from cortivox.models.formats.archive import load_archive, save_archive

RECORD_SUFFIX = ".record"  # a stage counts as done while this file of it is there

_KIND = "training-record"

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Record:
    """What the report needs of the stages so far. Utterances are given by their numbers."""

    likelihoods: dict[str, list[float]] = field(default_factory=dict)
    faults: list[tuple[int, str]] = field(default_factory=list)
    misfits: list[int] = field(default_factory=list)  # the worst first
    seconds: float = 0.0
    unseen_phones: list[str] = field(default_factory=list)


class Checkpoint(NamedTuple):
    """A run after `n_stages` stages."""

    n_stages: int
    model: AcousticModel
    record: Record

    def save(self, folder: Path) -> None:
        """Write the model and then the record, so that a kill between the two leaves the stage undone."""
        model_path, record_path = _paths(folder, self.n_stages)
        self.model.save(model_path)
        save_archive(record_path, _KIND, asdict(self.record), {})


def latest_checkpoint(folder: Path, most_stages: int) -> Checkpoint | None:
    """Return the last checkpoint that can be read. A power cut may leave a file empty, though it was renamed."""
    for n_stages in range(most_stages, 0, -1):
        model_path, record_path = _paths(folder, n_stages)
        if record_path.exists():
            try:
                return Checkpoint(n_stages, load_model(model_path), Record(**load_archive(record_path, _KIND).settings))
            except ModelError as error:
                _log.warning("%s; its stage is run again.", error)
    return None


def _paths(folder: Path, n_stages: int) -> tuple[Path, Path]:
    return folder / f"stage-{n_stages}.model", folder / f"stage-{n_stages}{RECORD_SUFFIX}"
