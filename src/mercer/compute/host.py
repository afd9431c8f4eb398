"""What this machine offers: cores, memory and vector registers."""

import functools
import math
import os
import platform

import joblib
import llvmlite.binding
import proclimits

_UNKNOWN_MEMORY = 4 << 30  # bytes that a system is taken to have if it does not say


def thread_count(n_jobs: int | None = None) -> int:
    """Threads for `n_jobs`: -1 means every core allowed, -2 all but one, and so on.

    None means what an enclosing `joblib.parallel_config` sets, as far as there are cores, and otherwise -1.
    """
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    if n_jobs == 0:
        raise ValueError("n_jobs=0 has no meaning. Use a positive number, or None for all cores.")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cores = min(cores, _cpu_quota() or cores)
    # joblib sets this in its workers, so that nested fits do not oversubscribe the machine.
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if limit.isdigit() and int(limit) > 0:
        cores = min(cores, int(limit))
    wanted = int(n_jobs or configured_jobs() or -1)
    return min(cores, wanted) if wanted > 0 else max(1, cores + 1 + wanted)


def configured_jobs() -> int | None:
    """The `n_jobs` of the `joblib.parallel_config` that encloses this thread's work, if there is one."""
    n_jobs: int | None = joblib.parallel.get_active_backend()[1]
    return n_jobs


@functools.cache
def memory_bytes() -> int:
    """The memory that this process may use: the machine's, or its container's if that is less."""
    limits = proclimits.get_memory_budget()
    return int(limits.limit if limits else proclimits.get_machine_memory_bytes() or _UNKNOWN_MEMORY)


def vector_registers() -> tuple[int, int]:
    """The width in bits of the vector registers, and their number.

    `MERCER_VECTOR_BITS` overrides the width. LLVM splits vectors that are too wide for the
    processor, so any machine can test every width.
    """
    try:
        features = dict(llvmlite.binding.get_host_cpu_features())
    except RuntimeError:
        features = {}
    native = 512 if features.get("avx512f") else 256 if features.get("avx") else 128
    bits = os.environ.get("MERCER_VECTOR_BITS", str(native))
    if bits not in ("128", "256", "512"):
        raise ValueError(f"MERCER_VECTOR_BITS is {bits!r}. Set it to 128, 256 or 512, or unset it.")
    is_arm = platform.machine().lower() in ("arm64", "aarch64")
    return int(bits), 32 if bits == "512" or is_arm else 16


@functools.cache
def _cpu_quota() -> int | None:
    """The cores that this process's container allows, or any container around that one."""
    limit = proclimits.get_cpu_limit()
    return None if limit is None else math.ceil(limit)
