"""Acoustic look-ahead: the time-reversed pass of a gated CBHMM of phones over states, in its max-product form.

Any phone may follow any other. The pass tells the search what each state, and each pair of phones that could start
now, can still make of the coming sound.
"""

import numpy as np

from cortivox.kernels.jit import kernel, step
from cortivox.kernels.search.layout import ANY_PHONE, IMPOSSIBLE, Acoustics, Lookahead, Scores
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
def _start_phones(acoustics: Acoustics, lookahead: Lookahead, offset: int) -> None:
    """The upward half of a step: from the first states of each phone to the phone layer."""
    backward, starts, moves = lookahead.backward, lookahead.starts, lookahead.moves
    n_phones, n_states = np.uint64(len(acoustics.phones)), np.uint64(acoustics.senone_ranges.shape[1])
    for block in range(len(backward)):
        store(starts, (offset, block * LANES), splat(IMPOSSIBLE))
        for phone in range(n_phones):
            first, second = phone * n_states, phone * n_states + np.uint64(1)
            entering = load(backward, (block, first, 0)) + moves[first].enter
            skipping = load(backward, (block, second, 0)) + (moves[second].enter if n_states > 1 else IMPOSSIBLE)
            store(lookahead.entries, (offset, phone, block * LANES), maximum(entering, skipping))
    best = IMPOSSIBLE
    for phone in range(n_phones):
        start = lookahead.entries[offset, phone, ANY_PHONE] + acoustics.phones[phone].cost
        column = np.uint32(acoustics.phones[phone].column)
        starts[offset, column] = max(starts[offset, column], start)
        best = max(best, start)
    starts[offset, ANY_PHONE] = best


@step
def _continue_states(lookahead: Lookahead, offset: int, emissions: np.ndarray) -> None:
    """The downward half: each state stays, moves on or finishes its phone, and then takes in its emission."""
    backward, futures = lookahead.backward, lookahead.states[offset]
    for block in range(len(backward) - 1, -1, -1):  # the block with ANY_PHONE writes the futures last
        starts = load(lookahead.starts, (offset, block * LANES))
        here, ahead = load(backward, (block, 0, 0)), load(backward, (block, 1, 0))
        for state in range(np.uint64(len(lookahead.moves))):
            moves, further = lookahead.moves[state], load(backward, (block, state + np.uint64(2), 0))
            best = maximum(
                maximum(here + moves.stay, ahead + moves.move), maximum(further + moves.skip, starts + moves.leave)
            )
            store(backward, (block, state, 0), best + emissions.flat[np.uint32(moves.place)])
            futures.flat[np.uint32(moves.place)] = lane(best, ANY_PHONE)
            here, ahead = ahead, further


@step
def look_ahead(acoustics: Acoustics, scores: Scores, lookahead: Lookahead, first: int, horizon: int) -> None:
    """Fill the lookahead of the block that starts at boundary `first`, from the rows before `horizon`."""
    for place in range(0, lookahead.backward.size, LANES):
        store(lookahead.backward, (0, 0, place), splat(np.float32(0)))
    n_ring, last = len(scores.rows), len(lookahead.starts) - 1
    for boundary in range(horizon, first - 1, -1):
        offset = np.uint64(min(boundary - first, last))  # later boundaries share the last offset as scratch
        _start_phones(acoustics, lookahead, offset)
        _continue_states(lookahead, offset, scores.states[(boundary - 1) % n_ring])
