import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from cortivox.kernels.jit import kernel, target_features
from cortivox.kernels.simd import vectors as v
from cortivox.kernels.simd.vector_math import exp32, log32, rough_exp2


@kernel
def exp_and_log(values, out):
    for start in range(0, len(values), v.lanes_of(values)):
        powers = exp32(v.load(values, start))
        v.store(out, (0, start), powers)
        v.store(out, (1, start), log32(powers))


@kernel
def rough_powers(values):
    for start in range(0, len(values), v.lanes_of(values)):
        v.store(values, start, rough_exp2(v.load(values, start)))


@kernel
def lane_operations(values, out):
    row = v.load_lanes(values, 0, 8)
    v.store(out, (0, 0), v.rotate(row, 2))
    v.store(out, (1, 0), v.where(row > 2, 1 - row, v.lane_numbers(row)))
    row *= 2
    v.store(out, (2, 0), v.with_lane(v.minimum(row, 7), 1, v.lane(row, 7)))
    return v.largest(row), v.smallest(row), v.total(row), v.mask_bits(row == 2)


def test_exp_and_log_match_numpy():
    values = np.linspace(-80, 80, 1600, dtype=np.float32)
    out = np.empty((2, 1600), np.float32)
    exp_and_log(values, out)
    # Without a fused multiply-add, a multiple of log 2 near 80 is rounded by up to 4e-6.
    assert_allclose(out[0], np.exp(values.astype(float)), rtol=1e-6 if "fma" in target_features() else 5e-6)
    assert_allclose(out[1], values, rtol=2e-7, atol=5e-7)


def test_rough_powers_are_right_to_four_digits():
    values = np.linspace(-125, 126, 16000, dtype=np.float32)
    expected = np.exp2(values.astype(float))
    rough_powers(values)
    assert_allclose(values, expected, rtol=1e-4)


def test_lane_operations_match_numpy():
    for dtype in (np.float32, np.float64, np.int32):
        values, out = np.array([3, 1, 4, 1, 5, 9, 2, 6], dtype), np.empty((3, 8), dtype)
        assert lane_operations(values, out) == (18, 2, 62, 0b1010)
        assert_array_equal(out, [np.roll(values, 2), [-2, 1, -3, 3, -4, -8, 6, -5], [6, 12, 7, 2, 7, 7, 4, 7]])


def test_aligned_arrays_start_on_a_cache_line():
    assert all(v.aligned_zeros((size, 3)).ctypes.data % 64 == 0 for size in range(1, 9))
