"""The order of a search's work: which paths advance together, where they run, and when to stop."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import joblib
from sklearn import config_context, get_config
from sklearn.utils.parallel import Parallel, delayed

from mercer.compute.budget import Budget, Cancelled, Deadline
from mercer.fitting.model import Solutions
from mercer.selection.folds import Fold
from mercer.selection.path_run import PathRun
from mercer.selection.study import FoldResult, Path, Setting, Study, arrange, transformer_key

Record = Callable[[int, list[FoldResult]], object]  # takes a setting's number, and its result on each fold

_PATHS_PER_THREAD = 4  # that are under way at once: each holds its own Gram and solutions
_LEAST_SECONDS = 0.3  # for the first setting, and again for the refit, however little time there is
_REFIT_COST = 3.0  # a fit from nothing, over the time that a setting took on all its folds


class SearchClock:
    """Divides a search's `max_time` between its settings and its refit. The settings' fits are cancelled in time."""

    def __init__(self, max_time: float | None, refits: bool) -> None:
        self._allowed = math.inf if max_time is None else max_time
        self._most_reserved = self._allowed / 2 if refits and max_time is not None else 0.0
        self.deadline = Deadline(outer=Budget.current().deadline, grace=math.inf)
        self._end = time.time() + self._allowed
        self._slowest: float | None = None

    def begin(self) -> None:
        """Start to count. Until a setting is done, nothing is known of the refit, and it is left half the time."""
        if self._slowest is None and self.deadline.cancel_at == math.inf:
            self.deadline.cancel_at = max(self._true_end - self._most_reserved, time.time() + _LEAST_SECONDS)

    def note(self, results: list[FoldResult]) -> None:
        """Learn from a finished setting how long the refit may take."""
        if not any(result["fit_error"] for result in results):
            self._slowest = max(self._slowest or 0.0, sum(result["fit_time"] for result in results))
            self.deadline.cancel_at = self._true_end - min(self._most_reserved, _REFIT_COST * self._slowest)

    @property
    def _true_end(self) -> float:
        return self._end + self.deadline.postponed

    def for_refit(self) -> Deadline:
        """What is left. A fit inside it winds up by itself, and other work runs to its end."""
        return Deadline(max(self._true_end - time.time(), _LEAST_SECONDS), Budget.current().deadline, grace=math.inf)


class Scheduler:
    """Evaluates lists of settings for one study, and keeps the last fitted transformers between calls."""

    def __init__(self, study: Study, pre_dispatch: Any) -> None:
        self._study, self._pre_dispatch = study, pre_dispatch
        self._stage: tuple[Any, list[Fold]] | None = None

    def folds(self, setting: Setting) -> list[Fold]:
        key = transformer_key(setting, self._study.prefix)
        if self._stage is None or self._stage[0] != key:
            self._stage = None  # let go of the old features first
            self._stage = key, Fold.all_of(self._study, setting)
        return self._stage[1]

    def run(self, settings: Sequence[Setting], record: Record, prunes: str | None = None) -> None:
        """Record each setting as it finishes, but for those that are pruned. Raises `Cancelled` when time is up."""
        prefix = self._study.prefix
        backend, _ = joblib.parallel.get_active_backend(prefer="threads")
        # Mercer's own threads share Grams and can be interrupted, so they stand in for joblib's.
        is_local = type(backend).__name__ in ("ThreadingBackend", "SequentialBackend")
        arranged = arrange(settings, prefix, self._study.inner_prefix)
        for _, group in groupby(arranged, lambda path: transformer_key(path.common, prefix)):
            Budget.current().check()
            paths = list(group)
            folds = self.folds(paths[0].common)
            if is_local:
                _run_paths(self._study, paths, folds, prunes, record)
            else:
                self._spread(paths, folds, prunes, record, backend.supports_return_generator)

    def _spread(self, paths: list[Path], folds: list[Fold], prunes: str | None, record: Record, streams: bool) -> None:
        """One joblib job for each path, or for each setting where nothing ties a path's settings together."""
        study, deadline, was_cancelled = self._study, Budget.current().deadline, False
        if prunes is None and not any(PathRun(study, path, folds, None).shares_work for path in paths):
            paths = [
                Path([number], path.common, [change])
                for path in paths
                for number, change in zip(path.numbers, path.changes, strict=True)
            ]
        return_as = "generator_unordered" if streams else "list"
        parallel = Parallel(study.n_jobs, pre_dispatch=self._pre_dispatch, return_as=return_as)
        for reports, is_cut_short in parallel(
            delayed(_run_remotely)(study, path, folds, deadline, prunes) for path in paths
        ):
            was_cancelled |= is_cut_short
            for number, results in reports.items():
                record(number, results)
        if was_cancelled:
            raise Cancelled


def _run_remotely(
    study: Study, path: Path, folds: list[Fold], deadline: Deadline, prunes: str | None
) -> tuple[dict[int, list[FoldResult]], bool]:
    reports: dict[int, list[FoldResult]] = {}
    try:
        with replace(Budget.of(n_jobs=study.n_jobs), deadline=deadline).active():
            _run_paths(study, [path], folds, prunes, reports.__setitem__)
    except Cancelled:
        return reports, True
    return reports, False


def _run_paths(study: Study, paths: list[Path], folds: list[Fold], prunes: str | None, record: Record) -> None:
    runs, config, budget = [PathRun(study, path, folds, prunes) for path in paths], get_config(), Budget.current()
    company = min(run.company() for run in runs)
    queue = _PathQueue(runs, min(company, _PATHS_PER_THREAD * budget.threads))
    del runs  # so that a finished path lets go of its memory

    def work(_: int) -> None:
        with config_context(**config):  # scikit-learn keeps it for each thread
            while (run := queue.take()) is not None:
                record(*run.step())
                queue.give_back(run)

    while queue.resume():
        budget.map(work, range(min(budget.threads, company)))


class _PathQueue:
    """Hands out paths a setting at a time, in turn, so that the quick settings are finished first.

    A path's first setting starts from that of the path before it, so those go one after another. A thread that finds
    nothing to take goes to help with the others' kernel values, and all then start again.
    """

    def __init__(self, runs: list[PathRun], most: int) -> None:
        self._waiting, self._ready, self._room = deque(runs), deque[PathRun](), most
        self._opening: PathRun | None = None
        self._seeds: Solutions = {}
        self._is_paused, self._lock = False, threading.Lock()

    def resume(self) -> bool:
        self._is_paused = False
        return bool(self._waiting or self._ready)

    def take(self) -> PathRun | None:
        with self._lock:
            if self._waiting and self._room and self._opening is None and not self._is_paused:
                self._opening, self._room = self._waiting.popleft(), self._room - 1
                self._opening.inherited = self._seeds
                return self._opening
            self._is_paused |= not self._ready
            return None if self._is_paused else self._ready.popleft()

    def give_back(self, run: PathRun) -> None:
        with self._lock:
            if run is self._opening:
                self._opening, self._seeds, run.bequeathed = None, run.bequeathed, {}
            if len(run):
                self._ready.append(run)
            else:
                self._room += 1
