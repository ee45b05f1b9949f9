"""Forward, forward-backward and Viterbi beside their peers, and the CBHMM beside its flattened HMM.

Our side is always a public function, which checks its input and starts from log-emissions. A peer gets its fastest
way: hmmlearn's scaled C++ kernels are called directly, on emissions that were exponentiated beforehand, and dynamax
and pomegranate get arrays of their own. All work in float64.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.contests import Call, Contest, Peer, is_installed
from cortivox import forward, forward_backward, viterbi

JOBS: dict[str, tuple[Callable[..., Any], tuple[str, ...], int]] = {  # the results to compare; operations for each arc
    "forward": (forward, ("log_likelihood", "filtered"), 2),
    "forward-backward": (forward_backward, ("log_likelihood", "transition_counts"), 6),
    "Viterbi": (viterbi, ("path", "log_probability"), 2),
}


def _hmmlearn(initial: np.ndarray, transitions: Any, log_emissions: np.ndarray) -> dict[str, Peer]:
    from hmmlearn import _hmmc

    matrix, emissions = transitions.toarray() if sparse.issparse(transitions) else transitions, np.exp(log_emissions)

    def smooth() -> tuple[Any, ...]:
        log_likelihood, alpha, scales = _hmmc.forward_scaling(initial, matrix, emissions)
        beta = _hmmc.backward_scaling(initial, matrix, emissions, scales)
        return log_likelihood, _hmmc.compute_scaling_xi_sum(alpha, matrix, beta, emissions)

    target = 100.0 if matrix is not transitions else 2.0 if len(initial) <= 8 else 6.0 if len(initial) < 64 else 10.0
    return {
        "forward": Peer("hmmlearn C++", lambda: _hmmc.forward_scaling(initial, matrix, emissions), target),
        "forward-backward": Peer("hmmlearn C++", smooth),
        "Viterbi": Peer("hmmlearn C++", lambda: _hmmc.viterbi(initial, matrix, log_emissions)[::-1], target),
    }


def _librosa(initial: np.ndarray, transitions: np.ndarray, log_emissions: np.ndarray) -> dict[str, Peer]:
    from librosa import sequence

    emissions = np.exp(log_emissions - log_emissions.max()).T
    return {"Viterbi": Peer("librosa", lambda: (sequence.viterbi(emissions, transitions, p_init=initial),))}


def _dynamax(*trellis: np.ndarray) -> dict[str, Peer]:
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    import jax

    for name, value in (("platforms", "cpu"), ("enable_x64", True), ("cpu_enable_async_dispatch", False)):
        jax.config.update(f"jax_{name}", value)
    from dynamax.hidden_markov_model import hmm_filter, hmm_posterior_mode, hmm_smoother

    def peer(function: Callable[..., Any], speaks_for: Callable[[Any], tuple[Any, ...]]) -> Peer:
        return Peer("dynamax", lambda: jax.block_until_ready(function(*arrays)), 2.0, 1e-6, speaks_for)

    arrays = [jax.numpy.asarray(array) for array in trellis]
    return {
        "forward": peer(hmm_filter, lambda result: (result.marginal_loglik, result.filtered_probs)),
        "forward-backward": peer(hmm_smoother, lambda result: (result.marginal_loglik, result.trans_probs)),
        "Viterbi": peer(hmm_posterior_mode, lambda path: (path,)),
    }


def _pomegranate(initial: np.ndarray, transitions: np.ndarray, log_emissions: np.ndarray) -> dict[str, Peer]:
    import torch
    from pomegranate.distributions import Exponential
    from pomegranate.hmm import DenseHMM

    torch.set_num_threads(1)
    states = [Exponential(np.ones(1)) for _ in initial]  # never asked, since the emissions are given
    model = DenseHMM(states, transitions, initial, np.full(len(initial), 1 / len(initial))).double()
    model.ends.zero_()  # logarithms: a path may stop anywhere
    emissions = torch.from_numpy(log_emissions[None])

    def peer(method: Callable[..., Any], speaks_for: Callable[[Any], tuple[Any, ...]]) -> Peer:
        return Peer("pomegranate", torch.inference_mode()(partial(method, emissions=emissions)), 2.0, 1e-6, speaks_for)

    return {
        "forward": peer(model.forward, lambda logs: (logs[0, -1].logsumexp(0).item(), logs[0].softmax(1).numpy())),
        "forward-backward": peer(model.forward_backward, lambda result: (result[-1].item(), result[0][0].numpy())),
        "Viterbi": peer(model.viterbi, lambda paths: (paths[0].numpy(),)),
    }


PEERS = {"hmmlearn": _hmmlearn, "librosa": _librosa, "dynamax": _dynamax, "pomegranate": _pomegranate}


def _fields(function: Callable[..., Any], arguments: tuple[Any, ...], names: tuple[str, ...]) -> Call:
    def call() -> tuple[Any, ...]:
        result = function(*arguments)
        return tuple(getattr(result, name) for name in names)

    return call


def _contests(label: str, trellis: tuple[Any, ...], modules: tuple[str, ...]) -> Iterator[Contest]:
    rivals = [PEERS[module](*trellis) for module in modules if is_installed(module)]
    for job, (function, names, operations) in JOBS.items():
        peers = [rival[job] for rival in rivals if job in rival]
        ours = _fields(function, trellis, names)
        yield Contest(job + label, len(trellis[0]), len(trellis[2]), ours, peers, operations * trellis[1].size)


def _random_trellis(n_states: int, n_frames: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(n_states)
    rows = rng.dirichlet(np.ones(n_states), n_states + 1)
    return rows[0], rows[1:], rng.normal(-5, 2, (n_frames, n_states))


def _frames_for(n_states: int) -> int:
    """Return a length that keeps a peer's call within a fraction of a second."""
    return int(np.clip(2e7 / n_states**2, 500, 10_000))


