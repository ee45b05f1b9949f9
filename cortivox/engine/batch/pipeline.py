"""The one way to run a decoder over recordings: reading, cutting, threads, executors, and failures per input."""

import inspect
import logging
import os
import sys
import threading
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from io import BufferedIOBase
from pathlib import Path
from typing import Any, Self

import numpy as np

from cortivox.engine.batch.corpus import STANDARD_INPUT, Utterance, find_utterances
from cortivox.engine.batch.parallel import Item, Value, helped_map, job_count, ordered_map
from cortivox.engine.results import Result
from cortivox.errors import CortivoxError
from cortivox.frontend.audio import Audio, Recording, name_of
from cortivox.frontend.segmenter import Piece, whole_utterances

# Called from any thread with the seconds of audio, and the fraction of one input, done since the last call.
Progress = Callable[[float, float], None]
_Input = tuple[Utterance, Audio | None]  # the audio itself, unless the utterance's path leads to it

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Run:
    """What the inputs of one call share."""

    sample_rate: float | None
    options: dict[str, Any]
    jobs: int = 1
    threads: ThreadPoolExecutor | None = None
    progress: Progress | None = None
    stop: threading.Event | None = None

    def check(self) -> None:
        if self.stop and self.stop.is_set():
            raise CancelledError


class Job:
    """One input in progress."""

    def __init__(self, utterance: Utterance, recording: Recording, run: _Run) -> None:
        self.utterance = utterance
        self.recording = recording
        self.fraction_done = 0.0
        self._run = run

    def blocks(self) -> Iterator[np.ndarray]:
        """Yield the recording's blocks, reporting progress and stopping when the batch is cancelled."""
        seconds_done = 0.0
        for block in self.recording:
            self._run.check()
            yield block
            if self._run.progress:
                seconds, expected = self.recording.duration, self.recording.expected_duration
                fraction = min(seconds / expected, 1.0) if expected else 0.0
                self._run.progress(seconds - seconds_done, fraction - self.fraction_done)
                seconds_done, self.fraction_done = seconds, fraction

    def pieces(self, sample_rate: int) -> Iterator[Piece]:
        """Yield the recording's utterances, placed in the whole file."""
        offset = round(self.utterance.start * sample_rate)
        for piece in whole_utterances(self.blocks(), sample_rate):
            yield piece._replace(start_sample=offset + piece.start_sample)

    def map(self, function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
        """Yield `function(item)` for each item, in order, with the help of any thread that has no input of its own."""

        def unless_cancelled(item: Item) -> Value:
            self._run.check()
            return function(item)

        if self._run.threads is None:
            return map(unless_cancelled, items)
        return helped_map(unless_cancelled, items, self._run.threads, self._run.jobs)


class Pipeline:
    """The base of everything that turns recordings into results.

    A subclass sets `sample_rate`, and writes `_decode_piece` and `_join` or else all of `_process`; these must be safe
    to call from many threads. It pickles as the arguments of its constructor, and a process that unpickles it many
    times constructs it once.
    """

    sample_rate: int
    _recipe: "_Recipe"

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        arguments = inspect.signature(cls.__init__).bind_partial(self, *args, **kwargs).arguments
        self._recipe = _Recipe(cls, _anchored(dict(list(arguments.items())[1:])))
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _built, (self._recipe,)

    def _kept(self, name: str, argument: Any) -> Any:
        """Return an argument of the constructor in a form that can be read again, and pickle it in that form."""
        if isinstance(argument, Iterator):
            argument = self._recipe.arguments[name] = list(argument)
        return argument

    def _variant(self, **arguments: Any) -> Self:
        """Return a shallow copy that pickles with other arguments; the caller changes its attributes to match."""
        variant = object.__new__(type(self))
        variant.__dict__.update(self.__dict__)
        variant._recipe = _Recipe(type(self), self._recipe.arguments | _anchored(arguments))
        return variant

    def _decode_piece(self, piece: Piece, *args: Any, **options: Any) -> Any:
        """Decode one whole utterance, which begins `piece.start_sample` samples into the recording."""
        raise NotImplementedError

    def _join(self, parts: list[Any], *args: Any, **options: Any) -> Result:
        """Make one result of what `_decode_piece` gave for each utterance of a recording, which may have had none."""
        raise NotImplementedError

    def _process(self, job: Job, *args: Any, **options: Any) -> Result:
        """Return the words of one input; the caller adds its id, path, duration and warnings."""
        parts = job.map(partial(self._decode_piece, **options), job.pieces(self.sample_rate))
        return self._join(list(parts), **options)

    def _run(
        self, audio: Audio | Utterance, sample_rate: float | None = None, jobs: int | None = None, **options: Any
    ) -> Result:
        """Process one input, sharing its utterances among `jobs` threads. A bad input raises `CortivoxError`."""
        jobs = job_count(jobs)
        with _threads(jobs - 1) as (threads, stop):
            return self._result(_Run(sample_rate, options, jobs, threads, stop=stop), _as_input(audio))

    def _run_many(
        self,
        inputs: Iterable[Audio | Utterance],
        executor: Executor | None = None,
        jobs: int | None = None,
        sample_rate: float | None = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> Generator[Result, None, None]:
        """Yield a result for each input, in order; a bad input's has its `error`. Folders give one for each recording.

        Only a few inputs for each job are in flight, so memory stays flat. Closing the iterator stops the work.
        """
        jobs = job_count(jobs)
        if executor is None:
            with _threads(jobs if jobs > 1 else 0) as (threads, stop):
                task = partial(self._result_or_failure, _Run(sample_rate, options, jobs, threads, progress, stop))
                yield from ordered_map(task, _expanded(inputs), threads, jobs)
            return
        pipeline = self if isinstance(executor, ThreadPoolExecutor) else self._recipe
        task = partial(_in_worker, pipeline, Path.cwd(), _Run(sample_rate, options))
        with closing(ordered_map(task, _expanded(inputs), executor, jobs)) as results:
            for result in results:
                if progress:
                    progress(result.duration, 1.0)
                yield result

    def _result(self, run: _Run, item: _Input) -> Result:
        utterance, audio = item
        recording = open_recording(utterance, self.sample_rate, run.sample_rate, audio)
        job = Job(utterance, recording, run)
        result = self._process(job, **run.options)
        if run.progress:
            run.progress(0.0, 1.0 - job.fraction_done)
        source: dict[str, Any] = {"id": utterance.id, "path": utterance.path, "offset": utterance.start}
        return replace(result, duration=recording.duration, warnings=recording.warnings + result.warnings, **source)

    def _result_or_failure(self, run: _Run, item: _Input) -> Result:
        utterance = item[0]
        try:
            return self._result(run, item)
        except CancelledError:
            raise
        except CortivoxError as error:
            message = str(error)
        except Exception as error:  # a long batch should outlive even a fault of ours
            _log.debug("Failed on %s", utterance.path, exc_info=True)
            message = f"{utterance.path or 'the audio'}: failed unexpectedly with {error!r}"
        if run.progress:
            run.progress(0.0, 1.0)
        return Result(id=utterance.id, path=utterance.path, offset=utterance.start, error=message)


def open_recording(
    utterance: Utterance, target_rate: int, sample_rate: float | None = None, audio: Audio | None = None
) -> Recording:
    """Return the recording of an utterance, which is read from its path unless the audio itself is given."""
    if audio is None:
        audio = sys.stdin.buffer if utterance.path == STANDARD_INPUT else utterance.usable_path
    return Recording(audio, target_rate, sample_rate, utterance.start, utterance.end)


@contextmanager
def _threads(count: int) -> Iterator[tuple[ThreadPoolExecutor | None, threading.Event]]:
    """Yield a pool that starts its threads on demand, and a flag that is raised before the pool is waited for."""
    threads = ThreadPoolExecutor(count, "cortivox") if count else None
    stop = threading.Event()
    try:
        yield threads, stop
    finally:
        stop.set()
        if threads:
            threads.shutdown(cancel_futures=True)


def _as_input(audio: Audio | Utterance) -> _Input:
    if isinstance(audio, Utterance):
        return audio, None
    name = name_of(audio)
    return Utterance(name and Path(name).stem, name), audio if audio is not None else np.empty(())


def _expanded(inputs: Any) -> Iterator[_Input]:
    """Yield each input. A lone one stands for itself, though its letters, lines or samples could be iterated."""
    is_mono = isinstance(inputs, np.ndarray) and inputs.ndim == 1 and inputs.dtype.kind in "iuf"
    is_lone = is_mono or isinstance(inputs, str | os.PathLike | Utterance | BufferedIOBase)
    for audio in [inputs] if is_lone else inputs:
        if isinstance(audio, str | os.PathLike):
            yield from map(_as_input, find_utterances(audio))
        else:
            yield _as_input(audio)


@dataclass(frozen=True)
class _Recipe:
    """How to construct a pipeline again. The token tells two apart whose files may have changed in between."""

    kind: type[Pipeline]
    arguments: dict[str, Any] = field(compare=False)
    token: str = field(default_factory=lambda: uuid.uuid4().hex)


def _anchored(arguments: dict[str, Any]) -> dict[str, Any]:
    """Make path objects absolute, for workers that run in another folder."""
    return {
        name: Path(value).absolute() if isinstance(value, os.PathLike) else value for name, value in arguments.items()
    }


_building = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_building.acquire, after_in_parent=_building.release, after_in_child=_building.release)


def _built(recipe: _Recipe) -> Pipeline:
    with _building:
        return _build(recipe)


@lru_cache(maxsize=4)
def _build(recipe: _Recipe) -> Pipeline:
    return recipe.kind(**recipe.arguments)


def _in_worker(pipeline: Pipeline | _Recipe, client_folder: Path, run: _Run, item: _Input) -> Result:
    """Process one input, whose path is relative to the client's folder, and name it as the client does."""
    pipeline = _built(pipeline) if isinstance(pipeline, _Recipe) else pipeline
    utterance, audio = item
    if audio is not None or utterance.error or utterance.path in (None, STANDARD_INPUT):
        return pipeline._result_or_failure(run, item)
    given, absolute = utterance.usable_path, str(client_folder / utterance.usable_path)
    result = pipeline._result_or_failure(run, (replace(utterance, path=absolute), None))
    warnings = tuple(warning.replace(absolute, given) for warning in result.warnings)
    return replace(result, path=given, error=result.error and result.error.replace(absolute, given), warnings=warnings)
