"""Scoring and smoothing a left-to-right chain of states, of which each frame may be in only a few neighbours.

    state ^            ######
          |       ########        frame t is in one of the states from lows[t] up to highs[t]
          |   #######
          | #####
          +-----------------> frame

Frames are scored in blocks of `BLOCK`. A block has one row of scores for each state that any of its frames may be in.
"""

import math
from typing import NamedTuple

import numpy as np

from cortivox.kernels.gaussians.codebook import Codewords, Gaussians, mix_chosen, quantise
from cortivox.kernels.jit import kernel, routine, step
from cortivox.kernels.simd.vectors import WIDEST

BLOCK = WIDEST
STAY, MOVE, SKIP, LEAP = range(N_MOVES := 4)  # a leap passes over an optional pause
_LEAST_LOG_EMISSION = -30.0  # so that one odd frame cannot end every path
_LEAST_TOTAL = 1e-280  # nearer to underflow, a path counts as lost


class Band(NamedTuple):
    """Where each frame may be. Both limits never decrease."""

    lows: np.ndarray  # (n_frames,) int64
    highs: np.ndarray  # (n_frames,) int64
    rows: np.ndarray  # (n_blocks + 1,) int64 first row of scores of each block
    cells: np.ndarray  # (n_frames + 1,) int64 first place of each frame in a list of all its states
    stride: int  # so many frames in a row share their scores, and count as one in a block


class Moves(NamedTuple):
    """How the states of a chain follow each other."""

    distances: tuple[int, int, int, int]
    weights: np.ndarray  # (n_states, N_MOVES) probabilities


class Senones(NamedTuple):
    """What scores the states of a chain."""

    gaussians: Gaussians
    weights: np.ndarray  # (n_senones, n_streams, n_gaussians)
    books: np.ndarray  # (n_senones,) uint32
    of_states: np.ndarray  # (n_states,) uint32


@routine
def _quantise_for(
    senones: Senones, first: int, stop: int, block: np.ndarray, needed: np.ndarray, found: Codewords
) -> None:
    """Find one block's codewords in the codebooks of some states."""
    count = 0
    for state in range(first, stop):
        needed[count] = senones.books[senones.of_states[state]]
        earlier = 0
        while needed[earlier] != needed[count]:
            earlier += 1
        count += earlier == count
    quantise(senones.gaussians, needed[:count], block, found)


@kernel
def score_band(
    senones: Senones, band: Band, blocks: np.ndarray, needed: np.ndarray, found: Codewords, scores: np.ndarray
) -> None:
    """Fill `scores` (n_rows, BLOCK) from features (n_blocks, n_features, BLOCK). `needed` and `found` are workspace."""
    for index in range(len(blocks)):
        rows = scores[band.rows[index] : band.rows[index + 1]]
        first = band.lows[index * BLOCK * band.stride]
        _quantise_for(senones, first, first + len(rows), blocks[index], needed, found)
        mix_chosen(senones.weights, senones.books, senones.of_states[first : first + len(rows)], found, rows)


@kernel
def quantise_own(senones: Senones, blocks: np.ndarray, needed: np.ndarray, found: Codewords, own: Codewords) -> None:
    """Put into `own` the codewords of frame i in the codebook of state i alone. Frames should be sorted by codebook."""
    for index in range(len(blocks)):
        first, stop = index * BLOCK, min((index + 1) * BLOCK, len(senones.of_states))
        _quantise_for(senones, first, stop, blocks[index], needed, found)
        for frame in range(first, stop):
            book = senones.books[senones.of_states[frame]]
            for stream in range(found.shares.shape[1]):
                for rank in range(found.shares.shape[2]):
                    own.indices[book, stream, rank, frame] = found.indices[book, stream, rank, frame - first]
                    own.shares[book, stream, rank, frame] = found.shares[book, stream, rank, frame - first]


