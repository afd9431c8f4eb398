"""Compilation by Numba, on first use, with a disk cache that is never stale.

Numba's own cache misses edits to functions in other files, and ignores a filled cache that it cannot
write to, which is what a container image has. This one names each entry by everything that shaped it.

Numba has no public way to replace its cache, or to leave a subroutine unassembled. This module overrides private
parts of it for both, so the project bounds Numba's version from above.
"""

import contextlib
import functools
import glob
import hashlib
import os
import platform
import re
import sys
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn, TypeVar, cast

import llvmlite.binding
import numba
from numba.core import caching, codegen, compiler, serialize

from mercer.compute.budget import off_the_clock
from mercer.compute.garbage import collector_paused

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^from (mercer\.[\w.]+) import", re.MULTILINE)
# Without Numba's runtime, arrays are not reference-counted, so threads share no counters. The price is
# that compiled code cannot allocate: callers pass in outputs and scratch space.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def compiled(function: Function, substitute: Callable[..., Any] = lambda *arguments: None) -> Function:
    """Compile a function that Python calls. It releases the GIL and must not allocate arrays.

    While there is no code for a call's arguments, `substitute` gets them, and may give a function to call instead.
    """
    if vars(numba.config)["DISABLE_JIT"]:
        return cast(Function, _switched_off)
    options: Any = _OPTIONS | {"pipeline_class": _Compiler}
    dispatcher: Any = numba.njit(**options)(function)
    dispatcher._cache = _DiskCache(function)
    compile_for = functools.partial(_off_the_main_thread, dispatcher._compile_for_args)
    dispatcher._compile_for_args = lambda *arguments: substitute(*arguments) or compile_for(*arguments)
    return cast(Function, dispatcher)


def subroutine(function: Function) -> Function:
    """Compile a function that only compiled code calls. It is cached as part of its callers."""
    if vars(numba.config)["DISABLE_JIT"]:
        return function
    options: Any = _OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": _PartCompiler}
    dispatcher: Any = numba.njit(**options)(function)
    # Numba would compile it afresh for every literal argument, such as a counter's first value.
    specialise = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: specialise(tuple(map(numba.types.unliteral, args)), kws)
    return cast(Function, dispatcher)


def is_compiled(function: Any) -> bool:
    """Whether there is code for a compiled function, in memory or on disk, for arguments of any type."""
    return function is _switched_off or bool(function.overloads) or function._cache.has_entries(function.targetctx)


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


def cache_folders() -> list[Path]:
    """Where compiled code is looked for. It is written to the first of these that allows it."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen) / "mercer"]
    user = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 - Path.home() raises for a user without a home
    return [_PACKAGE / "__pycache__" / "compiled", Path(user or home / ".cache") / "mercer"]


@functools.cache
def source_digest(module: str) -> bytes:
    """A hash of the source of a module, and of every module of Mercer's that it imports from, however indirectly."""
    seen: dict[str, bytes] = {}
    pending = [module]
    while pending:
        if (name := pending.pop()) not in seen:
            seen[name], imported = _read_source(name)
            pending += imported
    return hashlib.sha256(b"".join(seen[name] for name in sorted(seen))).digest()


@functools.cache
def _read_source(module: str) -> tuple[bytes, list[str]]:
    """A module's own hash, and the modules that it imports from."""
    package, name = resources.files("mercer"), module.removeprefix("mercer.").replace(".", "/")
    source = (package / (f"{name}/__init__.py" if (package / name).is_dir() else f"{name}.py")).read_bytes()
    return hashlib.sha256(source).digest(), [name.decode() for name in _IMPORT.findall(source)]


def _switched_off(*arguments: Any) -> NoReturn:
    raise RuntimeError(
        "Mercer's vector code cannot run as plain Python, and NUMBA_DISABLE_JIT switches its compiler off. "
        "Unset NUMBA_DISABLE_JIT, or set it to 0."
    )


def _off_the_main_thread(compile_for: Callable[..., Any], *arguments: Any) -> Any:
    """Ctrl-C inside LLVM is swallowed or leaves half a library, so it must find the main thread only waiting."""
    main, executor = threading.main_thread(), ThreadPoolExecutor(1)
    try:
        with off_the_clock(), collector_paused():
            if threading.current_thread() is not main or not main.is_alive():  # no executor runs once the program ends
                return compile_for(*arguments)
            return executor.submit(compile_for, *arguments).result()
    finally:
        executor.shutdown(wait=False)


class _Library(codegen.JITCodeLibrary):
    """Code that is optimised once, as a whole. Numba would first go over each function."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _PartLibrary(_Library):
    """Code that is only ever linked into its callers. Numba would optimise and assemble it at every level of calls."""

    _finalized: bool

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        """Numba asks for it to record Python objects in the machine code, of which there is none."""
        return SimpleNamespace(set_env=lambda name, env: None)


class _Compiler(compiler.Compiler):
    library_class = _Library

    def define_pipelines(self) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), "mercer")
        self.state.library.enable_object_caching()
        return super().define_pipelines()


class _PartCompiler(_Compiler):
    library_class = _PartLibrary


class _DiskCache(caching.NullCache):
    """One file for each function and signature, so processes that compile at once cannot collide."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = function.__qualname__
        # Taken at import: the files may change under a running process.
        self._digest = source_digest(function.__module__)
        self._has_entries: bool | None = None

    def has_entries(self, context: Any) -> bool:
        if self._has_entries is None:
            pattern = f"{self._stem(context.codegen())}-*.nbc"
            self._has_entries = any(glob.glob(pattern, root_dir=folder) for folder in cache_folders())  # noqa: PTH207
        return self._has_entries

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        name = self._file_name(signature, context.codegen())
        for folder in cache_folders():
            with contextlib.suppress(OSError):
                content = (folder / name).read_bytes()
                if hashlib.sha256(content[32:]).digest() == content[:32]:
                    return compiler.CompileResult._rebuild(context, *serialize.pickle.loads(content[32:]))
        _announce()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        name = self._file_name(signature, result.codegen)
        content = serialize.dumps(result._reduce())
        for folder in cache_folders():
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                partial = folder / f"{uuid.uuid4().hex}.tmp"
                partial.write_bytes(hashlib.sha256(content).digest() + content)
                partial.replace(folder / name)
                return

    def _file_name(self, signature: Any, target: Any) -> str:
        return f"{self._stem(target)}-{hashlib.sha256(str(signature).encode()).hexdigest()[:16]}.nbc"

    def _stem(self, target: Any) -> str:
        toolchain = (sys.version_info[:2], numba.__version__, vars(numba.config)["BOUNDSCHECK"], target.magic_tuple())
        key = repr((self._digest, toolchain, vector_registers()))
        return f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}"


@functools.cache
def _announce() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("mercer: compiling for this processor; this happens once and takes seconds.", file=sys.stderr)
