"""The order of a search's work: which paths advance together, where they run, and when to stop."""

import math
import time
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
from mercer.selection.walk import Walk
from mercer.solvers import Monitor

Record = Callable[[int, list[Result]], object]  # takes a setting's number, and its result on each fold

_PATHS_PER_THREAD = 4  # that advance together: enough that few threads are idle at the end of a step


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
        for _, group in groupby(arrange(settings, prefix), lambda path: transformer_key(path.common, prefix)):
            self._watch.out_of_time()
            paths = list(group)
            folds = self.folds(paths[0].common)
            if is_local:
                _walk_paths(self._study, paths, folds, self._watch, prunes, record)
            else:
                self._spread(paths, folds, prunes, record, backend.supports_return_generator)

    def _spread(self, paths: list[Path], folds: list[Fold], prunes: str | None, record: Record, streams: bool) -> None:
        """One joblib job for each path."""
        study, watch, stopped = self._study, self._watch, False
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
    """Several paths advance together, a setting at a time, so that the quick settings are finished first."""
    config = get_config()  # scikit-learn keeps it for each thread

    def advance(walk: Walk) -> None:
        with config_context(**config):
            number, results = walk.step()
        record(number, results)
        watch.note(results)

    waiting, walks = [Walk(study, path, folds, watch, prunes) for path in reversed(paths)], list[Walk]()
    while waiting or walks:
        walks = walks or [waiting.pop()]
        threads = thread_count(walks[0].n_jobs)
        while waiting and len(walks) < min(_PATHS_PER_THREAD * threads, walks[0].company(), waiting[-1].company()):
            walks.append(waiting.pop())
        thread_map(advance, walks, threads, on_error=watch.cancel)
        walks = [walk for walk in walks if len(walk)]
