"""The one way to run a decoder over recordings: reading, cutting, threads, executors, and failures per input."""

import logging
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from io import BufferedIOBase
from itertools import chain, takewhile
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import numpy as np

from cortivox.engine.batch.corpus import STANDARD_INPUT, Utterance, find_utterances
from cortivox.engine.batch.parallel import Item, Value, helped_map, job_count, ordered_map, short_together
from cortivox.engine.batch.recipe import Recipe
from cortivox.engine.inputs.channels import ChannelQueue, by_start
from cortivox.engine.inputs.sources import Cut, Reader, Source, Sources
from cortivox.engine.results import Result
from cortivox.engine.results.finishing import Draft, finished
from cortivox.errors import CortivoxError
from cortivox.frontend.audio import DEFAULT_SELECTION, Audio, Selection, name_of

# Called from any thread with the seconds of audio, and the fraction of one input, done since the last call.
Progress = Callable[[float, float], None]
Outcome = TypeVar("Outcome", bound=Result[Any])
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

    def map(self, function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
        """Yield `function(item)` for each item, in order, with the help of any thread that has no input of its own."""

        def unless_cancelled(item: Item) -> Value:
            self.check()
            return function(item)

        if self.threads is None:
            return map(unless_cancelled, items)
        return helped_map(unless_cancelled, items, self.threads, self.jobs)


class Job:
    """One channel of an input in progress, or the mix of its channels."""

    def __init__(self, utterance: Utterance, source: Source, cuts: Iterator[Cut], run: _Run) -> None:
        self.utterance, self.source, self._cuts, self.map = utterance, source, cuts, run.map

    def cuts(self) -> Iterator[Cut]:
        """Yield the utterances, timed in the whole recording."""
        return self._cuts


class Channels:
    """One input in progress. A task takes its utterances either from `each` or from `in_order`."""

    def __init__(self, utterance: Utterance, source: Source, reader: Reader, run: _Run) -> None:
        self.utterance, self.source, self.map = utterance, source, run.map
        self.heard: set[int] = set()  # the channels that have had an utterance so far
        self._reader, self._run, self._queue = reader, run, ChannelQueue(self._cuts())
        self._seconds_done = self.fraction_done = 0.0

    def each(self, work: Callable[[Job], Value]) -> dict[int | None, Value]:
        """Return what `work` makes of each channel that is decoded by itself, by its `label`."""
        with self._queue as queue:
            values = [work(Job(self.utterance, self.source, self._reported(cuts), self._run)) for cuts in queue]
        self._report()
        return dict(zip(map(self.label, queue.channels or [1]), values, strict=True))

    def in_order(self) -> Iterator[tuple[int, Cut]]:
        """Yield the utterances of all channels as they start, each with its channel."""
        with self._queue:
            yield from by_start(self._cuts(), lambda: self._reader.n_channels > 1)

    def label(self, channel: int) -> int | None:
        """Return the channel that results name, once all is read: none, unless it was decoded by itself."""
        wanted = self.utterance.selection.channel
        if self._reader.n_channels > 1 and not isinstance(wanted, str):
            return int(wanted)
        return channel if len(self.heard) > 1 or (self._reader.n_channels > 1 and wanted == "separate") else None

    def _cuts(self) -> Generator[tuple[int, Cut], None, None]:
        for channel, cut in self.source.channel_cuts(self._blocks(), self.utterance):
            self.heard.add(channel)
            yield channel, cut

    def _blocks(self) -> Iterator[np.ndarray]:
        for block in self._reader:
            self._run.check()
            yield block
            self._report()

    def _reported(self, cuts: Iterator[Cut]) -> Iterator[Cut]:
        for cut in cuts:
            yield cut
            self._report()

    def _report(self) -> None:
        if self._run.progress:
            read, expected = self._reader.duration, self._reader.expected_duration
            seconds = max(read - min(self._queue.waiting_seconds, read) / 2, self._seconds_done)
            fraction = min(seconds / expected, 1.0) if expected else 0.0
            self._run.progress(seconds - self._seconds_done, fraction - self.fraction_done)
            self._seconds_done, self.fraction_done = seconds, fraction


class Pipeline(Generic[Outcome]):
    """The base of everything that turns recordings into results: input, utterances, the task's work, finishing.

    A subclass writes `_process`, which must be safe to call from many threads. It pickles as its configuration, a
    frozen dataclass of the arguments of its constructor, and a process that unpickles it many times constructs it once.
    """

    def __init__(self, config: object, sources: Sources) -> None:
        self._recipe, self._sources = Recipe.of(type(self), config), sources
        self.sample_rate = sources.audio.rate

    def __reduce__(self) -> tuple[Any, ...]:
        return Recipe.built, (self._recipe,)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def _process(self, job: Job, *args: Any, **options: Any) -> Draft:
        """Return what the task makes of the utterances of one channel."""
        raise NotImplementedError

    def _process_channels(self, channels: Channels, **options: Any) -> Draft:
        """Return what the task makes of one input."""
        draft = Draft.of_channels(drafts := channels.each(partial(self._process, **options)))
        return draft.said_once() if len(drafts) > 1 and channels.utterance.selection.channel == "auto" else draft

    def _run(
        self,
        given: Audio | Utterance,
        sample_rate: float | None = None,
        jobs: int | None = None,
        is_scores: bool = False,
        selection: Selection = DEFAULT_SELECTION,
        **options: Any,
    ) -> Outcome:
        """Process one input, sharing its utterances among `jobs` threads. A bad input raises `CortivoxError`."""
        jobs, source = job_count(jobs), self._sources.scores if is_scores else self._sources.audio
        with _threads(jobs - 1) as (threads, stop):
            run = _Run(sample_rate, options, jobs, threads, stop=stop)
            return self._result(source.on_threads(jobs), run, _as_input(given, selection))

    def _run_many(
        self,
        inputs: Iterable[Audio | Utterance],
        executor: Executor | None = None,
        jobs: int | None = None,
        sample_rate: float | None = None,
        progress: Progress | None = None,
        selection: Selection = DEFAULT_SELECTION,
        **options: Any,
    ) -> Generator[Outcome, None, None]:
        """Yield a result for each input, in order; a bad input's has its `error`. Folders give one for each recording.

        Only a few inputs for each job are in flight, so memory stays flat. Closing the iterator stops the work.
        """
        jobs = job_count(jobs)
        if executor is None:
            with _threads(jobs if jobs > 1 else 0) as (threads, stop):
                run = _Run(sample_rate, options, jobs, threads, progress, stop)
                # The next item of an iterator may be long due.
                seconds = 0.0 if isinstance(inputs, Iterator) else self._sources.audio.group_seconds
                groups = short_together(_expanded(inputs, selection), partial(self._stated_seconds, run), seconds)
                with closing(ordered_map(partial(self._results_of_group, run), groups, threads, jobs)) as results:
                    yield from chain.from_iterable(results)
            return
        pipeline = self if isinstance(executor, ThreadPoolExecutor) else self._recipe
        task = partial(_in_worker, pipeline, Path.cwd(), _Run(sample_rate, options))
        with closing(ordered_map(task, _expanded(inputs, selection), executor, jobs)) as results:
            for result in results:
                if progress:
                    progress(result.duration, 1.0)
                yield result

    def _stated_seconds(self, run: _Run, item: _Input) -> float | None:
        """Return the length of an input that states it, and that can be read again."""
        utterance, given = item
        with suppress(Exception):  # its own turn will report the fault
            is_file = given is None and utterance.path != STANDARD_INPUT and Path(utterance.usable_path).is_file()
            if is_file or isinstance(given, np.ndarray):
                reader = self._sources.audio.open(utterance, given, run.sample_rate)
                next(iter(reader))
                return reader.expected_duration
        return None

    def _results_of_group(self, run: _Run, group: list[_Input]) -> list[Outcome]:
        source = self._sources.audio.on_threads(run.jobs)
        if len(group) == 1:
            return [self._result_or_failure(source, run, group[0])]
        recordings = list[list[Cut]]()
        for utterance, given in group:
            with suppress(Exception):  # likewise
                blocks = source.open(utterance, given, run.sample_rate)
                channels = Channels(utterance, source, blocks, replace(run, progress=None))
                recordings += channels.each(_first_cuts).values()
        run.check()
        with suppress(Exception):  # likewise
            source = source.primed(recordings)
        task = partial(self._result_or_failure, source, run)
        return list(helped_map(task, group, run.threads, run.jobs) if run.threads else map(task, group))

    def _result(self, source: Source, run: _Run, item: _Input) -> Any:
        utterance, given = item
        reader = source.open(utterance, given, run.sample_rate)
        channels = Channels(utterance, source, reader, run)
        draft = self._process_channels(channels, **run.options)
        if run.progress:
            run.progress(0.0, 1.0 - channels.fraction_done)
        origin = {"id": utterance.id, "path": utterance.path, "offset": utterance.start, "duration": reader.duration}
        return finished(draft, reader.warnings, file_and_channel=utterance.file_and_channel, **origin)

    def _result_or_failure(self, source: Source, run: _Run, item: _Input) -> Any:
        utterance = item[0]
        try:
            return self._result(source, run, item)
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


def _first_cuts(job: Job) -> list[Cut]:
    """A header may understate the length."""
    return list(takewhile(lambda cut: cut.end - job.utterance.start <= job.source.group_seconds, job.cuts()))


def _as_input(audio: Audio | Utterance, selection: Selection) -> _Input:
    if isinstance(audio, Utterance):
        return audio.selected(selection), None
    name = name_of(audio)
    utterance = Utterance(name and Path(name).stem, name, selection=selection)
    return utterance, audio if audio is not None else np.empty((), object)


def _expanded(inputs: Any, selection: Selection) -> Iterator[_Input]:
    """Yield each input. A lone one stands for itself, though its letters, lines or samples could be iterated."""
    is_mono = isinstance(inputs, np.ndarray) and inputs.ndim == 1 and inputs.dtype.kind in "iuf"
    is_lone = is_mono or isinstance(inputs, str | os.PathLike | Utterance | BufferedIOBase)
    for audio in [inputs] if is_lone else inputs:
        if isinstance(audio, str | os.PathLike):
            yield from (_as_input(utterance, selection) for utterance in find_utterances(audio))
        else:
            yield _as_input(audio, selection)


def _in_worker(pipeline: Any, client_folder: Path, run: _Run, item: _Input) -> Any:
    """Process one input, whose path is relative to the client's folder, and name it as the client does."""
    pipeline = pipeline.built() if isinstance(pipeline, Recipe) else pipeline
    process, (utterance, audio) = partial(pipeline._result_or_failure, pipeline._sources.audio, run), item
    if audio is not None or utterance.error or utterance.path in (None, STANDARD_INPUT):
        return process(item)
    given, absolute = utterance.usable_path, str(client_folder / utterance.usable_path)
    result = process((replace(utterance, path=absolute), None))
    warnings = tuple(warning.replace(absolute, given) for warning in result.warnings)
    return replace(result, path=given, error=result.error and result.error.replace(absolute, given), warnings=warnings)
