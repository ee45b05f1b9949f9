"""The HMM toolkit beside hmmlearn and librosa, on one core, followed by the front end and the CBHMM.

Our side is always a public function, which checks its input and starts from log-emissions. A peer gets its fastest
mode: hmmlearn's scaled C++ kernels are called directly, on emissions that were exponentiated beforehand. Both sides
work in float64, since neither peer has a float32 recursion.
"""

import logging
import math
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
from hmmlearn import _hmmc
from hmmlearn.hmm import GMMHMM, CategoricalHMM, GaussianHMM
from scipy import sparse

from benchmarks import cortical, frontend
from benchmarks.measure import machine, print_table, race, timed
from cortivox import HMM, forward, forward_backward, viterbi

SIZES = (2, 3, 5, 8, 12, 16, 17, 32, 64, 77, 300)
MODEL_SIZES = (2, 5, 20)
N_FEATURES, N_SYMBOLS, N_MIX = 13, 20, 4
ITERATIONS = {CategoricalHMM: 10, GaussianHMM: 4, GMMHMM: 2}  # of one fit: fewer where the peer takes seconds
SLOW_SECONDS, SLOW_ROUNDS = 0.1, 3  # a slower call is steady enough for fewer rounds
HOPELESS = 2.0  # a peer's mode that takes this many times its fastest is checked, but not raced
EMISSIONS: dict[str, tuple[type, dict[str, Any]]] = {
    "categorical": (CategoricalHMM, {"emission": "categorical"}),
    "Gaussian, diagonal": (GaussianHMM, {}),
    "Gaussian, full": (GaussianHMM, {"covariance_type": "full"}),
    "mixture, diagonal": (GMMHMM, {"emission": "gmm", "n_mix": N_MIX}),
    "mixture, full": (GMMHMM, {"emission": "gmm", "n_mix": N_MIX, "covariance_type": "full"}),
}

Call = Callable[[], tuple[Any, ...]]


class Contest(NamedTuple):
    """Calls that must all return the same values; the fastest of the peer's modes counts."""

    job: str
    n_states: int
    n_frames: int  # processed by one call
    target: float | None
    ours: Call
    peer_modes: Mapping[str, Call]


class Outcome(NamedTuple):
    """A row of the table. Times are nanoseconds per frame."""

    job: str
    n_states: int
    peer_mode: str
    peer_time: float
    our_time: float
    ratio: float
    target: float | None


