"""Reading a recording in blocks of mono float32 samples in -1..1, at the rate that a model wants."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from cortivox.errors import AudioError, InputError
from cortivox.files import PathLike
from cortivox.frontend.containers import BLOCK_FRAMES, Signal, decode
from cortivox.frontend.samples import NO_SAMPLES, SampleConverter, checked_rate

Audio = PathLike | BinaryIO | np.ndarray


class Recording:
    """One pass over a path, a binary file or an array: iterate for its blocks, each of shape (samples,).

    `sample_rate` is the rate of an array or of headerless 16-bit PCM; a file's own header overrides it. `start` and
    `end` pick a part, in seconds. Memory does not grow with the length. Faults raise `AudioError`, except for those
    that leave some audio to use, which are in `warnings` after the pass.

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
    ) -> None:
        self.name = name_of(audio) or "the audio"
        self.duration = 0.0  # seconds read so far
        self._audio = audio
        self._target_rate = target_rate
        self._given_rate = None if sample_rate is None else checked_rate(sample_rate)
        self._signal = Signal(start)
        self._end = end

    @property
    def source_rate(self) -> float:
        """The recording's own sample rate, known from the first block on."""
        return self._signal.sample_rate

    @property
    def expected_duration(self) -> float | None:
        """The seconds that the whole pass should give, if the header says."""
        end = self._end or self._signal.stated_seconds
        return end - self._signal.start if end else None

    @property
    def warnings(self) -> tuple[str, ...]:
        """One line for each fault that was read past."""
        return tuple(f"{self.name}: {fault}" for fault in dict.fromkeys(self._signal.faults))

    def __iter__(self) -> Iterator[np.ndarray]:
        is_file = isinstance(self._audio, str | os.PathLike) or hasattr(self._audio, "read")
        try:
            yield from filter(len, self._file_blocks() if is_file else self._array_blocks())
        except OSError as error:
            raise AudioError(f"{self.name}: cannot be read: {error.strerror or error}") from error
        except (AudioError, InputError) as error:
            if is_file or isinstance(error, AudioError):
                raise AudioError(f"{self.name}: {error}") from error
            raise

    def _array_blocks(self) -> Iterator[np.ndarray]:
        if self._given_rate is None:
            raise InputError("audio must be a path, a binary file, or an array together with sample_rate=")
        converter = SampleConverter(self._given_rate, self._target_rate)
        frames = converter.anticipate(self._audio)
        self._signal.sample_rate = converter.sample_rate
        self._signal.stated_seconds = len(frames) / converter.sample_rate
        frames = frames[slice(*self._wanted_frames())]
        for first in range(0, len(frames), BLOCK_FRAMES):
            yield self._converted(converter, frames[first : first + BLOCK_FRAMES])
        yield converter.finish()

    def _file_blocks(self) -> Iterator[np.ndarray]:
        converter = None
        for frames in self._wanted_part(self._decoded()):
            converter = converter or SampleConverter(self.source_rate, self._target_rate, channels_first=False)
            yield self._converted(converter, frames)
        if converter:
            yield converter.finish()
        elif self._signal.start:
            raise AudioError(f"ends before the segment that should start at {self._signal.start:g} s")

    def _converted(self, converter: SampleConverter, frames: np.ndarray) -> np.ndarray:
        samples = converter.feed(frames)
        self.duration = converter.seconds
        return samples

    def _decoded(self) -> Iterator[np.ndarray]:
        with ExitStack() as stack:
            file: Any = self._audio
            path = None
            if isinstance(file, str | os.PathLike):
                path = os.fspath(file)
                if "\0" in path:
                    raise AudioError("is not a valid file name")
                file = stack.enter_context(Path(path).open("rb"))
            yield from decode(file, path, Path(self.name).suffix.lower(), self._given_rate, self._signal)

    def _wanted_frames(self) -> tuple[int, int | None]:
        rate = self.source_rate
        return round(self._signal.start * rate), None if self._end is None else round(self._end * rate)

    def _wanted_part(self, blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        for block in blocks:
            first, stop = self._wanted_frames()
            offset = self._signal.position - len(block)
            if len(wanted := block[max(first - offset, 0) : None if stop is None else max(stop - offset, 0)]):
                yield wanted
            if stop is not None and self._signal.position >= stop:
                return


def name_of(audio: Audio) -> str | None:
    """Return the path of a recording or the name of its open file, if it has one."""
    name = audio if isinstance(audio, str | os.PathLike) else getattr(audio, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else None


def read_samples(
    audio: Audio, target_rate: int, sample_rate: float | None = None, start: float = 0.0, end: float | None = None
) -> np.ndarray:
    """Return all the blocks of a `Recording` as one float32 array of shape (samples,).

    >>> read_samples(np.array([0, 16384, -32768], np.int16), 16000, sample_rate=16000).tolist()
    [0.0, 0.5, -1.0]
    """
    return np.concatenate([NO_SAMPLES, *Recording(audio, target_rate, sample_rate, start, end)])
