import numpy as np
import pytest

from cortivox import load_model
from cortivox.engine.alignment.forced import ForcedAligner, state_chain
from cortivox.engine.search.paths import Span
from cortivox.engine.search.settings import SearchSettings

PHONES = load_model("en-us-gaussian").phones
WORDS = {"go": [("G", "OW")], "a": [("AH",), ("EY",)], "way": [("W", "EY")]}
SAID = [(None, "SIL"), ("go", "G OW"), ("a", "EY"), (None, "SIL"), ("way", "W EY")]
SPANS = [Span(word, tuple(map(PHONES.names.index, sounds.split())), 0, 0, 0) for word, sounds in SAID]


@pytest.mark.parametrize("frames_per_step", [1, 2])
def test_planted_states_are_found_with_their_pronunciations_and_pauses(frames_per_step):
    settings = SearchSettings(frames_per_step=frames_per_step)
    chain = state_chain(SPANS, PHONES, settings)
    sources = np.arange(len(chain.senones)).repeat(np.diff(chain.arc_starts)) - chain.lengths
    np.testing.assert_allclose(np.bincount(sources, np.exp(chain.weights)) + np.exp(chain.final), 1)
    senones = chain.senones.repeat(np.random.default_rng(0).integers(1, 5, len(chain.senones)))
    rows = np.where(np.arange(PHONES.n_senones) == senones[:, None], 0, -30).astype(np.float32)
    aligner = ForcedAligner(PHONES, WORDS.__getitem__, settings)

    found = aligner.align_states(list(WORDS), rows)
    assert [span[:2] for span in found.spans] == [span[:2] for span in SPANS]
    np.testing.assert_array_equal(found.senones, senones)
    assert aligner.align_states(list(WORDS), rows[:3]) is None
