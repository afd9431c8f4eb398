import threading
import time

import pytest

from mercer.compute.threads import _helpers, in_background, thread_map, together


def test_results_come_in_order():
    assert thread_map(lambda k: k * k, range(100), 4) == [k * k for k in range(100)]
    assert thread_map(str, [], 4) == []


def test_helpers_run_at_the_same_time():
    meeting, seen = threading.Barrier(3, timeout=30), set()
    together(lambda: (meeting.wait(), seen.add(threading.get_ident())), 3)
    assert len(seen) == 3


def test_nested_use_ends_and_stays_within_the_pool():
    def inner(_):
        time.sleep(0.001)
        return threading.get_ident()

    groups = thread_map(lambda _: thread_map(inner, range(8), 3), range(8), 3)
    assert len({thread for group in groups for thread in group}) <= 3


def test_at_once_bounds_the_items_that_run_together():
    running, counts = [], []

    def work(item):
        running.append(item)
        time.sleep(0.002)
        counts.append(len(running))
        running.remove(item)

    thread_map(work, range(20), 4, at_once=2)
    assert max(counts) <= 2


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_stops_the_rest_and_reaches_the_caller(error):
    started, told = [], threading.Event()

    def work(item):
        started.append(item)
        if item == 1:
            raise error
        assert told.wait(30)

    with pytest.raises(error):
        thread_map(work, range(50), 2, on_error=told.set)
    assert sorted(started) == [0, 1]
    assert thread_map(abs, [-1, -2], 2) == [1, 2]


@pytest.mark.parametrize("threads", [1, 2])
def test_a_call_in_the_background_runs_once_and_gives_its_result_or_its_error(threads):
    calls = []
    for number in range(200):
        assert in_background(lambda: calls.append(1) or len(calls), threads)() == number + 1
    with pytest.raises(ZeroDivisionError):
        in_background(lambda: 1 / 0, threads)()


def test_whoever_waits_for_such_a_call_helps_with_it():
    with _helpers(1)[0].hired:  # it may not yet have woken for an earlier call, which its caller then made itself
        pass
    started, both = threading.Event(), threading.Barrier(2, timeout=10)
    result = in_background(lambda: started.set() or together(both.wait, 2), 2)
    assert started.wait(10)
    assert result() is None
