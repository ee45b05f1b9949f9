import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cortivox.kernels.jit import target_features
from cortivox.kernels.networks.dense import apply_last_layer
from cortivox.kernels.simd.vectors import padded
from cortivox.models.int8 import new_rows, open_layers, pack_layers, quantise_weights

ROOT = Path(__file__).parents[2]
AVX2 = "+avx,+fma,+avx2"
INSTRUCTION_SETS = {
    "vnni": ("x86-64", AVX2 + ",+avx512f,+avx512bw,+avx512vl,+avx512vnni"),
    "zen": ("znver4", AVX2 + ",+avx512f,+avx512bw,+avx512vl,+avx512vnni"),
    "avx512": ("x86-64", AVX2 + ",+avx512f,+avx512bw"),
    "avx-vnni": ("x86-64", AVX2 + ",+avxvnni"),
    "avx2": ("x86-64", AVX2),
}


def hard_layer(narrow):
    """Return weights on both sides of what 16 bits can add up, and the rows of codes that suit them worst."""
    rng = np.random.default_rng(0)
    if narrow:
        shapes = np.vstack([np.ones(128), -np.ones(128), rng.choice([-1, 1], (9, 128)), rng.normal(size=(70, 128))])
        weights = quantise_weights(shapes.astype(np.float32), narrow=True)[0]
    else:
        sizes = np.repeat([63, 64, 65, 127, -63, -64, -65, -128, 5], 48)[:, None]
        weights = np.vstack([sizes * np.ones(128), sizes * rng.choice([-1, 1], 128)]).clip(-128, 127).astype(np.int8)
    extremes = [weights[2] > 0, weights[2] < 0, weights[-1] > 0, np.arange(128) < 64, np.arange(128) >= 64]
    codes = np.vstack([127 * np.array(extremes), rng.integers(128, size=(6, 128))]).astype(np.float32)
    codes[:, 0], codes[:, -1] = 0, 127  # so that each value is its own code
    return weights, codes


def wrong_sums(narrow, n_rows):
    weights, codes = hard_layer(narrow)
    layer = weights, np.ones(len(weights), np.float32), np.zeros(len(weights), np.float32)
    layers = open_layers(pack_layers([(weights[:3, :64], layer[1][:3], layer[2][:3]), layer], narrow=narrow))
    out = np.zeros((n_rows, padded(len(weights))), np.float32)
    apply_last_layer(layers, codes[:n_rows], new_rows(n_rows, 128), out, 1.0, False)
    return np.count_nonzero(out[:, : len(weights)] != codes[:n_rows] @ weights.T)


@pytest.mark.parametrize("narrow", [False, True])
@pytest.mark.parametrize("n_rows", [1, 2, 4, 5, 11])
def test_the_sums_are_exact_for_the_largest_weights_and_codes(narrow, n_rows):
    assert wrong_sums(narrow, n_rows) == 0


@pytest.mark.parametrize(("narrow", "tolerance"), [(False, 0.01), (True, 0.02)])
def test_quantised_weights_are_close(narrow, tolerance):
    weights = np.random.default_rng(0).standard_normal((200, 1024), np.float32)
    integers, scales = quantise_weights(weights, narrow)
    assert np.std(integers * scales[:, None] - weights) < tolerance
    assert not quantise_weights(0 * weights, narrow)[0].any()


def printed_by(program, **environment):
    return subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, env=os.environ | environment, text=True)


ALL_SUMS = "from tests.kernels.test_products import wrong_sums as w; print(w(False, 9) + w(True, 9) + w(True, 11))"


@pytest.mark.slow
@pytest.mark.parametrize("name", INSTRUCTION_SETS)
def test_every_instruction_set_gives_the_same_sums(name):
    processor, features = INSTRUCTION_SETS[name]
    if not set(features[1:].split(",+")) <= target_features():
        pytest.skip("this processor lacks the instructions")
    assert printed_by(ALL_SUMS, NUMBA_CPU_NAME=processor, NUMBA_CPU_FEATURES=features).split() == ["0"]


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs an x86 processor")
def test_numba_may_turn_avx_off():
    assert printed_by(ALL_SUMS, NUMBA_ENABLE_AVX="0").split() == ["0"]


@pytest.mark.skipif("dotprod" not in target_features(), reason="needs an ARM processor with dot products")
def test_the_arm_code_holds_dot_product_instructions(tmp_path):
    program = ALL_SUMS + "; from tests.kernels.test_products import apply_last_layer as k; print(k.inspect_asm())"
    wrong, code = printed_by(program, NUMBA_CACHE_DIR=str(tmp_path)).split(maxsplit=1)
    assert wrong == "0" and code.count("sdot") >= 64
