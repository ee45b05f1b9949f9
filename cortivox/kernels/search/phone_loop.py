"""Acoustic look-ahead: the time-reversed pass of a gated CBHMM of phones over states, in its max-product form.

Any phone may follow any other. The pass tells the search what each state, and each pair of phones that could start
now, can still make of the coming sound.
"""

import numpy as np

from cortivox.kernels.jit import kernel, step
from cortivox.kernels.search.layout import ANY_PHONE, IMPOSSIBLE, LEAVE, MOVE, SKIP, STAY, Acoustics, Lookahead, Scores
from cortivox.kernels.simd.ranges import largest_in_range
from cortivox.kernels.simd.vectors import LANES, lane, load, maximum, splat, store


@kernel
def find_best_senones(
    acoustics: Acoustics, scores: Scores, first_row: int, stop_row: int, garbage_cost: np.float32
) -> None:
    """Find the best senone of each phone state in new rows of the ring, and score the garbage phone."""
    ranges, states = acoustics.senone_ranges, scores.states
    garbage, n_states = len(ranges) - 1, ranges.shape[1]
    for row in range(first_row, stop_row):
        best = IMPOSSIBLE
        for phone in range(garbage):
            for state in range(n_states):
                value = largest_in_range(scores.rows, row, ranges[phone, state, 0], ranges[phone, state, 1])
                states[row, phone, state + 1] = value
                best = max(best, value)
        for phone in range(garbage):
            for state in range(n_states):
                states[row, phone, state + 1] -= best
        for state in range(n_states):
            states[row, garbage, state + 1] = -garbage_cost
        scores.rows[row, ranges[garbage, 0, 0]] = best - garbage_cost
        scores.best[row] = best


@step
def _reset_backward(backward: np.ndarray) -> None:
    for phone in range(backward.shape[0]):
        for state in range(backward.shape[1] - 2):
            for column in range(0, backward.shape[2], LANES):
                store(backward, (phone, state, column), splat(np.float32(0)))


@step
def _start_phones(acoustics: Acoustics, lookahead: Lookahead, offset: int) -> None:
    """The upward half of a step: from the first states of each phone to the phone layer."""
    backward, starts = lookahead.backward, lookahead.starts
    for column in range(0, starts.shape[1], LANES):
        store(starts, (offset, column), splat(IMPOSSIBLE))
    best = IMPOSSIBLE
    for phone in range(len(backward)):
        matrix = acoustics.matrices[phone]
        enter, skip = acoustics.moves[matrix, MOVE, 1], acoustics.moves[matrix, SKIP, 2]
        for column in range(0, starts.shape[1], LANES):
            entry = maximum(load(backward, (phone, 0, column)) + enter, load(backward, (phone, 1, column)) + skip)
            store(lookahead.entries, (offset, phone, column), entry)
        start = lookahead.entries[offset, phone, ANY_PHONE] + acoustics.phones[phone].cost
        column = acoustics.phones[phone].column
        starts[offset, column] = max(starts[offset, column], start)
        best = max(best, start)
    starts[offset, ANY_PHONE] = best


@step
def _continue_states(acoustics: Acoustics, scores: Scores, lookahead: Lookahead, offset: int, row: int) -> None:
    """The downward half: each state stays, moves on or finishes its phone, and then takes in `row`."""
    backward, moves = lookahead.backward, acoustics.moves
    for phone in range(len(backward)):
        matrix = acoustics.matrices[phone]
        for state in range(backward.shape[1] - 2):
            own = state + 1
            stay, leave = moves[matrix, STAY, own], moves[matrix, LEAVE, own]
            move, skip = moves[matrix, MOVE, own + 1], moves[matrix, SKIP, own + 2]
            emission = scores.states[row, phone, own]
            for column in range(0, backward.shape[2], LANES):
                staying = load(backward, (phone, state, column)) + stay
                moving = load(backward, (phone, state + 1, column)) + move
                skipping = load(backward, (phone, state + 2, column)) + skip
                leaving = load(lookahead.starts, (offset, column)) + leave
                best = maximum(maximum(staying, moving), maximum(skipping, leaving))
                store(backward, (phone, state, column), best + emission)
                if column == 0:
                    lookahead.states[offset, phone, own] = lane(best, ANY_PHONE)


@step
def look_ahead(acoustics: Acoustics, scores: Scores, lookahead: Lookahead, first: int, horizon: int) -> None:
    """Fill the lookahead of the block that starts at boundary `first`, from the rows before `horizon`."""
    _reset_backward(lookahead.backward)
    for boundary in range(horizon, first - 1, -1):
        offset = min(boundary - first, len(lookahead.starts) - 1)  # later boundaries share the last offset as scratch
        _start_phones(acoustics, lookahead, offset)
        _continue_states(acoustics, scores, lookahead, offset, (boundary - 1) % len(scores.rows))
