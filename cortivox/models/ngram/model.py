"""Back-off n-gram language models: reading, querying, and turning one into an automaton."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np

from cortivox.errors import InputError, ModelError
from cortivox.files import PathLike
from cortivox.models.automaton import NO_HISTORY, WordAutomaton
from cortivox.models.cache import Arrays, content_digest
from cortivox.models.formats.archive import check_vectors
from cortivox.models.formats.arpa import declared_counts, parse_arpa
from cortivox.models.formats.compressed import read_head, read_unpacked
from cortivox.models.formats.ngram_rows import (
    LOG_ZERO,
    MARKERS,
    SENTENCE_END,
    SENTENCE_START,
    UNKNOWN,
    NGramListing,
    NGramRows,
)
from cortivox.models.formats.sphinx_lm import (
    DMP_MAGIC,
    DMP_MAGIC_OFFSET,
    TRIE_MAGIC,
    open_dmp,
    open_trie,
    parse_dmp,
    parse_trie,
)
from cortivox.models.ngram.trie import EMPTY, find_levels, join_keys, sort_into_trie, split_keys
from cortivox.models.words.strings import StringTable, fold

NO_WORD = -1

_KENLM_MAGIC = b"mmap lm "
_QUERY_BLOCK = 1 << 18
_HEAD_BYTES = 1 << 20
_MAX_LOG_WEIGHT = -2 * LOG_ZERO
_ARRAY_TYPES = {"words": np.uint8, "keys": np.int64, "log_probs": np.float32, "backoffs": np.float32}


class NGramModel:
    """A back-off n-gram model of any order, with natural logs as weights. `read_ngrams` gives one.

    `keys`, `log_probs` and `backoffs` are (n_nodes,) arrays as `trie.py` lays them out; the model takes them over.
    A NaN in `log_probs` marks an n-gram that is there only as a history: it gets what backing off would give.

    Each node also knows its suffix, the longest shorter ending of its words that is a node too. A query that
    finds nothing at a history pays its back-off weight and goes on at that suffix.
    """

    def __init__(self, words: Sequence[str], keys: np.ndarray, log_probs: np.ndarray, backoffs: np.ndarray) -> None:
        self.words = tuple(words)
        self.keys, self.log_probs, self.backoffs = keys, log_probs, backoffs
        self.levels = find_levels(keys, len(words))  # the slice of nodes of each order, unigrams first
        self.backoffs[self.levels[-1]] = 0  # nothing backs off from the highest order
        self.suffixes = np.zeros(len(keys), np.int32)
        for level in self.levels[1:]:
            self._link_suffixes(level)
        for array in (self.keys, self.log_probs, self.backoffs, self.suffixes):
            array.flags.writeable = False

    @classmethod
    def from_listing(cls, listing: NGramListing) -> Self:
        """Sort rows into a model, adding the histories that they leave out."""
        words = [word.lower() if word.lower() in MARKERS else word for word in listing.words]
        for rows in listing.orders:
            _check_rows(rows, len(words))
        if all(word in MARKERS for word in words):
            raise ModelError("the language model has no words")
        return cls(words, *sort_into_trie(listing.orders, len(words)))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Open what `to_arrays` gave."""
        check_vectors(arrays, _ARRAY_TYPES, "the language model")
        words, keys = StringTable(arrays["words"]), arrays["keys"].copy()
        if not len(keys) == len(arrays["log_probs"]) == len(arrays["backoffs"]):
            raise ModelError("the language model is damaged: its arrays differ in length")
        _check_weights(arrays["log_probs"], arrays["backoffs"])
        return cls(words, keys, np.maximum(arrays["log_probs"], LOG_ZERO), np.maximum(arrays["backoffs"], LOG_ZERO))

    def to_arrays(self) -> Arrays:
        """Return the model in the form that model files hold."""
        words = StringTable.of(self.words).text
        return {"words": words, "keys": self.keys, "log_probs": self.log_probs, "backoffs": self.backoffs}

    @property
    def order(self) -> int:
        """The length of the longest n-grams."""
        return len(self.levels)

    @property
    def counts(self) -> tuple[int, ...]:
        """The number of n-grams of each order."""
        return tuple(level.stop - level.start for level in self.levels)

    @cached_property
    def digest(self) -> str:
        """A hash of the whole model."""
        return content_digest(*self.to_arrays().values())

    def word_ids(self, words: Iterable[str]) -> np.ndarray:
        """Return the position of each word in `self.words`, in its own spelling or else a folded one; or NO_WORD."""
        ids = self._ids_by_spelling
        return np.array([ids[word] if word in ids else ids.get(fold(word), NO_WORD) for word in words], np.int32)

    def log_prob(self, words: Sequence[str] | str) -> float:
        """Return the natural log of P(last word | the words before it).

        An unknown word counts as `<unk>`; in a model without one it has probability zero, and ends the history.
        """
        word_ids = self.word_ids(words.split() if isinstance(words, str) else words)
        if not len(word_ids):
            raise InputError("log_prob needs at least one word")
        word_ids = word_ids[-self.order :]
        return self.running_log_probs(word_ids, np.arange(len(word_ids)) == 0)[-1].item()

    def running_log_probs(self, word_ids: np.ndarray, is_first: np.ndarray) -> np.ndarray:
        """Return the log probability of each of (n,) words after those since the last one that `is_first` marks."""
        word_ids = np.where(word_ids == NO_WORD, self._marker(UNKNOWN), word_ids)
        nodes = np.full(len(word_ids), EMPTY, np.int32)
        for _ in range(self.order):  # each pass looks one word further back
            log_probs, nodes = self.advance(np.where(is_first, EMPTY, np.roll(nodes, 1)), word_ids)
        return log_probs

    def advance(self, histories: np.ndarray, word_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Follow (n,) nodes by (n,) words. Return each word's log probability and the node that gave it."""
        log_probs = np.where(word_ids == NO_WORD, np.float32(-np.inf), np.float32(0))
        nodes = np.where(word_ids == NO_WORD, EMPTY, histories).astype(np.int32)
        for start in range(0, len(nodes), _QUERY_BLOCK):
            waiting = start + np.flatnonzero(word_ids[start : start + _QUERY_BLOCK] != NO_WORD)
            while len(waiting):
                found, children = self._find(nodes[waiting], word_ids[waiting])
                nodes[waiting[found]] = children
                log_probs[waiting[found]] += self.log_probs[children]
                waiting = waiting[~found]
                log_probs[waiting] += self.backoffs[nodes[waiting]]
                nodes[waiting] = self.suffixes[nodes[waiting]]
        return log_probs, nodes

    def listing(self) -> NGramListing:
        """Return every n-gram spelled out in word ids."""
        orders = []
        word_ids, shorter = np.zeros((1, 0), np.int32), slice(EMPTY, EMPTY + 1)
        for level in self.levels:
            histories, last_words = split_keys(self.keys[level], len(self.words))
            word_ids, shorter = np.column_stack([word_ids[histories - shorter.start], last_words]), level
            orders.append(NGramRows(word_ids, self.log_probs[level], self.backoffs[level]))
        return NGramListing(list(self.words), orders)

    def write_arpa(self, path: PathLike) -> None:
        """Write the model atomically as ARPA text, gzipped if the name ends in `.gz`."""
        from cortivox.models.formats.arpa_writer import write_arpa  # loads Numba, which reading does not need

        write_arpa(self.listing(), path)

    def automaton(self) -> WordAutomaton:
        """Return the model as an acceptor with the same probabilities, whose words exclude the markers.

        Its histories are the empty one, number 0, and each n-gram that can occur and has successors or a
        back-off weight. A model without `</s>` lets speech end anywhere at no cost.
        """
        parents, last_words = split_keys(self.keys, len(self.words))
        is_label = np.array([word not in MARKERS for word in self.words])
        is_arc, is_history = self._arcs_and_histories(parents, is_label[last_words])
        histories = np.flatnonzero(is_history)
        nearest = np.cumsum(is_history, dtype=np.int32) - 1  # for each node, its longest ending that is a history
        for level in self.levels:
            nearest[level] = np.where(is_history[level], nearest[level], nearest[self.suffixes[level]])
        shorter = nearest[self.suffixes[histories]]
        shorter[EMPTY] = NO_HISTORY
        return WordAutomaton(
            words=[word for word in self.words if word not in MARKERS],
            sources=nearest[parents[is_arc]],
            labels=(np.cumsum(is_label, dtype=np.int32) - 1)[last_words[is_arc]],
            targets=nearest[is_arc],
            log_probs=self.log_probs[is_arc],
            finals=self._end_log_probs(histories),
            shorter=shorter,
            backoffs=self.backoffs[histories],
            start=int(nearest[self._start_node]),
        )

    def _arcs_and_histories(self, parents: np.ndarray, ends_in_label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Say which nodes are arcs and which are histories. N-grams like `<s> </s> yes` are neither."""
        is_arc, can_occur, has_successors = np.zeros((3, len(parents)), bool)
        can_occur[[EMPTY, self._start_node]] = True
        for level in self.levels:
            is_arc[level] = can_occur[parents[level]] & ends_in_label[level]
            can_occur[level] |= is_arc[level]
        has_successors[parents[1:]] = True
        return is_arc, can_occur & (has_successors | (self.backoffs != 0))

    def _end_log_probs(self, histories: np.ndarray) -> np.ndarray:
        end = self._marker(SENTENCE_END)
        if end == NO_WORD:
            return np.zeros(len(histories), np.float32)
        return self.advance(histories, np.full(len(histories), end, np.int32))[0]

    def _link_suffixes(self, level: slice) -> None:
        histories, last_words = split_keys(self.keys[level], len(self.words))
        backed_off, self.suffixes[level] = self.advance(self.suffixes[histories], last_words)
        unlisted = np.flatnonzero(np.isnan(self.log_probs[level]))
        self.log_probs[level][unlisted] = np.minimum(backed_off[unlisted] + self.backoffs[histories[unlisted]], 0)

    def _find(self, histories: np.ndarray, word_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Say which n-grams exist, and return the nodes of those that do."""
        wanted = join_keys(histories, word_ids, len(self.words))
        order = np.argsort(wanted)  # searching in order stays in the processor's cache
        nodes = np.empty_like(order)
        nodes[order] = np.searchsorted(self.keys[:-1], wanted[order])
        found = self.keys[nodes] == wanted
        return found, nodes[found]

    def _marker(self, marker: str) -> int:
        return self.words.index(marker) if marker in self.words else NO_WORD

    @property
    def _start_node(self) -> int:
        return 1 + self._marker(SENTENCE_START)  # EMPTY, in a model without one

    @cached_property
    def _ids_by_spelling(self) -> dict[str, int]:
        exact = {word: number for number, word in enumerate(self.words)}
        return {fold(word): number for word, number in reversed(exact.items())} | exact


def read_ngrams(path: PathLike) -> NGramModel:
    """Read an ARPA, Sphinx trie or Sphinx DMP file, plain or gzipped. Its content tells which; its name does not."""
    listing = _parse(read_unpacked(path), path)
    try:
        return NGramModel.from_listing(listing)
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from error


def stated_counts(path: PathLike) -> list[int]:
    """Return the number of n-grams of each order that a file's header states, if any, without reading the rest."""
    head = read_head(path, _HEAD_BYTES)
    if head.startswith(TRIE_MAGIC):
        return open_trie(head, path)[1]
    if head.startswith(DMP_MAGIC, DMP_MAGIC_OFFSET):
        return open_dmp(head, path)[1]
    return [count for _, count in sorted(declared_counts(head).items())]


def _parse(data: bytes, source: PathLike) -> NGramListing:
    if data.startswith(TRIE_MAGIC):
        return parse_trie(data, source)
    if data.startswith(DMP_MAGIC, DMP_MAGIC_OFFSET):
        return parse_dmp(data, source)
    if data.startswith(_KENLM_MAGIC):
        raise ModelError(f"{source}: KenLM's binary format is not read; give the ARPA file that it was built from")
    return parse_arpa(data, source)


def _check_rows(rows: NGramRows, n_words: int) -> None:
    if rows.word_ids.size and not 0 <= rows.word_ids.min() <= rows.word_ids.max() < n_words:
        raise ModelError("the language model is damaged: an n-gram has a word outside the vocabulary")
    _check_weights(rows.log_probs, rows.backoffs)


def _check_weights(*weights: np.ndarray) -> None:
    if not all(np.all(array <= _MAX_LOG_WEIGHT) for array in weights):
        raise ModelError("the language model is damaged: a weight is NaN or far above any log probability")
