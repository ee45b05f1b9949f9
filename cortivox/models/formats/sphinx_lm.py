"""CMU Sphinx's two binary n-gram formats: the reversed trie (.lm.bin) and its predecessor (.DMP)."""

import math

import numpy as np

from cortivox.errors import ModelError
from cortivox.files import PathLike
from cortivox.models.formats.cursor import Cursor
from cortivox.models.formats.ngram_rows import LN_10, MAX_ORDER, NGramListing, NGramRows

TRIE_MAGIC = b"Trie Language Model"
DMP_MAGIC = b"Darpa Trigram LM\0"
DMP_MAGIC_OFFSET = 4

_TRIE_UNIT = math.log(1.0001)
_TRIE_INDEX_BITS = 16
_TRIE_UNIGRAM = [("log_prob", "f4"), ("backoff", "f4"), ("first_child", "u4")]
_DMP_UNIGRAM = [("unused", "i4"), *_TRIE_UNIGRAM]
_DMP_TRIGRAM = [("word", "u2"), ("log_prob", "u2")]
_DMP_BIGRAM = [*_DMP_TRIGRAM, ("backoff", "u2"), ("first_child", "u2")]
_DMP_SEGMENT_BITS = 9
_DMP_MAX_NOTES = 1000


class _Reader(Cursor):
    """A position in a binary language model. Nothing is looked up without a check of its bounds."""

    def require(self, condition: object, fault: str) -> None:
        super().require(condition, f"damaged language model: {fault}")

    def words(self, count: int) -> list[str]:
        try:
            words = self.counted("u1").tobytes().decode().split("\0")[:-1]
        except UnicodeDecodeError as error:
            raise ModelError(f"{self.source}: the words of the language model are not UTF-8") from error
        self.require(len(words) == count, f"it has {len(words)} words where its header says {count}")
        self.require(all(words) and len(set(words)) == count, "a word is empty or listed twice")
        return words

    def look_up(self, table: np.ndarray, indices: np.ndarray) -> np.ndarray:
        self.require(np.all(indices < len(table)), "an n-gram points outside a table")
        return table[indices]

    def parents(self, first_children: np.ndarray, capacity: int) -> np.ndarray:
        """Turn (n_parents + 1,) starts of ranges into the parent of each child."""
        sizes: np.ndarray = np.diff(first_children.astype(np.int64))
        in_order = first_children[0] == 0 and first_children[-1] <= capacity and np.all(sizes >= 0)
        self.require(in_order, "its n-grams are not in order")
        return np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)


