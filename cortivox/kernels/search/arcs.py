"""The arcs that leave a tree node under one history, with language look-ahead, built when first needed.

A history's arcs are those of its shorter history, overridden where it has entries of its own. So a path drops its
history as soon as the language model no longer needs it: tree copies merge in mid-word, and scores stay exact.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from cortivox.kernels.jit import routine, step
from cortivox.kernels.search.layout import IMPOSSIBLE, NO_HISTORY, PAUSE, ROOT, Arcs, Graph, Index, Struct, Weights
from cortivox.kernels.simd.prefetch import prefetch
from cortivox.kernels.simd.vectors import LANES, lane_numbers, largest, load, mask_bits, maximum, splat, where

Extent = tuple[Index, Index, Index]  # first, middle and stop in the pool


@step
def first_entry(graph: Graph, history: int, pronunciation: int) -> Index:
    """Return the history's first entry for this pronunciation or a later one."""
    low = np.int64(graph.histories[history].first)
    count = graph.histories[history].stop - low
    while count > 0:
        half = count >> 1
        low += (count - half) * (graph.pronunciations[np.uint64(low + half)] < pronunciation)
        count = half
    return low


@step
def _best_entry(graph: Graph, entry: int, stop: int, stop_pronunciation: int) -> tuple[np.float32, int]:
    """Return the best log probability from `entry` up to a pronunciation, and the entry after those."""
    best = splat(IMPOSSIBLE)
    count = LANES
    while count == LANES:
        pronunciations = load(graph.pronunciations, entry)
        inside = where(lane_numbers(pronunciations) < stop - entry, pronunciations, stop_pronunciation)
        wanted = inside < stop_pronunciation
        best = maximum(best, where(wanted, load(graph.log_probs, entry), IMPOSSIBLE))
        count = trailing_zeros(~mask_bits(wanted))
        entry += count
    return largest(best), entry


@step
def _write(pool: np.ndarray, index: int, ends: tuple[int, int, int], scores: tuple[np.float32, ...]) -> int:
    arc = pool[np.uint64(index)]
    arc.target, arc.history, arc.column = ends
    arc.weight, arc.language_lookahead, arc.priority = scores
    return index + 1


@step
def _inherit(pool: np.ndarray, index: int, inherited: int, backoff: np.float32) -> int:
    arc = pool[np.uint64(inherited)]
    return _write(
        pool,
        index,
        (arc.target, arc.history, arc.column),
        (arc.weight + backoff, arc.language_lookahead, arc.priority + backoff),
    )


@step
def _build(
    graph: Graph,
    phones: np.ndarray,
    pool: np.ndarray,
    weights: Weights,
    history: int,
    node: int,
    base: Extent,
    used: int,
) -> Extent:
    """Append the arcs of (history, node) to the pool, given those of the shorter history."""
    first, here = used, graph.nodes[node]
    backoff = weights.language_weight * graph.histories[history].backoff
    entry, stop = first_entry(graph, history, here.first), np.int64(graph.histories[history].stop)

    inherited = base[0]
    for pronunciation in range(here.first, here.middle):
        before = used
        while entry < stop and graph.pronunciations[entry] == pronunciation:
            weight = weights.language_weight * graph.log_probs[entry] + weights.word_penalty
            ends = (np.int32(pronunciation), graph.targets[entry], np.int32(0))
            used = _write(pool, used, ends, (weight, np.float32(0), weight))
            entry += 1
        overridden = used > before
        while inherited < base[1] and pool[inherited].target == pronunciation:
            if not overridden:
                used = _inherit(pool, used, inherited, backoff)
            inherited += 1
    middle = used

    for child in range(np.uint64(here.first_child), np.uint64(here.stop_child)):
        inherits = inherited < base[2] and pool[np.uint64(inherited)].target == np.int32(child)
        if entry < stop and graph.pronunciations[np.uint64(entry)] < graph.nodes[child].stop:
            best, entry = _best_entry(graph, entry, stop, graph.nodes[child].stop)
            ahead = weights.language_weight * best
            if inherits:
                ahead = max(ahead, backoff + pool[inherited].weight + pool[inherited].language_lookahead)
            ends = (np.int32(child), np.int32(history), phones[graph.nodes[child].phone].column)
            priority = weights.language_lookahead * ahead + weights.word_penalty
            used = _write(pool, used, ends, (np.float32(0), ahead, priority))
        elif inherits:
            used = _inherit(pool, used, inherited, backoff)
        inherited += inherits

    if node == ROOT:
        silence = phones[graph.nodes[PAUSE].phone]
        ends = (np.int32(PAUSE), np.int32(history), silence.column)
        used = _write(pool, used, ends, (np.float32(0), np.float32(0), silence.cost))
    return first, middle, used


