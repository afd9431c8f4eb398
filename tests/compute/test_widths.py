"""The vector code at every width, with Numba's bounds checks on. Both are fixed at import, hence the processes."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from mercer.compute.points import lay_out
from mercer.compute.products import dot_points
from mercer.compute.vectors import lane_count

TESTS = Path(__file__).parents[1]
WIDTHS = ("128", "256", "512")
VECTOR_TESTS = ["compute/test_tiles.py", "compute/test_products.py", "solvers/dual/test_smo.py"]
# Costly to compile, and their only vectors are those of test_products.py, so one width does.
INDEX_TESTS = ["compute/test_points.py", "solvers/dual/test_active_set.py", "solvers/dual/test_working_set.py"]


@pytest.fixture(scope="module")
def runs():
    """All three start at once, since compiling takes most of their time."""
    processes = {}
    for bits in WIDTHS:
        files = VECTOR_TESTS + INDEX_TESTS * (bits == "128") + ["compute/test_widths.py::test_the_settings_took_effect"]
        processes[bits] = subprocess.Popen(
            [sys.executable, "-m", "pytest", "-x", "-p", "no:cacheprovider", *files],
            cwd=TESTS,
            env=os.environ | {"MERCER_VECTOR_BITS": bits, "NUMBA_BOUNDSCHECK": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
    yield processes
    for process in processes.values():
        process.kill()
        process.communicate()


@pytest.mark.parametrize("bits", WIDTHS)
def test_every_width_with_bounds_checks(runs, bits):
    output = runs[bits].stdout.read()
    assert runs[bits].wait() == 0, output


def test_the_settings_took_effect():
    bits = os.environ.get("MERCER_VECTOR_BITS")
    assert lane_count(np.float32) in {"128": (8, 16), "256": (16, 32), "512": (64,), None: (8, 16, 64)}[bits]
    if os.environ.get("NUMBA_BOUNDSCHECK") == "1":  # explicit vectors must honour it too
        X, first = lay_out(np.ones((1, lane_count(float))), None, False), np.arange(1)
        with pytest.raises(IndexError):
            dot_points(X, first, np.zeros(X.width - 1), False, np.empty(1))
