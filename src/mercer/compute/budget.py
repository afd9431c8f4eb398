"""The time, memory and threads that a piece of work may use, and the way to call it off.

A fit makes its budget the active one, in the way that `np.errstate` sets a mode. Every long product or factorisation
works in pieces, and calls `check` between them, so no route has limits of its own. There are two ways to run out of
time. A solver asks `out_of_time` between its steps, and winds up in good order. If a product is still running a
moment later, `check` raises `OutOfTime`, and the fit keeps the last coefficients that it had.
"""

import atexit
import contextlib
import functools
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import proclimits
from numpy.typing import DTypeLike
from threadpoolctl import ThreadpoolController

from mercer.compute.arrays import Array, Floats, aligned, in_small_pages
from mercer.compute.threads import thread_count, thread_map


def progress_bar(**options: Any) -> Any:
    """A tqdm bar on the standard error stream, or None if the process has no such stream."""
    if sys.stderr is None:
        return None
    from tqdm.auto import tqdm

    return tqdm(file=sys.stderr, **options)


class Progress:
    """How far one fit has come, which all its problems and threads report. It does nothing unless it is `shown`."""

    def __init__(self, shown: bool = False) -> None:
        layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
        self._bar: Any = progress_bar(total=1.0, desc="fit", bar_format=layout, miniters=0) if shown else None
        self._running: dict[int, float] = {}  # the share that is done of each running problem, by its thread
        self._methods: dict[str, None] = {}
        self._finished = 0
        self._lock = threading.Lock()
        self.problems = 1

    def report(self, first: float, violation: float, target: float) -> None:
        """Show the share of the way, on a log scale, from the first violation to the target."""
        if self._bar is not None and first > target > 0 and violation > 0:
            share = math.log(first / violation) / math.log(first / target)
            with self._lock:
                thread = threading.get_ident()
                self._running[thread] = max(self._running.get(thread, 0.0), min(share, 0.99))
                self._bar.set_postfix_str(f"violation {violation:.2g}", refresh=False)
                self._draw()

    def finish(self, problems: int, method: str) -> None:
        """Count some problems as done, and name the method that solved them."""
        if self._bar is not None:
            with self._lock:
                self._running.pop(threading.get_ident(), None)
                self._finished += problems
                self._methods.update(dict.fromkeys(method.split(", ")))
                self._bar.set_description_str(f"fit by {', '.join(self._methods)}", refresh=False)
                self._draw()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _draw(self) -> None:
        self._bar.n = min(1.0, (self._finished + sum(self._running.values())) / self.problems)
        self._bar.update(0)


Item = TypeVar("Item")
Result = TypeVar("Result")

MEGABYTE = 1 << 20
BLOCK_VALUES = 1 << 22  # 32 MB: the size of a temporary matrix, which no budget counts
_GRACE = 0.3  # seconds after the deadline in which a solver may still check its answer
_UNSPLIT_THREAD = "mercer-lapack"
_PIECE_SECONDS = 0.05  # work of unknown cost is cut into pieces that take about this long
_UNKNOWN_MEMORY = 4 << 30  # bytes that a system is taken to have if it does not say
_MEMORY_SHARE = 0.25  # of the machine's memory, where cache_size is None


@functools.cache
def memory_bytes() -> int:
    """The memory that this process may use: the machine's, or its container's if that is less."""
    limits = proclimits.get_memory_budget()
    return int(limits.limit if limits else proclimits.get_machine_memory_bytes() or _UNKNOWN_MEMORY)


class Cancelled(BaseException):
    """The work is no longer wanted. Like `KeyboardInterrupt`, this passes through code that handles errors."""


class OutOfTime(Exception):
    """A product was cut short. On its way out, a solver leaves here the last coefficients that it had."""

    coef: Floats | None = None
    null_coef: Floats | None = None


class TooLarge(ValueError):
    """The work cannot be done within the memory that it is allowed."""


