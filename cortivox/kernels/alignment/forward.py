"""The forward recursion over a left-to-right graph of states: Viterbi's best path, or the sum of all paths.

Arcs never lead back, so the states that are in play at a frame lie in one window, which a beam keeps narrow.
"""

from typing import NamedTuple

import numpy as np

from cortivox.kernels.gaussians.lazy import LazyScores, lazy_score
from cortivox.kernels.jit import kernel, step


class StateGraph(NamedTuple):
    """States with the arcs that lead into each. Weights are natural logs."""

    senones: np.ndarray  # (n_states,) uint32, the column of the scores
    initial: np.ndarray  # (n_states,)
    final: np.ndarray  # (n_states,)
    reach: np.ndarray  # (n_states,) int64, how many states ahead the longest arc from each ends
    arc_starts: np.ndarray  # (n_states + 1,) uint32, each state's range of arcs
    lengths: np.ndarray  # (n_arcs,) int64, how many states back each arc starts
    weights: np.ndarray  # (n_arcs,)


class BackPointers(NamedTuple):
    """The best path into a state at a frame comes from `sources[offsets[frame] + state]`."""

    offsets: np.ndarray  # (n_frames,) int64
    sources: np.ndarray  # int32, the windows end to end


@step
def _emission(rows: np.ndarray | None, lazy: LazyScores | None, senone: int, frame: int) -> float:
    if rows is not None:  # the compiler drops the branch of whichever is None
        score = rows[frame, senone]
    if lazy is not None:
        score = lazy_score(lazy, senone, frame)
    return score


@step
def _arrival(graph: StateGraph, scores: np.ndarray, back: BackPointers | None, state: int, frame: int) -> float:
    """Return the score with which a state is reached: by its best arc if that can be recorded, or else by all."""
    score, best_length = -np.inf, 0
    for arc in range(graph.arc_starts[state], graph.arc_starts[state + np.uint64(1)]):
        reached = scores[np.uint64(np.int64(state) - graph.lengths[arc])] + graph.weights[arc]
        if back is None:
            score = np.logaddexp(score, reached)
        elif reached > score:
            score, best_length = reached, graph.lengths[arc]
    if back is not None:
        back.sources[np.uint64(back.offsets[frame] + np.int64(state))] = np.int64(state) - best_length
    return score


@step
def _prune(graph: StateGraph, scores: np.ndarray, low: int, high: int, threshold: float) -> tuple[int, int]:
    """Drop the states that are not above `threshold`, and return the next frame's window."""
    new_low, new_high = high, low
    for state in range(low, high):
        if scores[np.uint64(state)] > threshold:
            new_low, new_high = min(new_low, state), max(new_high, state + 1 + graph.reach[np.uint64(state)])
        else:
            scores[np.uint64(state)] = -np.inf
    return new_low, new_high


@kernel
def forward(
    graph: StateGraph,
    rows: np.ndarray | None,
    lazy: LazyScores | None,
    n_frames: int,
    beam: float,
    scores: np.ndarray,
    back: BackPointers | None,
) -> bool:
    """Turn `scores` (n_states,) from the initial weights into the scores after the last frame.

    Emissions come from `rows` (n_frames, n_senones) or else from `lazy`. Without `back`, paths are summed.
    Returns False if the back pointers run out of room.
    """
    (low, high), n_pointers = _prune(graph, scores, 0, len(scores), -np.inf), 0
    for frame in range(n_frames):
        if back is not None:
            back.offsets[frame] = n_pointers - low
            n_pointers += max(high - low, 0)
            if n_pointers > len(back.sources):
                return False
        best = -np.inf
        for place in range(high - 1, low - 1, -1):  # last state first, so that one row of scores will do
            state = np.uint64(place)
            score = _arrival(graph, scores, back, state, frame) if frame else scores[state]
            if score > -np.inf:
                score += _emission(rows, lazy, graph.senones[state], frame)
            scores[state], best = score, max(best, score)
        low, high = _prune(graph, scores, low, high, best - beam)
    return True


@kernel
def trace_back(back: BackPointers, path: np.ndarray) -> None:
    """Fill a path (n_frames,) whose last state is given."""
    for frame in range(len(path) - 1, 0, -1):
        path[frame - 1] = back.sources[back.offsets[frame] + path[frame]]
