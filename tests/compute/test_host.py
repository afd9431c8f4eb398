import os

import joblib
import pytest

from mercer.compute import host


@pytest.fixture
def cgroup(monkeypatch, tmp_path):
    """A machine of eight cores, whose control-group files lie in the folder returned."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(host, "_CGROUP", tmp_path)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    for name in ("_cpu_quota", "memory_bytes"):  # without their caches
        monkeypatch.setattr(host, name, getattr(host, name).__wrapped__)
    return tmp_path


@pytest.mark.parametrize("n_jobs, threads", [(None, 8), (-1, 8), (-2, 7), (-100, 1), (3, 3), (20, 20)])
def test_n_jobs_follows_joblib(cgroup, n_jobs, threads):
    assert host.thread_count(n_jobs) == threads


@pytest.mark.parametrize("limit, threads", [("2", 2), ("3,1", 3), ("64", 8), ("", 8), ("many", 8), ("0", 8)])
def test_omp_num_threads_bounds_the_default(cgroup, monkeypatch, limit, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert host.thread_count() == threads


@pytest.mark.parametrize("quota, threads", [("250000 100000", 3), ("max 100000", 8), ("50000 100000", 1)])
def test_a_container_bounds_the_default(cgroup, quota, threads):
    (cgroup / "cpu.max").write_text(quota + "\n")
    assert host.thread_count() == threads


def test_a_container_bounds_the_memory(cgroup):
    (cgroup / "memory.max").write_text("1048576\n")
    assert host.memory_bytes() == 1 << 20


def test_a_bad_vector_width_is_named(monkeypatch):
    monkeypatch.setenv("MERCER_VECTOR_BITS", "100")
    with pytest.raises(ValueError, match="128, 256 or 512"):
        host.vector_registers()


@pytest.mark.parametrize(
    "configured, n_jobs, threads", [(1, None, 1), (3, None, 3), (-2, None, 7), (99, None, 8), (1, 4, 4)]
)
def test_joblibs_configuration_decides_an_unset_n_jobs(cgroup, configured, n_jobs, threads):
    with joblib.parallel_config(n_jobs=configured):
        assert host.thread_count(n_jobs) == threads
