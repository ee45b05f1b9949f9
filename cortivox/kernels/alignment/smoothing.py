"""The forward-backward algorithm over a graph of states, of which each frame may be in only a few neighbours.

    state ^            ######
          |       ########        frame t is in one of the states from lows[t] up to highs[t]
          |   #######
          | #####
          +-----------------> frame

This second recursion is kept for exact times, since the mean of all paths falls between frames. When a recording of
arctic-slt starts 5 ms later, its phones' edges stray by 1.3 ms on average, and those of the best path by 4.9 ms.
"""

import math
from typing import NamedTuple

import numpy as np

from cortivox.kernels.alignment.forward import StateGraph
from cortivox.kernels.gaussians.lazy import LazyScores, lazy_score
from cortivox.kernels.jit import kernel, step

_LEAST_LOG_EMISSION = -30.0  # so that one odd frame cannot end every path
_LEAST_TOTAL = 1e-280  # nearer to underflow, a path counts as lost


class Band(NamedTuple):
    """Where each frame may be. Both limits never decrease."""

    lows: np.ndarray  # (n_frames,) int64
    highs: np.ndarray  # (n_frames,) int64
    cells: np.ndarray  # (n_frames + 1,) int64 first place of each frame in a list of all its states
    stride: int  # so many frames in a row share their scores


@step
def _emit(graph: StateGraph, band: Band, lazy: LazyScores, scale: float, frame: int, emissions: np.ndarray) -> None:
    own, row, best = band.cells[frame] - band.lows[frame], frame // band.stride, -np.inf
    for state in range(band.lows[frame], band.highs[frame]):
        emissions[np.uint64(own + state)] = score = lazy_score(lazy, graph.senones[np.uint64(state)], row)
        best = max(best, score)
    for cell in range(np.uint64(band.cells[frame]), np.uint64(band.cells[frame + 1])):
        emissions[cell] = math.exp(max(scale * (emissions[cell] - best), _LEAST_LOG_EMISSION))


@step
def _filter(graph: StateGraph, band: Band, frame: int, emissions: np.ndarray, beliefs: np.ndarray) -> float:
    """Predict a frame's states from the frame before and weigh them by its emissions. Returns their total."""
    own, before = band.cells[frame] - band.lows[frame], band.cells[frame - 1] - band.lows[frame - 1]
    low, high, total = band.lows[frame - 1], band.highs[frame - 1], 0.0
    for state in range(band.lows[frame], band.highs[frame]):
        predicted = 0.0
        for arc in range(graph.arc_starts[np.uint64(state)], graph.arc_starts[np.uint64(state + 1)]):
            source = state - graph.lengths[arc]
            if low <= source < high:
                predicted += beliefs[np.uint64(before + source)] * graph.weights[arc]
        beliefs[np.uint64(own + state)] = predicted * emissions[np.uint64(own + state)]
        total += beliefs[np.uint64(own + state)]
    return total


@step
def _look_back(graph: StateGraph, band: Band, frame: int, messages: np.ndarray, onward: np.ndarray) -> None:
    """Put into `onward` (n_states,) what the later frames say of each of a frame's states."""
    after = band.cells[frame + 1] - band.lows[frame + 1]
    for state in range(band.lows[frame], band.highs[frame]):
        onward[np.uint64(state)] = 0
    for state in range(band.lows[frame + 1], band.highs[frame + 1]):
        message = messages[np.uint64(after + state)]
        for arc in range(graph.arc_starts[np.uint64(state)], graph.arc_starts[np.uint64(state + 1)]):
            onward[np.uint64(state - graph.lengths[arc])] += message * graph.weights[arc]


@step
def _weigh(band: Band, frame: int, onward: np.ndarray, messages: np.ndarray, beliefs: np.ndarray) -> float:
    """Multiply a frame's emissions and beliefs by `onward`. Returns the beliefs' total."""
    own, total = band.cells[frame] - band.lows[frame], 0.0
    for state in range(band.lows[frame], band.highs[frame]):
        messages[np.uint64(own + state)] *= onward[np.uint64(state)]
        beliefs[np.uint64(own + state)] *= onward[np.uint64(state)]
        total += beliefs[np.uint64(own + state)]
    return total


@step
def _divide(band: Band, frame: int, values: np.ndarray, total: float) -> None:
    factor = 1 / total
    for cell in range(np.uint64(band.cells[frame]), np.uint64(band.cells[frame + 1])):
        values[cell] *= factor


@kernel
def smooth_band(
    graph: StateGraph, band: Band, lazy: LazyScores, scale: float, cells: np.ndarray, durations: np.ndarray
) -> bool:
    """Put into `durations` the frames that each state is expected to last. Returns False if there is no path.

    Here the arcs' weights are probabilities, and paths start in any state of the first frame and end in any of the
    last. `cells` (2, n_cells) is workspace.
    """
    messages, beliefs = cells[0], cells[1]
    for frame in range(len(band.lows)):
        _emit(graph, band, lazy, scale, frame, messages)
    for cell in range(band.cells[1]):
        beliefs[cell] = messages[cell]
    for frame in range(1, len(band.lows)):
        total = _filter(graph, band, frame, messages, beliefs)
        if not total > _LEAST_TOTAL:
            return False
        _divide(band, frame, beliefs, total)
    for frame in range(len(band.lows) - 2, -1, -1):
        _look_back(graph, band, frame, messages, durations)  # which is free until the end
        total = _weigh(band, frame, durations, messages, beliefs)
        if not _LEAST_TOTAL < total < np.inf:
            return False
        _divide(band, frame, beliefs, total)
        _divide(band, frame, messages, total)
    for state in range(len(durations)):
        durations[state] = 0
    for frame in range(len(band.lows)):
        for place in range(band.highs[frame] - band.lows[frame]):
            durations[np.uint64(band.lows[frame] + place)] += beliefs[np.uint64(band.cells[frame] + place)]
    return True