def parse_trie(data: bytes, source: PathLike) -> NGramListing:
    """Read a trie, in which an n-gram is a child of the n-gram without its *first* word."""
    reader, counts = open_trie(data, source)
    order = len(counts)
    if order > 1:
        reader.integer()
    # Weights are indices into tables: probabilities and back-offs for each middle order, then probabilities.
    tables = [reader.array("f4", 1 << _TRIE_INDEX_BITS) for _ in range(2 * order - 3)]
    unigrams = reader.array(_TRIE_UNIGRAM, counts[0] + 1)
    orders = [_unigram_rows(unigrams, _TRIE_UNIT)]
    first_children = unigrams["first_child"]
    for level in range(1, order):
        is_last = level == order - 1
        weight_bits = [_TRIE_INDEX_BITS] if is_last else [_TRIE_INDEX_BITS] * 2
        widths = [counts[0].bit_length(), *weight_bits, *([] if is_last else [counts[level + 1].bit_length()])]
        packed = reader.array("u1", ((counts[level] + 1) * sum(widths) + 7) // 8 + 8)
        # The header's count sizes the array, but only the closing pointer says how much of it is used.
        parents = reader.parents(first_children, counts[level])
        fields = _unpack_fields(packed, widths, len(parents) + 1)
        word_ids = np.column_stack([fields[0][:-1].view(np.int32), orders[-1].word_ids[parents]])
        log_probs = tables[2 * level - 2][fields[len(weight_bits)][:-1]]
        backoffs = np.zeros_like(log_probs) if is_last else tables[2 * level - 1][fields[1][:-1]]
        orders.append(_rows(word_ids, log_probs, backoffs, _TRIE_UNIT))
        first_children = fields[-1]
    return NGramListing(reader.words(counts[0]), orders)


def parse_dmp(data: bytes, source: PathLike) -> NGramListing:
    """Read a DMP file, in either byte order. It holds at most trigrams, each a child of its history."""
    reader, (n_words, n_bigrams, n_trigrams) = open_dmp(data, source)
    unigrams = reader.array(_DMP_UNIGRAM, n_words + 1)
    orders = [_unigram_rows(unigrams, LN_10)]
    if n_bigrams:
        bigrams = reader.array(_DMP_BIGRAM, n_bigrams + 1)
        trigrams = reader.array(_DMP_TRIGRAM, n_trigrams)
        parents = reader.parents(unigrams["first_child"], n_bigrams)
        used = bigrams[: len(parents)]
        log_probs = reader.look_up(reader.counted("f4"), used["log_prob"])
        backoffs = reader.look_up(reader.counted("f4"), used["backoff"]) if n_trigrams else np.zeros_like(log_probs)
        orders.append(_rows(np.column_stack([parents, used["word"]]), log_probs, backoffs, LN_10))
        if n_trigrams:
            orders.append(_dmp_trigram_rows(reader, trigrams, bigrams["first_child"], orders[-1].word_ids))
    return NGramListing(reader.words(n_words), orders)


def open_trie(data: bytes, source: PathLike) -> tuple[_Reader, list[int]]:
    """Return the position after a trie's header, and the number of n-grams of each order."""
    reader = _Reader(data, source, len(TRIE_MAGIC))
    order = reader.array("u1", 1).item()
    reader.require(1 <= order <= MAX_ORDER, f"its order is {order}")
    return reader, reader.array("u4", order).tolist()


def open_dmp(data: bytes, source: PathLike) -> tuple[_Reader, list[int]]:
    """Return the position after a DMP file's header, and the number of n-grams of each order."""
    reader = _Reader(data, source, DMP_MAGIC_OFFSET + len(DMP_MAGIC), "<" if data[0] else ">")
    reader.counted("u1")  # the name of the file that it was made from
    n_words = reader.integer()
    if n_words <= 0:  # that was a version number; a time stamp and a description of the format follow
        reader.integer()
        ended = any(len(reader.counted("u1")) == 0 for _ in range(_DMP_MAX_NOTES))
        reader.require(ended, "its header does not end")
        n_words = reader.integer()
    counts = [n_words, reader.integer(), reader.integer()]
    reader.require(min(counts) >= 0, "a count in its header is negative")
    return reader, counts


def _dmp_trigram_rows(reader: _Reader, trigrams: np.ndarray, offsets: np.ndarray, histories: np.ndarray) -> NGramRows:
    table, segment_starts = reader.counted("f4"), reader.counted("u4")
    starts = reader.look_up(segment_starts, np.arange(len(histories) + 1) >> _DMP_SEGMENT_BITS)
    # Some of CMU's own files leave most segment starts at zero. There a word's bigrams keep the start of their
    # first segment, and offsets wrap; a history has fewer than 2**16 successors, so 16 bits of each step suffice.
    first_bigrams = np.searchsorted(histories[:, 0], histories[:, 0])
    starts[:-1] = np.where(starts[:-1] > 0, starts[:-1], starts[first_bigrams])
    steps = np.diff(starts + offsets[: len(starts)], prepend=0).astype(np.uint16)
    parents = reader.parents(np.cumsum(steps, dtype=np.int64), len(trigrams))
    used = trigrams[: len(parents)]
    log_probs = reader.look_up(table, used["log_prob"])
    return _rows(np.column_stack([histories[parents], used["word"]]), log_probs, np.zeros_like(log_probs), LN_10)


def _unigram_rows(records: np.ndarray, unit: float) -> NGramRows:
    word_ids = np.arange(len(records) - 1, dtype=np.int32)[:, None]
    return _rows(word_ids, records["log_prob"][:-1], records["backoff"][:-1], unit)


def _rows(word_ids: np.ndarray, log_probs: np.ndarray, backoffs: np.ndarray, unit: float) -> NGramRows:
    with np.errstate(all="ignore"):  # damaged weights are refused when the model is assembled
        return NGramRows(word_ids, log_probs * np.float32(unit), backoffs * np.float32(unit))


def _unpack_fields(packed: np.ndarray, widths: list[int], n_records: int) -> list[np.ndarray]:
    """Split records whose fields are packed low bit first into one (n_records,) uint32 array for each field."""
    stride = sum(widths)
    fields = [np.empty(n_records, np.uint32) for _ in widths]
    # Records eight apart start at the same bit of a byte, so each eighth of a field is one strided view.
    for phase in range(min(8, n_records)):
        bit = phase * stride
        for field, width in zip(fields, widths, strict=True):
            windows = np.ndarray(field[phase::8].shape, "<u8", packed, bit // 8, (stride,))
            field[phase::8] = (windows >> bit % 8) & ((1 << width) - 1)
            bit += width
    return fields
