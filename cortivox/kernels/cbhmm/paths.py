"""The best route through a circuit, by passing tokens. Only the nodes that hold one cost any time.

A token is the log score of the best route to its node, that route's latest record, and the mass of all routes there.
Passing a marked node adds a record, so a chain of records tells a route as finely as the marks ask for. The leaves
that survive each frame can be kept as a trail, which is all that smoothing needs. Nodes are numbered as in cbhmm_gated.
"""

import math
from typing import NamedTuple

import numpy as np

from cortivox.kernels.jit import kernel, routine, step

NO_RECORD = -1
N_BINS = 64
RECORD = np.dtype([("score", np.float64), ("node", np.int32), ("frame", np.int32), ("earlier", np.int32)], align=True)
# A surviving leaf: how far its score is above the threshold, its filtered belief, and its emission.
FOOTPRINT = np.dtype([("leaf", np.uint32), ("margin", np.float32), ("belief", np.float32), ("evidence", np.float32)])
PROGRESS = np.dtype(
    [("threshold", np.float64), ("n_frames", np.int64), ("n_records", np.int64), ("n_prints", np.int64)]
)
_LEAST_EVIDENCE = -80.0  # in nats; keeps a float32 above zero
_LEAST_TOTAL = 1e-200  # keeps a division finite


class Routes(NamedTuple):
    """A circuit's arcs by source. Each leads to a later stage; leaves finish in the first and start in the last."""

    first_arcs: np.ndarray  # (n_nodes + 1,) uint32
    targets: np.ndarray  # (n_arcs,) uint32
    weights: np.ndarray  # (n_arcs,) float64
    log_weights: np.ndarray  # (n_arcs,) float64, times `scale`
    scale: float  # of scores: this many of their nats make one nat of belief
    stages: np.ndarray  # (n_nodes,) uint8
    first_places: np.ndarray  # (n_stages,) int64 where each stage's part of the queue begins
    marked: np.ndarray  # (n_nodes,) bool
    columns: np.ndarray  # (n_leaves,) uint32 emission of each leaf


class Tokens(NamedTuple):
    """The state of one search."""

    scores: np.ndarray  # (n_nodes,) float64, -inf without a token
    histories: np.ndarray  # (n_nodes,) int32 records
    masses: np.ndarray  # (n_nodes,) float64
    queue: np.ndarray  # uint32 nodes with a token, by stage, each with one spare place
    queue_ends: np.ndarray  # (n_stages,) int64
    records: np.ndarray  # RECORD
    trail: np.ndarray  # FOOTPRINT; empty if none is wanted
    progress: np.ndarray  # (1,) PROGRESS
    bins: np.ndarray  # (N_BINS,) int64


@step
def _offer(routes: Routes, tokens: Tokens, node: int, score: float, history: int, mass: float) -> None:
    """Merge a token into a node. The processor could not foresee the outcomes, so nothing here branches."""
    old_score, old_history, old_mass = tokens.scores[node], tokens.histories[node], tokens.masses[node]
    is_new, stage = old_score == -np.inf, routes.stages[node]
    tokens.queue[np.uint64(tokens.queue_ends[stage])] = node
    tokens.queue_ends[stage] += is_new
    tokens.masses[node] = old_mass * (not is_new) + mass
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
def _predict(routes: Routes, tokens: Tokens, threshold: float, recording: bool) -> None:
    """Pass the tokens from the leaves up the layers and down again, dropping those that fall to `threshold`."""
    for stage in range(1, len(routes.first_places)):
        tokens.queue_ends[stage] = routes.first_places[stage]
    for stage in range(len(routes.first_places) - 1):
        for node in tokens.queue[routes.first_places[stage] : tokens.queue_ends[stage]]:
            score, mass = tokens.scores[node], tokens.masses[node]
            if score > threshold:
                history = _history_after(routes, tokens, node) if recording else NO_RECORD
                for arc in range(routes.first_arcs[node], routes.first_arcs[np.uint32(node + 1)]):
                    moved = score + routes.log_weights[arc]
                    if moved > threshold:
                        _offer(routes, tokens, routes.targets[arc], moved, history, mass * routes.weights[arc])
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
            _offer(routes, tokens, leaf, score, _history_after(routes, tokens, node), tokens.masses[node])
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


