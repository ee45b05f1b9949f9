"""The form in which n-grams pass to and from files."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

SENTENCE_START, SENTENCE_END, UNKNOWN = MARKERS = ("<s>", "</s>", "<unk>")
MAX_ORDER = 32
LN_10 = math.log(10)
LOG_ZERO = -99 * LN_10  # what n-gram files write for "never"


class NGramRows(NamedTuple):
    """The n-grams of one order, in any order. Weights are natural logs."""

    word_ids: np.ndarray  # (n_rows, order) integers, oldest word first
    log_probs: np.ndarray  # (n_rows,)
    backoffs: np.ndarray  # (n_rows,)

    @classmethod
    def joined(cls, parts: Iterable["NGramRows"]) -> "NGramRows":
        """Return the rows of several parts, one after another."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class NGramListing(NamedTuple):
    """A vocabulary and the rows of orders 1, 2, ..."""

    words: list[str]
    orders: list[NGramRows]
