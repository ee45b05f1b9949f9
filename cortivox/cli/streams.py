"""`--stream`: feeding one recording to a live stream, and writing its utterances as they end."""

import os
import shutil
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from cortivox.cli.messages import printable
from cortivox.engine.batch.corpus import STANDARD_INPUT, Utterance
from cortivox.engine.inputs.sources import open_recording
from cortivox.engine.results import Result
from cortivox.engine.results.finishing import Draft, finished
from cortivox.frontend.channels import Signals, channel_signals


class StreamedInput:
    """One recording on its way through a stream for each of its talkers' channels.

    `write` takes each utterance as it ends; without it they are held. `rate` is the model's, and `given_rate` that of
    headerless audio.
    """

    def __init__(
        self,
        utterance: Utterance,
        open_stream: Callable[..., Any],
        rate: int,
        given_rate: int | None,
        write: Callable[[Result], None] | None,
    ) -> None:
        self._utterance, self._open_stream, self._rate = utterance, open_stream, rate
        self._wanted = utterance.selection.channel
        self._must_mix = self._wanted == "auto" and is_live(utterance.path)  # it cannot wait to tell talkers apart
        self._recording = open_recording(utterance, rate, given_rate, keeps_channels=not self._must_mix)
        self._streams: dict[int, tuple[float, Any]] = {}  # by channel, each with the time at which it began
        self._channels: set[int] = set()  # all that have had a stream
        self.held: list[Result] = []
        self._write = write or self.held.append

    def feed(self) -> None:
        """Feed all of the recording. After a KeyboardInterrupt, the streams can still be finished."""
        n_fed = 0
        try:
            for signals in channel_signals(self._recording, self._rate, self._wanted == "separate"):
                with _interruption_deferred():
                    self._advance(signals, self._utterance.start + n_fed / self._rate)
                n_fed += max(map(len, signals.values()), default=0)
        finally:
            _show_guess("")

    def finish(self) -> Result:
        """End the last utterances, and return one result for the recording, with the words that were held."""
        self._advance({}, 0.0)
        mixed = f"{self._recording.name}: its channels were mixed; if each has its own talker, give --channel separate"
        return finished(
            Draft.of_results(self.held),
            id=self._utterance.id,
            path=self._utterance.path,
            file_and_channel=self._utterance.file_and_channel,
            offset=self._utterance.start,
            duration=self._recording.duration,
            warnings=self._recording.warnings + ((mixed,) if self._must_mix and self._recording.n_channels > 1 else ()),
        )

    def _advance(self, signals: Signals, now: float) -> None:
        """Feed each channel's stream, and finish those that have no signal any more."""
        if len(self._channels) == 1 and signals.keys() - self._channels:  # the talker so far was one side of a call
            self.held[:] = [_moved(result, 0.0, *self._channels) for result in self.held]
        self._channels.update(signals)
        results = []
        for channel in sorted(self._streams.keys() | signals.keys()):
            start, stream = self._streams.get(channel) or (now, self._open_stream(sample_rate=self._rate))
            ended = stream.feed(signals[channel]) if channel in signals else stream.finish()
            results += [self._placed(result, start, channel) for result in ended]
            if channel in signals:
                self._streams[channel] = start, stream
            else:
                del self._streams[channel]
        for result in sorted(results, key=lambda result: result.offset):
            _show_guess("")
            self._write(result)
        if sys.stderr.isatty():  # asking for the guess also advances the search
            _show_guess(" | ".join(getattr(stream, "partial", "") for _, stream in self._streams.values()))

    def _placed(self, result: Result, start: float, channel: int) -> Result:
        chosen = None if isinstance(self._wanted, str) or self._recording.n_channels == 1 else self._wanted
        names = {name: getattr(self._utterance, name) for name in ("id", "path", "file_and_channel")}
        placed = _moved(result, start, channel if len(self._channels) > 1 else chosen)
        return replace(placed, offset=start + result.offset, **names)


def is_live(path: str | os.PathLike[str] | None) -> bool:
    """Say whether an input is standard input, a pipe or a device, which never gives the same audio again."""
    name = os.fspath(path or "")
    is_special = os.path.exists(name) and not (os.path.isfile(name) or os.path.isdir(name))  # noqa: PTH110, PTH112, PTH113
    return name == STANDARD_INPUT or is_special


def _moved(result: Result, seconds: float, channel: int | None) -> Result:
    words = tuple(replace(word.shifted(seconds), channel=channel) for word in result.words)
    alternatives = tuple(_moved(other, seconds, channel) for other in result.alternatives)
    return replace(result, words=words, alternatives=alternatives)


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
