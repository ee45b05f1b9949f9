"""The HMMs inside the beam: entering them, advancing them by one row of scores, and pruning them."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from cortivox.kernels.jit import step
from cortivox.kernels.search.layout import (
    ACTIVE_HMMS,
    ANY_PHONE,
    DROPPED_HMMS,
    HMM_LANES,
    IMPOSSIBLE,
    LEAVE,
    MOVE,
    SKIP,
    STAY,
    Active,
    Index,
    Lookahead,
    Paths,
    SearchState,
    Struct,
    Weights,
)
from cortivox.kernels.simd.vectors import (
    LANES,
    Vector,
    largest,
    load_lanes,
    mask_bits,
    rotate,
    splat,
    splat_like,
    store,
    where,
    with_lane,
)

_BUCKETS_PER_HMM = 8
_FEWEST_BUCKETS = 256
_TIES_PER_ACTIVE, _FEWEST_TIES = 6, 8192  # how far HMMs that no beam can tell apart may exceed `max_active`

Key = tuple[int, int, int, int]  # history, node, model and word


@step
def block_offset(lookahead: Lookahead, progress: Struct) -> np.uint32:
    """Return where the present boundary lies in the look-ahead's block."""
    return np.uint32(np.uint32(progress.boundary) % np.uint32(len(lookahead.starts)))


@step
def _hash(key: Key) -> np.int32:
    history, node, model, word = key
    mixed = history * 0x9E3779B1 + node * 0x85EBCA77 + model * 0xC2B2AE3D + word * 0x27D4EB2F
    return np.int32((mixed >> 11) & 0xFFFFF)


@step
def _link(active: Active, slot: int, bucket_mask: int) -> None:
    bucket = np.uint32(active.hmms[slot].bucket & bucket_mask)
    active.hmms[slot].chain = active.buckets[bucket]
    active.buckets[bucket] = slot


@step
def find_or_add(active: Active, progress: Struct, key: Key) -> tuple[Index, bool]:
    """Return the slot of an HMM and whether it is new. The caller makes sure that a slot is free."""
    bucket = _hash(key)
    found = active.buckets[np.uint32(bucket & progress.bucket_mask)]
    while found >= 0:
        hmm = active.hmms[np.uint32(found)]
        if (hmm.history == key[0]) & (hmm.node == key[1]) & (hmm.model == key[2]) & (hmm.word == key[3]):
            return np.uint32(found), False
        found = hmm.chain
    slot = active.slots[np.uint32(progress.n_active)]
    progress.n_active += 1
    hmm = active.hmms[slot]
    hmm.history, hmm.node, hmm.model, hmm.word = key
    hmm.bucket = bucket
    _link(active, slot, progress.bucket_mask)
    store(active.scores, (slot, 0), splat_like(load_lanes(active.scores, (slot, 0), HMM_LANES), IMPOSSIBLE))
    return slot, True


@step
def emissions_of(senones: np.ndarray, rows: np.ndarray, model: int, row: int, like: Vector) -> Vector:
    """Return the scores of an HMM's states in one row, in their lanes."""
    emissions = splat_like(like, rows[row, np.uint32(senones[model, 0])])
    emissions = with_lane(emissions, 2, rows[row, np.uint32(senones[model, 1])])
    emissions = with_lane(emissions, 3, rows[row, np.uint32(senones[model, 2])])
    for state in range(3, senones.shape[1]):
        emissions = with_lane(emissions, state + 1, rows[row, senones[model, state]])
    return emissions


@step
def _best_predecessors(moves: np.ndarray, matrix: int, scores: Vector, backs: Vector) -> tuple[Vector, Vector]:
    staying = scores + load_lanes(moves, (matrix, STAY, 0), HMM_LANES)
    moving = rotate(scores, 1) + load_lanes(moves, (matrix, MOVE, 0), HMM_LANES)
    skipping = rotate(scores, 2) + load_lanes(moves, (matrix, SKIP, 0), HMM_LANES)
    moved = moving > staying
    best, best_backs = where(moved, moving, staying), where(moved, rotate(backs, 1), backs)
    skipped = skipping > best
    return where(skipped, skipping, best), where(skipped, rotate(backs, 2), best_backs)


