"""The arcs that leave a tree node under one history, with language look-ahead, built when first needed.

A history's arcs are those of its shorter history, overridden where it has entries of its own. So a path drops its
history as soon as the language model no longer needs it: tree copies merge in mid-word, and scores stay exact.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from cortivox.kernels.jit import routine, step
from cortivox.kernels.search.layout import IMPOSSIBLE, NO_HISTORY, PAUSE, ROOT, Arcs, Graph, Index, Struct, Weights
from cortivox.kernels.simd.branchless import NO_MEMBERS, choose, pop_member, with_member
from cortivox.kernels.simd.prefetch import prefetch
from cortivox.kernels.simd.vectors import LANES, WIDEST, lane_numbers, largest, load, mask_bits, maximum, splat, where

_MANY_ENTRIES = 16
_PREFETCHED_ENTRIES = 256  # of a longer list, the processor fetches the rest by itself

Extent = tuple[Index, Index, Index]  # first, middle and stop in the pool


@step
def _is_first(graph: Graph, start: int, pronunciation: int) -> bool:
    """Say whether a pronunciation's first entry lies at its own number, as in the list of all unigrams."""
    entry = np.uint64(start + pronunciation)
    return graph.pronunciations[entry - np.uint64(1)] < pronunciation == graph.pronunciations[entry]


@step
def first_entry(graph: Graph, history: int, pronunciation: int) -> Index:
    """Return the history's first entry for this pronunciation or a later one."""
    low = np.int64(graph.histories[history].first)
    count = graph.histories[history].stop - low
    if pronunciation == 0 or (count == graph.nodes[ROOT].stop > pronunciation and _is_first(graph, low, pronunciation)):
        return low + pronunciation
    while count > 0:
        half = count >> 1
        low += (count - half) * (graph.pronunciations[np.uint64(low + half)] < pronunciation)
        count = half
    return low


@step
def _best_entry(graph: Graph, entry: int, stop: int, stop_pronunciation: int) -> tuple[np.float32, int]:
    """Return the best log probability from `entry` up to a pronunciation, and the entry after those."""
    best = splat(IMPOSSIBLE)
    while True:
        pronunciations = load(graph.pronunciations, entry)
        inside = where(lane_numbers(pronunciations) < stop - entry, pronunciations, stop_pronunciation)
        wanted = inside < stop_pronunciation
        best = maximum(best, where(wanted, load(graph.log_probs, entry), IMPOSSIBLE))
        count = trailing_zeros(~mask_bits(wanted))
        if count < LANES:
            return largest(best), entry + count
        entry += LANES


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
def _is_cached(arcs: Arcs, history: int, node: int) -> bool:
    line = _cache_line(arcs, history, node)
    return (line.history == history) & (line.node == node)


@step
def _prefetch_cached(graph: Graph, arcs: Arcs, tokens: np.ndarray) -> np.uint64:
    """Prefetch the arcs that the cache has, and return the set of the other tokens."""
    for token in tokens:
        prefetch(arcs.lists, _cache_index(arcs, token.history, token.node))
        prefetch(graph.nodes, token.node)
    missing = NO_MEMBERS
    for place, token in enumerate(tokens):
        line = _cache_line(arcs, token.history, token.node)
        prefetch(arcs.pool, line.first)
        prefetch(arcs.pool, line.first + 2)
        missing = with_member(missing, place, (token.node != PAUSE) & ~_is_cached(arcs, token.history, token.node))
    return missing


@step
def _prefetch_children(graph: Graph, history: int, node: int) -> None:
    prefetch(graph.histories, history)
    for child in range(graph.nodes[node].first_child, graph.nodes[node].stop_child + 1, 2):
        prefetch(graph.nodes, child)


@step
def _prefetch_shorter(graph: Graph, arcs: Arcs, history: int, node: int) -> None:
    listed = graph.histories[history]
    prefetch(arcs.lists, _cache_index(arcs, listed.shorter, node))
    prefetch(graph.histories, listed.shorter)
    prefetch(graph.pronunciations, (listed.first + listed.stop) >> 1)


