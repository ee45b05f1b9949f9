"""The search's look-ahead is the general CBHMM's best-path recursion on a loop of phones."""

import numpy as np
import pytest

from cortivox import CBHMM, Layer
from cortivox.engine.search.buffers import new_lookahead, new_score_ring
from cortivox.engine.search.hmm_tables import hmm_tables
from cortivox.engine.search.settings import SearchSettings
from cortivox.kernels.jit import kernel
from cortivox.kernels.search.phone_loop import find_best_senones, look_ahead
from cortivox.models.acoustic.phones import PhoneSet

N_PHONES, N_STATES, N_STEPS = 5, 3, 20
CHANGE = np.log(1 / N_PHONES)


@kernel
def run_look_ahead(acoustics, scores, lookahead, horizon):
    look_ahead(acoustics, scores, lookahead, 0, horizon)


@pytest.mark.parametrize("seed", range(3))
def test_the_lookahead_equals_the_best_path_of_a_gated_cbhmm(seed):
    rng = np.random.default_rng(seed)
    stay = rng.uniform(0.3, 0.8, (N_PHONES, N_STATES, 1))
    transitions = stay * np.eye(N_STATES, N_STATES + 1) + (1 - stay) * np.eye(N_STATES, N_STATES + 1, 1)
    numbers = np.arange(N_PHONES)
    triphones = np.broadcast_to(numbers[:, None, None], (4, N_PHONES, N_PHONES, N_PHONES))
    senones = np.arange(N_PHONES * N_STATES).reshape(N_PHONES, N_STATES)
    phones = PhoneSet(tuple("sabcd"), (0,), numbers, numbers, triphones, senones, numbers, transitions)
    settings = SearchSettings(phone_change=CHANGE, silence_penalty=CHANGE)
    rows = rng.normal(0, 4, (N_STEPS, senones.size))
    rows[-N_STATES:] = np.where(np.eye(N_STATES, senones.size), 0, -200)  # both then end in the same state
    rows -= rows.max(axis=1, keepdims=True)

    acoustics = hmm_tables(phones, settings)
    scores, lookahead = new_score_ring(acoustics, settings), new_lookahead(acoustics, settings.block_steps)
    scores.rows[:N_STEPS, : senones.size] = rows
    find_best_senones(acoustics, scores, 0, N_STEPS, np.float32(np.inf))
    run_look_ahead(acoustics, scores, lookahead, N_STEPS)

    within = np.zeros((senones.size, senones.size))
    for phone, own in enumerate(senones):
        within[np.ix_(own, own)] = transitions[phone, :, :-1]
    ending = 1e-9
    top = Layer(
        np.full(N_PHONES, 1 / N_PHONES), np.full((N_PHONES,) * 2, (1 - ending) / N_PHONES), np.full(N_PHONES, ending)
    )
    bottom = Layer(np.tile([1, 0, 0], N_PHONES), within, transitions[:, :, -1].ravel(), np.repeat(numbers, N_STATES))
    expected = CBHMM([top, bottom]).decode(rows).log_probability - np.log(ending * transitions[0, -1, -1])
    last_stay = np.log(transitions[0, -1, -1]) + CHANGE, np.log(stay[0, -1, 0])
    assert lookahead.starts[0, 0] == pytest.approx(expected + max(last_stay), abs=1e-3)
