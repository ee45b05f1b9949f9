"""Where results go: standard output, one file, or a folder with a file for each input."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from io import FileIO, TextIOWrapper
from itertools import count, groupby
from pathlib import Path

import click

from cortivox.engine.batch.corpus import AUDIO_SUFFIXES, Utterance
from cortivox.engine.output.writers import SUFFIXES, Writer
from cortivox.engine.results import Result
from cortivox.errors import InputError
from cortivox.files import atomic_path, overwritten_input

_FORMAT_OF_SUFFIX = {suffix.lower(): name for name, suffix in SUFFIXES.items()} | {".json": "jsonl"}
_UNSAFE_IN_NAMES = re.compile(r'[\x00-\x1f\\:*?"<>|]|^\.\.?$')


class Output:
    """Standard output, and the base of the other destinations. `pending` are the utterances still to be written."""

    has_separate_files = False

    def __init__(self, writer: Writer, utterances: Sequence[Utterance]) -> None:
        self.writer = writer
        self.pending = utterances

    @property
    def is_appendable(self) -> bool:
        """Whether the utterances of a stream can be written one at a time."""
        return self.writer.has_lines and not self.has_separate_files

    def targets(self) -> Iterable[Path]:
        """Return every path that may be written."""
        return ()

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Allow writing. However the block ends, what was written is kept."""
        if isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
        yield

    def write(self, index: int, result: Result) -> None:
        """Write a result for `pending[index]`."""
        with _writing("standard output"):
            sys.stdout.write(self.writer.render(result))
            sys.stdout.flush()

    def note_success(self) -> None:
        """Count the output as written even if it stays empty, as it does for a stream without words."""

    def _encoded(self, result: Result) -> bytes:
        return self.writer.render(result).encode(errors="backslashreplace")


class _FileOutput(Output):
    """One file. It grows as NAME.partial, which replaces it at the end and which a killed run can resume from."""

    def __init__(self, writer: Writer, utterances: Sequence[Utterance], path: Path, resume: bool) -> None:
        super().__init__(writer, utterances)
        self._is_device = path.exists() and not path.is_file()
        self._path = path if self._is_device else path.resolve()
        self._draft = path if self._is_device else self._path.with_name(f"{self._path.name}.partial")
        self._earlier: Path | None = None
        self._unfinished: set[str] = set()
        if resume and not self._is_device:
            self._resume()

    def targets(self) -> Iterable[Path]:
        return self._path, self._draft

    def _resume(self) -> None:
        if self.writer.format not in ("jsonl", "ctm") and not self.writer.with_id:
            self.pending = () if self._path.exists() else self.pending
            return
        self._earlier = next(filter(Path.is_file, (self._draft, self._path)), None)
        with _writing(self._path):
            finished = Counter(key for key, _ in self._finished_records())
        # Records cannot tell apart inputs that share an id, so those are all done again unless all were finished.
        self._unfinished = set(Counter(self.writer.key(utterance.id) for utterance in self.pending) - finished)
        self.pending = [utterance for utterance in self.pending if self.writer.key(utterance.id) in self._unfinished]

    def _finished_records(self) -> Iterator[tuple[str, bytes]]:
        """Yield the id and the lines of each input that an earlier run finished."""
        if self._earlier is None:
            return
        has_many_lines = self.writer.format == "ctm" or (self.writer.format == "text" and self.writer.with_times)
        with self._earlier.open("rb") as file:
            whole_lines = (line for line in file if line.endswith(b"\n"))
            runs = groupby(whole_lines, lambda line: self.writer.finished_key(line.decode(errors="replace")))
            held: list[tuple[str, bytes]] = []
            for key, lines in runs:
                yield from held
                records = [b"".join(lines)] if has_many_lines else lines
                held = [(key, record) for record in records] if key is not None else []
            if not has_many_lines or self._earlier == self._path:  # a kill may have cut a draft's last record
                yield from held

    @contextmanager
    def opened(self) -> Iterator[None]:
        with _writing(self._path):
            if not self._is_device:
                with atomic_path(self._draft) as fresh, fresh.open("wb") as file:
                    file.writelines(lines for key, lines in self._finished_records() if key not in self._unfinished)
            self._file = FileIO(self._draft, "a")
        self._size = self._file.tell() if self._file.seekable() else 0
        self._has_results = bool(self._size)
        try:
            yield
        finally:
            with _writing(self._path), self._file:
                if not self._is_device:
                    self._publish()

    def _publish(self) -> None:
        self._file.truncate(self._size)  # an interruption or a full disk may have left half a result
        self._file.close()
        if self._has_results:
            self._draft.replace(self._path)
        else:
            self._draft.unlink()

    def write(self, index: int, result: Result) -> None:
        data = self._encoded(result)
        with _writing(self._path):
            n_written = 0
            while n_written < len(data):
                n_written += self._file.write(data[n_written:])
        self._size += n_written
        self._has_results |= bool(data) or not result.error

    def note_success(self) -> None:
        self._has_results = True