def random_trellis(n_states: int, n_frames: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(n_states)
    rows = rng.dirichlet(np.ones(n_states), n_states + 1)
    return rows[0], rows[1:], rng.normal(-5, 2, (n_frames, n_states))


def frames_for(n_states: int) -> int:
    """Return a length that keeps a peer's call within a fraction of a second."""
    return int(np.clip(2e7 / n_states**2, 500, 10_000))


def fields(function: Callable[..., Any], arguments: tuple[Any, ...], *names: str) -> Call:
    def call() -> tuple[Any, ...]:
        result = function(*arguments)
        return tuple(getattr(result, name) for name in names)

    return call


def kernel_contests(label: str, trellis: tuple[Any, ...], target: float | None) -> Iterator[Contest]:
    initial, transitions, log_emissions = trellis
    matrix, emissions = transitions.toarray() if sparse.issparse(transitions) else transitions, np.exp(log_emissions)

    def their_forward() -> tuple[Any, ...]:
        return _hmmc.forward_scaling(initial, matrix, emissions)[:2]

    def their_forward_backward() -> tuple[Any, ...]:
        log_likelihood, alpha, scales = _hmmc.forward_scaling(initial, matrix, emissions)
        beta = _hmmc.backward_scaling(initial, matrix, emissions, scales)
        return log_likelihood, _hmmc.compute_scaling_xi_sum(alpha, matrix, beta, emissions)

    their_viterbi = partial(_hmmc.viterbi, initial, matrix, log_emissions)
    for name, ours, theirs in (
        ("forward", fields(forward, trellis, "log_likelihood", "filtered"), their_forward),
        (
            "forward-backward",
            fields(forward_backward, trellis, "log_likelihood", "transition_counts"),
            their_forward_backward,
        ),
        ("Viterbi", fields(viterbi, trellis, "log_probability", "path"), their_viterbi),
    ):
        yield Contest(name + label, len(initial), len(emissions), target, ours, {"hmmlearn C++": theirs})


def dense_contests(n_states: int) -> Iterator[Contest]:
    target = 1.5 if n_states <= 8 else 3.0 if 16 <= n_states <= 32 else 8.0 if n_states >= 64 else None
    return kernel_contests("", random_trellis(n_states, frames_for(n_states)), target)


def sparse_contests(n_states: int) -> Iterator[Contest]:
    """A left-to-right chain. Paths start anywhere, so that all states are in play from the first frame."""
    initial, _, log_emissions = random_trellis(n_states, 200)
    stay = np.append(np.random.default_rng(0).uniform(0.3, 0.9, n_states - 1), 1)
    transitions = sparse.diags_array([stay, 1 - stay[:-1]], offsets=[0, 1], format="csr")
    target = 100.0 if n_states >= 1000 else None
    return kernel_contests(", left to right", (initial, transitions, log_emissions), target)


def librosa_contests(n_states: int) -> Iterator[Contest]:
    from librosa import sequence

    initial, transitions, log_emissions = trellis = random_trellis(n_states, frames_for(n_states))
    emissions = np.exp(log_emissions - log_emissions.max()).T
    ours, theirs = fields(viterbi, trellis, "path"), lambda: (sequence.viterbi(emissions, transitions, p_init=initial),)
    target = 10.0 if n_states >= 64 else 3.0
    yield Contest("Viterbi, librosa", n_states, len(log_emissions), target, ours, {"librosa": theirs})


def matching_models(kind: str, n_states: int, n_frames: int) -> tuple[HMM, dict[str, Any], np.ndarray]:
    """Return our untrained model, hmmlearn's in each mode with the same parameters, and data from a hidden chain."""
    peer_class, settings = EMISSIONS[kind]
    rng = np.random.default_rng(n_states)
    states = rng.integers(n_states, size=n_frames // 5).repeat(5)
    if kind == "categorical":
        data = (3 * states + rng.integers(8, size=n_frames))[:, None] % N_SYMBOLS
    else:
        data = rng.normal(0, 1, (n_states, N_FEATURES))[states] + rng.normal(size=(n_frames, N_FEATURES))
    training = {"init_params": "", "n_iter": ITERATIONS[peer_class], "tol": -np.inf}
    ours = HMM(n_states, **settings, n_iter=0, random_state=0).fit(data).set_params(**training)
    shared = training | {name: value for name, value in settings.items() if name != "emission"}
    peers = {f"hmmlearn {mode}": peer_class(n_states, implementation=mode, **shared) for mode in ("scaling", "log")}
    for name in vars(ours).keys() & {"startprob_", "transmat_", "emissionprob_", "means_", "covars_", "weights_"}:
        value = getattr(ours, name)
        for peer in peers.values():
            setattr(peer, name, value.diagonal(0, 1, 2) if (kind, name) == ("Gaussian, diagonal", "covars_") else value)
    for peer in peers.values():  # GMMHMM would run k-means in every fit, even with nothing to initialise
        peer.n_features = peer.emissionprob_.shape[1] if kind == "categorical" else N_FEATURES
        peer._init = lambda *_: None
    return ours, peers, data


def short_contests(n_states: int) -> Iterator[Contest]:
    def call(model: Any, method: str, data: np.ndarray) -> tuple[Any, ...]:
        result = getattr(model, method)(data)
        if method == "decode":
            return result[:1]  # repeated symbols give paths that tie
        return (result,) if method == "score" else result

    for kind in ("categorical", "Gaussian, diagonal"):
        ours, peers, data = matching_models(kind, n_states, 1000)
        for method in ("score", "score_samples", "decode"):
            modes = {mode: partial(call, peer, method, data[:100]) for mode, peer in peers.items()}
            job = f"{method} of 100 frames, {kind}"
            yield Contest(job, n_states, 100, 1.0, partial(call, ours, method, data[:100]), modes)


def fit_contests(n_states: int, n_sequences: int = 1) -> Iterator[Contest]:
    def history(model: Any, data: np.ndarray) -> tuple[Any, ...]:
        return tuple(deepcopy(model).fit(data, [len(data) // n_sequences] * n_sequences).monitor_.history)

    for kind in EMISSIONS:
        ours, peers, data = matching_models(kind, n_states, 10_000)
        modes = {mode: partial(history, peer, data) for mode, peer in peers.items()}
        yield Contest(f"fit, {kind}", n_states, len(data) * ours.n_iter, 10.0, partial(history, ours, data), modes)


PARTS: dict[str, tuple[Callable[[int], Iterator[Contest]], tuple[int, ...]]] = {
    "dense": (dense_contests, SIZES),
    "librosa": (librosa_contests, SIZES),
    "sparse": (sparse_contests, (1000,)),
    "short": (short_contests, MODEL_SIZES),
    "fit": (fit_contests, MODEL_SIZES),
    "fit-100-sequences": (partial(fit_contests, n_sequences=100), MODEL_SIZES[:2]),
}
PARTS_ON_SPEECH = {"frontend": (frontend.command, {}), "cortical": (cortical.command, {"parts": ("flat", "search")})}


def run_contest(contest: Contest, rounds: int) -> Outcome:
    ours = [value.toarray() if sparse.issparse(value) else value for value in contest.ours()]
    seconds = {}
    for mode, call in contest.peer_modes.items():
        theirs, seconds[mode], _ = timed(call)
        if not all(np.allclose(*pair, rtol=1e-7, atol=1e-9) for pair in zip(ours, theirs, strict=True)):
            raise click.ClickException(f"{contest.job}, {contest.n_states} states: {mode} gives another result")
    least = min(seconds.values())
    modes = {
        mode: call for mode, call in contest.peer_modes.items() if seconds[mode] < max(HOPELESS * least, SLOW_SECONDS)
    }
    timings = race({"ours": contest.ours, **modes}, rounds if least < SLOW_SECONDS else min(rounds, SLOW_ROUNDS))
    times = {name: timing.median / contest.n_frames * 1e9 for name, timing in timings.items()}
    mode = min(modes, key=times.__getitem__)
    ratio = times[mode] / times["ours"]
    return Outcome(contest.job, contest.n_states, mode, times[mode], times["ours"], ratio, contest.target)


def draw_chart(outcomes: dict[str, list[Outcome]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure, n_columns = (
        Figure(figsize=(14, 4.4 * math.ceil(len(outcomes) / 3)), layout="constrained"),
        min(len(outcomes), 3),
    )
    for place, (part, rows) in enumerate(outcomes.items(), 1):
        axes = figure.add_subplot(math.ceil(len(outcomes) / n_columns), n_columns, place)
        for job in dict.fromkeys(row.job for row in rows):
            axes.plot(
                *zip(*((row.n_states, row.ratio) for row in rows if row.job == job), strict=True), "o-", label=job
            )
        targets = {row.n_states: row.target for row in rows if row.target}
        axes.plot(list(targets), list(targets.values()), "k_", markersize=12, label="target")
        axes.set(title=part, xlabel="states", ylabel="times as fast as the peer", yscale="log")
        axes.set_xscale("log", base=2)
        axes.set_ylim(bottom=0.8)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
        axes.grid(which="both", alpha=0.3)
        axes.legend(fontsize="small")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)


@click.command()
@click.option(
    "--part",
    "parts",
    type=click.Choice([*PARTS, *PARTS_ON_SPEECH]),
    multiple=True,
    help="Run only this part; repeatable.",
)
@click.option("--states", type=click.IntRange(2), multiple=True, help="Run only this size; repeatable.")
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True, help="Timed rounds; the median counts.")
@click.option(
    "--chart", type=click.Path(dir_okay=False, path_type=Path), default="build/kernels.png", show_default=True
)
def command(parts: tuple[str, ...], states: tuple[int, ...], rounds: int, chart: Path) -> None:
    """Time forward, forward-backward, Viterbi and training against hmmlearn and librosa.

    The parts "frontend" and "cortical" come from the benchmarks of those names, and need their speech.
    """
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    click.echo(machine())
    outcomes = {}
    parts = parts or (*PARTS, *PARTS_ON_SPEECH)
    for part in filter(PARTS.__contains__, parts):
        contests, sizes = PARTS[part]
        rows = [run_contest(contest, rounds) for size in states or sizes for contest in contests(size)]
        outcomes[part] = sorted(rows, key=lambda row: (row.job, row.n_states))
        header = ["job", "states", "peer", "peer ns/frame", "our ns/frame", "times as fast", "target", ""]
        marked = [(*row, "missed" if row.ratio < (row.target or 0) else "") for row in outcomes[part]]
        print_table(f"HMM toolkit: {part}", header, marked)
    if outcomes:
        draw_chart(outcomes, chart)
        click.echo(f"\nChart: {chart}")
    for part, (other, options) in PARTS_ON_SPEECH.items():
        if part in parts:
            click.get_current_context().invoke(other, **options)
