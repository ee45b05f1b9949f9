"""One entry of a batch or a corpus."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from cortivox.errors import AudioError
from cortivox.frontend.audio import DEFAULT_SELECTION, Selection

LATEST_SECONDS = 1e9


@dataclass(frozen=True, slots=True)
class Utterance:
    """A recording, or the part of it from `start` to `end` seconds, with what is known about it.

    `error` says why it cannot be used, when that is known without opening it. `file_and_channel` are the recording's
    names for sclite.
    """

    id: str | None
    path: str | None
    text: str | None = None
    speaker: str | None = None
    start: float = 0.0
    end: float | None = None
    error: str | None = None
    selection: Selection = DEFAULT_SELECTION
    file_and_channel: tuple[str, str] | None = None

    @property
    def usable_path(self) -> str:
        """The path to read, unless the entry is faulty, which raises `AudioError`."""
        if self.error or self.path is None:
            raise AudioError(self.error or f"{self.id}: has no recording")
        return self.path

    def selected(self, wanted: Selection) -> Self:
        """Return the utterance with the channel and the track that the user chose, where those are not the defaults."""
        channel = self.selection.channel if wanted.channel == "auto" else wanted.channel
        return replace(self, selection=Selection(channel, wanted.track or self.selection.track))


def listed_path(entry: str, listing: Path) -> str:
    """Return a path as a listing means it: from its own folder or else, as in Kaldi and NeMo, from the current one."""
    beside = str(listing.parent / entry)
    return entry if not os.path.exists(beside) and os.path.exists(entry) else beside  # noqa: PTH110 (never raises)
