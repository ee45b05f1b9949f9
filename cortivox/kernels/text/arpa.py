"""Formatting the rows of an ARPA file."""

import numpy as np

from cortivox.kernels.jit import kernel, routine

DECIMALS = 6
MAX_NUMBER_BYTES = 24  # a sign, the digits of an int64, a point and a separator

_SCALE = 10**DECIMALS
_TAB, _NEWLINE, _SPACE, _MINUS, _POINT, _ZERO = b"\t\n -.0"


@routine
def _put_number(value: float, out: np.ndarray, position: int) -> int:
    digits = int(abs(value) * _SCALE + 0.5)
    if value < 0 and digits > 0:
        out[position] = _MINUS
        position += 1
    end = position + 2 + DECIMALS
    whole = digits // _SCALE
    while whole >= 10:
        whole //= 10
        end += 1
    for place in range(end - position):
        if place == DECIMALS:
            out[end - 1 - place] = _POINT
        else:
            out[end - 1 - place] = _ZERO + digits % 10
            digits //= 10
    return end


@kernel
def format_rows(
    word_ids: np.ndarray,
    log_probs: np.ndarray,
    backoffs: np.ndarray,
    spellings: np.ndarray,
    spelling_starts: np.ndarray,
    out: np.ndarray,
) -> int:
    """Write `log_prob TAB word word [TAB backoff] NEWLINE` for each row, and return the number of bytes.

    `spellings` holds NUL-terminated words. The weights must be finite, and `out` long enough.
    """
    position = 0
    for row in range(len(word_ids)):
        position = _put_number(log_probs[row], out, position)
        for column in range(word_ids.shape[1]):
            out[position] = _SPACE if column else _TAB
            position += 1
            word = word_ids[row, column]
            for letter in range(spelling_starts[word], spelling_starts[word + 1] - 1):
                out[position] = spellings[letter]
                position += 1
        if backoffs[row] != 0:
            out[position] = _TAB
            position = _put_number(backoffs[row], out, position + 1)
        out[position] = _NEWLINE
        position += 1
    return position
