"""Running a command over its inputs: outputs, progress, messages, the closing summary and the exit status."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import click

from cortivox.cli.messages import tell
from cortivox.cli.outputs import hold, named_files
from cortivox.cli.progress import Meter
from cortivox.cli.streams import StreamedInput, is_live
from cortivox.engine.batch.cluster import cluster_executor
from cortivox.engine.batch.corpus import STANDARD_INPUT, Utterance, files_behind, find_utterances
from cortivox.engine.output.destination import Request
from cortivox.engine.output.plan import destination_of, formats_of
from cortivox.engine.output.writers import Writer
from cortivox.engine.results import Result
from cortivox.errors import AudioError, InputError
from cortivox.frontend.audio import Channel, Selection

# The parameters that say where inputs and outputs are, or who does the work. All others shape the results.
_NOT_SETTINGS = {"inputs", "source", "formats", "output", "skip_existing", "overwrite", "jobs", "scheduler"}
_DEFAULTS = {"model": "en-us", "preset": "balanced", "search": "viterbi", "channel": "auto", "alternatives": 0}
_BEARABLE_ERRORS = 0.25


class Batch:
    """A planned run. Make it before loading a model, so that a wrong call is refused at once.

    `inputs` are the command's path arguments, and the keywords from `formats` on are those of `options.batch`.
    `utterances` replaces the search of the inputs for audio. No output may overwrite an input, or any file that the
    command's other parameters name. `with_times` makes the text format list the words with their times.
    `stream` says that `run_streams` will do the work. With `may_suggest_parakeet`, the summary does so if many
    words seem wrong.
    """

    def __init__(
        self,
        inputs: Sequence[str | Path],
        utterances: Sequence[Utterance] | None = None,
        *,
        with_times: bool = False,
        stream: bool = False,
        may_suggest_parakeet: bool = False,
        formats: Sequence[str],
        output: str,
        skip_existing: bool,
        channel: Channel,
        track: int | None,
        overwrite: bool,
        sample_rate: int | None,
        jobs: int | None,
        scheduler: str | None,
    ) -> None:
        _check_standard_input(inputs, scheduler)
        if stream and scheduler:
            raise click.UsageError("--stream runs on this machine; leave out --scheduler.")
        if skip_existing and any(map(is_live, inputs)):
            raise click.UsageError("--skip-existing cannot tell whether a pipe brings the same audio as before.")
        if utterances is None:
            utterances = [utterance for path in inputs for utterance in find_utterances(path)]
        utterances = [utterance.selected(Selection(channel, track)) for utterance in utterances]
        is_one_file = len(utterances) == 1 and utterances[0].path in [str(path) for path in inputs]
        self.formats = formats_of(output, formats)
        writers = [Writer(name, with_id=not is_one_file, with_times=with_times) for name in self.formats]
        read: Iterator[Path | int] = chain(files_behind([*inputs, *named_files()], utterances), _piped_in(inputs))
        request = Request(utterances, writers, _settings(), read, skip_existing, overwrite)
        self._output = hold(destination_of(output, request, has_named_format=bool(formats)))
        self._sample_rate, self._jobs, self._scheduler = sample_rate, jobs, scheduler
        self._counts = Counter(done=0, failed=0, skipped=len(utterances) - len(self._output.pending))
        self._audio_seconds = self._n_wrong_words = 0.0
        self._n_words, self._may_suggest_parakeet = 0, may_suggest_parakeet

    def run(self, process_many: Callable[..., Any]) -> None:
        """Write what a method such as `Recognizer.transcribe_many` yields; exit with status 1 if any input failed."""
        with cluster_executor(self._scheduler, self._jobs) as (executor, jobs), self._reporting() as meter:
            settings = {"executor": executor, "jobs": jobs, "sample_rate": self._sample_rate, "progress": meter.advance}
            with meter.shown(), closing(process_many(self._output.pending, **settings)) as results:
                for index, result in enumerate(results):
                    self._count(self._written(index, result))

    def run_streams(self, open_stream: Callable[..., Any], sample_rate: int) -> None:
        """Feed each input to a new stream at the model's rate, and write its utterances as they end."""
        with self._reporting():
            for index, utterance in enumerate(self._output.pending):
                try:
                    self._stream(index, open_stream, sample_rate)
                except AudioError as error:
                    self._count(self._written(index, Result(id=utterance.id, path=utterance.path, error=str(error))))

    def _stream(self, index: int, open_stream: Callable[..., Any], sample_rate: int) -> None:
        output, utterance = self._output, self._output.pending[index]
        # Resuming takes whatever an output has as finished, so it never gets a part of a file that can be read again.
        keeps_part = is_live(utterance.path) or not output.can_resume
        write = partial(self._write_utterances, index) if keeps_part and output.is_appendable else None
        streamed = StreamedInput(utterance, open_stream, sample_rate, self._sample_rate, write)
        try:
            streamed.feed()
        except KeyboardInterrupt:  # the usual end of a live recording
            if keeps_part:
                self._finish_stream(index, streamed)
            raise
        self._finish_stream(index, streamed)

    def _finish_stream(self, index: int, streamed: StreamedInput) -> None:
        whole = streamed.finish()
        if self._output.is_appendable:
            self._write_utterances(index, *streamed.held)
        else:
            whole = self._written(index, whole)
        self._count(whole)

    def _write_utterances(self, index: int, *results: Result) -> None:
        if self.formats != ["jsonl"]:
            # CTM times count from the offset, which must then be that of the input that their lines name.
            start = self._output.pending[index].start
            results = tuple(replace(result, offset=start) for result in results if result.words)
        self._output.write(index, *results)

    def _written(self, index: int, result: Result) -> Result:
        try:
            self._output.write(index, result)
        except InputError as error:
            if not self._output.has_separate_files:
                raise
            return replace(result, error=str(error))
        return result

    def _count(self, result: Result) -> None:
        for warning in result.warnings:
            tell(f"Warning: {warning}")
        if result.error:
            tell(f"Error: {result.error}")
        self._counts["failed" if result.error else "done"] += 1
        self._audio_seconds += result.duration
        self._n_words += len(result.words)
        self._n_wrong_words += sum(1 - (word.confidence or 0) for word in result.words)

    @contextmanager
    def _reporting(self) -> Iterator[Meter]:
        meter = Meter(len(self._output.pending))
        try:
            with meter.compilation_apart():
                yield meter
        except KeyboardInterrupt:
            self._summarise(meter)
            raise
        finally:
            self._output.close(has_ended=not self._n_left())
        self._summarise(meter)
        if self._counts["failed"]:
            click.get_current_context().exit(1)

    def _n_left(self) -> int:
        return len(self._output.pending) - self._counts["done"] - self._counts["failed"]

    def _summarise(self, meter: Meter) -> None:
        self._counts["left"] = self._n_left()
        counts = ", ".join(f"{n:,} {name}" for name, n in self._counts.items() if n or name == "done")
        tell(f"{counts}: {meter.pace(self._audio_seconds)}." if self._audio_seconds else f"{counts}.")
        if self._may_suggest_parakeet and self._n_wrong_words > _BEARABLE_ERRORS * self._n_words:
            tell(
                f"By their confidences, about {self._n_wrong_words / self._n_words:.0%} of these words are wrong. "
                "--model parakeet makes far fewer errors on such speech; it needs a download."
            )


def _settings() -> dict[str, Any]:
    """Return the command, and those of its parameters that shape results and do not have their default."""
    context = click.get_current_context()
    settings = {"command": context.command.name, **context.params}
    return {
        name: value
        for name, value in settings.items()
        if name not in _NOT_SETTINGS and value is not False and value not in (None, (), _DEFAULTS.get(name))
    }


def _piped_in(inputs: Sequence[str | Path]) -> Iterator[int]:
    if STANDARD_INPUT in inputs:
        with suppress(OSError):  # a stand-in has no descriptor
            yield sys.stdin.fileno()


def _check_standard_input(inputs: Sequence[str | Path], scheduler: str | None) -> None:
    if n_uses := list(map(str, inputs)).count(STANDARD_INPUT):
        if n_uses > 1 or scheduler:
            raise click.UsageError("Standard input can be read only once, and not by a cluster.")
        if sys.stdin is None or sys.stdin.isatty():
            raise click.UsageError("'-' reads audio from standard input, but nothing is piped in.")
