"""Reading a recording in blocks of float32 samples in -1..1, at the rate that a model wants."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import groupby
from numbers import Integral
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np

from cortivox.errors import AudioError, InputError
from cortivox.files import PathLike
from cortivox.frontend.containers import decode
from cortivox.frontend.reading import BLOCK_FRAMES, ReadState
from cortivox.frontend.samples import NO_SAMPLES, SampleConverter, checked_rate, dialogue_shares

Audio = PathLike | BinaryIO | np.ndarray
Channel = Literal["auto", "mix", "separate"] | int

_OVERSHOOT_SECONDS = 0.5  # by which a segment may end after its recording, as in Kaldi


def _is_count(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1


@dataclass(frozen=True)
class Selection:
    """Which sound of a recording is wanted. Channels and tracks count from 1; the track defaults to the file's own."""

    channel: Channel = "auto"
    track: int | None = None

    def __post_init__(self) -> None:
        if not _is_count(self.channel) and self.channel not in ("auto", "mix", "separate"):
            raise InputError(f"channel is {self.channel!r}, expected 'auto', 'mix', 'separate' or a number from 1")
        if self.track is not None and not _is_count(self.track):
            raise InputError(f"track is {self.track!r}, expected a number from 1")


DEFAULT_SELECTION = Selection()


