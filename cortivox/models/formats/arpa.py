"""Reading n-gram models in the ARPA text format."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import count, pairwise

import numpy as np

from cortivox.errors import ModelError
from cortivox.files import PathLike, decode_text
from cortivox.models.formats.ngram_rows import LN_10, MAX_ORDER, NGramListing, NGramRows

_BLOCK_BYTES = 1 << 20
_MARK = re.compile(rb"\\(data\\|end\\|\d{1,9}-grams:)[ \t]*$", re.IGNORECASE | re.MULTILINE)
_DECLARED_COUNT = re.compile(rb"ngram[ \t]+(\d{1,9})[ \t]*=[ \t]*(\d{1,18})", re.IGNORECASE)
_IS_SPACE = np.array([bytes([byte]).isspace() for byte in range(256)])

_log = logging.getLogger(__name__)


def parse_arpa(data: bytes, source: PathLike) -> NGramListing:
    """Read an ARPA file of any order. The rows that it has count, whatever its header declares."""
    text = decode_text(data, source).encode()
    if b"\0" in text:
        raise ModelError(f"{source}: not a language model: it is binary, but neither a Sphinx trie nor a DMP file")
    header, sections = _find_sections(text, source)
    parser = _RowParser(text, source)
    orders = [parser.section(order, *sections.get(order, (0, 0))) for order in range(1, max(sections) + 1)]
    declared = declared_counts(header)
    found = {order: len(rows.log_probs) for order, rows in enumerate(orders, 1)}
    for order in sorted(declared):
        if declared[order] != found.get(order, 0):
            _log.warning("%s: declares %d %d-grams but has %d", source, declared[order], order, found.get(order, 0))
            break
    return NGramListing([word.decode() for word in parser.word_ids], orders)


def declared_counts(header: bytes) -> dict[int, int]:
    """Return the number of n-grams that a header declares for each order."""
    return {int(order): int(number) for order, number in _DECLARED_COUNT.findall(header)}


def _find_sections(text: bytes, source: PathLike) -> tuple[bytes, dict[int, tuple[int, int]]]:
    """Return the header, and the range of bytes that holds the rows of each order."""
    marks = [mark for mark in _MARK.finditer(text) if _opens_line(text, mark.start())]
    names = [mark[1].lower() for mark in marks]
    if b"data\\" not in names:
        raise ModelError(
            f"{source}: not a language model: expected ARPA text with a \\data\\ line, a trie or a DMP file"
        )
    first = len(names) - 1 - names[::-1].index(b"data\\")  # a preamble may quote the format
    if b"end\\" not in names[first:]:
        raise ModelError(f"{source}: the language model is cut short: it has no \\end\\ line")
    sections = {}
    for mark, following in pairwise(marks[first + 1 : names.index(b"end\\", first) + 1]):
        order = int(mark[1].split(b"-")[0])
        if not 1 <= order <= MAX_ORDER:
            raise ModelError(f"{source}: has {order}-grams, but orders go from 1 to {MAX_ORDER}")
        if order in sections:
            raise ModelError(f"{source}: has two sections of {order}-grams")
        sections[order] = mark.end(), following.start()
    if not sections:
        raise ModelError(f"{source}: the language model has no \\1-grams: section")
    return text[marks[first].end() : marks[first + 1].start()], sections


def _opens_line(text: bytes, position: int) -> bool:
    return not text[text.rfind(b"\n", 0, position) + 1 : position].strip()


class _RowParser:
    """Parses a block of lines at a time, so that no Python code runs for each row."""

    def __init__(self, text: bytes, source: PathLike) -> None:
        self._text, self._source = text, source
        self.word_ids: defaultdict[bytes, int] = defaultdict(count().__next__)

    def section(self, order: int, start: int, end: int) -> NGramRows:
        return NGramRows.joined(self._block(order, *bounds) for bounds in self._block_bounds(start, end))

    def _block_bounds(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        while (cut := self._text.find(b"\n", start + _BLOCK_BYTES, end)) >= 0:
            yield start, cut
            start = cut
        yield start, end

    def _block(self, order: int, start: int, end: int) -> NGramRows:
        block = self._text[start:end]
        fields = np.array(block.split(), dtype=object)
        sizes = _fields_per_line(block)
        firsts = np.cumsum(sizes) - sizes
        has_backoff = sizes == order + 2
        log_probs, backoffs = np.zeros((2, len(sizes)), np.float32)
        try:
            if not np.all(has_backoff | (sizes == order + 1)):
                raise ValueError
            with np.errstate(over="ignore"):
                log_probs[:] = fields[firsts].astype(float) * LN_10
                backoffs[has_backoff] = fields[firsts[has_backoff] + order + 1].astype(float) * LN_10
        except ValueError:
            raise self._first_fault(order, start, end) from None
        words = fields[firsts[:, None] + np.arange(1, order + 1)].ravel().tolist()
        word_ids = np.fromiter(map(self.word_ids.__getitem__, words), np.int32, len(words))
        return NGramRows(word_ids.reshape(-1, order), log_probs, backoffs)

    def _first_fault(self, order: int, start: int, end: int) -> ModelError:
        lines = enumerate(self._text[start:end].split(b"\n"), self._text.count(b"\n", 0, start) + 1)
        number, line = next((number, line) for number, line in lines if not _is_row_or_blank(line.split(), order))
        expected = f"a log probability, {order} word(s) and perhaps a back-off weight"
        return ModelError(f"{self._source}, line {number}: expected {expected}, found {line.decode()[:60]!r}")


def _fields_per_line(block: bytes) -> np.ndarray:
    """Count the fields on each line that has any."""
    characters = np.frombuffer(b"\n" + block + b"\n", np.uint8)
    is_space = _IS_SPACE.take(characters)
    field_starts = np.flatnonzero(is_space[:-1] & ~is_space[1:])
    sizes = np.diff(np.searchsorted(field_starts, np.flatnonzero(characters == ord("\n"))))
    return sizes[sizes > 0]


def _is_row_or_blank(fields: list[bytes], order: int) -> bool:
    try:
        for number in fields[:1] + fields[order + 1 :]:
            float(number)
    except ValueError:
        return False
    return len(fields) in (0, order + 1, order + 2)
