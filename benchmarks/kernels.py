"""Every kernel beside its peers, on one core. It needs no data, and ends with a table, a chart and a JSON file."""

import json
import logging
import math
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import click

from benchmarks.contests import Contest, Outcome, peak_gigaflops, run_contest
from benchmarks.frontend import mfcc_contests, scorer_contests
from benchmarks.hmm_models import fit_contests, short_contests
from benchmarks.hmm_recursions import cbhmm_contests, dense_contests, slow_contests, sparse_contests
from benchmarks.measure import machine, print_table, processor
from cortivox.kernels.simd.vectors import VECTOR_BYTES

SIZES = (2, 3, 8, 9, 16, 17, 33, 64, 65, 300)  # with the worst cases, which lie just above a power of two
PARTS: dict[str, tuple[Callable[[int], Iterator[Contest]], tuple[int, ...]]] = {
    "frontend": (mfcc_contests, (1, 10, 60)),
    "scorer": (scorer_contests, (5,)),
    "dense": (dense_contests, SIZES),
    "peers": (partial(dense_contests, modules=("librosa", "dynamax", "pomegranate")), (2, 9, 17, 64, 300)),
    "unforgetting": (slow_contests, (2, 9, 17, 64)),
    "sparse": (sparse_contests, (1000,)),
    "cbhmm": (cbhmm_contests, (300, 900)),
    "short": (short_contests, (2, 20)),
    "fit": (fit_contests, (2, 8, 20)),
}
PACKAGES = ("cortivox", "numba", "numpy", "hmmlearn", "librosa", "dynamax", "jax", "pomegranate", "torch")
PACKAGES_OF_FRONT_ENDS = ("python_speech_features", "kaldi-native-fbank", "pocketsphinx")


def print_outcomes(outcomes: list[Outcome]) -> None:
    """Print the table."""
    header = [
        "job",
        "size",
        "our ns/frame",
        "% of peak",
        "peer",
        "its ns/frame",
        "% of peak",
        "times as fast",
        "target",
    ]
    rows = [
        (
            *row._replace(our_share=row.our_share and 100 * row.our_share),
            "missed" if row.ratio and row.ratio < (row.target or 0) else "",
        )
        for row in (row._replace(peer_share=row.peer_share and 100 * row.peer_share) for row in outcomes)
    ]
    print_table(f"Kernels: {machine()}; peak {peak_gigaflops():.0f} GFLOP/s in float64", [*header, ""], rows)


def draw_chart(outcomes: dict[str, list[Outcome]], path: Path) -> None:
    """Draw each part's speed against its peers or, if it has none, its own speed."""
    from matplotlib.figure import Figure

    n_columns, n_rows = min(len(outcomes), 3), math.ceil(len(outcomes) / 3)
    figure = Figure(figsize=(5.2 * n_columns, 4.4 * n_rows), layout="constrained")
    figure.suptitle(processor())
    for place, (part, rows) in enumerate(outcomes.items(), 1):
        axes, has_peers = figure.add_subplot(n_rows, n_columns, place), any(row.peer for row in rows)
        several = len({row.peer for row in rows}) > 1
        for job, peer in dict.fromkeys((row.job, row.peer) for row in rows if row.peer or not has_peers):
            line = [(row.size, row.ratio or 1e3 / row.our_time) for row in rows if (row.job, row.peer) == (job, peer)]
            axes.plot(*zip(*line, strict=True), "o-", markersize=4, label=f"{job}: {peer}" if several else job)
        if targets := {row.size: row.target for row in rows if row.target}:
            axes.plot(list(targets), list(targets.values()), "k_", markersize=12, label="target")
        title = part if several or not has_peers else f"{part}: {rows[0].peer}"
        axes.set(title=title, ylabel="times as fast as the peer" if has_peers else "frames a microsecond", yscale="log")
        axes.set_xlabel("seconds of speech" if "seconds" in rows[0].job else "states")
        axes.set_xscale("log", base=2)
        axes.set_ylim(bottom=0.5 if has_peers else None)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
        axes.grid(which="both", alpha=0.3)
        axes.legend(fontsize="x-small")
    figure.savefig(path, dpi=100)


def write_json(outcomes: dict[str, list[Outcome]], path: Path) -> None:
    """Write the rows, with what is needed to compare them with another machine's."""
    versions = {}
    for package in (*PACKAGES, *PACKAGES_OF_FRONT_ENDS):
        try:
            versions[package] = version(package)
        except PackageNotFoundError:
            continue
    report = {
        "processor": processor(),
        "machine": machine(),
        "vector_bits": 8 * VECTOR_BYTES,
        "peak_gigaflops_float64": peak_gigaflops(),
        "versions": versions,
        "time_unit": "ns per frame",
        "results": [{"part": part, **row._asdict()} for part, rows in outcomes.items() for row in rows],
    }
    path.write_text(json.dumps(report, indent=1) + "\n", encoding="utf-8")


@click.command()
@click.option("--part", "parts", type=click.Choice(list(PARTS)), multiple=True, help="Run only this part; repeatable.")
@click.option("--size", "sizes", type=click.IntRange(1), multiple=True, help="Only this many states, or seconds.")
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True, help="Timed rounds; the median counts.")
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="build",
    show_default=True,
    help="The folder for kernels.png and kernels.json.",
)
def command(parts: tuple[str, ...], sizes: tuple[int, ...], rounds: int, output: Path) -> None:
    """Time the front end, the scorer, the HMM toolkit and the CBHMM, after checking that they agree with their peers.

    dynamax and pomegranate join in after `python3 run.py setup peers`.
    """
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    output.mkdir(parents=True, exist_ok=True)
    outcomes = {}
    for part in parts or PARTS:
        click.echo(f"Timing {part}...", err=True)
        contests, usual_sizes = PARTS[part]
        wanted = (contest for size in sizes or usual_sizes for contest in contests(size))
        rows = [row for contest in wanted if contest.peers or part != "peers" for row in run_contest(contest, rounds)]
        if rows:
            outcomes[part] = sorted(rows, key=lambda row: (row.job, row.peer or "", row.size))
    print_outcomes([row for rows in outcomes.values() for row in rows])
    if outcomes:
        draw_chart(outcomes, output / "kernels.png")
        click.echo(f"\nChart: {output / 'kernels.png'}")
    write_json(outcomes, output / "kernels.json")
    click.echo(f"JSON: {output / 'kernels.json'}")
