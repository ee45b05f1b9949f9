"""Transcription beside its peers: word errors, CPU time, memory and start-up."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from benchmarks import systems
from benchmarks.conditions import CONDITIONS, PLAIN
from benchmarks.measure import DATA, data_folder, in_own_process, machine, peak_megabytes, print_table, timed
from cortivox.engine.batch.corpus import Utterance, read_corpus
from cortivox.engine.output.error_rate import count_errors, normalised_words
from cortivox.errors import CortivoxError

_ROOT = Path(__file__).parents[1]
_SHORT_FILE = str(_ROOT / "samples" / "sample.flac")
_DEFAULT_DATA = "librispeech-dev-clean"
_REAL_WORLD = ("consultations", "meetings", "languages/de", "languages/es", "languages/fr")
_ENOUGH_SECONDS = 60
_COLUMNS = (
    "system",
    "condition",
    "word errors, %",
    "verbatim",
    "CPU, µs per 10 ms",
    "times real time",
    "times less CPU than the first peer",
    "its range over the runs",
    "wall, s",
    "wall speed against plain",
    "peak memory, MB",
)


@dataclass(frozen=True)
class Measurement:
    """One system's run over one corpus, without loading and warming up but with reading the audio."""

    error_rate: float  # after Whisper's normaliser
    verbatim_rate: float
    cpu_seconds: float
    wall_seconds: float
    megabytes: float
    cpu_range: tuple[float, float] = (0, 0)  # if it is the median of several runs


Measurements = dict[tuple[str, str], Measurement]  # by system and condition


@click.command()
@click.argument("corpora", nargs=-1)
@click.option(
    "--system",
    "system_names",
    type=click.Choice([*systems.ALL_OURS, *systems.PEERS]),
    multiple=True,
    default=[*systems.OURS, systems.BASELINE],
    help="Repeat for several. Default: those that need no download.",
)
@click.option(
    "--condition",
    "condition_names",
    type=click.Choice([*CONDITIONS, "all"]),
    multiple=True,
    default=[PLAIN],
    help="Repeat for several. Default: plain.",
)
@click.option("--every", type=click.IntRange(1), default=1, metavar="N", help="Use only every N-th utterance.")
@click.option("--chart", type=click.Path(path_type=Path), help="Draw speed against errors, for each corpus.")
@click.option("--runs", type=click.IntRange(1), default=1, help="Of each system, until it has taken a minute in all.")
@click.option("--starts", type=click.IntRange(0), default=3, help="Runs of one short file; they also fill the caches.")
def command(
    corpora: Sequence[str],
    system_names: Sequence[str],
    condition_names: Sequence[str],
    every: int,
    chart: Path | None,
    runs: int,
    starts: int,
) -> None:
    """Compare recognisers, each in a process of its own, on corpus folders or on sets named within CORTIVOX_DATA.

    `real-world` stands for the conversations and the other languages. A name such as `de` gives the language.
    """
    corpora = [name for given in corpora for name in (_REAL_WORLD if given == "real-world" else [given])]
    condition_names = list(CONDITIONS) if "all" in condition_names else condition_names
    if chart and PLAIN not in condition_names:
        raise click.UsageError("--chart needs --condition plain.")
    corpora = corpora or [_DEFAULT_DATA if (DATA / _DEFAULT_DATA).is_dir() else str(_ROOT / "samples" / "corpus")]
    try:
        chosen = {name: read_corpus(name if Path(name).exists() else data_folder(name))[::every] for name in corpora}
        click.echo(machine())
        if starts:
            start_ups = [(name, min(_run_once(name, {}) for _ in range(starts))) for name in system_names]
            print_table(f"One short file from the command line (best of {starts})", ["system", "wall, s"], start_ups)
        panels = {}
        for name, utterances in chosen.items():
            seconds = sum(len(systems.samples_of(utterance)) for utterance in utterances) / systems.RATE
            language = Path(name).name if len(Path(name).name) == 2 else "en"
            measurements = _measure_all(utterances, language, system_names, condition_names, runs)
            title = f"{Path(name).name}: {len(utterances)} utterances, {seconds / 60:.1f} minutes"
            print_table(title, _COLUMNS, _rows(measurements, seconds))
            if chart:
                panels[title] = {system: measurements[system, PLAIN] for system in system_names}, seconds
                _draw(panels, chart)
    except CortivoxError as error:
        raise click.ClickException(str(error)) from error


