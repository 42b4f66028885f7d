import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from experiments.benchmark import _memory, _timing
from experiments.benchmark._workloads import SCAN, Workload

needs_proc = pytest.mark.skipif(not _memory.can_measure(), reason="needs a CPU, Linux and glibc")


def test_contenders_take_turns_and_the_first_call_is_kept_apart(monkeypatch):
    calls, clock = [], SimpleNamespace(now=0.0)
    monkeypatch.setattr(_timing, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr("jax.clear_caches", lambda: calls.append("clear"))

    def contender(name, first, later):
        def run():
            clock.now += later if name in calls else first
            calls.append(name)

        return run

    contenders = {"quick": contender("quick", 2, 1 / 32), "slow": contender("slow", 1, 1)}
    timings = _timing.time_side_by_side(contenders, rounds=2)
    assert [name for name, _ in itertools.groupby(calls)] == ["clear", *["quick", "slow"] * 3]
    assert timings["quick"] == _timing.Timing(first=2, median=1 / 32, best=1 / 32, calls=8)
    assert timings["quick"].compile_seconds == 2 - 1 / 32
    assert timings["slow"].calls == 2


@needs_proc
def test_peak_memory_sees_a_passing_allocation_and_forgets_earlier_ones():
    assert _memory.peak_bytes(lambda: np.ones(25_000_000).sum()) == pytest.approx(200e6, rel=0.1)
    assert _memory.peak_bytes(lambda: np.ones(10_000_000).sum()) == pytest.approx(80e6, rel=0.1)


@needs_proc
@pytest.mark.slow
def test_peak_memory_covers_the_chart_of_a_decoder():
    workload = Workload("first-order", "decode", 64, 40)
    [peaks] = _memory.of_workloads([workload])
    assert peaks[SCAN] > workload.tables()["arcs"].nbytes
