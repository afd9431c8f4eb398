"""Mercer in processes that are set up in unusual ways."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import mercer

FIT = "print(mercer.SVC(verbose=True).fit(X, X[:, 0] > 0).certificate_.status)"
START = "import sys, numpy, mercer; X = numpy.random.default_rng(0).normal(size=(3000, 5))\n"


def run(code, **variables):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=200)


def test_a_star_import_needs_no_extra_and_a_fit_needs_no_standard_error():
    code = "import sys; sys.modules['matplotlib'] = sys.stderr = None\nfrom mercer import *\n" + START + FIT
    assert run(code).stdout == "optimal\n"


def test_a_fit_runs_after_the_main_thread_has_ended():
    late = f"threading.Thread(target=lambda: (threading.main_thread().join(), {FIT})).start()"
    at_exit = "atexit.register(lambda: print(mercer.KernelRidge(n_jobs=3).fit(X, X[:, 0]).certificate_.status))"
    done = run(f"{START}import atexit, threading\n{late}\n{at_exit}")
    assert done.stdout == "optimal\noptimal\n", done.stderr


def test_with_numba_switched_off_the_error_names_the_switch():
    assert "Unset NUMBA_DISABLE_JIT" in run(START + FIT, NUMBA_DISABLE_JIT="1").stderr.splitlines()[-1]


def test_the_package_can_be_imported_from_a_zip_file(tmp_path):
    package = Path(mercer.__file__).parent
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        for file in package.rglob("*.py"):
            archive.write(file, file.relative_to(package.parent))
    code = "import mercer.compute.jit as jit; print(jit.__file__, jit.source_digest('mercer.compute.tiles').hex())"
    name, digest = run(code, PYTHONPATH=str(tmp_path / "code.zip")).stdout.split()
    assert "code.zip" in name and digest == mercer.compute.jit.source_digest("mercer.compute.tiles").hex()
