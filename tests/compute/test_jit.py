"""The cache of compiled code. Most tests work on a copy of `compute` alone, which is quick to import."""

import importlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from numba.core.dispatcher import Dispatcher

import mercer
from mercer.compute import jit

PACKAGE = Path(mercer.__file__).parent
OUTER = """
from mercer.compute.inner import constant
from mercer.compute.jit import compiled

@compiled
def outer(x):
    return x + constant()
"""
INNER = """
from mercer.compute.jit import subroutine

@subroutine
def constant():
    return {}
"""
PROBE = "from mercer.compute.outer import outer; print(outer(1), 'loaded' if outer.stats.cache_hits else 'compiled')"


@pytest.fixture
def install(tmp_path):
    folder = tmp_path / "mercer" / "compute"
    shutil.copytree(PACKAGE / "compute", folder, ignore=shutil.ignore_patterns("__pycache__"))
    (folder.parent / "__init__.py").touch()
    (folder / "outer.py").write_text(OUTER)
    (folder / "inner.py").write_text(INNER.format(10))
    return folder.parent


def run(install, stderr=subprocess.STDOUT):
    environment = os.environ | {"PYTHONPATH": str(install.parent), "XDG_CACHE_HOME": str(install.parent / "user")}
    environment.pop("NUMBA_CACHE_DIR", None)
    command = [sys.executable, "-B", "-c", PROBE]
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=stderr, text=True).stdout.strip()


def test_an_edit_to_another_file_or_a_damaged_entry_is_noticed(install):
    assert run(install) == "11 compiled"
    assert run(install) == "11 loaded"
    (install / "compute" / "inner.py").write_text(INNER.format(20))
    assert run(install) == "21 compiled"
    for entry in install.rglob("*.nbc"):
        entry.write_bytes(entry.read_bytes()[:-9])
    assert run(install) == "21 compiled"


def test_an_install_that_cannot_be_written_to(install):
    (install / "__pycache__").touch()  # a file in the folder's place stops even the superuser
    assert run(install) == "11 compiled"
    assert run(install) == "11 loaded"
    assert len(list((install.parent / "user").rglob("*.nbc"))) == 1
    shutil.rmtree(install.parent / "user")
    (install.parent / "user").touch()
    assert run(install) == "11 compiled"


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_a_terminal_is_told_of_the_wait_once(install):
    reader, terminal = os.openpty()
    for _ in range(2):
        run(install, stderr=terminal)
    os.write(terminal, b"end")
    shown = os.read(reader, 1000).decode()
    os.close(reader), os.close(terminal)
    assert shown.count("\n") == 1 and "compiling" in shown


def modules_behind(function):
    """Those that hold the function's code, and that of everything it calls or reads, as far as names tell."""
    found = {function.__module__}
    for name in function.__code__.co_names:
        value = function.__globals__.get(name)
        if isinstance(value, Dispatcher) and value.py_func is not function:
            found |= modules_behind(value.py_func)
        else:
            found.add(getattr(value, "__module__", None) or getattr(value, "__name__", ""))
    return {module for module in found if module.startswith("mercer.")}


def test_each_cache_key_covers_all_the_code_that_it_stands_for(monkeypatch):
    read, original = set(), jit._read_source
    monkeypatch.setattr(jit, "_read_source", lambda module: read.add(module) or original(module))
    paths = [
        path
        for path in PACKAGE.rglob("*.py")
        if re.search("^@(compiled|interpretable)$", path.read_text("utf-8"), re.M)
    ]
    assert len(paths) >= 6
    for path in paths:
        module = importlib.import_module(".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts))
        read.clear()
        jit.source_digest.__wrapped__(module.__name__)
        for value in vars(module).values():
            if isinstance(value, Dispatcher) and value.py_func.__module__ == module.__name__:
                assert modules_behind(value.py_func) <= read
