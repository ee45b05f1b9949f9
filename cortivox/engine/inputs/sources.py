"""What a task listens to: audio, or rows of scores that were computed elsewhere. Either is called the signal."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from cortivox.engine.batch.corpus import STANDARD_INPUT, Utterance
from cortivox.engine.batch.workspaces import Workspaces
from cortivox.engine.scoring.endpointer import Endpointer
from cortivox.engine.scoring.scorer import Scorer
from cortivox.frontend.audio import Audio, Recording
from cortivox.frontend.channels import channel_utterances
from cortivox.frontend.samples import SampleConverter
from cortivox.frontend.segmenter import Piece, Segmenter


class Cut(NamedTuple):
    """One whole utterance of a signal, between two times of its recording in seconds."""

    start: float
    end: float
    signal: np.ndarray


class Clock(NamedTuple):
    """Where an utterance lies in its recording, and the time between its rows of scores, in seconds."""

    start: float
    end: float
    step: float

    def time(self, n_steps: int) -> float:
        """Return the time after some steps."""
        return round(min(self.start + n_steps * self.step, self.end), 6)


class Reader(Protocol):
    """One pass over an input, in blocks of its signal."""

    @property
    def duration(self) -> float:
        """The seconds that have been read."""

    @property
    def n_channels(self) -> int:
        """How many channels the input has, once it has been read."""

    @property
    def expected_duration(self) -> float | None:
        """The seconds that the whole pass should give, if that is known."""

    @property
    def warnings(self) -> tuple[str, ...]:
        """A line for each fault that was read past."""

    def __iter__(self) -> Iterator[np.ndarray]: ...


class Converter(Protocol):
    """Turns the chunks that users give a stream into its signal."""

    @property
    def seconds(self) -> float:
        """How much it has been fed."""

    def feed(self, chunk: Any) -> np.ndarray:
        """Convert the next chunk."""

    def finish(self) -> np.ndarray:
        """Return what it has held back."""


class Cutter(Protocol):
    """Cuts a signal into the pieces of its utterances."""

    @property
    def patience(self) -> int:
        """How much more of the signal it takes, at the least, to end an utterance."""

    def feed(self, signal: np.ndarray, /) -> list[Piece]:
        """Take the next part of the signal."""

    def finish(self) -> list[Piece]:
        """End the signal."""


class Source(ABC):
    """How one kind of signal is read, cut and scored. Threads may share it."""

    rate: float  # samples or rows in a second
    step_seconds: float  # between the rows that its scorers give
    group_seconds = 0.0  # of short recordings that it is faster for if `primed` gets them together

    @abstractmethod
    def open(self, utterance: Utterance, given: Any, sample_rate: float | None) -> Reader:
        """Return a reader of what was given, or if that is None, of the utterance's path."""

    @abstractmethod
    def new_converter(self, sample_rate: float | None) -> Converter:
        """Return a converter for a stream at the given rate, which defaults to the source's."""

    @abstractmethod
    def new_segmenter(self, live: bool) -> Cutter:
        """Return a segmenter. A live one passes pieces on as they come, the other only whole utterances."""

    @abstractmethod
    def new_scorer(self, live: bool = False) -> Scorer:
        """Return a scorer of the signal. A live one gives rows as it comes, and learns from earlier utterances."""

    def new_endpointer(self, live: bool) -> Endpointer | None:
        """Return a scorer that also hears when speech has ended, if the model can tell speech from noise."""
        return None

    @cached_property
    def scorers(self) -> Workspaces[Scorer]:
        """Scorers for whole utterances."""
        return Workspaces(self.new_scorer)

    @property
    def pause_scorers(self) -> Workspaces[Scorer]:
        """The same, but endpointers if the source has them."""
        return self.scorers

    def on_threads(self, n_threads: int) -> Self:
        """Return a source that may share even one utterance among so many threads, if this kind can."""
        return self

    def primed(self, recordings: list[list[Cut]]) -> Self:
        """Return a source that has done its work on these recordings ahead."""
        return self

    def scored(self, scorer: Scorer, signal: np.ndarray) -> tuple[Scorer, np.ndarray]:
        """Give a scorer one utterance. Return one with those rows ready, and the cheapest signal that repeats them."""
        scorer.start()
        scorer.feed(signal, final=True)
        return scorer, signal

    def cuts(self, blocks: Iterable[np.ndarray]) -> Iterator[Cut]:
        """Yield the utterances of a signal of one channel."""
        return (cut for _, cut in self.channel_cuts(blocks, Utterance(None, None)))

    def channel_cuts(self, blocks: Iterable[np.ndarray], utterance: Utterance) -> Iterator[tuple[int, Cut]]:
        """Yield the utterances in what a reader gives, each with its channel and timed in the whole recording."""
        skipped = round(utterance.start * self.rate)
        for channel, (first, signal, _) in self._pieces(blocks, utterance):
            yield channel, Cut((skipped + first) / self.rate, (skipped + first + len(signal)) / self.rate, signal)

    def _pieces(self, blocks: Iterable[np.ndarray], utterance: Utterance) -> Iterator[tuple[int, Piece]]:
        segmenter = self.new_segmenter(live=False)
        for block in blocks:
            yield from zip(repeat(1), segmenter.feed(block))
        yield from zip(repeat(1), segmenter.finish())


class AudioSource(Source):
    """Mono float32 samples at a model's rate. Each kind of model adds its scorer."""

    rate: int

    def open(self, utterance: Utterance, given: Any, sample_rate: float | None) -> Reader:
        return open_recording(utterance, self.rate, sample_rate, given, keeps_channels=True)

    def new_converter(self, sample_rate: float | None) -> Converter:
        return SampleConverter(self.rate if sample_rate is None else sample_rate, self.rate)

    def new_segmenter(self, live: bool) -> Cutter:
        return Segmenter(self.rate, live)

    def _pieces(self, blocks: Iterable[np.ndarray], utterance: Utterance) -> Iterator[tuple[int, Piece]]:
        return channel_utterances(blocks, self.rate, separate=utterance.selection.channel == "separate")


class Sources(NamedTuple):
    """The two kinds of signal that a task may be given."""

    audio: AudioSource
    scores: Source
    takes_audio: bool = True
    guesses_scores: bool = False  # whether an array that is no audio is taken for scores without being asked

    def is_scores(self, given: Any, sample_rate: float | None) -> bool:
        """Say which an input is. Audio is a path, a file, or samples with their rate."""
        if not self.guesses_scores or isinstance(given, str | os.PathLike) or hasattr(given, "read"):
            return False
        return not (self.takes_audio and (sample_rate is not None or getattr(given, "ndim", 2) == 1))

    def of_stream(self, scores: bool) -> Source:
        """Return audio, unless scores are asked for or are all that the model can take."""
        return self.audio if self.takes_audio and not scores else self.scores


def open_recording(
    utterance: Utterance,
    target_rate: int,
    sample_rate: float | None = None,
    audio: Audio | None = None,
    keeps_channels: bool = False,
) -> Recording:
    """Return the recording of an utterance, which is read from its path unless the audio itself is given."""
    if audio is None:
        audio = sys.stdin.buffer if utterance.path == STANDARD_INPUT else utterance.usable_path
    return Recording(
        audio, target_rate, sample_rate, utterance.start, utterance.end, utterance.selection, keeps_channels
    )
