"""How many threads to use, and a plain pool of them that is safe under threads, nesting and `fork`.

The caller always works too, and never waits for a helper that has not started. So a busy pool only means less help,
and a task may itself use the pool. A thread that runs out of tasks joins whatever the remaining ones are sharing out.
There is one pool, as large as the most threads that were ever asked for.
"""

import contextlib
import contextvars
import functools
import itertools
import math
import os
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import joblib
import proclimits

Item = TypeVar("Item")
Result = TypeVar("Result")


def together(work: Callable[[], object], threads: int, helpers: int | None = None) -> None:
    """Call `work` here and on up to `helpers` other threads at once; the calls share out the job.

    Only the pool's first `threads - 1` helpers are asked, so that nested uses together never exceed `threads`.
    Helpers run in the caller's context, which holds its budget.
    """
    wanted = threads - 1 if helpers is None else min(helpers, threads - 1)
    if wanted <= 0:
        work()
        return
    job, crews = _Job(work, wanted), _CREWS.get()
    hired: list[_Helper] = []
    try:
        for helper in _helpers(threads - 1):
            if len(hired) < wanted and helper.hired.acquire(blocking=False):
                hired.append(helper)
                helper.inbox.put(job.help)
        for crew in crews if len(hired) < wanted else ():
            crew.offer(job)
        work()
    finally:
        try:
            job.close()
        finally:
            for helper in hired:
                helper.hired.release()
    if job.error is not None:
        raise job.error


def thread_map(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    threads: int,
    at_once: int | None = None,
    on_error: Callable[[], object] | None = None,
) -> list[Result]:
    """`[function(item) for item in items]`, with at most `at_once` running together. The caller does the first.

    After an error or Ctrl-C no new item starts, and `on_error` can tell running ones to stop.
    """
    results: list[Any] = [None] * len(items)
    tickets, caller, crew = itertools.count(1), threading.get_ident(), _Crew()
    errors: list[BaseException] = []

    def fail(error: BaseException) -> None:
        errors.append(error)
        if on_error is not None:
            on_error()

    def work() -> None:
        with crew.working():
            try:
                index = 0 if threading.get_ident() == caller else next(tickets)
                while not errors and index < len(items):
                    results[index], index = function(items[index]), next(tickets)
            except BaseException as error:
                fail(error)
        crew.help_the_others()

    try:
        together(work, threads, min(len(items), at_once or threads) - 1)
    except BaseException as error:  # Ctrl-C while waiting for the helpers
        fail(error)
    if errors:
        raise errors[0]
    return results


def in_background(function: Callable[[], Result], threads: int) -> Callable[[], Result]:
    """Start a call on a helper, if one is free. Returns a function that helps to finish it, and gives its result."""
    crew, unclaimed, results = _Crew(), iter([True]), list[Result]()

    def work() -> None:
        with crew.working():
            if next(unclaimed, False):
                results.append(function())

    job = _Job(work, 1)
    if helper := next((each for each in _helpers(threads - 1) if each.hired.acquire(blocking=False)), None):
        helper.inbox.put(functools.partial(job.help, helper.hired.release))

    def result() -> Result:
        if next(unclaimed, False):
            return function()
        crew.help_the_others()
        job.close()
        if job.error is not None:
            raise job.error
        return results[0]

    return result


class _Job:
    """Work that up to so many helpers may join, until it is closed."""

    def __init__(self, work: Callable[[], object], helpers: int) -> None:
        self._work: Callable[[], object] | None = work
        self._places = iter(range(helpers, 0, -1))
        self._running: list[threading.Lock] = []
        self._context = contextvars.copy_context()
        self.error: BaseException | None = None

    @property
    def is_open(self) -> bool:
        return self._work is not None

    def help(self, then: Callable[[], object] = bool) -> None:
        running = threading.Lock()
        with running:
            # Sign in before looking: `close` then either waits for this call or has already hidden the work.
            self._running.append(running)
            work = self._work
            try:
                if work is not None and next(self._places, 0):
                    self._context.copy().run(work)
            except BaseException as error:
                self.error = error
            then()

    def close(self) -> None:
        self._work = None
        for running in self._running:
            with running:
                pass


class _Crew:
    """The threads of one `thread_map`, and the jobs within its items that the pool had too few helpers for."""

    def __init__(self) -> None:
        self._changed, self._working = threading.Condition(), 0
        self._jobs: list[_Job] = []

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        token = _CREWS.set((*_CREWS.get(), self))
        with self._changed:
            self._working += 1
        try:
            yield
        finally:
            with self._changed:
                self._working -= 1
                self._changed.notify_all()
            _CREWS.reset(token)

    def offer(self, job: _Job) -> None:
        with self._changed:
            self._jobs = [*(each for each in self._jobs if each.is_open), job]
            self._changed.notify_all()

    def help_the_others(self) -> None:
        """Join each job once, until no thread is working."""
        joined: list[_Job] = []
        while True:
            with self._changed:
                joined = [job for job in joined if job.is_open]
                while not (jobs := [job for job in self._jobs if job.is_open and job not in joined]):
                    if not self._working:
                        return
                    self._changed.wait()
            joined.append(jobs[0])
            jobs[0].help()


_CREWS: contextvars.ContextVar[tuple[_Crew, ...]] = contextvars.ContextVar("crews", default=())


class _Helper:
    """A thread of the pool. Whoever holds `hired` may give it a job."""

    def __init__(self) -> None:
        self.inbox: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self.hired = threading.Lock()
        threading.Thread(target=self._serve, name="mercer", daemon=True).start()

    def _serve(self) -> None:
        while True:
            self.inbox.get()()


_pool: list[_Helper] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.clear)  # a child has none of its parent's threads


def _helpers(count: int) -> list[_Helper]:
    with contextlib.suppress(RuntimeError):  # a process may be allowed no more threads, as when it is ending
        while len(_pool) < count:
            _pool.append(_Helper())
    return _pool[:count]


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
def _cpu_quota() -> int | None:
    """The cores that this process's container allows, or any container around that one."""
    limit = proclimits.get_cpu_limit()
    return None if limit is None else math.ceil(limit)
