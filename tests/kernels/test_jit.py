import numba
import numpy as np
import pytest

from cortivox.kernels.jit import kernel

FLOATS, INTEGERS = np.array([1.5]), np.array([7])


def doubled(values):
    """Return a fresh kernel's result, and whether its code came from the cache."""

    @kernel
    def double(values):
        return 2 * values[0]

    return double(values), bool(double.stats.cache_hits)


@pytest.fixture
def entries(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert [doubled(values) for values in (FLOATS, INTEGERS, FLOATS)] == [(3, False), (14, False), (3, True)]
    return sorted(tmp_path.rglob("*.nbc"))


def test_damaged_code_is_compiled_again(entries):
    sound = entries[0].read_bytes()
    for damaged in (b"", sound[:-9], sound[:400] + bytes(200) + sound[600:]):
        entries[0].write_bytes(damaged)
        assert [doubled(FLOATS), doubled(FLOATS)] == [(3, False), (3, True)]


def test_code_for_other_arguments_is_not_run(entries):
    entries[0].write_bytes(entries[1].read_bytes())
    assert doubled(FLOATS) == (3, False)
