"""Races a kernel against its peers, after checking that they agree, and measures the processor's peak."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

import click
import numba
import numpy as np
from scipy import sparse

from benchmarks.measure import race, timed
from cortivox.kernels.simd.vectors import DOUBLE_LANES, fma, splat, total

SLOW_SECONDS = 0.05  # a slower call is steady enough for the better of two to count
_CHAINS = 12  # of arithmetic that overlap, which is enough to fill any processor's multipliers

Call = Callable[[], tuple[Any, ...]]


class Peer(NamedTuple):
    """A rival's call, which returns the first of our values. Among peers of one name, the fastest mode counts."""

    name: str
    call: Call
    target: float | None = None  # times as fast
    tolerance: float = 1e-7
    speaks_for: Callable[[tuple[Any, ...]], tuple[Any, ...]] = tuple  # turns its result into ours, off the clock


class Contest(NamedTuple):
    """One job at one size."""

    job: str
    size: int  # states, unless the job's name says otherwise
    n_frames: int  # processed by one call
    ours: Call
    peers: Sequence[Peer]
    operations: float | None = None  # the additions, multiplications and maxima that the job needs for a frame
    bits: int = 64  # of our arithmetic


class Outcome(NamedTuple):
    """A row of the table. Times are nanoseconds a frame, and shares are of the peak in our precision."""

    job: str
    size: int
    our_time: float
    our_share: float | None
    peer: str | None = None
    peer_time: float | None = None
    peer_share: float | None = None
    ratio: float | None = None
    target: float | None = None


@cache
def is_installed(module: str) -> bool:
    """Return whether a peer is there, and say so once if not."""
    if find_spec(module) is None:
        click.echo(f"Skipping {module}: it is not installed.")
    return find_spec(module) is not None


@numba.njit
def _multiply_and_add(n_steps: int, x: float) -> float:
    a, b, c, d, e, f = splat(x), splat(2 * x), splat(3 * x), splat(4 * x), splat(5 * x), splat(6 * x)
    g, h, i, j, k, m = a + 7.0, b + 7.0, c + 7.0, d + 7.0, e + 7.0, f + 7.0
    for _ in range(n_steps):
        a, b, c, d, e, f = fma(a, x, x), fma(b, x, x), fma(c, x, x), fma(d, x, x), fma(e, x, x), fma(f, x, x)
        g, h, i, j, k, m = fma(g, x, x), fma(h, x, x), fma(i, x, x), fma(j, x, x), fma(k, x, x), fma(m, x, x)
    return total(a + b + c + d + e + f + g + h + i + j + k + m)


@cache
def peak_gigaflops() -> float:
    """Return the float64 operations that one core does in a nanosecond, in registers; float32 doubles it."""
    n_steps = 1_000_000
    seconds = race({"peak": lambda: _multiply_and_add(n_steps, 0.5)})["peak"].least
    return 2 * _CHAINS * DOUBLE_LANES * n_steps / seconds / 1e9


def run_contest(contest: Contest, rounds: int) -> list[Outcome]:
    """Return a row for each peer, or one without any."""
    ours = [value.toarray() if sparse.issparse(value) else value for value in contest.ours()]
    seconds, calls = {}, {"ours": contest.ours}
    for mode, peer in enumerate(contest.peers):
        first = _checked_seconds(contest, peer, ours)
        rivals = [time for name, time in seconds.items() if name.startswith(f"{peer.name}/")]
        if first > max(SLOW_SECONDS, min(rivals, default=math.inf)):
            continue
        seconds[f"{peer.name}/{mode}"] = min(first, timed(peer.call)[1])
        if seconds[f"{peer.name}/{mode}"] < SLOW_SECONDS:
            calls[f"{peer.name}/{mode}"] = peer.call
    seconds |= {name: timing.median for name, timing in race(calls, rounds, min_seconds=0.01).items()}
    times = {name: time / contest.n_frames * 1e9 for name, time in seconds.items()}

    def share(time: float) -> float | None:
        return contest.operations and contest.operations / time / (peak_gigaflops() * 64 / contest.bits)

    alone, rows = Outcome(contest.job, contest.size, times["ours"], share(times["ours"])), []
    for name, target in {peer.name: peer.target for peer in contest.peers}.items():
        time = min(time for mode, time in times.items() if mode.startswith(f"{name}/"))
        rows.append(Outcome(*alone[:4], name, time, share(time), time / alone.our_time, target))
    return rows or [alone]


def _checked_seconds(contest: Contest, peer: Peer, ours: list[Any]) -> float:
    theirs, seconds, _ = timed(peer.call)
    for mine, other in zip(ours, peer.speaks_for(theirs), strict=False):
        if not np.allclose(mine, other, rtol=peer.tolerance, atol=peer.tolerance):
            raise click.ClickException(f"{contest.job}, size {contest.size}: {peer.name} gives another result")
    return seconds
