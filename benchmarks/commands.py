"""Grammars, rejection and wake words beside PocketSphinx, on one thread and with the reading of the files."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

from benchmarks import systems
from benchmarks.measure import data_folder, machine, print_table, timed
from cortivox import KeywordSpotter, Recognizer
from cortivox.engine.batch.corpus import Utterance, read_corpus
from cortivox.engine.output.error_rate import count_errors

_IMPOSTORS = ("librispeech-dev-clean", "librispeech-dev-other")
_GRAMMARS = {  # a corpus, and whether its words may follow each other freely
    "digits": ("fsdd/test", False),
    "word-loop": ("an4/test", True),
    "commands": ("wake-words", False),
}
_CPU_COLUMNS = ("CPU, µs per 10 ms", "times less CPU than PocketSphinx")

Listener = Callable[[Utterance], list[str]]  # the words or hits of one recording


class Run(NamedTuple):
    """What one system heard in some recordings."""

    heard: list[list[str]]
    microseconds: float  # of CPU time for each 10 ms
    minutes: float


@click.command()
@click.option("--part", "parts", type=click.Choice([*_GRAMMARS, "keywords"]), multiple=True, help="Default: all.")
@click.option("--every", type=click.IntRange(1), default=1, metavar="N", help="Use only every N-th recording.")
@click.option("--peer/--no-peer", default=True, help="Whether to run PocketSphinx, which takes most of the time.")
@click.option("--peer-threshold", "thresholds", multiple=True, default=[1e-5, 1e-20, 1e-40], help="Of its keywords.")
@click.option("--model", default="en-us", show_default=True)
def command(parts: Sequence[str], every: int, peer: bool, thresholds: Sequence[float], model: str) -> None:
    """Measure errors, rejection, false alarms and CPU time. LibriSpeech is the speech that should match nothing."""
    click.echo(machine())
    impostors = [utterance for name in _IMPOSTORS for utterance in _corpus(name, every)]
    grammars = [name for name in _GRAMMARS if name in parts or not parts]
    if rows := [row for name in grammars for row in _grammar_rows(name, model, impostors, every, peer)]:
        columns = ("word errors, %", "commands rejected, %", "LibriSpeech rejected, %")
        print_table("Grammars", ("grammar", "system", *columns, *_CPU_COLUMNS), rows)
    if "keywords" in parts or not parts:
        rows = list(_keyword_rows(model, impostors, every, thresholds if peer else ()))
        columns = ("found, %", "false alarms", "in minutes of LibriSpeech", "hits on other wake words")
        print_table("Wake words, all listened for at once", ("system", *columns, *_CPU_COLUMNS), rows)


def _grammar_rows(name: str, model: str, impostors: list[Utterance], every: int, peer: bool) -> Iterator[list[Any]]:
    corpus, is_loop = _GRAMMARS[name]
    spoken, choices = _corpus(corpus, every), _an4_words() if is_loop else _phrases(corpus)
    jsgf = f"#JSGF V1.0; grammar task; public <said> = ({' | '.join(choices)}){'+' * is_loop};"
    recognizer = Recognizer(model, grammar=jsgf) if is_loop else Recognizer(model, phrases=choices)
    listeners = {model: lambda utterance: recognizer.transcribe(utterance, jobs=1).text.split()}
    if peer:
        listeners[systems.BASELINE] = _pocketsphinx("jsgf", jsgf, bestpath=False)
    runs = {system: _run(listener, spoken) for system, listener in listeners.items()}
    for system, run in runs.items():
        errors = count_errors((utterance.text or "" for utterance in spoken), map(" ".join, run.heard))
        rejected = [_percent_empty(heard) for heard in (run.heard, list(map(listeners[system], impostors)))]
        yield [name, system, 100 * errors.rate, *rejected, *_cpu_cells(run, runs)]


def _keyword_rows(
    model: str, impostors: list[Utterance], every: int, thresholds: Sequence[float]
) -> Iterator[list[Any]]:
    spoken, keywords = _corpus("wake-words", every), _phrases("wake-words")
    impostors = [one for one in impostors if not any(f" {key} " in f" {one.text} ".lower() for key in keywords)]
    spotter = KeywordSpotter(keywords, model)
    listeners = {model: lambda utterance: [hit.word for hit in spotter.spot(utterance, jobs=1).words]}
    for threshold in thresholds:
        listing = "".join(f"{key} /{threshold}/\n" for key in keywords)
        listeners[f"{systems.BASELINE}, threshold {threshold}"] = _pocketsphinx("kws", listing)
    runs = {system: _run(listener, impostors) for system, listener in listeners.items()}
    for system, run in runs.items():
        heard = [(utterance.text, listeners[system](utterance)) for utterance in spoken]
        found = 100 * sum(text in hits for text, hits in heard) / len(heard)
        confused = sum(hit != text for text, hits in heard for hit in hits)
        yield [system, found, sum(map(len, run.heard)), run.minutes, confused, *_cpu_cells(run, runs)]


def _pocketsphinx(search: str, definition: str, **settings: Any) -> Listener:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / search
        path.write_text(definition, encoding="utf-8")
        decoder = systems.sphinx_decoder(lm=None, **{search: str(path)}, **settings)

    def listen(utterance: Utterance) -> list[str]:
        text = systems.sphinx_text(decoder, utterance)
        return [segment.word.strip() for segment in decoder.seg()] if text and search == "kws" else text.split()

    return listen


def _run(listener: Listener, utterances: list[Utterance]) -> Run:
    seconds = sum(len(systems.samples_of(utterance)) for utterance in utterances) / systems.RATE
    listener(utterances[0])
    heard, cpu_seconds, _ = timed(lambda: list(map(listener, utterances)))
    return Run(heard, 1e4 * cpu_seconds / seconds, seconds / 60)


def _cpu_cells(run: Run, runs: dict[str, Run]) -> tuple[float, float | None]:
    fastest = min((one.microseconds for name, one in runs.items() if name.startswith(systems.BASELINE)), default=None)
    return run.microseconds, fastest and fastest / run.microseconds


def _percent_empty(heard: list[list[str]]) -> float:
    return 100 * heard.count([]) / len(heard)


def _corpus(name: str, every: int = 1) -> list[Utterance]:
    return read_corpus(data_folder(name))[::every]


def _phrases(corpus: str) -> list[str]:
    return sorted({(utterance.text or "").lower() for utterance in _corpus(corpus)})


def _an4_words() -> list[str]:
    return sorted({word for split in ("train", "test") for text in _phrases(f"an4/{split}") for word in text.split()})