class Recording:
    """One pass over a path, a binary file or an array: iterate for its mono blocks, each of shape (samples,).

    `sample_rate` is the rate of an array or of headerless 16-bit PCM; a file's own header overrides it. `start` and
    `end` pick a part, in seconds. Memory does not grow with the length. Faults raise `AudioError`, except for those
    that leave some audio to use, which are in `warnings` after the pass.

    With `keeps_channels`, blocks of several channels have the shape (samples, channels). They are mono all the same if
    the selection is a mix or one channel, or is "auto" and the codec says that the sound is surround.

    >>> recording = Recording(np.zeros((8000, 2), np.int16), 16000, sample_rate=8000)
    >>> sum(len(block) for block in recording), recording.duration
    (16000, 1.0)
    """

    def __init__(
        self,
        audio: Audio,
        target_rate: int,
        sample_rate: float | None = None,
        start: float = 0.0,
        end: float | None = None,
        selection: Selection = DEFAULT_SELECTION,
        keeps_channels: bool = False,
    ) -> None:
        self.name = name_of(audio) or "the audio"
        self.duration = 0.0  # seconds read so far
        self.n_channels = 0  # the most so far
        self.selection = selection
        self._audio, self._keeps_channels = audio, keeps_channels
        self._target_rate = target_rate
        self._given_rate = None if sample_rate is None else checked_rate(sample_rate)
        self._state = ReadState(start, selection.track)
        self._end = end
        self._whole: np.ndarray | None = None  # all the frames of an array

    @property
    def source_rate(self) -> float:
        """The recording's own sample rate, known from the first block on."""
        return self._state.sample_rate

    @property
    def expected_duration(self) -> float | None:
        """The seconds that the whole pass should give, if the header says."""
        end = self._end or self._state.stated_seconds
        return end - self._state.start if end else None

    @property
    def warnings(self) -> tuple[str, ...]:
        """One line for each fault that was read past."""
        return tuple(f"{self.name}: {fault}" for fault in dict.fromkeys(self._state.faults))

    def __iter__(self) -> Iterator[np.ndarray]:
        is_file = isinstance(self._audio, str | os.PathLike) or hasattr(self._audio, "read")
        try:
            blocks = self._wanted_part(self._file_frames() if is_file else self._array_frames())
            for _, alike in groupby(blocks, lambda frames: (self.source_rate, frames.shape[1], self._state.centre)):
                yield from filter(len, self._converted(alike))
            if is_file and self._state.start and not self.n_channels:
                raise AudioError(f"ends before the segment that should start at {self._state.start:g} s")
            if self._end is not None and (seconds := self._state.seconds) < self._end - _OVERSHOOT_SECONDS:
                self._state.faults.append(
                    f"ends at {seconds:g} s, before the segment that should end at {self._end:g} s"
                )
        except OSError as error:
            raise AudioError(f"{self.name}: cannot be read: {error.strerror or error}") from error
        except (AudioError, InputError) as error:
            if is_file or isinstance(error, AudioError):
                raise AudioError(f"{self.name}: {error}") from error
            raise

    def _converted(self, blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """Convert at least one block, all of one rate and layout."""
        frames, channel, earlier = next(blocks), self.selection.channel, self.duration
        n_channels = frames.shape[1]
        self.n_channels = max(self.n_channels, n_channels)
        if not isinstance(channel, str) and channel > self.n_channels:
            numbers = {1: "only channel 1", 2: "channels 1 and 2"}.get(n_channels, f"channels 1 to {n_channels}")
            raise AudioError(f"has no channel {channel}; it has {numbers}")
        columns = slice(None) if isinstance(channel, str) else [min(channel, n_channels) - 1]
        centre = self._state.centre if channel == "auto" else None
        shares = None if centre is None else dialogue_shares(n_channels, centre)
        keeps_channels = self._keeps_channels and channel != "mix" and centre is None
        converter = SampleConverter(self.source_rate, self._target_rate, shares, keeps_channels)
        converter.anticipate(frames if self._whole is None else self._whole)
        while len(frames):
            samples = converter.feed(frames[:, columns])
            self.duration = earlier + converter.seconds
            yield samples
            frames = next(blocks, NO_SAMPLES)
        yield converter.finish()

    def _array_frames(self) -> Iterator[np.ndarray]:
        if self._given_rate is None:
            raise InputError("audio must be a path, a binary file, or an array together with sample_rate=")
        state = self._state
        state.check_track(["only 1"])
        self._whole = frames = SampleConverter(self._given_rate, self._target_rate).as_frames(self._audio)
        state.sample_rate, state.stated_seconds = self._given_rate, len(frames) / self._given_rate
        while len(block := frames[state.position : state.position + BLOCK_FRAMES]):
            state.position += len(block)
            yield block

    def _file_frames(self) -> Iterator[np.ndarray]:
        with ExitStack() as stack:
            file: Any = self._audio
            path = None
            if isinstance(file, str | os.PathLike):
                path = os.fspath(file)
                if "\0" in path:
                    raise AudioError("is not a valid file name")
                file = stack.enter_context(Path(path).open("rb"))
            yield from decode(file, path, Path(self.name).suffix.lower(), self._given_rate, self._state)

    def _wanted_part(self, blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        for block in blocks:
            first = round(self._state.start * self.source_rate)
            stop = None if self._end is None else round(self._end * self.source_rate)
            offset = self._state.position - len(block)
            if len(wanted := block[max(first - offset, 0) : None if stop is None else max(stop - offset, 0)]):
                yield wanted
            if stop is not None and self._state.position >= stop:
                return


def name_of(audio: Audio) -> str | None:
    """Return the path of a recording or the name of its open file, if it has one."""
    name = audio if isinstance(audio, str | os.PathLike) else getattr(audio, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else None


def read_samples(
    audio: Audio,
    target_rate: int,
    sample_rate: float | None = None,
    start: float = 0.0,
    end: float | None = None,
    *,
    channel: Channel = "auto",
    track: int | None = None,
) -> np.ndarray:
    """Return a recording, or its part from `start` to `end` seconds, as mono float32 in -1..1 of shape (samples,).

    `audio` is a path, a binary file, or an array at `sample_rate`. `channel` and `track` count from 1; by default
    the channels of the file's default track are mixed.

    >>> read_samples(np.array([0, 16384, -32768], np.int16), 16000, sample_rate=16000).tolist()
    [0.0, 0.5, -1.0]
    """
    recording = Recording(audio, target_rate, sample_rate, start, end, Selection(channel, track))
    return np.concatenate([NO_SAMPLES, *recording])