def dense_contests(n_states: int, modules: tuple[str, ...] = ("hmmlearn",)) -> Iterator[Contest]:
    """Yield the jobs on a random chain."""
    return _contests("", _random_trellis(n_states, _frames_for(n_states)), modules)


def slow_contests(n_states: int) -> Iterator[Contest]:
    """Yield them on a chain that all but never moves, and so never forgets: it must be taken a frame at a time."""
    initial, moves, log_emissions = _random_trellis(n_states, _frames_for(n_states))
    trellis = initial, (1 - 1e-30) * np.eye(n_states) + 1e-30 * moves, log_emissions / 100
    for contest in _contests(", never forgetting", trellis, ("hmmlearn",)):
        if not contest.job.startswith("forward-backward"):
            yield contest._replace(peers=[peer._replace(target=None) for peer in contest.peers])


def sparse_contests(n_states: int) -> Iterator[Contest]:
    """Yield them on a left-to-right chain. Paths start anywhere, so all states are in play from the first frame."""
    initial, _, log_emissions = _random_trellis(n_states, 200)
    stay = np.append(np.random.default_rng(0).uniform(0.3, 0.9, n_states - 1), 1)
    transitions = sparse.diags_array([stay, 1 - stay[:-1]], offsets=[0, 1], format="csr")
    return _contests(", left to right", (initial, transitions, log_emissions), ("hmmlearn",))


def cbhmm_contests(n_states: int) -> Iterator[Contest]:
    """Yield the gated CBHMM of words, phones and states, which gives three layers where its flattened HMM gives one."""
    from benchmarks.cortical import random_case

    model, frames = random_case(max(n_states // 15, 1))
    flat = model.flatten()
    trellis = flat.initial, flat.transitions, np.ascontiguousarray(frames[:, flat.columns])
    for job, ours, function, name, operations in (
        ("filter", model.filter, forward, "filtered", 2),
        ("smooth", model.smooth, forward_backward, "posteriors", 4),
    ):
        peers = [Peer("flattened, on our kernel", _fields(partial(function, end=flat.end), trellis, (name,)))]
        if job == "filter" and is_installed("hmmlearn"):
            peers.append(_hmmlearn(*trellis)["forward"]._replace(target=None, speaks_for=lambda result: result[1:2]))
        layers = _fields(ours, (frames,), (name,))
        yield Contest(
            f"CBHMM {job}",
            len(flat.initial),
            len(frames),
            lambda layers=layers: (layers()[0][-1],),
            peers,
            operations * flat.transitions.size,
        )
