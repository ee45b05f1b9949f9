"""The best route through a circuit, by passing tokens. Only the nodes that hold one cost any time.

A token is the log score of the best route to its node, and that route's latest record. Passing a marked node adds a
record, so a chain of records tells a route as finely as the marks ask for. Nodes are numbered as in `gated.py`.
"""

from typing import NamedTuple

import numpy as np

from cortivox.kernels.jit import kernel, routine, step

NO_RECORD = -1
N_BINS = 64
RECORD = np.dtype([("score", np.float64), ("node", np.int32), ("frame", np.int32), ("earlier", np.int32)], align=True)
PROGRESS = np.dtype([("threshold", np.float64), ("n_frames", np.int64), ("n_records", np.int64)])


class Routes(NamedTuple):
    """A circuit's arcs by source. Each leads to a later stage; leaves finish in the first and start in the last."""

    first_arcs: np.ndarray  # (n_nodes + 1,) uint32
    targets: np.ndarray  # (n_arcs,) uint32
    log_weights: np.ndarray  # (n_arcs,) float64
    stages: np.ndarray  # (n_nodes,) uint8
    first_places: np.ndarray  # (n_stages,) int64 where each stage's part of the queue begins
    marked: np.ndarray  # (n_nodes,) bool
    columns: np.ndarray  # (n_leaves,) uint32 emission of each leaf


class Tokens(NamedTuple):
    """The state of one search."""

    scores: np.ndarray  # (n_nodes,) float64, -inf without a token
    histories: np.ndarray  # (n_nodes,) int32 records
    queue: np.ndarray  # uint32 nodes with a token, by stage, each with one spare place
    queue_ends: np.ndarray  # (n_stages,) int64
    records: np.ndarray  # RECORD
    progress: np.ndarray  # (1,) PROGRESS
    bins: np.ndarray  # (N_BINS,) int64


@step
def _offer(routes: Routes, tokens: Tokens, node: int, score: float, history: int) -> None:
    """Merge a token into a node. The processor could not foresee the outcomes, so nothing here branches."""
    old_score, old_history = tokens.scores[node], tokens.histories[node]
    is_new, stage = old_score == -np.inf, routes.stages[node]
    tokens.queue[np.uint64(tokens.queue_ends[stage])] = node
    tokens.queue_ends[stage] += is_new
    tokens.scores[node] = max(score, old_score)
    tokens.histories[node] = old_history + (history - old_history) * (score > old_score)


@step
def _history_after(routes: Routes, tokens: Tokens, node: int) -> int:
    if not routes.marked[node]:
        return tokens.histories[node]
    progress = tokens.progress[0]
    record = tokens.records[progress.n_records]
    record.score, record.node = tokens.scores[node], node
    record.frame, record.earlier = progress.n_frames, tokens.histories[node]
    progress.n_records += 1
    return progress.n_records - 1


@routine
def _predict(routes: Routes, tokens: Tokens, threshold: float) -> None:
    """Pass the tokens from the leaves up the layers and down again, dropping those that fall to `threshold`."""
    for stage in range(1, len(routes.first_places)):
        tokens.queue_ends[stage] = routes.first_places[stage]
    for stage in range(len(routes.first_places) - 1):
        for node in tokens.queue[routes.first_places[stage] : tokens.queue_ends[stage]]:
            score = tokens.scores[node]
            if score > threshold:
                history = _history_after(routes, tokens, node)
                for arc in range(routes.first_arcs[node], routes.first_arcs[np.uint32(node + 1)]):
                    moved = score + routes.log_weights[arc]
                    if moved > threshold:
                        _offer(routes, tokens, routes.targets[arc], moved, history)
            tokens.scores[node] = -np.inf


@routine
def _update(routes: Routes, tokens: Tokens, emissions: np.ndarray) -> None:
    """Add a frame's evidence to the leaves that start, and make them the ones that finish."""
    first_start = len(tokens.scores) - len(routes.columns)
    tokens.queue_ends[0] = 0
    for node in tokens.queue[routes.first_places[-1] : tokens.queue_ends[-1]]:
        leaf = np.uint32(node - first_start)
        score = tokens.scores[node] + emissions[routes.columns[leaf]]
        if score > -np.inf:
            _offer(routes, tokens, leaf, score, _history_after(routes, tokens, node))
        tokens.scores[node] = -np.inf


@routine
def _threshold(tokens: Tokens, beam: float, most: int) -> float:
    """Return the score that keeps the leaves within `beam` of the best, and about `most` of them at most."""
    active = tokens.queue[: tokens.queue_ends[0]]
    best = -np.inf
    for leaf in active:
        best = max(best, tokens.scores[leaf])
    if len(active) <= most:
        return best - beam
    for index in range(N_BINS):
        tokens.bins[index] = 0
    for leaf in active:
        tokens.bins[int(min((best - tokens.scores[leaf]) * (N_BINS / beam), N_BINS - 1))] += 1
    for index in range(N_BINS):
        most -= tokens.bins[index]
        if most < 0:
            return best - (index + 1) * (beam / N_BINS)
    return best - beam


@kernel
def advance_tokens(routes: Routes, tokens: Tokens, emissions: np.ndarray, beam: float, most: int, n_marks: int) -> int:
    """Take rows of log emissions while the records have room, and return how many were taken."""
    progress = tokens.progress[0]
    for row in range(len(emissions)):
        if len(tokens.records) < progress.n_records + n_marks:
            return row
        _predict(routes, tokens, progress.threshold)
        _update(routes, tokens, emissions[row])
        progress.threshold = _threshold(tokens, beam, most)
        progress.n_frames += 1
    return len(emissions)


@kernel
def drop_dead_records(tokens: Tokens, numbers: np.ndarray) -> None:
    """Keep only the records that some leaf's token leads back to. `numbers` is zeros, one per record."""
    active, progress = tokens.queue[: tokens.queue_ends[0]], tokens.progress[0]
    for leaf in active:
        record = tokens.histories[leaf]
        while record != NO_RECORD and not numbers[record]:
            numbers[record] = 1
            record = tokens.records[record].earlier
    progress.n_records = 0
    for record in range(len(numbers)):
        if numbers[record]:
            numbers[record] = progress.n_records
            tokens.records[progress.n_records] = tokens.records[record]
            kept = tokens.records[progress.n_records]
            if kept.earlier != NO_RECORD:
                kept.earlier = numbers[kept.earlier]
            progress.n_records += 1
    for leaf in active:
        if tokens.histories[leaf] != NO_RECORD:
            tokens.histories[leaf] = numbers[tokens.histories[leaf]]