@step
def advance_hmms(search: SearchState) -> np.float32:
    """Take one Viterbi step in every HMM, and return the best priority: path score plus both look-aheads."""
    acoustics, scores, active, progress = search.acoustics, search.scores, search.active, search.paths.progress[0]
    lookahead, offset = search.lookahead.states, block_offset(search.lookahead, progress)
    row = np.uint32((progress.boundary - 1) % len(scores.rows))
    best, best_senone = IMPOSSIBLE, scores.best[row]
    for index in range(np.uint32(progress.n_active)):
        slot = active.slots[index]
        hmm = active.hmms[slot]
        paths, backs = _best_predecessors(
            acoustics.moves,
            hmm.matrix,
            load_lanes(active.scores, (slot, 0), HMM_LANES),
            load_lanes(active.backpointers, (slot, 0), HMM_LANES),
        )
        paths += emissions_of(acoustics.senones, scores.rows, np.uint32(hmm.model), row, paths) - best_senone
        store(active.scores, (slot, 0), paths)
        store(active.backpointers, (slot, 0), backs)
        priority = largest(paths + load_lanes(lookahead, (offset, hmm.phone, 0), HMM_LANES)) + hmm.language_lookahead
        hmm.priority = priority
        best = max(best, priority)
    return best if progress.boundary else search.lookahead.starts[0, ANY_PHONE]


@step
def _adaptive_beam(active: Active, n_active: int, best: np.float32, weights: Weights) -> np.float32:
    """Return the beam, widened or narrowed so that between `min_active` and `max_active` HMMs stay.

    A beam narrower than one word's language cost would otherwise lose every path but a pause, for good.
    """
    widest = np.float32(2) * weights.beam
    if n_active <= weights.min_active:
        return widest
    histogram = active.histogram
    last = len(histogram) - 1
    for start in range(0, len(histogram), LANES):
        store(histogram, start, splat(np.int32(0)))
    bins_per_nat = np.float32(last) / widest
    for index in range(np.uint32(n_active)):
        depth = (best - active.hmms[active.slots[index]].priority) * bins_per_nat
        histogram[np.uint32(depth if depth < np.float32(last) else np.float32(last))] += 1
    count, bins = histogram[0], 1
    while bins < last and count + histogram[bins] <= (weights.max_active if 2 * bins < last else weights.min_active):
        count += histogram[bins]
        bins += 1
    return np.float32(bins) / bins_per_nat


@step
def set_cutoffs(active: Active, progress: Struct, weights: Weights, best: np.float32) -> None:
    """Decide how far below the best priority a path may go on, and how far below it may end a word."""
    beam = _adaptive_beam(active, progress.n_active, best, weights)
    progress.cutoff, progress.word_cutoff = best - beam, best - beam * weights.word_beam


@step
def prune_hmms(active: Active, paths: Paths, weights: Weights) -> None:
    """Free the HMMs below the cutoff, and hash the others afresh."""
    progress, slots, kept = paths.progress[0], active.slots, np.uint32(0)
    cutoff = progress.cutoff
    for index in range(np.uint32(progress.n_active)):
        slot = slots[index]
        slots[index] = slots[kept]
        slots[kept] = slot
        kept = np.uint32(kept + np.uint32(active.hmms[slot].priority > cutoff))
    n_dropped = max(0, int(np.int64(kept)) - (_TIES_PER_ACTIVE * weights.max_active + _FEWEST_TIES))
    progress.n_active = kept = np.uint32(kept - n_dropped)
    paths.counts[ACTIVE_HMMS] += kept
    paths.counts[DROPPED_HMMS] += n_dropped

    n_buckets = _FEWEST_BUCKETS
    while n_buckets < _BUCKETS_PER_HMM * np.int64(kept) and n_buckets < len(active.buckets):
        n_buckets *= 2
    progress.bucket_mask = n_buckets - 1
    for start in range(0, n_buckets, LANES):
        store(active.buckets, start, splat(np.int32(-1)))
    for index in range(kept):
        _link(active, slots[index], n_buckets - 1)


@step
def _leaving_paths(moves: np.ndarray, active: Active, slot: int) -> Vector:
    leaving = load_lanes(moves, (np.uint32(active.hmms[slot].matrix), LEAVE, 0), HMM_LANES)
    return load_lanes(active.scores, (slot, 0), HMM_LANES) + leaving


@step
def may_leave(moves: np.ndarray, active: Active, slot: int, needed: np.float32) -> bool:
    """Say whether a path can leave an HMM now with more than the `needed` score."""
    return mask_bits(_leaving_paths(moves, active, slot) > needed) != 0


@step
def best_exit(moves: np.ndarray, active: Active, slot: int) -> tuple[np.float32, np.int32]:
    """Return the score and the last record of the best path that leaves an HMM now."""
    paths = _leaving_paths(moves, active, slot)
    best = largest(paths)
    return best, active.backpointers[slot, np.uint32(trailing_zeros(mask_bits(paths == best)) % HMM_LANES)]
