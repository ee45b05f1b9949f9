"""`--stream`: feeding one recording to a live stream, and writing its utterances as they end."""

import os
import shutil
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from cortivox.cli.messages import printable
from cortivox.engine.batch.corpus import STANDARD_INPUT, Utterance
from cortivox.engine.results import Result
from cortivox.engine.results.finishing import Draft, finished
from cortivox.frontend.audio import Recording


class StreamedInput:
    """One recording on its way through a stream. `write` takes each utterance as it ends; without it they are held."""

    def __init__(
        self, utterance: Utterance, recording: Recording, stream: Any, write: Callable[[Result], None] | None
    ) -> None:
        self._utterance, self._recording, self._stream = utterance, recording, stream
        self.held: list[Result] = []
        self._write = write or self.held.append

    def feed(self) -> None:
        """Feed all of the recording. After a KeyboardInterrupt, the stream can still be finished."""
        try:
            for block in self._recording:
                with _interruption_deferred():
                    self._emit(self._stream.feed(block))
                    if sys.stderr.isatty():  # asking for the guess also advances the search
                        _show_guess(getattr(self._stream, "partial", ""))
        finally:
            _show_guess("")

    def finish(self) -> Result:
        """End the last utterance, and return one result for the recording, with the words that were held."""
        self._emit(self._stream.finish())
        return finished(
            Draft.of_results(self.held),
            id=self._utterance.id,
            path=self._utterance.path,
            file_and_channel=self._utterance.file_and_channel,
            offset=self._utterance.start,
            duration=self._recording.duration,
            warnings=self._recording.warnings,
        )

    def _emit(self, results: Sequence[Result]) -> None:
        for result in results:
            _show_guess("")
            placed = _shifted(result, self._utterance.start)
            offset = self._utterance.start + result.offset
            names = {name: getattr(self._utterance, name) for name in ("id", "path", "file_and_channel")}
            self._write(replace(placed, offset=offset, **names))


def is_live(path: str | os.PathLike[str] | None) -> bool:
    """Say whether an input is standard input, a pipe or a device, which never gives the same audio again."""
    name = os.fspath(path or "")
    is_special = os.path.exists(name) and not (os.path.isfile(name) or os.path.isdir(name))  # noqa: PTH110, PTH112, PTH113
    return name == STANDARD_INPUT or is_special


def _shifted(result: Result, seconds: float) -> Result:
    words = tuple(word.shifted(seconds) for word in result.words)
    return replace(result, words=words, alternatives=tuple(_shifted(other, seconds) for other in result.alternatives))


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


def _show_guess(guess: str) -> None:
    """Overwrite the terminal's last line with the end of the best guess so far."""
    if sys.stderr.isatty():
        text = printable(guess)
        sys.stderr.write(f"\r\x1b[K\x1b[2m{text[1 - shutil.get_terminal_size().columns :]}\x1b[0m\r")
        sys.stderr.flush()
