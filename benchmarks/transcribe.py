"""Transcription beside its peers: word errors, CPU time, memory and start-up."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from benchmarks import systems
from benchmarks.conditions import CONDITIONS, PLAIN
from benchmarks.measure import DATA, data_folder, in_own_process, machine, peak_megabytes, print_table, timed
from cortivox.engine.batch.corpus import Utterance, read_corpus
from cortivox.engine.output.error_rate import count_errors
from cortivox.errors import CortivoxError

_ROOT = Path(__file__).parents[1]
_SHORT_FILE = str(_ROOT / "samples" / "sample.flac")
_DEFAULT_DATA = "librispeech-dev-clean"
_COLUMNS = (
    "system",
    "condition",
    "word errors, %",
    "CPU, µs per 10 ms",
    "times less CPU than PocketSphinx",
    "wall, s",
    "wall speed against plain",
    "peak memory, MB",
)


@dataclass(frozen=True)
class Measurement:
    """One system's run over one corpus, without loading and warming up but with reading the audio."""

    error_rate: float
    cpu_seconds: float
    wall_seconds: float
    megabytes: float


Measurements = dict[tuple[str, str], Measurement]  # by system and condition


@click.command()
@click.argument("corpora", nargs=-1)
@click.option(
    "--system",
    "system_names",
    type=click.Choice([*systems.OURS, *systems.PEERS]),
    multiple=True,
    default=[*systems.OURS, systems.BASELINE],
    help="Repeat for several. Default: all but whisper-tiny, which needs `pip install faster-whisper`.",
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
@click.option("--chart", type=click.Path(path_type=Path), help="Draw speed against errors on the first corpus.")
def command(
    corpora: Sequence[str], system_names: Sequence[str], condition_names: Sequence[str], every: int, chart: Path | None
) -> None:
    """Compare recognisers, each in a process of its own, on corpus folders or on sets named within CORTIVOX_DATA."""
    condition_names = list(CONDITIONS) if "all" in condition_names else condition_names
    if chart and PLAIN not in condition_names:
        raise click.UsageError("--chart needs --condition plain.")
    corpora = corpora or [_DEFAULT_DATA if (DATA / _DEFAULT_DATA).is_dir() else str(_ROOT / "samples" / "corpus")]
    try:
        chosen = {name: read_corpus(name if Path(name).exists() else data_folder(name))[::every] for name in corpora}
        click.echo(machine())
        start_ups = [(name, _start_up_seconds(name)) for name in system_names]
        print_table("One short file from the command line, warm (best of three)", ["system", "wall, s"], start_ups)
        for index, (name, utterances) in enumerate(chosen.items()):
            seconds = sum(len(systems.samples_of(utterance)) for utterance in utterances) / systems.RATE
            measurements = _measure_all(utterances, system_names, condition_names)
            title = f"{Path(name).name}: {len(utterances)} utterances, {seconds / 60:.1f} minutes"
            print_table(title, _COLUMNS, _rows(measurements, seconds))
            if chart and not index:
                _draw({system: measurements[system, PLAIN] for system in system_names}, seconds, title, chart)
    except CortivoxError as error:
        raise click.ClickException(str(error)) from error


def _run_once(system: str, environment: Mapping[str, str]) -> float:
    """Transcribe one short file in a new process, which also fills the caches, and return the wall seconds."""
    call, environment = systems.command_line(system, _SHORT_FILE), {**os.environ, **environment}
    run, _, wall = timed(lambda: subprocess.run(call, cwd=_ROOT, env=environment, capture_output=True, text=True))
    if run.returncode:
        raise click.ClickException(f"{system} failed: {run.stderr.strip().splitlines()[-1:]}")
    return wall


def _start_up_seconds(system: str) -> float:
    return min(_run_once(system, {}) for _ in range(3))


def _measure_all(
    utterances: list[Utterance], system_names: Sequence[str], condition_names: Sequence[str]
) -> Measurements:
    measurements = {}
    for name in condition_names:
        condition = CONDITIONS[name]
        with tempfile.TemporaryDirectory() as folder:
            prepared = condition.prepare(utterances, Path(folder))
            for system in system_names:
                if system in systems.OURS or condition.suits_peers:
                    click.echo(f"Measuring {system}, {name}...", err=True)
                    if condition.environment:
                        _run_once(system, condition.environment)  # compiling would count as peak memory
                    arguments = system, prepared, condition.jobs
                    measurements[system, name] = in_own_process(_measure, *arguments, environment=condition.environment)
    return measurements


def _measure(system: str, utterances: list[Utterance], jobs: int) -> Measurement:
    transcribe = systems.load(system, jobs)
    transcribe([Utterance(None, _SHORT_FILE)])
    texts, cpu_seconds, wall_seconds = timed(lambda: transcribe(utterances))
    megabytes = peak_megabytes()
    errors = count_errors((utterance.text or "" for utterance in utterances), texts)
    return Measurement(errors.rate, cpu_seconds, wall_seconds, megabytes)


def _rows(measurements: Measurements, audio_seconds: float) -> Iterator[Sequence[object]]:
    for (system, condition), found in measurements.items():
        baseline = measurements.get((systems.BASELINE, condition)) or measurements.get((systems.BASELINE, PLAIN))
        plain = measurements.get((system, PLAIN))
        yield (
            system,
            condition,
            f"{100 * found.error_rate:.2f}",
            1e4 * found.cpu_seconds / audio_seconds,
            baseline and baseline.cpu_seconds / found.cpu_seconds,
            found.wall_seconds,
            plain and plain.wall_seconds / found.wall_seconds,
            found.megabytes,
        )


def _draw(measurements: Mapping[str, Measurement], audio_seconds: float, title: str, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    figure = Figure(figsize=(7, 4), dpi=130, layout="constrained")
    axes = figure.subplots()
    for prefix, colour, names in (("Cortivox\n", "#0b6fa4", systems.OURS), ("", "#777777", systems.PEERS)):
        shown = {name: found for name, found in measurements.items() if name in names}
        points = {name: (audio_seconds / found.cpu_seconds, 100 * found.error_rate) for name, found in shown.items()}
        for name, point in points.items():
            axes.scatter(*point, s=55, color=colour)
            axes.annotate(prefix + name, point, (0, 8), textcoords="offset points", ha="center", color=colour)
    axes.set(xscale="log", xlabel="times real time on one core", ylabel="word errors, %", title=title)
    axes.margins(0.12)
    axes.set_ylim(0, 120 * max(0.01, *(found.error_rate for found in measurements.values())))
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.savefig(path)
