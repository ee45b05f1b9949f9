import time

from numba.core import event

from cortivox.cli.progress import Meter
from cortivox.kernels.jit import routine


def test_the_speed_leaves_compilation_out(monkeypatch):
    now = 0.0
    monkeypatch.setattr(time, "perf_counter", lambda: now)
    monkeypatch.setattr(event, "timer", lambda: now)
    meter = Meter(1)
    with meter.compilation_apart():
        now += 2
        assert meter.pace(50) == "50.0 s of audio in 2.0 s, 25.0 times real time"
        with event.trigger_event("numba:compile"):
            now += 30
    assert meter.pace(50) == "50.0 s of audio in 2.0 s, 25.0 times real time, after 30.0 s of compiling"


def test_a_real_compilation_is_noticed():
    meter = Meter(1)
    with meter.compilation_apart():
        routine(lambda number: number + 1).compile("int64(int64)")
    assert meter.pace(1).endswith("of compiling")