class Deadline:
    """When work must stop. It goes by the wall clock, which other machines share.

    Work that is part of an `outer` piece ends when that does, and is cancelled with it.
    """

    def __init__(self, seconds: float | None = None, outer: "Deadline | None" = None, grace: float = _GRACE) -> None:
        self.end: float = min(math.inf if seconds is None else time.time() + seconds, outer.end if outer else math.inf)
        self.grace = grace
        self.cancel_at = math.inf
        self.postponed = 0.0
        self._outer = outer

    @property
    def is_set(self) -> bool:
        """Whether a time has been set for the work to end, or to be cancelled."""
        return min(self.end, self.cancel_at) < math.inf or (self._outer is not None and self._outer.is_set)

    def cancel(self) -> None:
        self.cancel_at = -math.inf

    def has_passed(self, by: float = 0.0) -> bool:
        """Whether it passed at least so many seconds ago. This raises `Cancelled` if the work has been called off."""
        now = time.time()
        if now >= self.cancel_at:
            raise Cancelled
        if self._outer is not None:
            self._outer.has_passed()
        return now >= self.end + by

    def postpone(self, seconds: float) -> None:
        self.postponed += seconds
        self.end += seconds
        self.cancel_at += seconds
        if self._outer is not None:
            self._outer.postpone(seconds)


class Workspace(threading.local):
    """Each thread's memory for kernel values.

    Fresh pages cost about as much as the values that fill them, so one fit's problems pass them on.
    """

    _memory: Array | None = None

    def matrix(self, height: int, stride: int, dtype: DTypeLike) -> Array:
        """A matrix that this thread's next call may overwrite. Pages that are never used cost nothing."""
        size = height * stride * np.dtype(dtype).itemsize
        if self._memory is None or size > len(self._memory):
            self._memory = None  # let go of the old one first
            self._memory = in_small_pages(aligned(size + min(size // 4, 8 * MEGABYTE), np.uint8))
        return np.ndarray((height, stride), dtype, self._memory)


@dataclass(frozen=True, eq=False)
class Budget:
    """What one fit, search or prediction may use. `memory` is the bytes for kernel values and their factors."""

    memory: float = 200e6
    threads: int = field(default_factory=thread_count)
    deadline: Deadline = field(default_factory=Deadline)
    progress: Progress = field(default_factory=Progress)
    workspace: Workspace = field(default_factory=Workspace)

    @classmethod
    def of(
        cls,
        cache_size: float | None = None,
        n_jobs: int | None = None,
        max_time: float | None = None,
        verbose: bool = False,
    ) -> "Budget":
        """The budget that an estimator's parameters ask for. Its clock starts now, within that of any outer work."""
        outer = _ACTIVE.get()
        memory = _MEMORY_SHARE * memory_bytes() if cache_size is None else cache_size * MEGABYTE
        threads = outer.threads if outer and n_jobs is None else thread_count(n_jobs)
        return cls(memory, threads, Deadline(max_time, outer.deadline if outer else None), Progress(verbose))

    @staticmethod
    def current() -> "Budget":
        """The active budget. Outside a fit, there is no deadline and all the cores may be used."""
        return _ACTIVE.get() or Budget()

    @contextlib.contextmanager
    def active(self) -> Iterator["Budget"]:
        """Make this the budget of all the work inside the block, on this thread and on its helpers."""
        is_outermost, token = _ACTIVE.get() is None, _ACTIVE.set(self)
        try:
            with blas_threads(self.threads) if is_outermost and self.threads < _CORES else contextlib.nullcontext():
                yield self
        finally:
            _ACTIVE.reset(token)

    def with_jobs(self, n_jobs: int | None) -> "Budget":
        """This budget with the threads that `n_jobs` asks for, if it is set."""
        return self if n_jobs is None else replace(self, threads=thread_count(n_jobs))

    def without_deadline(self) -> "Budget":
        """This budget, for work that cannot be cut short without losing everything. It can still be cancelled."""
        return Budget(self.memory, self.threads, Deadline(outer=self.deadline, grace=math.inf), self.progress)

    def share(self, fraction: float) -> "Budget":
        """This budget, for a stage of the work that may take that fraction of the time that is left."""
        seconds = fraction * (self.deadline.end - time.time())
        return replace(self, deadline=Deadline(seconds, self.deadline, grace=_PIECE_SECONDS))

    def require(self, size: float, work: str, cure: str = "", spare: float = 0.0) -> None:
        """Refuse work that needs more bytes than there are. Work of up to `spare` bytes is always allowed."""
        if size > max(self.memory, spare):
            megabytes = math.ceil(size / MEGABYTE)
            raise TooLarge(
                f"{work} needs {megabytes:,} MB, which is more than cache_size allows. "
                f"Set cache_size={megabytes} or more{cure}."
            )

    def out_of_time(self) -> bool:
        """Whether a solver should wind up."""
        return self.deadline.has_passed()

    def check(self) -> None:
        """Abandon the work if it is well past its deadline, or has been cancelled."""
        if self.deadline.has_passed(self.deadline.grace):
            raise OutOfTime

    def pieces(self, count: int, most: int) -> Iterator[slice]:
        """Runs of at most so many items, with a check before each.

        Under a deadline they start from one item and grow while they are quick, so the items may cost anything.
        """
        start, size = 0, 1 if self.deadline.is_set else most
        while start < count:
            self.check()
            began, stop = time.perf_counter(), min(start + size, count)
            yield slice(start, stop)
            start = stop
            if time.perf_counter() - began < _PIECE_SECONDS:
                size = min(4 * size, most)

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], at_once: int | None = None
    ) -> list[Result]:
        """`[function(item) for item in items]` on this budget's threads. An error or Ctrl-C cancels them all."""
        if self.threads == 1 or len(items) == 1 or at_once == 1:
            return [function(item) for item in items]
        deadline = Deadline(outer=self.deadline, grace=self.deadline.grace)
        with replace(self, deadline=deadline).active():
            return thread_map(function, items, self.threads, at_once, deadline.cancel)

    def wait_for(self, call: Callable[[], Result]) -> Result:
        """Run a call that cannot be split, and that releases the GIL, on a thread of its own.

        If this thread is interrupted or runs out of time, the call runs on to its end unheeded.
        """
        future: Future[Result] = Future()

        def run() -> None:
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)

        self.check()
        threading.Thread(target=run, name=_UNSPLIT_THREAD, daemon=True).start()
        while not wait([future], _PIECE_SECONDS).done:
            self.check()
        return future.result()

    def __reduce__(self) -> tuple[Any, ...]:
        return Budget, (self.memory, self.threads, self.deadline)


