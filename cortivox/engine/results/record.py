"""The data of a result. The formats are written from this, and `Result` offers them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, Self, TypeAlias

from cortivox.engine.results.segments import Segment, segments_of
from cortivox.engine.results.words import Time, Word, rounded
from cortivox.models.formats.captions import Cue


@dataclass(frozen=True, slots=True)
class Rejection:
    """The best guess at speech that a grammar turned down, why it did, and the confidence in the guess."""

    text: str
    reason: str
    confidence: float

    def to_dict(self) -> dict[str, Any]:
        """Return the rejection as plain data."""
        return {"text": self.text, "reason": self.reason, "confidence": rounded(self.confidence)}


@dataclass(frozen=True, kw_only=True)
class Record(Generic[Time]):
    """The fields of a `Result`, which describes them."""

    id: str | None = None
    path: str | None = None
    offset: float = 0.0
    duration: float = 0.0
    text: str = ""
    confidence: float | None = None
    error: str | None = None
    words: tuple[Word[Time], ...] = ()
    alternatives: tuple[Self, ...] = ()
    rule: str | None = None
    tags: tuple[str, ...] = ()
    slots: Mapping[str, str | int] = field(default_factory=dict, hash=False)
    rejected: Rejection | None = None
    wake_word: Word[float] | None = None
    warnings: tuple[str, ...] = ()
    by_rule: tuple[str, ...] = ()
    cues: tuple[Cue, ...] = ()
    file_and_channel: tuple[str, str] | None = None

    @cached_property
    def segments(self) -> tuple[Segment[Time], ...]:
        """The words in sentences if they are punctuated, and otherwise in stretches between pauses."""
        return segments_of(self.words)

    def to_dict(self) -> dict[str, Any]:
        """Return the result as plain data that `json.dumps` accepts. Empty optional fields are left out."""
        source = {"id": self.id, "path": self.path, "duration": rounded(self.duration), "error": self.error}
        segments = {"segments": [segment.to_dict() for segment in self.segments]}
        optional = {
            "offset": rounded(self.offset),
            "rejected": self.rejected and self.rejected.to_dict(),
            "wake_word": self.wake_word and self.wake_word.to_dict(),
            "alternatives": [alternative._reading() for alternative in self.alternatives],
            "warnings": list(self.warnings),
            "by_rule": list(self.by_rule),
        }
        return source | self._reading() | segments | {name: value for name, value in optional.items() if value}

    def _reading(self) -> dict[str, Any]:
        match = {"rule": self.rule, "tags": list(self.tags), "slots": dict(self.slots)}
        words = [word.to_dict() for word in self.words]
        matched = match if any(match.values()) else {}
        return {"text": self.text, "confidence": rounded(self.confidence), **matched, "words": words}


AnyRecord: TypeAlias = Record[float | None]
