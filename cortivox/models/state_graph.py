"""The one aligner of states, for training, adaptation, forced alignment and CTC: its graphs, and what it finds.

Scores are rows (n_frames, n_senones) of log-likelihoods, or a codebook's `lazy_scores`.
"""

import numpy as np

from cortivox.kernels.alignment.forward import BackPointers, StateGraph, forward, trace_back
from cortivox.kernels.alignment.smoothing import Band, smooth_band
from cortivox.kernels.gaussians.lazy import LazyScores

_BEAMS = (150.0, 1000.0, np.inf)  # each is tried if the one before loses the end
_MOST_POINTERS = 1 << 26  # only those that are written take memory


def graph_of_arcs(
    senones: np.ndarray, arcs: tuple[np.ndarray, np.ndarray, np.ndarray], initial: np.ndarray, final: np.ndarray
) -> StateGraph:
    """Build a graph from probabilities. `arcs` holds sources, targets that are not before them, and weights."""
    sources, targets, weights = arcs
    order, reach = targets.argsort(kind="stable"), np.zeros(len(senones), np.int64)
    lengths, starts = targets - sources, np.zeros(len(senones) + 1, np.uint32)
    np.maximum.at(reach, sources, lengths)
    starts[1:] = np.bincount(targets, minlength=len(senones)).cumsum()
    with np.errstate(divide="ignore"):
        initial, final, weights = (np.log(values, dtype=np.float64) for values in (initial, final, weights[order]))
    return StateGraph(senones.astype(np.uint32), initial, final, reach, starts, lengths[order], weights)


def graph_of_moves(
    senones: np.ndarray, lengths: tuple[int, ...], moves: np.ndarray, n_first: int, n_last: int
) -> StateGraph:
    """Build a chain in which state `i` goes `lengths[k]` states on with the probability `moves[i, k]`.

    Paths start in the first `n_first` states, and end in the last `n_last`.
    """
    states = np.arange(len(senones))
    targets = states[:, None] + lengths
    is_arc = (moves > 0) & (targets < len(states))
    arcs = is_arc.nonzero()[0], targets[is_arc], moves[is_arc]
    return graph_of_arcs(senones, arcs, states < n_first, states[::-1] < n_last)


def graph_of_hmms(
    senones: np.ndarray,
    entering: np.ndarray,
    moving: np.ndarray,
    links: tuple[np.ndarray, np.ndarray],
    ends: tuple[np.ndarray, np.ndarray],
) -> StateGraph:
    """Join HMMs into one graph, in which state `i` belongs to HMM `i // n_states`.

    Args:
        senones: (n_hmms, n_states).
        entering: (n_hmms, n_states), the probability that an HMM begins in each state.
        moving: (n_hmms, n_states, n_states + 1) transitions; the last column leaves.
        links: the HMMs that are left, and for each a later one that may follow it.
        ends: masks (n_hmms,) of the HMMs in which a path may begin, and of those in which it may end.
    """
    n_states, leaving = senones.shape[1], moving[:, :, -1]
    sources, targets = (np.append(np.arange(len(senones)), linked) * n_states for linked in links)
    blocks = np.concatenate([moving[:, :, :-1], leaving[links[0], :, None] * entering[links[1], None]])
    block, source, target = blocks.nonzero()
    arcs = sources[block] + source, targets[block] + target, blocks[block, source, target]
    initial, final = entering * ends[0][:, None], leaving * ends[1][:, None]
    return graph_of_arcs(senones.ravel(), arcs, initial.ravel(), final.ravel())


def ctc_graph(labels: np.ndarray, blank: int) -> StateGraph:
    """Return the graph in which state `2i + 1` is label `i`, and the even states are the blanks around the labels."""
    columns, moves = np.full(2 * len(labels) + 1, blank), np.ones((2 * len(labels) + 1, 3))
    columns[1::2] = labels
    moves[:-2, 2] = columns[:-2] != columns[2:]
    return graph_of_moves(columns, (0, 1, 2), moves, 2, 2)


def subgraph(graph: StateGraph, first: int, stop: int) -> StateGraph:
    """Return some states that no arc joins to the others, without copying."""
    by_state = (values[first:stop] for values in (graph.senones, graph.initial, graph.final, graph.reach))
    return StateGraph._make([*by_state, graph.arc_starts[first : stop + 1], graph.lengths, graph.weights])


def best_path(graph: StateGraph, scores: np.ndarray | LazyScores) -> np.ndarray | None:
    """Return the (n_frames,) states of the Viterbi alignment, or None if there is none.

    >>> best_path(ctc_graph(np.array([1]), 0), np.log([[0.9, 0.1], [0.2, 0.8], [0.4, 0.6]])).tolist()
    [0, 1, 1]
    """
    rows, lazy = (None, scores) if isinstance(scores, LazyScores) else (scores, None)
    n_frames = len(scores.features if isinstance(scores, LazyScores) else scores)
    n_pointers = min(n_frames * len(graph.senones), _MOST_POINTERS)
    back = BackPointers(np.empty(n_frames, np.int64), np.empty(n_pointers, np.int32))
    for beam in _BEAMS if n_frames else ():
        if not forward(graph, rows, lazy, n_frames, beam, reached := graph.initial.copy(), back):
            break
        if (reached := reached + graph.final).max() > -np.inf:
            trace_back(back, path := np.full(n_frames, reached.argmax(), np.int32))
            return path
    return None


def log_likelihood(graph: StateGraph, rows: np.ndarray) -> float:
    """Return the log of the summed probability of all paths through at least one row."""
    forward(graph, rows, None, len(rows), np.inf, reached := graph.initial.copy(), None)
    return float(np.logaddexp.reduce(reached + graph.final))


def expected_durations(graph: StateGraph, band: Band, scores: LazyScores, scale: float) -> np.ndarray | None:
    """Return each state's mean number of frames over all paths inside a band, or None if it holds none."""
    durations, cells = np.zeros(len(graph.senones)), np.empty((2, band.cells[-1]))
    linear = graph._replace(weights=np.exp(graph.weights))
    return durations if smooth_band(linear, band, scores, float(scale), cells, durations) else None