class _FolderOutput(Output):
    """A file for each input, named after its id. A failed input leaves none, so that resuming tries it again."""

    has_separate_files = True

    def __init__(self, writer: Writer, utterances: Sequence[Utterance], folder: Path, resume: bool) -> None:
        self._folder = folder
        names = [name + SUFFIXES[writer.format] for name in _distinct_names(utterances)]
        wanted = [index for index, name in enumerate(names) if not (resume and os.path.lexists(folder / name))]
        self._names = [names[index] for index in wanted]
        super().__init__(replace(writer, with_id=False), [utterances[index] for index in wanted])

    def targets(self) -> Iterable[Path]:
        return (self._folder / name for name in self._names)

    @contextmanager
    def opened(self) -> Iterator[None]:
        with _writing(self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)
        yield

    def write(self, index: int, result: Result) -> None:
        if not result.error:
            with atomic_path(self._folder / self._names[index]) as draft:
                draft.write_bytes(self._encoded(result))


def plan_output(
    writer: Writer, utterances: Sequence[Utterance], output: str | None, output_format: str | None, resume: bool
) -> Output:
    """Choose the destination and the format. A new path without a suffix is a folder."""
    path = None if output in (None, "-") else Path(str(output))
    suffix_format = _FORMAT_OF_SUFFIX.get(path.suffix.lower()) if path else None
    is_folder = path and (path.is_dir() or str(output).endswith(("/", os.sep)) or not (path.suffix or path.exists()))
    writer = replace(writer, format=output_format or (None if is_folder else suffix_format) or "text")
    if path and is_folder:
        return _FolderOutput(writer, utterances, path, resume)
    if len(utterances) > 1 and not writer.has_lines:
        raise click.UsageError(
            f"One {writer.format} file holds one recording; for {len(utterances)}, give --output FOLDER/"
        )
    if path and path.suffix.lower() in AUDIO_SUFFIXES and path.is_file():  # as from `--output *.wav`
        raise click.UsageError(f"The output would overwrite the recording {path}; choose another --output.")
    if path:
        return _FileOutput(writer, utterances, path, resume)
    if resume:
        raise click.UsageError("--skip-existing needs --output.")
    return Output(writer, utterances)


def refuse_overwriting(targets: Iterable[Path], inputs: Iterable[str | Path]) -> None:
    """Stop if a target is one of the inputs, under whatever name or link."""
    if path := overwritten_input(targets, inputs):
        raise click.UsageError(f"The output would overwrite the input {path}; choose another --output.")


def _distinct_names(utterances: Sequence[Utterance]) -> Iterator[str]:
    """Yield relative names that stay inside a folder and differ even where letter case does not count."""
    n_uses = Counter(_safe_name(utterance).casefold() for utterance in utterances)
    numbers: dict[str, Iterator[int]] = {}
    taken = {name for name, n in n_uses.items() if n == 1}
    for utterance in utterances:
        name = _safe_name(utterance)
        if n_uses[name.casefold()] > 1:
            name = base = name + Path(utterance.path or "").suffix
            while name.casefold() in taken:
                name = f"{base}-{next(numbers.setdefault(base, count(2)))}"
            taken.add(name.casefold())
        yield name


def _safe_name(utterance: Utterance) -> str:
    return "/".join(_UNSAFE_IN_NAMES.sub("_", part) for part in str(utterance.id).split("/") if part) or "_"


@contextmanager
def _writing(destination: str | Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # the reader has all that it wants, and click ends quietly
    except OSError as error:
        raise InputError(f"{destination}: cannot be written: {error.strerror or error}") from error
