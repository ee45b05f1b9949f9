"""The gated CBHMM's filter and smoother over the beam search's active set, for vocabularies of any size.

The filter sums over every path of the trellis, in logs. Words share their beginnings there, so a path knows its word
only when that ends. The smoother goes back in time and so meets the end first: it carries each belief with its word.
"""

import math
from typing import NamedTuple

import numpy as np

from cortivox.kernels.jit import kernel, step
from cortivox.kernels.search.layout import (
    FILLER,
    HMM_LANES,
    IMPOSSIBLE,
    LEAVE,
    MOVE,
    NO_ENTRANCE,
    NO_WORD,
    SKIP,
    STAY,
    Index,
    Struct,
    Trellis,
    struct,
)
from cortivox.kernels.simd.vector_math import exp, log32
from cortivox.kernels.simd.vectors import (
    Vector,
    lane,
    largest,
    load_lanes,
    maximum,
    rotate,
    splat_like,
    store,
    total,
    with_lane,
)

_LOWEST = np.float32(-1e30)  # stands for a peak of -inf, so that subtracting it gives no NaN
_TINY = np.float32(1e-30)
_ENDED, _WORDS = range(2)

# The paths that are in `cell` now, within the pronunciation `word` that ends at the boundary `end`.
BELIEF = struct("cell word end")


class Beliefs(NamedTuple):
    """The smoothed beliefs at one boundary. Those with the same word and end follow each other."""

    labels: np.ndarray  # BELIEF
    lanes: np.ndarray  # (n_beliefs, HMM_LANES) float32 probabilities, by state
    used: np.ndarray  # (1,) int64


class Smoother(NamedTuple):
    """The smoother's working memory and its results. The first two are indexed by a cell's place in its boundary."""

    latest: np.ndarray  # int32: the belief that was last added for the cell
    endings: np.ndarray  # float32: the belief that a word ends in it
    ended: np.ndarray  # int32: the cells that have such a belief
    states: np.ndarray  # (n_steps, n_phones, HMM_LANES) float32: the smoothed state layer
    words: np.ndarray  # OCCURRENCE: the smoothed word layer, without its pauses
    counts: np.ndarray  # (2,) int64 in use of `ended` and `words`


@step
def _lanes(array: np.ndarray, index: Index) -> Vector:
    return load_lanes(array, (index, 0), HMM_LANES)


@step
def _ways_in(trellis: Trellis, moves: np.ndarray, cell: Struct, entry: float) -> tuple[Vector, Vector, Vector, Vector]:
    """Return what reaches each state of a cell by staying, moving and skipping, and the log of their common factor."""
    before = with_lane(_lanes(trellis.lanes, max(cell.earlier, 0)), 0, entry)  # the start's states are impossible
    staying = before + load_lanes(moves, (cell.matrix, STAY, 0), HMM_LANES)
    moving = rotate(before, 1) + load_lanes(moves, (cell.matrix, MOVE, 0), HMM_LANES)
    skipping = rotate(before, 2) + load_lanes(moves, (cell.matrix, SKIP, 0), HMM_LANES)
    peak = maximum(maximum(staying, moving), skipping)
    shift = maximum(peak, _LOWEST)
    return exp(staying - shift), exp(moving - shift), exp(skipping - shift), peak


@step
def _ways_out(trellis: Trellis, moves: np.ndarray, number: Index) -> tuple[Vector, np.float32]:
    """Return what leaves a cell from each state, and the log of their common factor."""
    leaving = _lanes(trellis.lanes, number) + load_lanes(moves, (trellis.cells[number].matrix, LEAVE, 0), HMM_LANES)
    peak = largest(leaving)
    return exp(leaving - max(peak, _LOWEST)), peak


@step
def _sum_entrances(trellis: Trellis, cell: Struct, scale: np.float32) -> np.float32:
    """Return the log sum of the paths that enter a cell, and put each entrance's own in place of its score."""
    entry, index = IMPOSSIBLE, cell.entrance
    while index != NO_ENTRANCE:
        entrance = trellis.entrances[np.uint32(index)]
        entrance.score = scale * entrance.score + trellis.cells[np.uint32(entrance.source)].exit
        high, low = max(entry, entrance.score), min(entry, entrance.score)
        entry = high if low == IMPOSSIBLE else high + math.log1p(math.exp(low - high))
        index = entrance.next
    return entry


@kernel
def filter_cells(trellis: Trellis, moves: np.ndarray, n_cells: int, scale: np.float32) -> None:
    """Sum over all paths into each state, with scores times `scale`; `moves` are scaled already.

    The log sums replace the emissions, with what enters in lane 0. A cell's `exit` becomes by how much the log sum of
    the paths that leave it exceeds the best one.
    """
    for number in range(np.uint32(1), np.uint32(n_cells)):
        cell = trellis.cells[number]
        entry = _sum_entrances(trellis, cell, scale)
        staying, moving, skipping, peak = _ways_in(trellis, moves, cell, entry)
        predicted = peak + log32(maximum(staying + moving + skipping, _TINY))
        store(trellis.lanes, (number, 0), with_lane(predicted + _lanes(trellis.lanes, number) * scale, 0, entry))
        if cell.exit > IMPOSSIBLE:
            leaving, highest = _ways_out(trellis, moves, number)
            cell.exit = highest + lane(log32(splat_like(leaving, total(leaving))), 0) - scale * cell.exit


