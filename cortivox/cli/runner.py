"""Running a command over its inputs: outputs, progress, messages, the closing summary and the exit status."""

import shutil
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from cortivox.cli.messages import printable, tell
from cortivox.cli.outputs import plan_output, refuse_overwriting
from cortivox.cli.progress import Meter
from cortivox.engine.batch.cluster import cluster_executor
from cortivox.engine.batch.corpus import STANDARD_INPUT, Utterance, files_behind, find_utterances
from cortivox.engine.batch.pipeline import open_recording
from cortivox.engine.output.writers import Writer
from cortivox.engine.results import Result, mean_confidence
from cortivox.errors import AudioError, InputError
from cortivox.frontend.audio import Recording


class Batch:
    """A planned run. Make it before loading a model, so that a wrong call is refused at once.

    `inputs` are the command's path arguments, and the keywords from `output_format` on are those of `options.batch`.
    `utterances` replaces the search of the inputs for audio. No output may overwrite an input, or any file that the
    command's other parameters name. `with_times` makes the text format list the words with their times.
    """

    def __init__(
        self,
        inputs: Sequence[str | Path],
        utterances: Sequence[Utterance] | None = None,
        *,
        with_times: bool = False,
        output_format: str | None,
        output: str | None,
        skip_existing: bool,
        sample_rate: int | None,
        jobs: int | None,
        scheduler: str | None,
    ) -> None:
        _check_standard_input(inputs, scheduler)
        if utterances is None:
            utterances = [utterance for path in inputs for utterance in find_utterances(path)]
        is_one_file = len(utterances) == 1 and utterances[0].path in [str(path) for path in inputs]
        writer = Writer(with_id=not is_one_file, with_times=with_times)
        self._output = plan_output(writer, utterances, output, output_format, skip_existing)
        named = [value for value in click.get_current_context().params.values() if isinstance(value, Path)]
        refuse_overwriting(self._output.targets(), files_behind([*inputs, *named], utterances))
        self._sample_rate, self._jobs, self._scheduler = sample_rate, jobs, scheduler
        self._counts = Counter(done=0, failed=0, skipped=len(utterances) - len(self._output.pending))
        self._audio_seconds = 0.0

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
        if self._scheduler:
            raise click.UsageError("--stream runs on this machine; leave out --scheduler.")
        with self._reporting():
            for index, utterance in enumerate(self._output.pending):
                try:
                    recording = open_recording(utterance, sample_rate, self._sample_rate)
                    self._stream(index, recording, open_stream(sample_rate=sample_rate))
                except AudioError as error:
                    self._count(self._written(index, Result(id=utterance.id, path=utterance.path, error=str(error))))

    def _stream(self, index: int, recording: Recording, stream: Any) -> None:
        utterance = self._output.pending[index]
        source: dict[str, Any] = {"id": utterance.id, "path": utterance.path}
        held: list[Result] = []

        def emit(results: Iterable[Result]) -> None:
            for result in results:
                _show_partial("")
                placed = _shifted(result, utterance.start)
                if not self._output.is_appendable:
                    held.append(placed)
                elif placed.words or self.output_format == "jsonl":
                    # CTM times count from the offset, which must then be that of the input that their lines name.
                    offset = utterance.start + (result.offset if self.output_format == "jsonl" else 0)
                    self._output.write(index, replace(placed, offset=offset, **source))

        def finish() -> None:
            _show_partial("")
            emit(stream.finish())
            source.update(offset=utterance.start, duration=recording.duration, warnings=recording.warnings)
            whole = _joined(held, **source)
            self._output.note_success()
            self._count(whole if self._output.is_appendable else self._written(index, whole))

        try:
            for block in recording:
                with _interruption_deferred():
                    emit(stream.feed(block))
                    if sys.stderr.isatty():  # asking for the guess also advances the search
                        _show_partial(getattr(stream, "partial", ""))
        except KeyboardInterrupt:  # the usual end of a live recording
            finish()
            raise
        finish()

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
        with self._output.opened():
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


def _shifted(result: Result, seconds: float) -> Result:
    words = tuple(word.shifted(seconds) for word in result.words)
    return replace(result, words=words, alternatives=tuple(_shifted(other, seconds) for other in result.alternatives))


def _joined(results: Sequence[Result], **fields: Any) -> Result:
    """Return one result for the utterances of a stream, without their alternatives."""
    words = [word for result in results for word in result.words]
    rule = next((result.rule for result in results if result.rule), None)
    tags = tuple(tag for result in results for tag in result.tags)
    return Result.from_words(words, confidence=mean_confidence(words), rule=rule, tags=tags, **fields)


@contextmanager
def _interruption_deferred() -> Iterator[None]:
    """Let the block finish before Ctrl-C takes effect, so that a stream is left fit to be finished."""
    received = []
    handlers = {kind: signal.signal(kind, lambda *_: received.append(True)) for kind in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for kind, handler in handlers.items():
            signal.signal(kind, handler)
    if received:
        raise KeyboardInterrupt


def _check_standard_input(inputs: Sequence[str | Path], scheduler: str | None) -> None:
    if n_uses := list(map(str, inputs)).count(STANDARD_INPUT):
        if n_uses > 1 or scheduler:
            raise click.UsageError("Standard input can be read only once, and not by a cluster.")
        if sys.stdin is None or sys.stdin.isatty():
            raise click.UsageError("'-' reads audio from standard input, but nothing is piped in.")


def _show_partial(guess: str) -> None:
    """Overwrite the terminal's last line with the end of the best guess so far."""
    if sys.stderr.isatty():
        text = printable(guess)
        sys.stderr.write(f"\r\x1b[K\x1b[2m{text[1 - shutil.get_terminal_size().columns :]}\x1b[0m\r")
        sys.stderr.flush()