@step
def _cache_index(arcs: Arcs, history: int, node: int) -> Index:
    mixed = (np.uint64(history) * np.uint64(0x9E3779B1) + np.uint64(node)) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed >> np.uint64(40)) & np.uint64(len(arcs.lists) - 1)


@step
def _cache_line(arcs: Arcs, history: int, node: int) -> Struct:
    return arcs.lists[_cache_index(arcs, history, node)]


@step
def prefetch_list(graph: Graph, arcs: Arcs, history: int, node: int) -> None:
    """Prefetch what `prefetch_arcs` will read. The search mostly waits for memory, so it asks twice in advance."""
    prefetch(arcs.lists, _cache_index(arcs, history, node))
    prefetch(graph.nodes, node)
    prefetch(graph.histories, history)


@step
def prefetch_arcs(graph: Graph, arcs: Arcs, history: int, node: int) -> None:
    """Prefetch the arcs of (history, node), or what it takes to build them."""
    line = _cache_line(arcs, history, node)
    if line.history == history and line.node == node:
        prefetch(arcs.pool, line.first)
        prefetch(arcs.pool, line.first + 2)
        prefetch(arcs.pool, line.stop - 1)
        return
    listed = graph.histories[np.uint32(history)]
    middle = (listed.first + listed.stop) >> 1
    prefetch(graph.pronunciations, middle)
    prefetch(graph.log_probs, middle)
    prefetch(graph.targets, middle)
    prefetch(graph.nodes, graph.nodes[np.uint32(node)].first_child)
    prefetch(arcs.lists, _cache_index(arcs, listed.shorter, node))
    prefetch(graph.histories, listed.shorter)


@routine
def _build_missing(graph: Graph, phones: np.ndarray, arcs: Arcs, weights: Weights, history: int, node: int) -> None:
    if arcs.used[0] + arcs.reserve > len(arcs.pool):
        arcs.used[0] = 0
        for line in arcs.lists:
            line.node = -1

    known = history
    span: Extent = (0, 0, 0)
    while known != NO_HISTORY:
        line = _cache_line(arcs, known, node)
        if line.history == known and line.node == node:
            span = (np.int64(line.first), np.int64(line.middle), np.int64(line.stop))
            break
        known = graph.histories[known].shorter

    while known != history:
        longer = history
        while graph.histories[longer].shorter != known:
            longer = graph.histories[longer].shorter
        span = _build(graph, phones, arcs.pool, weights, longer, node, span, arcs.used[0])
        arcs.used[0] = span[2]
        line = _cache_line(arcs, longer, node)
        line.history, line.node = longer, node
        line.first, line.middle, line.stop = span
        known = longer


@step
def arcs_of(
    graph: Graph, phones: np.ndarray, arcs: Arcs, weights: Weights, history: int, node: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the arcs of (history, node) that end words, and those to its children, valid until the next call."""
    line = _cache_line(arcs, history, node)
    if line.history != history or line.node != node:
        _build_missing(graph, phones, arcs, weights, history, node)
    first, middle, stop = np.uint32(line.first), np.uint32(line.middle), np.uint32(line.stop)
    return arcs.pool[first:middle], arcs.pool[middle:stop]
