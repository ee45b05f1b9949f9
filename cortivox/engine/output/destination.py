"""What all the places that results go to have in common."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from cortivox.engine.batch.corpus import Utterance
from cortivox.engine.output.writers import Writer
from cortivox.engine.results import AnyResult
from cortivox.errors import OutputError
from cortivox.files import PathLike

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """What a run wants written.

    `settings` are all that results depend on besides their utterances; a `Path` among them stands for its content.
    `inputs` are the paths and descriptors that the run reads.
    """

    utterances: Sequence[Utterance]
    writers: Sequence[Writer]
    settings: Mapping[str, object] = field(default_factory=dict)
    inputs: Iterable[PathLike | int] = ()
    skip_existing: bool = False
    overwrite: bool = False


class Destination:
    """Takes the results of the `pending` utterances."""

    pending: Sequence[Utterance]
    is_appendable = False  # whether the utterances of a stream can be written one at a time
    has_separate_files = False
    can_resume = False

    def write(self, index: int, *results: AnyResult) -> None:
        """Write results for `pending[index]`. A file gets all of them or none."""
        raise NotImplementedError

    def close(self, has_ended: bool) -> None:
        """Keep what was written. `has_ended` says that the run was not stopped before its last input."""


def encoded(writer: Writer, results: Iterable[AnyResult]) -> bytes:
    """Return results as they stand in a file."""
    return "".join(map(writer.render, results)).encode(errors="backslashreplace")


def outdated(what: str, change: str) -> OutputError:
    """Return the refusal to take an old result for a current one."""
    return OutputError(f"{what} {change}; add --overwrite to do such inputs again, or choose another output")


def warn_of_unrecorded(output: PathLike, count: int) -> None:
    """Say that some results are skipped although the journal does not know them."""
    if count:
        _log.warning(
            "%s: nothing records what %d of its results were made from. They are skipped by name; "
            "--overwrite does them again.",
            *(output, count),
        )
