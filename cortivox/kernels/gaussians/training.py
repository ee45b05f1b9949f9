"""The expectation step of acoustic training: align frames with their transcript, and count what each Gaussian saw.

A transcript keeps only a few states in play, so a codebook is quantised only for the blocks of frames that need it.
"""

import math
from typing import NamedTuple

import numpy as np

from cortivox.kernels.gaussians.codebook import TOP, Codewords, Gaussians, Mixtures, quantise
from cortivox.kernels.gaussians.fmllr import joint_density
from cortivox.kernels.jit import kernel, routine, step

N_STATES = 3  # of each trained phone; a state stays or moves on to the next
BLOCK_FRAMES = 16
NOWHERE = -1  # the place, or the senone, of a frame that is left out
MAX_REACH = 2**16 - 2  # the longest arc that `Band.steps` can record
_LEAST_POSTERIOR = 1e-4


class Scoring(NamedTuple):
    """A codebook, and its codewords for the current block of frames."""

    gaussians: Gaussians
    mixtures: Mixtures
    order: np.ndarray  # (n_features,) the columns in order of their streams
    columns: np.ndarray  # (n_features, BLOCK_FRAMES) float32
    found: Codewords
    is_found: np.ndarray  # (n_books,) bool
    wanted: np.ndarray  # (1,) uint32


class Counts(NamedTuple):
    """Sums over frames, weighted by the posteriors of the Gaussians."""

    frames: np.ndarray  # (n_senones, n_streams, n_gaussians)
    sums: np.ndarray  # (n_books, n_gaussians, n_features)
    squares: np.ndarray  # (n_books, n_gaussians, n_features)


class PhoneGraph(NamedTuple):
    """Transcripts as nodes of one phone each, with arcs that lead only to later nodes."""

    senones: np.ndarray  # (n_nodes, N_STATES)
    stay: np.ndarray  # (n_nodes, N_STATES) log probabilities
    move: np.ndarray  # (n_nodes, N_STATES)
    arc_starts: np.ndarray  # (n_nodes + 1,) each node's range of `sources`
    sources: np.ndarray  # (n_arcs,) how many nodes back each arc starts
    reach: np.ndarray  # (n_nodes,) how many nodes ahead the longest arc from each node ends
    opens: np.ndarray  # (n_nodes,) bool
    closes: np.ndarray  # (n_nodes,) bool


class Band(NamedTuple):
    """The part of the trellis near the best path: at each frame, a window of consecutive nodes."""

    scores: np.ndarray  # (n_nodes, N_STATES)
    lows: np.ndarray  # (n_frames,) the first node of each window
    steps: np.ndarray  # (n_frames, width, N_STATES) uint16, how many nodes back the state was entered from, plus 1


@step
def _begin_block(scoring: Scoring, features: np.ndarray, first: int) -> None:
    for lane in range(min(BLOCK_FRAMES, len(features) - first)):
        for row, column in enumerate(scoring.order):
            scoring.columns[row, lane] = features[first + lane, column]
    for book in range(len(scoring.is_found)):
        scoring.is_found[book] = False


@step
def _mixture(scoring: Scoring, senone: int, stream: int, lane: int) -> float:
    total = 0.0
    for rank in range(TOP):
        total += joint_density(scoring.mixtures, scoring.found, senone, stream, rank, lane)[1]
    return total


@routine
def _score(scoring: Scoring, senone: int, lane: int) -> float:
    book = scoring.mixtures.books[senone]
    if not scoring.is_found[book]:
        scoring.wanted[0], scoring.is_found[book] = book, True
        quantise(scoring.gaussians, scoring.wanted, scoring.columns, scoring.found)
    product = 1.0
    for stream in range(scoring.mixtures.weights.shape[1]):
        product *= _mixture(scoring, senone, stream, lane)
    return math.log(product) + scoring.found.offsets[book, lane]


@step
def _count_frame(scoring: Scoring, senone: int, lane: int, features: np.ndarray, frame: int, counts: Counts) -> None:
    book, starts = scoring.mixtures.books[senone], scoring.gaussians.stream_starts
    for stream in range(len(starts) - 1):
        total = _mixture(scoring, senone, stream, lane)
        for rank in range(TOP):
            gaussian, share = joint_density(scoring.mixtures, scoring.found, senone, stream, rank, lane)
            posterior = share / total
            if posterior > _LEAST_POSTERIOR:
                counts.frames[senone, stream, gaussian] += posterior
                for row in range(starts[stream], starts[stream + 1]):
                    column = scoring.order[row]
                    weighted = posterior * features[frame, column]
                    counts.sums[book, gaussian, column] += weighted
                    counts.squares[book, gaussian, column] += weighted * features[frame, column]


