"""Estimating n-gram models by interpolated modified Kneser-Ney smoothing (Chen and Goodman, 1998)."""

from typing import NamedTuple

import numpy as np

from cortivox.errors import InputError
from cortivox.models.formats.ngram_rows import LOG_ZERO, MAX_ORDER
from cortivox.models.ngram.model import NGramModel
from cortivox.models.ngram.sentences import START_ID, Sentences
from cortivox.models.ngram.trie import EMPTY, distinct_keys, find_levels, join_keys, split_keys, unigram_keys

# Taken from counts of 0, 1, 2 and more, where a text is too small or too regular to estimate its own.
_FALLBACK_DISCOUNTS = np.array([0.0, 0.5, 1.0, 1.5])


class _Counts(NamedTuple):
    """The n-grams of a text as a trie. Each array is (n_nodes,)."""

    keys: np.ndarray
    suffixes: np.ndarray  # the node without its first word
    counts: np.ndarray


def kneser_ney(sentences: Sentences, order: int = 3) -> NGramModel:
    """Estimate a model with every n-gram of the text, whose probabilities sum to one after any history.

    The order is lower than asked for only if no sentence is long enough.

    >>> model = kneser_ney(Sentences.of([["lights", "on"], ["lights", "off"]]))
    >>> model.log_prob("<s> lights") > model.log_prob("<s> on")
    True
    """
    check_order(order)
    if not sentences.n_words:
        raise InputError("the text has no words to build a language model from")
    n_words = len(sentences.words)
    keys, suffixes, counts = _count_ngrams(sentences, order)
    # Below the highest order an n-gram counts once for each word that it follows, unless it opens sentences.
    n_predecessors = np.bincount(suffixes, minlength=len(keys))
    counts = np.where(n_predecessors > 0, n_predecessors, counts)
    counts[1 + START_ID] = 0  # never predicted
    probabilities, backoffs = np.ones((2, len(keys)), np.float32)
    probabilities[EMPTY] = 1 / (n_words - 1)  # unigrams are interpolated with the uniform distribution
    for level in find_levels(keys, n_words):
        histories, _ = split_keys(keys[level], n_words)
        discounts = _discounts(counts[level])[np.minimum(counts[level], 3)]
        totals = np.bincount(histories, counts[level])
        np.divide(np.bincount(histories, discounts), totals, out=backoffs[: len(totals)], where=totals > 0)
        own = (counts[level] - discounts) / totals[histories]
        probabilities[level] = own + backoffs[histories] * probabilities[suffixes[level]]
    log_probs = np.log(np.minimum(probabilities, 1))
    log_probs[[EMPTY, 1 + START_ID]] = LOG_ZERO
    backoffs[EMPTY] = 1
    return NGramModel(sentences.words, keys, log_probs, np.log(backoffs))


def check_order(order: int) -> None:
    """Refuse an order that no model can have."""
    if not (isinstance(order, int | np.integer) and 1 <= order <= MAX_ORDER):
        raise InputError(f"the order must be a whole number from 1 to {MAX_ORDER}, not {order!r}")


def _count_ngrams(sentences: Sentences, order: int) -> _Counts:
    word_ids, n_words = sentences.word_ids, len(sentences.words)
    nodes = 1 + word_ids  # for each token, the n-gram of the current order that ends there
    levels = [
        _Counts(unigram_keys(n_words), np.zeros(1 + n_words, np.int32), np.bincount(nodes, minlength=1 + n_words))
    ]
    fits = np.ones(len(word_ids), bool)
    for _ in range(1, order):
        fits = np.roll(fits, 1) & (word_ids != START_ID)
        keys, positions = distinct_keys(join_keys(np.roll(nodes, 1)[fits], word_ids[fits], n_words))
        suffixes = np.empty(len(keys), np.int32)
        suffixes[positions] = nodes[fits]
        nodes[fits] = positions + sum(len(level.keys) for level in levels)
        levels.append(_Counts(keys, suffixes, np.bincount(positions)))
    return _Counts(*map(np.concatenate, zip(*levels, strict=True)))


def _discounts(counts: np.ndarray) -> np.ndarray:
    """Return what is taken from counts of 0, 1, 2 and more, judged by how many n-grams occur one to four times."""
    how_many = np.bincount(np.minimum(counts, 5), minlength=6)[1:5]
    if not how_many.all():
        return _FALLBACK_DISCOUNTS
    times = np.arange(1, 4)
    scale = how_many[0] / (how_many[0] + 2 * how_many[1])
    discounts = times - (times + 1) * scale * how_many[1:] / how_many[:-1]
    return np.concatenate([[0], discounts]) if np.all(discounts > 0) else _FALLBACK_DISCOUNTS