@step
def _emit(band: Band, scores: np.ndarray, scale: float, frame: int, emissions: np.ndarray) -> None:
    block, lane = divmod(frame // band.stride, BLOCK)
    first = band.rows[block] + band.lows[frame] - band.lows[block * BLOCK * band.stride]
    best = -np.inf
    for place in range(band.highs[frame] - band.lows[frame]):
        best = max(best, scores[first + place, lane])
    for place in range(band.highs[frame] - band.lows[frame]):
        log_emission = max(scale * (scores[first + place, lane] - best), _LEAST_LOG_EMISSION)
        emissions[band.cells[frame] + place] = math.exp(log_emission)


@step
def _filter(band: Band, moves: Moves, emissions: np.ndarray, frame: int, beliefs: np.ndarray) -> float:
    """Predict a frame's states from the frame before and weigh them by its emissions. Returns their total."""
    own, before = band.cells[frame] - band.lows[frame], band.cells[frame - 1] - band.lows[frame - 1]
    total = 0.0
    for state in range(band.lows[frame], band.highs[frame]):
        predicted = 0.0
        for move in range(N_MOVES):
            source = state - moves.distances[move]
            if band.lows[frame - 1] <= source < band.highs[frame - 1]:
                predicted += beliefs[np.uint64(before + source)] * moves.weights[np.uint64(source), move]
        beliefs[np.uint64(own + state)] = predicted * emissions[np.uint64(own + state)]
        total += beliefs[np.uint64(own + state)]
    return total


@step
def _look_back(band: Band, moves: Moves, frame: int, messages: np.ndarray, beliefs: np.ndarray) -> float:
    """Weigh a frame's beliefs and emissions by what the later frames say of each state. Returns the beliefs' total."""
    own, after = band.cells[frame] - band.lows[frame], band.cells[frame + 1] - band.lows[frame + 1]
    total = 0.0
    for state in range(band.lows[frame], band.highs[frame]):
        onward = 0.0
        for move in range(N_MOVES):
            target = state + moves.distances[move]
            if band.lows[frame + 1] <= target < band.highs[frame + 1]:
                onward += messages[np.uint64(after + target)] * moves.weights[np.uint64(state), move]
        beliefs[np.uint64(own + state)] *= onward
        messages[np.uint64(own + state)] *= onward
        total += beliefs[np.uint64(own + state)]
    return total


@step
def _divide(band: Band, frame: int, values: np.ndarray, total: float) -> None:
    factor = 1 / total
    for cell in range(np.uint64(band.cells[frame]), np.uint64(band.cells[frame + 1])):
        values[cell] *= factor


@kernel
def smooth_band(
    band: Band,
    moves: Moves,
    scores: np.ndarray,
    scale: float,
    messages: np.ndarray,
    beliefs: np.ndarray,
    durations: np.ndarray,
) -> bool:
    """Add to `durations` the frames that each state is expected to last. Returns False if there is no path.

    `messages` and `beliefs` (n_cells,) are workspace.
    Paths start in any state of the first frame and end in any of the last.
    """
    for frame in range(len(band.lows)):
        _emit(band, scores, scale, frame, messages)
    for cell in range(band.cells[1]):
        beliefs[cell] = messages[cell]
    for frame in range(1, len(band.lows)):
        total = _filter(band, moves, messages, frame, beliefs)
        if not total > _LEAST_TOTAL:
            return False
        _divide(band, frame, beliefs, total)
    for frame in range(len(band.lows) - 2, -1, -1):
        total = _look_back(band, moves, frame, messages, beliefs)
        if not _LEAST_TOTAL < total < np.inf:
            return False
        _divide(band, frame, beliefs, total)
        _divide(band, frame, messages, total)
    for frame in range(len(band.lows)):
        for place in range(band.highs[frame] - band.lows[frame]):
            durations[np.uint64(band.lows[frame] + place)] += beliefs[np.uint64(band.cells[frame] + place)]
    return True
