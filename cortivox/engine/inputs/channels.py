"""Putting the utterances of channels that are read side by side in order: by channel, or by their start."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from tempfile import SpooledTemporaryFile
from typing import Self

import numpy as np

from cortivox.engine.inputs.sources import Cut
from cortivox.errors import AudioError

_HELD_BYTES = 32 << 20  # of waiting utterances, which is 9 minutes; more go to a temporary file
_DISORDER_SECONDS = 75  # how much later an utterance may be found than one that follows it: a window and its own length


def by_start(cuts: Iterator[tuple[int, Cut]], has_channels: Callable[[], bool]) -> Iterator[tuple[int, Cut]]:
    """Yield utterances, each with its channel, in order of their start. Those of mono audio are not held back."""
    held: list[tuple[float, int, int, Cut]] = []
    for number, (channel, cut) in enumerate(cuts):
        heapq.heappush(held, (cut.start, number, channel, cut))
        while held and (not has_channels() or held[0][0] < cut.start - _DISORDER_SECONDS):
            yield heapq.heappop(held)[2:]
    yield from (entry[2:] for entry in sorted(held))


class ChannelQueue:
    """Each channel is then a recording of one talker, whose voice and language a decoder may learn.

    The channel of the first utterance is passed on as it is read, so one channel alone costs nothing.
    """

    def __init__(self, cuts: Generator[tuple[int, Cut], None, None]) -> None:
        self.channels: list[int] = []  # those that have been passed on
        self.waiting_seconds = 0.0
        self._cuts = cuts
        self._places: dict[int, list[tuple[float, float, int, int]]] = defaultdict(list)
        self._file = SpooledTemporaryFile(_HELD_BYTES)  # noqa: SIM115 (closed on exit)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
        self._cuts.close()  # and with it the recording

    def __iter__(self) -> Iterator[Iterator[Cut]]:
        """Yield the utterances of each channel, and at least once. Each must be used up before the next is taken."""
        yield self._first()
        for channel in sorted(self._places):
            self.channels.append(channel)
            yield self._waiting(channel)

    def _first(self) -> Iterator[Cut]:
        for channel, cut in self._cuts:
            self.channels = self.channels or [channel]
            if channel == self.channels[0]:
                yield cut
                continue
            self._places[channel].append((cut.start, cut.end, self._file.tell(), cut.signal.nbytes))
            self.waiting_seconds += cut.end - cut.start
            try:
                self._file.write(cut.signal.tobytes())
            except OSError as error:
                raise AudioError(f"channel {channel} cannot wait in a temporary file: {error.strerror}") from error

    def _waiting(self, channel: int) -> Iterator[Cut]:
        for start, end, place, n_bytes in self._places[channel]:
            self._file.seek(place)
            self.waiting_seconds -= end - start
            yield Cut(start, end, np.frombuffer(bytearray(self._file.read(n_bytes)), np.float32))