@atexit.register
def _outlast_unsplit_calls() -> None:
    """OpenBLAS frees its buffers when the process ends, and would crash a call that is still running."""
    for thread in threading.enumerate():
        if thread.name == _UNSPLIT_THREAD and thread.is_alive():  # Ctrl-C may have struck before it could start
            with contextlib.suppress(ValueError):  # only the main thread may set a handler
                signal.signal(signal.SIGINT, signal.SIG_DFL)  # so that Ctrl-C ends the process at once
            thread.join()


@contextlib.contextmanager
def off_the_clock() -> Iterator[None]:
    """Leave the time that the block takes out of the active budget, as for compiling, which happens only once."""
    began = time.perf_counter()
    yield
    if (budget := _ACTIVE.get()) is not None:
        budget.deadline.postpone(time.perf_counter() - began)


_ACTIVE: ContextVar[Budget | None] = ContextVar("budget", default=None)
_CORES = os.cpu_count() or 1
_BLAS_LOCK = threading.RLock()


@contextlib.contextmanager
def blas_threads(threads: int) -> Iterator[None]:
    """Hold BLAS to so many threads. Its setting is the whole process's, so only one thread at a time may change it."""
    with contextlib.ExitStack() as stack:
        if _BLAS_LOCK.acquire(blocking=False):
            stack.callback(_BLAS_LOCK.release)
            for library in _blas().lib_controllers:
                if (before := library.num_threads) > threads:
                    stack.callback(library.set_num_threads, before)
                    library.set_num_threads(threads)
        yield


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
