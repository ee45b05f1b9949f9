"""Where results go: standard output, one file, or a folder with a file for each input."""

import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from io import FileIO, TextIOWrapper
from itertools import count
from pathlib import Path

import click

from cortivox.cli.resume import EarlierFile, is_finished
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
    can_resume = False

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

    def write(self, index: int, *results: Result) -> None:
        """Write results for `pending[index]`. A file gets all of them or none."""
        with _writing("standard output"):
            sys.stdout.write("".join(map(self.writer.render, results)))
            sys.stdout.flush()

    def _encoded(self, results: Iterable[Result]) -> bytes:
        return "".join(map(self.writer.render, results)).encode(errors="backslashreplace")


class _FileOutput(Output):
    """One file. It grows as NAME.partial, which replaces it at the end and which a killed run can resume from."""

    def __init__(self, writer: Writer, utterances: Sequence[Utterance], path: Path, resume: bool) -> None:
        super().__init__(writer, utterances)
        self._is_device = path.exists() and not path.is_file()
        self._path = path if self._is_device else path.resolve()
        self._draft = path if self._is_device else self._path.with_name(f"{self._path.name}.partial")
        self._earlier: EarlierFile | None = None
        self.can_resume = not self._is_device
        if resume and self.can_resume:
            self._resume()

    def targets(self) -> Iterable[Path]:
        return self._path, self._draft

    def _resume(self) -> None:
        if not self.writer.names_inputs:
            self.pending = () if self._path.exists() else self.pending
        elif path := next(filter(Path.is_file, (self._draft, self._path)), None):
            self._earlier = EarlierFile(self.writer, path, is_draft=path == self._draft)
            with _writing(self._path):
                self.pending = self._earlier.missing(self.pending)

    @contextmanager
    def opened(self) -> Iterator[None]:
        with _writing(self._path):
            if not self._is_device:
                with atomic_path(self._draft) as fresh, fresh.open("wb") as file:
                    file.writelines(self._earlier.lines_to_keep(self.pending) if self._earlier else ())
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

    def write(self, index: int, *results: Result) -> None:
        data = self._encoded(results)
        with _writing(self._path):
            n_written = 0
            while n_written < len(data):
                n_written += self._file.write(data[n_written:])
        self._size += n_written
        # An input without words may write nothing, and still replaces the earlier output; a failed one does not.
        self._has_results |= bool(data) or not any(result.error for result in results)


class _FolderOutput(Output):
    """A file for each input, named after its id. A failed input leaves none, so that resuming tries it again."""

    has_separate_files = True
    can_resume = True

    def __init__(self, writer: Writer, utterances: Sequence[Utterance], folder: Path, resume: bool) -> None:
        self._folder = folder
        paths = (folder / (name + SUFFIXES[writer.format]) for name in _distinct_names(utterances))
        wanted = list(zip(paths, utterances, strict=True))
        if resume:
            with _writing(folder):
                wanted = [(path, utterance) for path, utterance in wanted if not is_finished(path, utterance, writer)]
        self._paths = [path for path, _ in wanted]
        super().__init__(replace(writer, with_id=False), [utterance for _, utterance in wanted])

    def targets(self) -> Iterable[Path]:
        return self._paths

    @contextmanager
    def opened(self) -> Iterator[None]:
        with _writing(self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)
        yield

    def write(self, index: int, *results: Result) -> None:
        if not any(result.error for result in results):
            with atomic_path(self._paths[index]) as draft:
                draft.write_bytes(self._encoded(results))


def plan_output(
    writer: Writer, utterances: Sequence[Utterance], output: str | None, output_format: str | None, resume: bool
) -> Output:
    """Choose the destination and the format."""
    path = None if output is None or output == "-" else Path(output)
    is_folder = path is not None and _is_folder(str(output))
    suffix_format = _FORMAT_OF_SUFFIX.get(path.suffix.lower()) if path and not is_folder else None
    writer = replace(writer, format=output_format or suffix_format or "text")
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


def _is_folder(output: str) -> bool:
    path = Path(output)
    is_new_without_suffix = not path.suffix and not path.exists()
    return path.is_dir() or output.endswith(("/", os.sep)) or is_new_without_suffix


def _distinct_names(utterances: Sequence[Utterance]) -> Iterator[str]:
    """Yield relative names that stay inside a folder and differ even where letter case does not count."""
    names = list(map(_safe_name, utterances))
    n_uses = Counter(map(str.casefold, names))
    taken = {name for name, n in n_uses.items() if n == 1}
    numbers: defaultdict[str, Iterator[int]] = defaultdict(lambda: count(2))
    for name, utterance in zip(names, utterances, strict=True):
        if n_uses[name.casefold()] > 1:
            name = with_suffix = name + Path(utterance.path or "").suffix
            while name.casefold() in taken:
                name = f"{with_suffix}-{next(numbers[with_suffix])}"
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
