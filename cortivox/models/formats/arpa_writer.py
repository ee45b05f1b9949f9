"""Writing n-gram models in the ARPA text format, strictly enough for KenLM."""

import gzip
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cortivox.files import PathLike
from cortivox.kernels.text.arpa import MAX_NUMBER_BYTES, format_rows
from cortivox.models.formats.ngram_rows import LN_10, LOG_ZERO, SENTENCE_END, SENTENCE_START, NGramListing, NGramRows
from cortivox.models.words.strings import StringTable
from cortivox.saving import saving

_BLOCK_ROWS = 1 << 16
_GZIP_LEVEL = 3  # higher levels take longer than estimating the model did
# What a model without these markers means: sentences start in no special way, and end anywhere for free.
_IMPLIED_MARKERS = {SENTENCE_START: LOG_ZERO, SENTENCE_END: 0.0}


def write_arpa(listing: NGramListing, path: PathLike) -> None:
    """Write a listing atomically, gzipped if the name ends in `.gz`. Equal listings give equal files."""
    pieces = _text_pieces(_completed(listing))
    with saving(path) as file:
        if Path(path).suffix.lower() != ".gz":
            file.writelines(pieces)
        else:
            with gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0) as packed:
                packed.writelines(pieces)


def _completed(listing: NGramListing) -> NGramListing:
    """Add what KenLM insists on: both sentence markers, and a section of bigrams even if it is empty."""
    missing = [marker for marker in _IMPLIED_MARKERS if marker not in listing.words]
    word_ids = len(listing.words) + np.arange(len(missing))[:, None]
    added = NGramRows(word_ids, np.array([_IMPLIED_MARKERS[marker] for marker in missing]), np.zeros(len(missing)))
    longer = listing.orders[1:] or [NGramRows(np.zeros((0, 2), np.int32), np.zeros(0), np.zeros(0))]
    return NGramListing(listing.words + missing, [NGramRows.joined([listing.orders[0], added]), *longer])


def _text_pieces(listing: NGramListing) -> Iterator[bytes]:
    spellings = StringTable.of(listing.words)
    word_bytes = np.diff(spellings.starts)
    yield b"\\data\\\n"
    for order, rows in enumerate(listing.orders, 1):
        yield b"ngram %d=%d\n" % (order, len(rows.word_ids))
    for order, rows in enumerate(listing.orders, 1):
        yield b"\n\\%d-grams:\n" % order
        for start in range(0, len(rows.word_ids), _BLOCK_ROWS):
            word_ids, log_probs, backoffs = (column[start : start + _BLOCK_ROWS] for column in rows)
            word_ids = np.ascontiguousarray(word_ids, np.int32)
            log10_probs = np.where(log_probs > LOG_ZERO, np.minimum(log_probs, 0), np.float64(LOG_ZERO)) / LN_10
            log10_backoffs = backoffs.astype(np.float64) / LN_10
            out = np.empty(word_bytes[word_ids].sum() + 2 * MAX_NUMBER_BYTES * len(word_ids), np.uint8)
            size = format_rows(word_ids, log10_probs, log10_backoffs, spellings.text, spellings.starts, out)
            yield out[:size].tobytes()
    yield b"\n\\end\\\n"
