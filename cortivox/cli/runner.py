"""Running a command over its inputs: outputs, progress, messages, the closing summary and the exit status."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from cortivox.cli.messages import tell
from cortivox.cli.outputs import plan_output, refuse_overwriting
from cortivox.cli.progress import Meter
from cortivox.cli.streams import StreamedInput, is_live
from cortivox.engine.batch.cluster import cluster_executor
from cortivox.engine.batch.corpus import STANDARD_INPUT, Utterance, files_behind, find_utterances
from cortivox.engine.inputs.sources import open_recording
from cortivox.engine.output.writers import Writer
from cortivox.engine.results import Result
from cortivox.errors import AudioError, InputError
from cortivox.frontend.audio import Channel, Selection


class Batch:
    """A planned run. Make it before loading a model, so that a wrong call is refused at once.

    `inputs` are the command's path arguments, and the keywords from `output_format` on are those of `options.batch`.
    `utterances` replaces the search of the inputs for audio. No output may overwrite an input, or any file that the
    command's other parameters name. `with_times` makes the text format list the words with their times.
    `stream` says that `run_streams` will do the work.
    """

    def __init__(
        self,
        inputs: Sequence[str | Path],
        utterances: Sequence[Utterance] | None = None,
        *,
        with_times: bool = False,
        stream: bool = False,
        output_format: str | None,
        output: str | None,
        skip_existing: bool,
        channel: Channel,
        track: int | None,
        sample_rate: int | None,
        jobs: int | None,
        scheduler: str | None,
    ) -> None:
        _check_standard_input(inputs, scheduler)
        if stream and scheduler:
            raise click.UsageError("--stream runs on this machine; leave out --scheduler.")
        if stream and channel == "separate":
            raise click.UsageError("--stream takes one signal; give --channel mix or a channel's number.")
        if skip_existing and any(map(is_live, inputs)):
            raise click.UsageError("--skip-existing cannot tell whether a pipe brings the same audio as before.")
        if utterances is None:
            utterances = [utterance for path in inputs for utterance in find_utterances(path)]
        utterances = [utterance.selected(Selection(channel, track)) for utterance in utterances]
        is_one_file = len(utterances) == 1 and utterances[0].path in [str(path) for path in inputs]
        writer = Writer(with_id=not is_one_file, with_times=with_times, is_streamed=stream)
        self._output = plan_output(writer, utterances, output, output_format, skip_existing)
        named = [value for value in click.get_current_context().params.values() if isinstance(value, Path)]
        refuse_overwriting(self._output.targets(), files_behind([*inputs, *named], utterances))
        self._sample_rate, self._jobs, self._scheduler = sample_rate, jobs, scheduler
        self._counts = Counter(done=0, failed=0, skipped=len(utterances) - len(self._output.pending))
        self._audio_seconds = 0.0
        if self._counts["skipped"] and not self._output.writer.names_recordings:
            tell(
                f"Warning: {output} does not say which recordings it came from, as jsonl would. "
                "Inputs are skipped by name, even if they are other recordings."
            )

    @property
    def output_format(self) -> str:
        """The format that was named, or that the output's suffix implies."""
        return self._output.writer.format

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
                    self._stream(index, open_stream(sample_rate=sample_rate), sample_rate)
                except AudioError as error:
                    self._count(self._written(index, Result(id=utterance.id, path=utterance.path, error=str(error))))

    def _stream(self, index: int, stream: Any, sample_rate: int) -> None:
        output, utterance = self._output, self._output.pending[index]
        # Resuming takes whatever an output has as finished, so it never gets a part of a file that can be read again.
        keeps_part = is_live(utterance.path) or not output.can_resume
        write = partial(self._write_utterances, index) if keeps_part and output.is_appendable else None
        streamed = StreamedInput(utterance, open_recording(utterance, sample_rate, self._sample_rate), stream, write)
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
        if self.output_format != "jsonl":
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

    @contextmanager
    def _reporting(self) -> Iterator[Meter]:
        meter = Meter(len(self._output.pending))
        with self._output.opened(), meter.compilation_apart():
            try:
                yield meter
            except KeyboardInterrupt:
                self._summarise(meter)
                raise
        self._summarise(meter)
        if self._counts["failed"]:
            click.get_current_context().exit(1)

    def _summarise(self, meter: Meter) -> None:
        self._counts["left"] = len(self._output.pending) - self._counts["done"] - self._counts["failed"]
        counts = ", ".join(f"{n:,} {name}" for name, n in self._counts.items() if n or name == "done")
        tell(f"{counts}: {meter.pace(self._audio_seconds)}." if self._audio_seconds else f"{counts}.")


def _check_standard_input(inputs: Sequence[str | Path], scheduler: str | None) -> None:
    if n_uses := list(map(str, inputs)).count(STANDARD_INPUT):
        if n_uses > 1 or scheduler:
            raise click.UsageError("Standard input can be read only once, and not by a cluster.")
        if sys.stdin is None or sys.stdin.isatty():
            raise click.UsageError("'-' reads audio from standard input, but nothing is piped in.")
