"""Nothing that is laid out for one processor's vectors travels to another, in a pickle or through the cache."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from cortivox import load_model

FEATURES = np.random.default_rng(0).normal(size=(20, 39)).astype(np.float32)
NARROW = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
SCORE = """
import pickle, sys
model, features = pickle.load(sys.stdin.buffer)
pickle.dump(model.codebook.score(features), sys.stdout.buffer)
"""


def test_using_a_model_adds_nothing_to_its_pickle():
    model = load_model("en-us")
    fresh = pickle.dumps(model)
    model.codebook.score(FEATURES)
    assert model.quantiser.trunk and len(pickle.dumps(model)) == len(fresh)


@pytest.mark.slow
def test_a_used_model_gives_the_same_scores_with_narrower_vectors():
    model = load_model("en-us-gaussian")
    here, sent = model.codebook.score(FEATURES), pickle.dumps((model, FEATURES))
    there = subprocess.check_output([sys.executable, "-c", SCORE], input=sent, env=os.environ | NARROW)
    np.testing.assert_allclose(pickle.loads(there), here, rtol=1e-4)