@kernel
def count_frames(scoring: Scoring, features: np.ndarray, senones: np.ndarray, counts: Counts) -> float:
    """Add `features` (n_frames, n_features) to the counts of their `senones`, and return their log-likelihood."""
    log_likelihood = 0.0
    for frame, senone in enumerate(senones):
        lane = frame % BLOCK_FRAMES
        if lane == 0:
            _begin_block(scoring, features, frame)
        if senone != NOWHERE:
            log_likelihood += _score(scoring, senone, lane)
            _count_frame(scoring, senone, lane, features, frame, counts)
    return log_likelihood


@step
def _best_arrival(graph: PhoneGraph, scores: np.ndarray, node: int, state: int, frame: int) -> tuple[float, int]:
    """Return the best score with which a state can be reached, and the step that `Band.steps` records for it."""
    best, taken = scores[node, state] + graph.stay[node, state], 0
    if state:
        moved = scores[node, state - 1] + graph.move[node, state - 1]
        return (moved, 1) if moved > best else (best, 0)
    if frame == 0 and graph.opens[node]:
        return 0.0, 0
    for arc in range(graph.arc_starts[node], graph.arc_starts[node + 1]):
        source = node - graph.sources[arc]
        entered = scores[source, N_STATES - 1] + graph.move[source, N_STATES - 1]
        if entered > best:
            best, taken = entered, graph.sources[arc] + 1
    return best, taken


@step
def _advance(scoring: Scoring, graph: PhoneGraph, band: Band, frame: int, low: int, high: int) -> tuple[float, int]:
    """Take in one frame, last state first so that one row of scores will do. Return the best score and its node."""
    best, best_node = -np.inf, low
    for node in range(high - 1, low - 1, -1):
        for state in range(N_STATES - 1, -1, -1):
            score, taken = _best_arrival(graph, band.scores, node, state, frame)
            if score > -np.inf:
                score += _score(scoring, graph.senones[node, state], frame % BLOCK_FRAMES)
            band.scores[node, state], band.steps[frame, node - low, state] = score, taken
            if score > best:
                best, best_node = score, node
    return best, best_node


@step
def _prune(graph: PhoneGraph, band: Band, low: int, high: int, threshold: float, earliest: int) -> tuple[int, int]:
    """Drop the states below `threshold` and the nodes before `earliest`, and return the next frame's window."""
    new_low, new_high = high, low
    for node in range(low, high):
        for state in range(N_STATES):
            if band.scores[node, state] < threshold or node < earliest:
                band.scores[node, state] = -np.inf
            else:
                new_low = min(new_low, node)
                new_high = max(new_high, node + 1 + (graph.reach[node] if state == N_STATES - 1 else 0))
    return new_low, min(new_high, new_low + band.steps.shape[1])


@step
def _trace_back(band: Band, node: int, places: np.ndarray) -> None:
    state = N_STATES - 1
    for frame in range(len(places) - 1, -1, -1):
        places[frame] = node * N_STATES + state
        taken = int(band.steps[frame, node - band.lows[frame], state])
        if taken:
            node, state = node - (taken - 1), (state + N_STATES - 1) % N_STATES


@kernel
def align_frames(
    scoring: Scoring,
    graph: PhoneGraph,
    features: np.ndarray,
    first: int,
    stop: int,
    beam: float,
    band: Band,
    places: np.ndarray,
) -> bool:
    """Find the best path of `features` through the nodes `first` to `stop`, or say that none lies within the beam.

    `places` (n_frames,) receives node * N_STATES + state.
    """
    for node in range(first, stop):
        for state in range(N_STATES):
            band.scores[node, state] = -np.inf
    width = band.steps.shape[1]
    low, high = first, min(stop, first + width)
    for frame in range(len(features)):
        if frame % BLOCK_FRAMES == 0:
            _begin_block(scoring, features, frame)
        band.lows[frame] = low
        best, best_node = _advance(scoring, graph, band, frame, low, high)
        low, high = _prune(graph, band, low, high, best - beam, best_node - width // 2)
    best, last = -np.inf, first
    for node in range(low, high):
        score = band.scores[node, N_STATES - 1] + graph.move[node, N_STATES - 1]
        if graph.closes[node] and score > best:
            best, last = score, node
    if best > -np.inf:
        _trace_back(band, last, places)
    return best > -np.inf
