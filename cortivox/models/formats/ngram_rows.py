"""The form in which every reader of n-gram files hands over what it read."""

import math
from typing import NamedTuple

import numpy as np

MAX_ORDER = 32
LN_10 = math.log(10)
LOG_ZERO = -99 * LN_10  # what n-gram files write for "never"


class NGramRows(NamedTuple):
    """The n-grams of one order, in any order. Weights are natural logs."""

    word_ids: np.ndarray  # (n_rows, order) integers, oldest word first
    log_probs: np.ndarray  # (n_rows,)
    backoffs: np.ndarray  # (n_rows,)


class NGramListing(NamedTuple):
    """A vocabulary and the rows of orders 1, 2, ..."""

    words: list[str]
    orders: list[NGramRows]
