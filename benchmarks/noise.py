"""Wake words and commands in a kitchen, and what is heard in sound that is not speech."""

import json
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks.measure import data_folder, print_table
from cortivox import KeywordSpotter, Recognizer, Result, WakeStream, read_samples
from cortivox.engine.batch.corpus import read_corpus

RATE = 16000
WAKE_WORDS = ("alexa", "computer", "smart mirror", "jarvis", "snowboy")
COMMANDS = (
    "lights on", "lights off", "open the door", "call home", "stop", "next track", "volume up", "what time is it",
    "set a timer for twenty minutes",
)  # fmt: skip

_PEAK_SAMPLES = 2048

Order = tuple[dict[str, str], np.ndarray]  # its slots and its samples


@click.command()
@click.option(
    "--sounds", type=click.Path(exists=True, path_type=Path), help="Recordings without speech; default: noise."
)
@click.option(
    "--every", type=click.IntRange(1), default=1, metavar="N", help="Use only every N-th recording of speech."
)
@click.option("--model", default="en-us", show_default=True)
def command(sounds: Path | None, every: int, model: str) -> None:
    """Count false alarms on other sound, and the wake words and coffee orders that are heard right in noise."""
    recognizer, spotter = Recognizer(model), KeywordSpotter(WAKE_WORDS, model)
    paths = sorted(path for path in (sounds or data_folder("noise")).rglob("*") if path.suffix in (".wav", ".flac"))
    recordings = [read_samples(path, RATE) for path in paths]
    minutes = sum(map(len, recordings)) / RATE / 60
    rows = _false_alarms(recognizer, spotter, recordings)
    print_table(f"In {minutes:.0f} minutes without speech", ("heard", "in files", "in streams"), rows)

    ordering = recognizer.with_grammar(data_folder("coffee-orders") / "orders.gram")
    said, orders = spoken("wake-words", every), coffee_orders(every)
    rows = [["wake words found", snr, *_both(spotter, said, snr, lambda key, r: key in r.text)] for snr in (None, 6)]
    rows += [
        ["every slot right", snr, *_both(ordering, orders, snr, lambda slots, r: r.slots == slots)] for snr in (24, 6)
    ]
    talk = spoken("librispeech-dev-other", every)
    rows += [["other speech taken for an order", None, *_both(ordering, talk, None, lambda _, r: bool(r.text))]]
    rows += [
        ["orders straight after a wake word", None, None, 100 * orders_after_waking(spotter, ordering, said, orders)]
    ]
    print_table("With speech, %", ("what", "dB above the kitchen", "in files", "in streams"), rows)


def spoken(corpus: str, every: int = 1) -> list[tuple[str, np.ndarray]]:
    """Return the text and the samples of a set's recordings."""
    return [(one.text or "", read_samples(one.path, RATE)) for one in read_corpus(data_folder(corpus))[::every]]


def coffee_orders(every: int = 1) -> list[Order]:
    """Return the spoken orders."""
    folder = data_folder("coffee-orders")
    lines = (line.split(maxsplit=1) for line in (folder / "slots").read_text().splitlines()[::every])
    return [(json.loads(slots), read_samples(next(folder.glob(f"audio/{name}*")), RATE)) for name, slots in lines]


def in_kitchen(samples: np.ndarray, snr: float | None, seed: int) -> np.ndarray:
    """Add kitchen noise whose loudest frame is `snr` decibels below the speech's, as Picovoice's benchmarks do."""
    if snr is None:
        return samples
    first = np.random.default_rng(seed).integers(len(_kitchen()) - len(samples))
    noise = _kitchen()[first : first + len(samples)]
    return (samples + noise * np.sqrt(_peak(samples) / _peak(noise) / 10 ** (snr / 10))).astype(np.float32)


def streamed(listener: Any, samples: np.ndarray) -> list[Result]:
    """Return all that a new stream gives."""
    stream = listener.stream(RATE)
    return stream.feed(samples) + stream.finish()


def orders_after_waking(
    spotter: KeywordSpotter, ordering: Recognizer, said: list[tuple[str, np.ndarray]], orders: list[Order]
) -> float:
    """Return the share of right orders when each begins at the very end of a wake word that is found alone."""
    are_right = []
    for (_, waking), (slots, order) in zip(said[:: max(len(said) // len(orders), 1)], orders, strict=False):
        hits, words = spotter.spot(waking, RATE).words, ordering.transcribe(order, RATE).words
        if hits and words:
            joined = np.concatenate([waking[: round(hits[0].end * RATE)], order[round(words[0].start * RATE) :]])
            stream = WakeStream(spotter, ordering, RATE)
            are_right.append([result.slots for result in stream.feed(joined) + stream.finish()] == [slots])
    return float(np.mean(are_right))


def _false_alarms(recognizer: Recognizer, spotter: KeywordSpotter, recordings: list[np.ndarray]) -> list[list[Any]]:
    def counts(listener: Any, count: Callable[[Result], int]) -> Iterator[int]:
        yield sum(count(_whole(listener, samples)) for samples in recordings)
        yield sum(count(result) for samples in recordings for result in streamed(listener, samples))

    commands = recognizer.with_grammar(f"public <command> = ({' | '.join(COMMANDS)}) {{said}};")
    return [
        ["hits of five wake words", *counts(spotter, lambda result: len(result.words))],
        ["commands", *counts(commands, lambda result: len(result.tags))],
        ["words", *counts(recognizer, lambda result: len(result.words))],
    ]


def _both(listener: Any, trials: list[Any], snr: float | None, holds: Callable[[Any, Result], bool]) -> list[float]:
    mixed = [(truth, in_kitchen(samples, snr, number)) for number, (truth, samples) in enumerate(trials)]
    in_files = [holds(truth, _whole(listener, samples)) for truth, samples in mixed]
    in_streams = [any(holds(truth, result) for result in streamed(listener, samples)) for truth, samples in mixed]
    return [100 * float(np.mean(outcomes)) for outcomes in (in_files, in_streams)]


def _whole(listener: Any, samples: np.ndarray) -> Result:
    return (listener.spot if isinstance(listener, KeywordSpotter) else listener.transcribe)(samples, RATE, jobs=1)


@cache
def _kitchen() -> np.ndarray:
    return read_samples(data_folder("noise") / "kitchen.flac", RATE)


def _peak(samples: np.ndarray) -> float:
    return (samples[: len(samples) // _PEAK_SAMPLES * _PEAK_SAMPLES].reshape(-1, _PEAK_SAMPLES) ** 2).sum(1).max()
