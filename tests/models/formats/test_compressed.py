import bz2
import gzip
import lzma
import random
import tracemalloc

import pytest

from cortivox import InputError, read_ngrams
from cortivox.models.formats import compressed
from cortivox.models.formats.compressed import read_unpacked

TEXT = random.Random(0).randbytes(500_000).hex().encode()


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(compressed, "ANY_RATIO_BYTES", 2_000_000)
    return tmp_path / "packed.gz"


def peak_bytes_to_refuse(path, cause):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            read_unpacked(path)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("part", "n_parts"), [(TEXT, 5), (b"yes\n" * 100_000, 5)], ids=["large", "repetitive"])
def test_a_large_file_and_a_small_repetitive_one_are_read(path, part, n_parts):
    path.write_bytes(gzip.compress(part) * n_parts)
    assert read_unpacked(path) == part * n_parts


def test_a_bomb_is_refused_long_before_the_limit_of_size(path):
    path.write_bytes(gzip.compress(bytes(10_000_000)) * 300)
    assert peak_bytes_to_refuse(path, "100 times its size") < 10_000_000


def test_a_file_past_the_limit_is_never_held(path, monkeypatch):
    monkeypatch.setattr(compressed, "MAX_UNPACKED_BYTES", 30_000_000)
    path.write_bytes(gzip.compress(TEXT[:100_000] + bytes(900_000)) * 31)
    assert peak_bytes_to_refuse(path, "the limit of 30,000,000 bytes") < 10_000_000


def test_a_stated_size_past_the_limit_is_believed(path, monkeypatch):
    monkeypatch.setattr(compressed, "MAX_UNPACKED_BYTES", len(TEXT) - 1)
    monkeypatch.setattr(compressed, "_unpacked_blocks", None)
    path.write_bytes(gzip.compress(TEXT))
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        read_unpacked(path)


@pytest.mark.parametrize(("library", "name"), [(bz2, "bzip2"), (lzma, "xz")])
def test_bzip2_and_xz_are_read_like_gzip(path, library, name):
    path.write_bytes(library.compress(b"\\data\\\nngram 1=3\n\\1-grams:\n-1 <s>\n-1 </s>\n-1 yes\n\\end\\\n"))
    assert "yes" in read_ngrams(path).automaton().words
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=f"damaged {name} file"):
        read_unpacked(path)
