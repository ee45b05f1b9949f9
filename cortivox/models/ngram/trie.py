"""The layout of n-gram models.

Every n-gram is a node of one trie, held in flat arrays that are sorted by `key = history * n_words + last word`:

    node     0       1 .. n_words     ...        ...
             empty   unigrams         bigrams    trigrams ...
    key      -1      0 .. n_words-1
"""

from itertools import pairwise

import numpy as np

from cortivox.errors import ModelError
from cortivox.models.formats.ngram_rows import LOG_ZERO, MAX_ORDER, NGramRows

EMPTY = 0  # the node of the empty history


def unigram_keys(n_words: int) -> np.ndarray:
    """Return the keys that every trie begins with: the empty history's, then each word's."""
    return np.arange(-1, n_words, dtype=np.int64)


def join_keys(histories: np.ndarray, word_ids: np.ndarray, n_words: int) -> np.ndarray:
    """Return the keys of (n,) nodes followed by (n,) words."""
    return histories.astype(np.int64) * n_words + word_ids


def split_keys(keys: np.ndarray, n_words: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the history and the last word of each key, as int32."""
    histories = keys // n_words
    return histories.astype(np.int32), (keys - histories * n_words).astype(np.int32)


def sort_into_trie(orders: list[NGramRows], n_words: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the keys, log probabilities and back-off weights of the rows and of every beginning of a row."""
    keys = [unigram_keys(n_words)]
    nodes = [1 + rows.word_ids[:, 0] for rows in orders]  # for each row, the node of its first `depth` words
    for depth in range(1, len(orders)):
        longer = range(depth, len(orders))
        wanted = np.concatenate([join_keys(nodes[n], orders[n].word_ids[:, depth], n_words) for n in longer])
        distinct, positions = distinct_keys(wanted)
        positions += sum(map(len, keys))
        nodes[depth:] = np.split(positions, np.cumsum([len(nodes[n]) for n in longer])[:-1])
        keys.append(distinct)
    log_probs = np.full(sum(map(len, keys)), np.nan, np.float32)
    log_probs[: 1 + n_words] = LOG_ZERO
    backoffs = np.zeros_like(log_probs)
    for rows, row_nodes in zip(orders, nodes, strict=True):
        log_probs[row_nodes] = np.maximum(rows.log_probs, LOG_ZERO)
        backoffs[row_nodes] = np.maximum(rows.backoffs, LOG_ZERO)
    return np.concatenate(keys), log_probs, backoffs


def distinct_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return what `np.unique(keys, return_inverse=True)` does, with int32 positions and in half the memory."""
    order = np.argsort(keys)
    keys = keys[order]
    is_first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    positions = np.empty(len(keys), np.int32)
    positions[order] = np.cumsum(is_first, dtype=np.int32) - 1
    return keys[is_first], positions


def find_levels(keys: np.ndarray, n_words: int) -> list[slice]:
    """Return the nodes of each order, unigrams first, and refuse keys that do not form a trie."""
    starts = [1, 1 + n_words]
    while starts[-1] < len(keys) and len(starts) <= MAX_ORDER:
        starts.append(int(np.searchsorted(keys, starts[-1] * n_words)))
    has_unigrams = n_words and np.array_equal(keys[: 1 + n_words], unigram_keys(n_words))
    if not (has_unigrams and starts[-1] == len(keys) and np.all(keys[1:] > keys[:-1])):
        raise ModelError("the language model is damaged: its n-grams are not in order")
    return [slice(start, stop) for start, stop in pairwise(starts)]