@step
def _add_belief(beliefs: Beliefs, latest: np.ndarray, first: int, label: tuple[int, int, int], lanes: Vector) -> None:
    """Add to the belief with this cell, word and end. The cells of its boundary begin with `first`."""
    place, count = np.uint32(label[0] - first), beliefs.used[0]
    index: Index = np.int64(latest[place])
    known = beliefs.labels[index]
    if index < count and known.cell == label[0] and known.word == label[1] and known.end == label[2]:
        lanes += _lanes(beliefs.lanes, index)
    else:
        index = latest[place] = min(count, len(beliefs.labels) - 1)
        new = beliefs.labels[index]
        new.cell, new.word, new.end = label
        beliefs.used[0] = index + 1
    store(beliefs.lanes, (index, 0), lanes)


@step
def _leaving(trellis: Trellis, moves: np.ndarray, number: Index, belief: np.float32) -> Vector:
    """Share the belief that a cell is left among its states."""
    leaving, _ = _ways_out(trellis, moves, number)
    return leaving * (belief / total(leaving))


@step
def _begin_word(smoother: Smoother, label: Struct, start: int, belief: np.float32) -> None:
    count = smoother.counts[_WORDS]
    last = smoother.words[max(count - 1, 0)]
    if count == 0 or last.word != label.word or last.start != start or last.end != label.end:
        index = min(count, len(smoother.words) - 1)
        last, smoother.counts[_WORDS] = smoother.words[index], index + 1
        last.word, last.start, last.end, last.posterior = label.word, start, label.end, 0
    last.posterior += belief


@step
def _step_back(
    trellis: Trellis, moves: np.ndarray, smoother: Smoother, earlier: Beliefs, label: Struct, lanes: Vector, start: int
) -> None:
    """Pass one belief to the cells at the boundary `start` that its paths came from."""
    cell, entry, first = trellis.cells[np.uint32(label.cell)], trellis.lanes[label.cell, 0], trellis.stops[start]
    staying, moving, skipping, _ = _ways_in(trellis, moves, cell, entry)
    lanes = lanes / maximum(staying + moving + skipping, _TINY)
    before = lanes * staying + rotate(lanes * moving, -1) + rotate(lanes * skipping, -2)
    if cell.earlier > 0:
        _add_belief(earlier, smoother.latest, first, (cell.earlier, label.word, label.end), with_lane(before, 0, 0))
    index = cell.entrance
    while index != NO_ENTRANCE:
        entrance = trellis.entrances[np.uint32(index)]
        index, belief = entrance.next, lane(before, 0) * math.exp(entrance.score - entry)
        if not belief > _TINY:
            continue
        if trellis.cells[np.uint32(entrance.source)].word == NO_WORD:
            leaving = _leaving(trellis, moves, entrance.source, belief)
            _add_belief(earlier, smoother.latest, first, (entrance.source, label.word, label.end), leaving)
            continue
        if label.word != FILLER:
            _begin_word(smoother, label, start, belief)
        if smoother.endings[entrance.source - first] == 0:
            smoother.ended[smoother.counts[_ENDED]] = entrance.source
            smoother.counts[_ENDED] += 1
        smoother.endings[entrance.source - first] += belief


@step
def _end_words(
    trellis: Trellis, moves: np.ndarray, smoother: Smoother, beliefs: Beliefs, end: int, least: float
) -> None:
    """Turn the beliefs that words end at a boundary into beliefs in their last phones, one word after another."""
    ended, first = smoother.ended[: smoother.counts[_ENDED]], trellis.stops[end]
    for place in range(len(ended)):
        if smoother.endings[ended[place] - first] > least:
            word = trellis.cells[ended[place]].word
            ends_at = np.int32(0 if word == FILLER else end)  # all pauses are one
            for number in ended[place:]:
                if trellis.cells[number].word == word:
                    leaving = _leaving(trellis, moves, number, smoother.endings[number - first])
                    _add_belief(beliefs, smoother.latest, first, (number, word, ends_at), leaving)
                    smoother.endings[number - first] = 0
        smoother.endings[ended[place] - first] = 0
    smoother.counts[_ENDED] = 0


@kernel
def smooth_cells(
    trellis: Trellis,
    moves: np.ndarray,
    smoother: Smoother,
    later: Beliefs,
    earlier: Beliefs,
    least: np.float32,
) -> bool:
    """Smooth a filtered trellis from the beliefs at its last boundary, in `later`. False means too little room.

    Beliefs below `least` are dropped, and the others made to sum to one again.
    """
    for start in range(len(smoother.states) - 1, -1, -1):
        whole = np.float32(0)
        for index in range(later.used[0]):
            belief = total(_lanes(later.lanes, index))
            whole += belief if belief > least else np.float32(0)
        earlier.used[0] = 0
        for index in range(later.used[0]):
            label, lanes = later.labels[index], _lanes(later.lanes, index)
            if total(lanes) > least:
                lanes, at = lanes / whole, (start, trellis.cells[label.cell].phone, 0)
                store(smoother.states, at, load_lanes(smoother.states, at, HMM_LANES) + lanes)
                _step_back(trellis, moves, smoother, earlier, label, lanes, start)
        if start:
            _end_words(trellis, moves, smoother, earlier, start, least)
        if earlier.used[0] == len(earlier.labels) or smoother.counts[_WORDS] == len(smoother.words):
            return False
        later, earlier = earlier, later
    return True