def _run_once(system: str, environment: Mapping[str, str]) -> float:
    """Transcribe one short file in a new process, which also fills the caches, and return the wall seconds."""
    call, environment = systems.command_line(system, _SHORT_FILE), {**os.environ, **environment}
    run, _, wall = timed(lambda: subprocess.run(call, cwd=_ROOT, env=environment, capture_output=True, text=True))
    if run.returncode:
        raise click.ClickException(f"{system} failed: {run.stderr.strip().splitlines()[-1:]}")
    return wall


def _measure_all(
    utterances: list[Utterance], language: str, system_names: Sequence[str], condition_names: Sequence[str], runs: int
) -> Measurements:
    measurements = {}
    for name in condition_names:
        condition = CONDITIONS[name]
        with tempfile.TemporaryDirectory() as folder:
            prepared = condition.prepare(utterances, Path(folder))
            for system in system_names:
                if system in systems.ALL_OURS or condition.suits_peers:
                    click.echo(f"Measuring {system}, {name}...", err=True)
                    if condition.environment:
                        _run_once(system, condition.environment)  # compiling would count as peak memory
                    arguments = system, prepared, condition.jobs, language
                    run = partial(in_own_process, _measure, *arguments, environment=condition.environment)
                    measurements[system, name] = _median_run(run, runs)
    return measurements


def _median_run(run: Callable[[], Measurement], most: int) -> Measurement:
    found = [run()]
    while len(found) < most and sum(one.cpu_seconds for one in found) < _ENOUGH_SECONDS:
        found.append(run())
    found.sort(key=lambda one: one.cpu_seconds)
    return replace(found[len(found) // 2], cpu_range=(found[0].cpu_seconds, found[-1].cpu_seconds))


def _measure(system: str, utterances: list[Utterance], jobs: int, language: str) -> Measurement:
    transcribe = systems.load(system, jobs, language)
    transcribe([Utterance(None, _SHORT_FILE)])
    texts, cpu_seconds, wall_seconds = timed(lambda: transcribe(utterances))
    megabytes = peak_megabytes()
    references = [utterance.text or "" for utterance in utterances]
    errors = count_errors(references, texts, partial(normalised_words, language=language))
    return Measurement(errors.rate, count_errors(references, texts).rate, cpu_seconds, wall_seconds, megabytes)


def _rows(measurements: Measurements, audio_seconds: float) -> Iterator[Sequence[object]]:
    peer = next((system for system, _ in measurements if system in systems.PEERS), "")
    for (system, condition), found in measurements.items():
        baseline = measurements.get((peer, condition)) or measurements.get((peer, PLAIN))
        plain = measurements.get((system, PLAIN))
        yield (
            system,
            condition,
            f"{100 * found.error_rate:.2f}",
            f"{100 * found.verbatim_rate:.2f}",
            1e4 * found.cpu_seconds / audio_seconds,
            audio_seconds / found.cpu_seconds,
            baseline and baseline.cpu_seconds / found.cpu_seconds,
            baseline
            and " to ".join(f"{a / b:.3g}" for a, b in zip(baseline.cpu_range, found.cpu_range[::-1], strict=True)),
            found.wall_seconds,
            plain and plain.wall_seconds / found.wall_seconds,
            found.megabytes,
        )


def _draw(panels: Mapping[str, tuple[Mapping[str, Measurement], float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.5 * len(panels), 4), dpi=130, layout="constrained")
    for axes, (title, panel) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        _draw_panel(axes, *panel, title)
    figure.savefig(path)


def _draw_panel(axes: Any, measurements: Mapping[str, Measurement], audio_seconds: float, title: str) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    for colour, names in (("#0b6fa4", systems.ALL_OURS), ("#777777", systems.PEERS)):
        shown = {name: found for name, found in measurements.items() if name in names}
        points = {name: (audio_seconds / found.cpu_seconds, 100 * found.error_rate) for name, found in shown.items()}
        for name, point in points.items():
            axes.scatter(*point, s=55, color=colour)
            axes.annotate(name, point, (0, 8), textcoords="offset points", ha="center", color=colour)
    axes.set(xscale="log", xlabel="times real time on one core", ylabel="word errors, %", title=title)
    axes.margins(0.12)
    axes.set_ylim(0, 120 * max(0.01, *(found.error_rate for found in measurements.values())))
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter="{x:g}", minor_formatter=NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
