"""Linear interpolation of two n-gram models, as one back-off model."""

import numpy as np

from cortivox.errors import InputError
from cortivox.models.formats.ngram_rows import LOG_ZERO, NGramRows
from cortivox.models.ngram.model import NO_WORD, NGramModel
from cortivox.models.ngram.trie import EMPTY, find_levels, sort_into_trie, split_keys

_LEAST_MASS = 1e-6  # less than this is lost in the rounding of float32 weights


def mix_ngrams(first: NGramModel, second: NGramModel, weight: float) -> NGramModel:
    """Return `weight * first + (1 - weight) * second`, over the words of both.

    The mixture is exact for each n-gram that either model lists. Other words back off, with weights that make
    the probabilities after each history sum to one.
    """
    check_weight(weight)
    numbers = {word: number for number, word in enumerate(dict.fromkeys(first.words + second.words))}
    new_ids = [np.array([numbers[word] for word in model.words], np.int32) for model in (first, second)]
    keys = _joint_keys([first, second], new_ids, len(numbers))
    probabilities = weight * _probabilities(first, new_ids[0], keys, len(numbers))
    probabilities += (1 - weight) * _probabilities(second, new_ids[1], keys, len(numbers))
    return _with_backoffs(list(numbers), keys, probabilities)


def check_weight(weight: float) -> None:
    """Refuse a weight that would leave one of two models out."""
    if not 0 < weight < 1:
        raise InputError(f"the mixing weight must lie between 0 and 1, not {weight!r}")


def _joint_keys(models: list[NGramModel], new_ids: list[np.ndarray], n_words: int) -> np.ndarray:
    orders: dict[int, list[NGramRows]] = {}
    for model, ids in zip(models, new_ids, strict=True):
        for level, rows in enumerate(model.listing().orders):
            orders.setdefault(level, []).append(rows._replace(word_ids=ids[rows.word_ids]))
    return sort_into_trie([NGramRows.joined(parts) for parts in orders.values()], n_words)[0]


def _probabilities(model: NGramModel, new_ids: np.ndarray, keys: np.ndarray, n_words: int) -> np.ndarray:
    """Return what one model gives each n-gram of the joint trie: zero for a word that it lacks."""
    own_ids = np.full(n_words, NO_WORD, np.int32)
    own_ids[new_ids] = np.arange(len(new_ids))
    log_probs, own_nodes = np.zeros(len(keys)), np.full(len(keys), EMPTY, np.int32)
    for level in find_levels(keys, n_words):
        histories, last_words = split_keys(keys[level], n_words)
        log_probs[level], own_nodes[level] = model.advance(own_nodes[histories], own_ids[last_words])
    return np.exp(np.clip(log_probs, LOG_ZERO, 0))


def _with_backoffs(words: list[str], keys: np.ndarray, probabilities: np.ndarray) -> NGramModel:
    """Normalise one order at a time, since an order's back-off weights depend on the finished model below it."""
    backoffs = np.ones(len(keys))

    def model_through(level: slice) -> NGramModel:
        log_weights = (np.log(weights[: level.stop]).astype(np.float32) for weights in (probabilities, backoffs))
        return NGramModel(words, keys[: level.stop], *log_weights)

    unigrams, *levels = find_levels(keys, len(words))
    probabilities[unigrams] /= probabilities[unigrams].sum()
    model = model_through(unigrams)
    for level in levels:
        histories, last_words = split_keys(keys[level], len(words))
        distinct, group = np.unique(histories, return_inverse=True)
        listed = np.bincount(group, probabilities[level])
        below = np.bincount(group, np.exp(model.advance(model.suffixes[histories], last_words)[0], dtype=np.float64))
        # A rounded model can list more than all of the mass, and a small one can list every word.
        has_unlisted = 1 - below > _LEAST_MASS
        kept = np.where(has_unlisted, np.minimum(listed, 1 - _LEAST_MASS), 1)
        probabilities[level] *= (kept / listed)[group]
        backoffs[distinct[has_unlisted]] = (1 - kept[has_unlisted]) / (1 - below[has_unlisted])
        model = model_through(level)
    return model