@routine
def _leave_footprints(routes: Routes, tokens: Tokens, emissions: np.ndarray) -> None:
    """Weigh and normalise the masses of the leaves that survive, and add them to the trail."""
    progress, total = tokens.progress[0], _LEAST_TOTAL
    first = progress.n_prints
    for leaf in tokens.queue[: tokens.queue_ends[0]]:
        if tokens.scores[leaf] > progress.threshold:
            footprint = tokens.trail[progress.n_prints]
            footprint.leaf, footprint.margin = leaf, tokens.scores[leaf] - progress.threshold
            footprint.evidence = math.exp(max(emissions[routes.columns[leaf]] / routes.scale, _LEAST_EVIDENCE))
            tokens.masses[leaf] *= footprint.evidence
            total += tokens.masses[leaf]
            progress.n_prints += 1
    for index in range(first, progress.n_prints):
        footprint = tokens.trail[index]
        tokens.masses[footprint.leaf] /= total
        footprint.belief = tokens.masses[footprint.leaf]


@kernel
def advance_tokens(
    routes: Routes, tokens: Tokens, emissions: np.ndarray, beam: float, most: int, n_marks: int, trail_ends: np.ndarray
) -> int:
    """Take rows of log emissions while the records and the trail have room, and return how many were taken."""
    progress = tokens.progress[0]
    for row in range(len(emissions)):
        trail_is_full = 0 < len(tokens.trail) < progress.n_prints + len(routes.columns)
        if trail_is_full or len(tokens.records) < progress.n_records + n_marks:
            return row
        _predict(routes, tokens, progress.threshold, True)
        _update(routes, tokens, emissions[row])
        progress.threshold = _threshold(tokens, beam, most)
        progress.n_frames += 1
        if len(tokens.trail):
            _leave_footprints(routes, tokens, emissions[row])
        trail_ends[row] = progress.n_prints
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


@routine
def _restore_rivals(
    routes: Routes, tokens: Tokens, prints: np.ndarray, labels: np.ndarray, wanted: int, beam: float
) -> None:
    """Put tokens back on the leaves of one frame that come within `beam` of the best one with the wanted label."""
    best = 0.0
    for index in range(len(prints)):
        best = max(best, prints[index].margin * (labels[prints[index].leaf] == wanted))
    tokens.queue_ends[0] = 0
    for index in range(len(prints)):
        if prints[index].margin > best - beam:
            _offer(routes, tokens, prints[index].leaf, prints[index].margin, NO_RECORD, 0.0)


@routine
def _pull_back(routes: Routes, tokens: Tokens, later: np.ndarray, futures: np.ndarray) -> None:
    """Repeat a frame's prediction to learn which nodes it reached, and give each the likelihood of the later frames.

    On entry and on return `futures` is zero except at the leaves that finish: those of `later`, then this frame's.
    """
    first_start, last_stage = len(futures) - len(routes.columns), len(routes.first_places) - 1
    for index in range(len(later)):
        leaf = later[index].leaf
        futures[first_start + leaf], futures[leaf] = futures[leaf] * later[index].evidence, 0.0
    _predict(routes, tokens, 0.0, False)
    for stage in range(last_stage - 1, -1, -1):
        for node in tokens.queue[routes.first_places[stage] : tokens.queue_ends[stage]]:
            future = 0.0
            for arc in range(routes.first_arcs[node], routes.first_arcs[np.uint32(node + 1)]):
                future += routes.weights[arc] * futures[routes.targets[arc]]
            futures[node] = future
    for stage in range(1, last_stage + 1):
        for node in tokens.queue[routes.first_places[stage] : tokens.queue_ends[stage]]:
            futures[node], tokens.scores[node] = 0.0, -np.inf
    for index in range(len(later)):
        futures[first_start + later[index].leaf] = 0.0


@kernel
def smooth_trail(
    routes: Routes,
    tokens: Tokens,
    bounds: np.ndarray,
    futures: np.ndarray,
    labels: np.ndarray,
    wanted: np.ndarray,
    beam: float,
    beliefs: np.ndarray,
) -> None:
    """Find each frame's smoothed belief that its leaf has the `wanted` label, among the routes along the trail.

    No node may hold a token. `futures` holds the weight of ending at each of the last frame's leaves, and is zero
    elsewhere. It is left holding the same for the first frame's leaves, so that an earlier trail can end there.
    """
    for frame in range(len(wanted) - 1, -1, -1):
        prints = tokens.trail[bounds[frame] : bounds[frame + 1]]
        if frame + 1 < len(wanted):
            _restore_rivals(routes, tokens, prints, labels, wanted[frame], beam)
            _pull_back(routes, tokens, tokens.trail[bounds[frame + 1] : bounds[frame + 2]], futures)
        total, agreeing = _LEAST_TOTAL, 0.0
        for index in range(len(prints)):
            joint = prints[index].belief * futures[prints[index].leaf]
            total += joint
            agreeing += joint if labels[prints[index].leaf] == wanted[frame] else 0.0
        beliefs[frame] = agreeing / total
        for index in range(len(prints)):
            futures[prints[index].leaf] *= 1 / total
