import os
from types import SimpleNamespace

import joblib
import proclimits
import pytest

from mercer.compute import budget, jit
from mercer.compute import threads as host


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(proclimits, "get_cpu_limit", lambda: None)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(host, "_cpu_quota", host._cpu_quota.__wrapped__)  # without its cache


@pytest.mark.parametrize("n_jobs, threads", [(None, 8), (-1, 8), (-2, 7), (-100, 1), (3, 3), (20, 20)])
def test_n_jobs_follows_joblib(eight_cores, n_jobs, threads):
    assert host.thread_count(n_jobs) == threads


@pytest.mark.parametrize("limit, threads", [("2", 2), ("3,1", 3), ("64", 8), ("", 8), ("many", 8), ("0", 8)])
def test_omp_num_threads_bounds_the_default(eight_cores, monkeypatch, limit, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert host.thread_count() == threads


@pytest.mark.parametrize("quota, threads", [(2.5, 3), (20.0, 8), (0.5, 1)])
def test_a_container_bounds_the_default(eight_cores, monkeypatch, quota, threads):
    monkeypatch.setattr(proclimits, "get_cpu_limit", lambda: quota)
    assert host.thread_count() == threads


def test_a_container_bounds_the_memory(eight_cores, monkeypatch):
    assert budget.memory_bytes.__wrapped__() > 1 << 28
    monkeypatch.setattr(proclimits, "get_memory_budget", lambda: SimpleNamespace(limit=1 << 20))
    assert budget.memory_bytes.__wrapped__() == 1 << 20


def test_a_bad_vector_width_is_named(monkeypatch):
    monkeypatch.setenv("MERCER_VECTOR_BITS", "100")
    with pytest.raises(ValueError, match="128, 256 or 512"):
        jit.vector_registers()


@pytest.mark.parametrize(
    "configured, n_jobs, threads", [(1, None, 1), (3, None, 3), (-2, None, 7), (99, None, 8), (1, 4, 4)]
)
def test_joblibs_configuration_decides_an_unset_n_jobs(eight_cores, configured, n_jobs, threads):
    with joblib.parallel_config(n_jobs=configured):
        assert host.thread_count(n_jobs) == threads
