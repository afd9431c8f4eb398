"""The order of a search's work: which paths advance together, where they run, and when to stop."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import joblib
from sklearn import config_context, get_config
from sklearn.utils.parallel import Parallel, delayed

from mercer.compute.host import thread_count
from mercer.compute.threads import thread_map
from mercer.selection.folds import Fold
from mercer.selection.study import Path, Result, Setting, Study, arrange, transformer_key
from mercer.selection.team import Seeds
from mercer.selection.walk import Walk
from mercer.solvers import Monitor

Record = Callable[[int, list[Result]], object]  # takes a setting's number, and its result on each fold

_PATHS_PER_THREAD = 4  # that are under way at once: each holds its own Gram and solutions


class Stopped(BaseException):
    """The search's time is up, or another thread has failed. It is not an `Exception`, which would fail one fit."""


class _Watch(Monitor):
    """Abandons the running fits. The deadline is by the wall clock, which other machines share.

    Attributes
    ----------
    armed : whether the deadline counts yet. It waits for one setting to finish.
    """

    def __init__(self, deadline: float, armed: bool) -> None:
        super().__init__()
        self.deadline, self.armed = deadline, armed

    def cancel(self) -> None:
        self.deadline, self.armed = -math.inf, True

    def out_of_time(self) -> bool:
        if self.armed and time.time() >= self.deadline:
            raise Stopped
        return False

    def note(self, results: list[Result]) -> None:
        self.armed |= not any(result["fit_error"] for result in results)


class Scheduler:
    """Evaluates lists of settings for one study, and keeps the last fitted transformers between calls."""

    def __init__(self, study: Study, max_time: float | None, pre_dispatch: Any) -> None:
        self._study, self._pre_dispatch = study, pre_dispatch
        self._watch = _Watch(math.inf if max_time is None else time.time() + max_time, armed=False)
        self._stage: tuple[Any, list[Fold]] | None = None

    def folds(self, setting: Setting) -> list[Fold]:
        key = transformer_key(setting, self._study.prefix)
        if self._stage is None or self._stage[0] != key:
            self._stage = None  # let go of the old features first
            self._stage = key, Fold.all_of(self._study, setting)
        return self._stage[1]

    def run(self, settings: Sequence[Setting], record: Record, prunes: str | None = None) -> None:
        """Record each setting as it finishes, but for those that are pruned. Raises `Stopped` at the deadline."""
        prefix = self._study.prefix
        backend, _ = joblib.parallel.get_active_backend(prefer="threads")
        # Mercer's own threads share Grams and can be interrupted, so they stand in for joblib's.
        is_local = type(backend).__name__ in ("ThreadingBackend", "SequentialBackend")
        arranged = arrange(settings, prefix, self._study.inner_prefix)
        for _, group in groupby(arranged, lambda path: transformer_key(path.common, prefix)):
            self._watch.out_of_time()
            paths = list(group)
            folds = self.folds(paths[0].common)
            if is_local:
                _walk_paths(self._study, paths, folds, self._watch, prunes, record)
            else:
                self._spread(paths, folds, prunes, record, backend.supports_return_generator)

    def _spread(self, paths: list[Path], folds: list[Fold], prunes: str | None, record: Record, streams: bool) -> None:
        """One joblib job for each path, or for each setting where nothing ties a path's settings together."""
        study, watch, stopped = self._study, self._watch, False
        if prunes is None and not any(Walk(study, path, folds, watch, None).shares_work for path in paths):
            paths = [
                Path([number], path.common, [change])
                for path in paths
                for number, change in zip(path.numbers, path.changes, strict=True)
            ]
        return_as = "generator_unordered" if streams else "list"
        parallel = Parallel(study.n_jobs, pre_dispatch=self._pre_dispatch, return_as=return_as)
        jobs = (
            delayed(_walk_remotely)(study, path, folds, watch.deadline, watch.armed or path is not paths[0], prunes)
            for path in paths
        )
        for reports, cut_short in parallel(jobs):
            stopped |= cut_short
            for number, results in reports.items():
                watch.note(results)
                record(number, results)
        if stopped:
            raise Stopped


def _walk_remotely(
    study: Study, path: Path, folds: list[Fold], deadline: float, armed: bool, prunes: str | None
) -> tuple[dict[int, list[Result]], bool]:
    reports: dict[int, list[Result]] = {}
    try:
        _walk_paths(study, [path], folds, _Watch(deadline, armed), prunes, reports.__setitem__)
    except Stopped:
        return reports, True
    return reports, False


def _walk_paths(
    study: Study, paths: list[Path], folds: list[Fold], watch: _Watch, prunes: str | None, record: Record
) -> None:
    walks, config = [Walk(study, path, folds, watch, prunes) for path in paths], get_config()
    threads, company = thread_count(walks[0].n_jobs), min(walk.company() for walk in walks)
    rota = _Rota(walks, min(company, _PATHS_PER_THREAD * threads))
    del walks  # so that a finished path lets go of its memory

    def work(_: int) -> None:
        with config_context(**config):  # scikit-learn keeps it for each thread
            while (walk := rota.take()) is not None:
                number, results = walk.step()
                record(number, results)
                watch.note(results)
                rota.give_back(walk)

    while rota.resume():
        thread_map(work, range(min(threads, company)), threads, on_error=watch.cancel)


class _Rota:
    """Hands out paths a setting at a time, in turn, so that the quick settings are finished first.

    A path's first setting starts from that of the path before it, so those go one after another. A thread that finds
    nothing to take goes to help with the others' kernel values, and all then start again.
    """

    def __init__(self, walks: list[Walk], most: int) -> None:
        self._waiting, self._ready, self._room = deque(walks), deque[Walk](), most
        self._opening: Walk | None = None
        self._seeds: Seeds = {}
        self._is_paused, self._lock = False, threading.Lock()

    def resume(self) -> bool:
        self._is_paused = False
        return bool(self._waiting or self._ready)

    def take(self) -> Walk | None:
        with self._lock:
            if self._waiting and self._room and self._opening is None and not self._is_paused:
                self._opening, self._room = self._waiting.popleft(), self._room - 1
                self._opening.inherit(self._seeds)
                return self._opening
            self._is_paused |= not self._ready
            return None if self._is_paused else self._ready.popleft()

    def give_back(self, walk: Walk) -> None:
        with self._lock:
            if walk is self._opening:
                self._opening, self._seeds = None, walk.bequest()
            if len(walk):
                self._ready.append(walk)
            else:
                self._room += 1
