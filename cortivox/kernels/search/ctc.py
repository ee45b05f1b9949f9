"""From a CTC network's scores to the fewer, narrower rows that the search needs."""

import numpy as np

from cortivox.kernels.jit import kernel, step

BLANK = 0
NO_PHONE = -1
FLOOR = np.float32(-30)  # no token is taken to be less likely than this beside the best

# What is carried from one frame to the next. `sure` is the phone that had no rival in the last frame, if any.
CARRIED = np.dtype([(name, np.int64) for name in ("frame", "sure", "between_words")])


@step
def _pool(scores: np.ndarray, phone_of_token: np.ndarray, row: np.ndarray) -> None:
    """Give each phone the best score among its tokens."""
    for phone in range(len(row)):
        row[phone] = -np.inf
    for token in range(len(scores)):
        own = np.uint32(phone_of_token[token])
        row[own] = max(row[own], scores[token])


@step
def _normalise(row: np.ndarray, best: np.float32, margin: np.float32) -> int:
    """Take the best score off a row, and count the phones within `margin` of it."""
    n_close = 0
    for phone in range(len(row)):
        row[phone] = max(row[phone] - best, FLOOR)
        n_close += row[phone] > -margin
    return n_close


@step
def _best_phone(row: np.ndarray) -> int:
    winner, best = 0, row[0]
    for phone in range(1, len(row)):
        if row[phone] > best:
            winner, best = phone, row[phone]
    return winner


@kernel
def reduce_frames(
    scores: np.ndarray,
    phone_of_token: np.ndarray,
    delimiter: int,
    margin: np.float32,
    carried: np.ndarray,
    rows: np.ndarray,
    kept: np.ndarray,
) -> int:
    """Write a row of phone scores for each frame, except those that only repeat a sure phone; return their number.

    `kept` (2, n_frames) takes the frame and the best phone of each row. Between words a delimiter means nothing, so
    there it also counts as a blank.
    """
    state, n_kept = carried[0], 0
    for frame in range(len(scores)):
        row = rows[n_kept]
        _pool(scores[frame], phone_of_token, row)
        winner = _best_phone(row)
        is_sure = _normalise(row, row[winner], margin) == 1
        if state.between_words and delimiter != NO_PHONE:
            row[BLANK] = max(row[BLANK], row[delimiter])
        if not (is_sure and winner == state.sure):
            kept[0, n_kept], kept[1, n_kept] = state.frame, winner
            n_kept += 1
        if winner != BLANK:
            state.between_words = winner == delimiter
        state.sure = winner if is_sure else NO_PHONE
        state.frame += 1
    return n_kept
