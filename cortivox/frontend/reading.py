"""What the decoders of audio files share: the state of one pass over a recording."""

from dataclasses import dataclass, field

from cortivox.errors import AudioError

BLOCK_FRAMES = 1 << 16
CUT_SHORT = "is truncated; the part that it holds was read"


class UnknownFormatError(AudioError):
    """No decoder recognises the data."""


@dataclass
class ReadState:
    """The part of a recording that is wanted, and what decoding finds out about it, as of the latest block."""

    start: float = 0.0
    track: int | None = None  # from 1
    sample_rate: float = 0.0
    centre: int | None = None  # the column that holds the dialogue, if the codec says that this is surround sound
    stated_seconds: float | None = None
    position: int = 0  # the frame that follows the last block
    faults: list[str] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        """The time that follows the last block."""
        return self.position / (self.sample_rate or 1)

    def change_rate(self, sample_rate: float) -> None:
        """Go on from the same time at another rate."""
        self.position, self.sample_rate = round(self.seconds * sample_rate), sample_rate

    def check_track(self, tracks: list[str]) -> None:
        """Refuse a wanted track that is not among these, each of which is given by its number and description."""
        if (self.track or 1) > len(tracks):
            raise AudioError(f"has no audio track {self.track}; it has {'; '.join(tracks)}")