@step
def _prefetch_entries(graph: Graph, history: int, node: int) -> None:
    listed, here = graph.histories[history], graph.nodes[node]
    first = first_entry(graph, history, here.first)
    expected = 2 * (listed.stop - listed.first) * (here.stop - here.first) // graph.nodes[ROOT].stop
    prefetch(graph.targets, first)
    for entry in range(first, first + min(expected, _PREFETCHED_ENTRIES) + 2 * WIDEST, WIDEST):
        prefetch(graph.pronunciations, entry)
        prefetch(graph.log_probs, entry)


@step
def _prefetch_inherited(graph: Graph, arcs: Arcs, history: int, node: int) -> None:
    shorter = graph.histories[history].shorter
    if shorter == NO_HISTORY:
        return
    if _is_cached(arcs, shorter, node):
        line = _cache_line(arcs, shorter, node)
        for arc in range(line.first, line.stop + 1, 2):
            prefetch(arcs.pool, arc)
    else:
        _prefetch_entries(graph, np.uint32(shorter), node)


@step
def prefetch_arcs(graph: Graph, arcs: Arcs, tokens: np.ndarray) -> None:
    """Prefetch the arcs of up to `SET_SIZE` tokens, or what it takes to build them.

    Building mostly waits for memory. Each round asks for all that the next one reads, so that the waits overlap.
    """
    missing = _prefetch_cached(graph, arcs, tokens)
    for round_number in range(4):
        left = missing
        while left:
            member, left = pop_member(left)
            history, node = np.uint32(tokens[member].history), np.uint32(tokens[member].node)
            if round_number == 0:
                _prefetch_children(graph, history, node)
            elif round_number == 1:
                _prefetch_shorter(graph, arcs, history, node)
            elif round_number == 2:
                _prefetch_entries(graph, history, node)
            else:
                _prefetch_inherited(graph, arcs, history, node)


@step
def is_full(arcs: Arcs) -> bool:
    """Say whether another look-up might not fit."""
    return (arcs.parts[0].used > arcs.parts[0].full) | (arcs.parts[1].used > arcs.parts[1].full)


@step
def make_room(arcs: Arcs) -> None:
    """Forget the lists in each part of the pool that is full."""
    for part in arcs.parts:
        if part.used > part.full:
            for line in arcs.lists:
                line.node = choose((line.first >= part.first) & (line.first <= part.used), np.int32(-1), line.node)
            part.used = part.first


@step
def _part_for(graph: Graph, arcs: Arcs, history: int, node: int) -> Struct:
    listed, here = graph.histories[history], graph.nodes[node]
    is_small = (listed.stop - listed.first) * (here.stop - here.first) < _MANY_ENTRIES * graph.nodes[ROOT].stop
    return arcs.parts[np.uint32(is_small)]


@routine
def _build_missing(graph: Graph, phones: np.ndarray, arcs: Arcs, weights: Weights, history: int, node: int) -> None:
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
        part = _part_for(graph, arcs, longer, node)
        span = _build(graph, phones, arcs.pool, weights, longer, node, span, np.int64(part.used))
        part.used = span[2]
        line = _cache_line(arcs, longer, node)
        line.history, line.node = longer, node
        line.first, line.middle, line.stop = span
        known = longer


@step
def arcs_of(graph: Graph, phones: np.ndarray, arcs: Arcs, weights: Weights, history: int, node: int) -> Extent:
    """Return where the arcs of (history, node) lie in the pool, which must not be full. Word ends come first."""
    if not _is_cached(arcs, history, node):
        _build_missing(graph, phones, arcs, weights, history, node)
    line = _cache_line(arcs, history, node)
    return np.uint32(line.first), np.uint32(line.middle), np.uint32(line.stop)
