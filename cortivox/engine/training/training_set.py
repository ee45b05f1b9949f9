"""The utterances of one training run, which go by their numbers from here on."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from cortivox.engine.batch.corpus import Utterance
from cortivox.engine.training.graphs import Transcript
from cortivox.engine.training.inputs import name_of, readings_of_text, why_skipped
from cortivox.errors import CortivoxError, InputError
from cortivox.models.cache import content_digest
from cortivox.models.words.pronouncer import Pronouncer

FEWEST_SECONDS = 10.0

Faults = Iterable[tuple[int, str]]  # the number of each utterance whose recording cannot be used, and why

_log = logging.getLogger(__name__)


class TooLittleSpeechError(InputError):
    """So little of the corpus can be used that training cannot go on."""


@dataclass(frozen=True)
class TrainingSet:
    """The utterances whose text can be pronounced."""

    utterances: list[Utterance]  # with absolute paths, for workers that run in other folders
    transcripts: list[Transcript]
    refused: dict[str, str]  # by name, why each of the others is skipped

    @classmethod
    def of(cls, listed: Iterable[Utterance], pronouncer: Pronouncer) -> Self:
        """Sort the listed utterances into usable and refused ones, without opening a recording."""
        utterances, transcripts, refused = [], list[Transcript](), {}
        for utterance in listed:
            try:
                path = str(Path(utterance.usable_path).absolute())
                transcripts.append(readings_of_text(pronouncer, utterance.text or ""))
                utterances.append(replace(utterance, path=path))
            except CortivoxError as error:
                refused[name_of(utterance)] = str(error)
        return cls(utterances, transcripts, refused)

    def digest(self) -> str:
        """Hash what a model learns from: the words, and the recordings by their size and time."""
        stamps = {}
        for number, utterance in enumerate(self.utterances):
            with suppress(OSError, ValueError):
                status = Path(utterance.usable_path).stat()
                stamps[number] = utterance.path, utterance.start, utterance.end, status.st_size, status.st_mtime_ns
        return content_digest(ascii((stamps, self.transcripts)).encode())

    def name(self, number: int) -> str:
        """Return what reports call an utterance."""
        return name_of(self.utterances[number])

    def skipped(self, faults: Faults) -> dict[str, str]:
        """Return the reason for each utterance that was refused or has a fault."""
        return self.refused | {self.name(number): fault for number, fault in faults}

    def require_speech(self, seconds: float, faults: Faults = ()) -> None:
        """Unless `seconds` are enough to train on, list what was skipped and raise `TooLittleSpeechError`."""
        if seconds >= FEWEST_SECONDS:
            return
        skipped = self.skipped(faults)
        for name, reason in skipped.items():
            _log.warning("%s: %s", name, reason)
        raise TooLittleSpeechError(
            f"too little usable speech to train on: {seconds:.1f} s, where at least {FEWEST_SECONDS:g} s are needed"
            + why_skipped(skipped)
        )
